"""What users hold: the board, its blocking twin, and the calls on tasks behind both."""
