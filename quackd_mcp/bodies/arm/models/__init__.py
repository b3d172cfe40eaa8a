"""The arm's links and joints."""
