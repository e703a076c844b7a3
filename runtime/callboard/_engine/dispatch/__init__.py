"""Finding work in the log: what others left behind, what is next in a queue, what is due."""
