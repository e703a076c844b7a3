"""`callboard proxy`: durable tasks in front of a server that knows nothing of them."""
