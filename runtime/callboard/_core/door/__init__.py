"""The longer parts of `tasks.py`, which is the one door to an open board's tasks."""
