"""`python -m tests.postgres.processes.shop LIBRARY DATABASE SCHEMA ROUNDS`"""

import sys

import psycopg
import sqlalchemy
from sqlalchemy.orm import Session

from callboard import Board

from .killing import kill_at_random

library, database, schema, rounds = sys.argv[1:]
INSERT = f"INSERT INTO {schema}_orders DEFAULT VALUES RETURNING id"
board = Board(f"{database}?schema={schema}", run=False)


@board.task
def ship(order: int) -> None: ...


def with_psycopg(pause):
    with psycopg.connect(database) as connection:
        while True:
            [(order,)] = connection.execute(INSERT)
            pause()
            board.blocking.start(ship, {"order": order}, connection=connection)
            pause()
            connection.commit()


def with_sqlalchemy(pause):
    engine = sqlalchemy.create_engine(database.replace("postgresql", "postgresql+psycopg", 1))
    while True:
        with Session(engine) as session, session.begin():
            order = session.scalar(sqlalchemy.text(INSERT))
            pause()
            board.blocking.start(ship, {"order": order}, key=str(order), connection=session)
            pause()


kill_at_random(int(rounds), {"psycopg": with_psycopg, "sqlalchemy": with_sqlalchemy}[library])
