"""The runtime: boards, the router, actors, and the context that handlers get."""
