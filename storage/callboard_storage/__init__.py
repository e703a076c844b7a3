"""The SQLite log: its schema, appends, queries and locks. No event loop.

This package is internal to Callboard: import from `callboard` instead.
"""
