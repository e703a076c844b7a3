"""A task's states, commands, events and transition table. No I/O, no clock, no async.

This package is internal to Callboard: import from `callboard` instead.
"""
