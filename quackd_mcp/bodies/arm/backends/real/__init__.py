"""`lerobot:real`: Feetech STS3215 servos on a serial bus, calibrated by LeRobot."""
