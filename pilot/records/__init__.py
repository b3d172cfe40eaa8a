"""A run's events, and the records that subscribe to them."""
