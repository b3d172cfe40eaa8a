"""Finding things on the table with a camera."""
