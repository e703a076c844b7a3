"""What runs tasks: the router, the actors and their attempts, permits and dispatch."""
