"""Asking a decider what is wrong with a tool's result."""
