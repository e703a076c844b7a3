"""What `callboard demo` runs: a server with one tool, and a client that puts it through a crash."""
