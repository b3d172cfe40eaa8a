"""`quackd arm`: the command line for the operator's commands."""
