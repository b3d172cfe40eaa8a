"""A learned policy in charge of the arm, one segment at a time."""
