"""The robot in the chat: an MCP App's page, and the two tools that it calls."""
