"""Killing an application at random while it places orders, each a row and a task."""

import os
import random
import signal
import time


def kill_at_random(rounds, place_orders):
    """Fork `rounds` times. `place_orders` loops, and calls its argument between its statements."""
    chance = random.Random(rounds)
    for _ in range(rounds):
        read, write = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                place_orders(lambda write=write: (os.write(write, b"."), time.sleep(0.002)))
            finally:
                os._exit(1)
        os.close(write)
        with open(read, "rb", buffering=0) as pauses:
            for _ in range(chance.randrange(4, 10)):  # so that some orders commit
                assert pauses.read(1), "the application failed"
            time.sleep(chance.uniform(0, 0.01))
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def assert_rows_match_tasks(query, orders, schema, argument):
    """`argument` is the path to the order's id in a task's arguments. Returns how many."""
    [(rows, tasks, drawn)] = query(
        f"""SELECT ARRAY(SELECT id FROM {orders} ORDER BY 1), ARRAY(
            SELECT (data::json #>> '{{arguments,{argument}}}')::bigint FROM {schema}.events
            WHERE kind = 'created' ORDER BY 1
        ), (SELECT last_value FROM {orders}_id_seq)"""
    )
    assert rows == tasks
    assert 0 < len(rows) < drawn, "no kill came between an insert and its commit"
    print(f"{len(rows)} orders, each with its task; {drawn - len(rows)} were cut short")
    return len(rows)
