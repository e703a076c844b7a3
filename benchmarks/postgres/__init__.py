"""Callboard's replicas beside DBOS, on one PostgreSQL server."""
