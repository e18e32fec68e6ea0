"""An ordinary MCP server for `openai_guard.py` to guard. It knows nothing of Bondgate, and only pretends to act."""

from mcp.server import MCPServer

server = MCPServer("ops", log_level="WARNING")


@server.tool()
def service_status(name: str) -> str:
    """Say how a service is doing."""
    return f"{name} is slow"


@server.tool()
def restart_service(name: str) -> str:
    """Restart a service."""
    return f"{name} was restarted"


@server.tool()
def delete_service(name: str) -> str:
    """Delete a service and its data."""
    return f"{name} was deleted"


server.run()
