"""The log in one SQLite file, and the files beside it."""
