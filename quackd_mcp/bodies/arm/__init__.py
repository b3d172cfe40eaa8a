"""The SO-101 and SO-100 arms: one controller over real, simulated or mock servos."""
