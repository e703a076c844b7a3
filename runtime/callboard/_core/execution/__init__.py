"""Running the tasks that a board holds: actors, their attempts, and permits to run."""
