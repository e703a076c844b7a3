"""The parts of `callboard.fastmcp`. Only they and it import FastMCP."""
