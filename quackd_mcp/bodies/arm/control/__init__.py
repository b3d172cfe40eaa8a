"""Driving the servos: the control loop, trajectories, health and parking."""
