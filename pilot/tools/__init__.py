"""Tools that are not the robot's: other MCP servers and skills, with routing and triage."""
