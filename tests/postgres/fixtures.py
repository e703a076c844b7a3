"""One server for a whole run, and a schema in it for each test."""

import itertools

import pytest

_schemas = (f"test_{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def postgres():
    from tests.postgres.servers import Postgres

    # Without fsync a commit still outlives its server, though not its machine.
    with Postgres(fsync="off", max_connections=300) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    from tests.postgres.servers import PgBouncer

    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture
def schema():
    return next(_schemas)


@pytest.fixture
def url(postgres, schema):
    """Of a log that does not exist yet."""
    return postgres.url(schema=schema)


@pytest.fixture
def pooled_url(pgbouncer, schema):
    return pgbouncer.url(schema=schema)
