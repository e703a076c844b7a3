"""An app for `uvicorn --workers`, on the log that the variable LOG names."""

import os

from callboard.mcp import TaskServer

app = TaskServer("test", board=os.environ["LOG"], log_level="WARNING").streamable_http_app()
