"""A short query that blocks its thread, but not for ever as the driver's own calls may."""

import selectors

import psycopg
from psycopg import pq


def ask(server: pq.abc.PGconn, query: bytes, timeout: float) -> pq.abc.PGresult:
    """The result of its last statement. After an error, close the connection."""
    server.send_query(query)
    results: list[pq.abc.PGresult] = []
    with selectors.DefaultSelector() as selector:
        selector.register(server.socket, selectors.EVENT_READ)
        while True:
            while server.is_busy():
                if not selector.select(timeout):
                    raise psycopg.OperationalError(silent_for(timeout))
                server.consume_input()
            if (result := server.get_result()) is None:
                return results.pop()
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise psycopg.OperationalError(result.error_message.decode(errors="replace"))
            results.append(result)


def silent_for(seconds: float) -> str:
    return f"the server has not answered for {seconds:g} s"
