"""The servos behind the controller: real, virtual, simulated or mock."""
