"""Running a task turn by turn, for the pilot and the relay."""
