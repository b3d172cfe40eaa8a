"""The SO-101 arm: one controller over a servo seam, with real, simulated and mock servos below it."""
