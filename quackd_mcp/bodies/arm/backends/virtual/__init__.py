"""A stand-in for an arm on a serial port, for tests and for people with no arm. It needs a pty, so not Windows."""
