"""Scoring a decider on labelled cases, through the questions that a run asks."""
