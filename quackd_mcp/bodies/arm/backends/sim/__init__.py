"""The simulated arm: a MuJoCo model, its scene, and the servos that drive it."""
