"""The drawing routine, and GIFs."""
