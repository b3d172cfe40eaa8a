"""Small parts that the rest of the pilot shares."""
