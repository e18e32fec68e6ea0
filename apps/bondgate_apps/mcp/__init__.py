"""The MCP server. The role that it runs as decides which tools exist, and no tool approves anything."""
