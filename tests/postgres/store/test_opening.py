"""URLs, and the one line that each kind of trouble gets."""

import sys
import traceback

import psycopg
import pytest
import trio

from callboard_storage import opening
from callboard_storage.errors import LogError
from callboard_storage.locations import locate
from callboard_storage.store import Selection
from tests.postgres.servers import free_port
from tests.storage.writing import created

pytestmark = pytest.mark.postgres


@pytest.fixture
def refusal(waits, postgres):
    async def refusal(url):
        with pytest.raises(LogError) as caught:
            await opening.open_store(url, waits, lambda: None)
        shown = "".join(traceback.format_exception(caught.value)) + str(locate(url))
        assert postgres.password not in shown
        assert "hush" not in shown
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


async def test_wrong_password(refusal, postgres):
    assert await refusal(postgres.url().replace(postgres.password, "hush")) == (
        f"postgresql://postgres@127.0.0.1:{postgres.port}/postgres cannot be reached:"
        ' password authentication failed for user "postgres".'
    )


async def test_server_that_is_down(refusal, postgres):
    message = await refusal(postgres.url(free_port()))
    assert message.endswith("cannot be reached: Connection refused.")


async def test_server_that_is_too_old(refusal, url, monkeypatch):
    monkeypatch.setattr(psycopg.ConnectionInfo, "server_version", 130_020)
    assert (await refusal(url)).endswith("is on PostgreSQL 13. Callboard needs 14 or newer.")


async def test_missing_driver(refusal, url, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "pip install 'callboard[postgres]'" in await refusal(url)


async def test_database_that_cannot_hold_all_text(refusal, postgres, schema):
    postgres.query(f"CREATE DATABASE {schema} ENCODING LATIN1 TEMPLATE template0")
    assert "has the encoding LATIN1" in await refusal(postgres.url(dbname=schema))


async def test_role_needs_no_more_than_a_schema_of_its_own(refusal, open_store, postgres, schema):
    postgres.query(f"CREATE ROLE {schema} LOGIN PASSWORD 'hush'")
    login = {"user": schema, "password": "hush"}
    message = await refusal(postgres.url(schema=schema, **login))
    assert "cannot be created: permission denied for database postgres. Let the role" in message
    postgres.query(f"CREATE SCHEMA {schema} AUTHORIZATION {schema}")
    postgres.query(f"ALTER ROLE {schema} SET default_transaction_isolation = serializable")
    assert await (await open_store(**login)).append([created("a")]) == set()


async def test_schema_with_tables_of_the_same_names_is_left_alone(refusal, postgres, url, schema):
    postgres.query(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.tasks (chore text)")
    assert 'is not a Callboard log (relation "tasks" already exists)' in await refusal(url)
    tables = postgres.query("SELECT tablename FROM pg_tables WHERE schemaname = %s", schema)
    assert tables == [("tasks",)]


async def test_newer_format(refusal, store, postgres, url, schema):
    postgres.query(f"UPDATE {schema}.callboard SET format = 99")
    assert "written by a newer Callboard (format 99" in await refusal(url)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hush@hush@127.0.0.1:{port}/db",
        "postgresql://ann:hush/hush@127.0.0.1:{port}/db",
        "postgresql://ann:hush/hu?sh@127.0.0.1:{port}/db",
        "postgresql://ann:hush%zz@127.0.0.1:{port}/db",
        "postgresql://127.0.0.1:{port}/db?password=x&hush=x",
        "postgresql:/ann:hush@127.0.0.1:{port}/db",
    ],
)
async def test_malformed_url_is_not_quoted(refusal, postgres, url):
    assert "percent-encoded" in await refusal(url.format(port=postgres.port))


@pytest.mark.parametrize("pair", ["lease=0", "lease=nan", "lease=soon", "schema=", "schema=%00"])
async def test_bad_parameter_is_named(refusal, postgres, pair):
    assert f"`{pair.split('=')[0]}` takes" in await refusal(f"{postgres.url()}?{pair}")


@pytest.mark.parametrize(
    "scheme", ["postgres", "postgresql+psycopg", " POSTGRESQL", "jdbc:postgresql", "postgis"]
)
async def test_url_as_other_tools_write_it_is_the_same_log(store, url, waits, scheme):
    same = await opening.open_store(url.replace("postgresql", scheme) + "\n", waits, lambda: None)
    await same.close()
    assert (same.name, same.secret) == (store.name, store.secret)


async def test_libpqs_own_form_is_the_same_log(store, postgres, schema, waits):
    place = f"host=127.0.0.1 Port = {postgres.port} user=postgres dbname='postgres' schema={schema}"
    same = await opening.open_store(f"{place} password={postgres.password}", waits, lambda: None)
    await same.close()
    assert same.secret == store.secret


async def test_environment_fills_in_the_url(store, postgres, schema, waits, monkeypatch):
    variables = {"HOST": "127.0.0.1", "PORT": postgres.port, "PASSWORD": postgres.password}
    for name, value in {**variables, "USER": "postgres", "DATABASE": "postgres"}.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    same = await opening.open_store(f"postgresql://?schema={schema}", waits, lambda: None)
    await same.close()
    assert same.secret == store.secret


async def test_schemas_of_any_name_keep_logs_apart(open_store, store, schema):
    hinted = trio.Event()
    name = f"{schema}%20%22A%27%25s;"
    odd, twin = await open_store(schema=name), await open_store(schema=name, hint=hinted.set)
    await twin.changes()
    await odd.append([created("a")])
    assert await odd.page(Selection(), None, 9) == ["a"]
    assert await store.page(Selection(), None, 9) == []
    with trio.fail_after(30):
        await hinted.wait()
