"""The log, in a SQLite file or on PostgreSQL. No event loop.

This package is internal to Callboard: import from `callboard` instead.
"""
