"""The APIs that models are served through. Each is imported only when it is chosen."""
