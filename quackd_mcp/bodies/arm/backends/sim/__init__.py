"""The simulated SO-101: a MuJoCo model, its scene, and the servos that drive it."""
