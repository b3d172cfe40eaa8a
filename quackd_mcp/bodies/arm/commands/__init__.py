"""What only the operator may ask of the arm."""
