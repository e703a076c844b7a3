"""The adapter for the SDK's `MCPServer`."""
