"""The arms as data: an MJCF file and an `ArmModel` for each."""
