"""Tasks as MCP shows them. Nothing here knows a server class: an adapter brings that."""
