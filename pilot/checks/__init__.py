"""Asking a decider whether a call or a text is safe."""
