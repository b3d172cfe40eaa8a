"""Asking a decider the questions in a file: once, for each of many messages, or as an MCP tool."""
