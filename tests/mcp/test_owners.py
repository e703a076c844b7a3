"""With auth on, a task belongs to the token's issuer, client and subject."""

import hashlib
import json

import anyio
import httpx2
import pytest
from mcp.client.oauth import BearerAuth
from mcp.server.auth.middleware.auth_context import auth_context_var, get_access_token
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings

from callboard import Board, InvalidInput, TaskConfig, TaskContext
from callboard.mcp import TasksClient, TaskServer
from tests.builders import accept
from tests.mcp.clients import connect, error_of, never_answers, over_http, send
from tests.mcp.peer_2025 import peer

TOKENS = {
    "s3cret-ada": ("https://idp", "app", "ada"),
    "s3cret-ada-refreshed": ("https://idp", "app", "ada"),
    "s3cret-other-subject": ("https://idp", "app", "bob"),
    "s3cret-other-client": ("https://idp", "cli", "ada"),
    "s3cret-other-issuer": ("https://else", "app", "ada"),
}
STRANGERS = list(TOKENS)[2:]


@pytest.fixture
def anyio_backend():
    return "asyncio"  # uvicorn's


class Verifier:
    async def verify_token(self, token):
        issuer, client, subject = TOKENS[token]
        return AccessToken(
            token=token, client_id=client, subject=subject, scopes=[], claims={"iss": issuer}
        )


def make_server(board, **options):
    auth = AuthSettings(issuer_url="https://idp", resource_server_url=None)
    server = TaskServer(
        "test", board=board, auth=auth, token_verifier=Verifier(), log_level=None, **options
    )

    @server.tool(task=TaskConfig(resume=True))
    async def whoami(task: TaskContext) -> list[str | None]:
        await task.ask("Go?", bool)
        token = get_access_token()
        return [task.owner, token and token.subject]

    return server


def as_user(url, token, kind="tasks", **options):
    return connect(url, kind, auth=BearerAuth(token), elicitation_callback=never_answers, **options)


def old_client(token):
    return httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"})


async def parked(server, url, token):
    async with as_user(url, token) as client:
        task = await client.extension(TasksClient).start("whoami")
    await server.board.wait(task.id, until="input_required")
    return task.id


async def replies_2026(client, task):
    replies = [
        await error_of(send(client, method, taskId=task, inputResponses={"q1": accept(value=True)}))
        for method in ("tasks/get", "tasks/update", "tasks/cancel")
    ]
    return replies + [
        await client.call_tool(name, {"task_id": task}) for name in ("wait_for_task", "cancel_task")
    ]


async def replies_2025(client, task):
    methods = ("tasks/get", "tasks/result", "tasks/cancel")
    return [await error_of(client.request(method, taskId=task)) for method in methods]


async def test_someone_elses_task_gets_the_very_reply_that_an_unknown_id_gets(log):
    server = make_server(log, fallback_after=60)
    async with over_http(server) as url:
        task = await parked(server, url, "s3cret-ada")
        unknown, before = task[:-4] + "0000", await server.board.history(task)
        for token in STRANGERS:
            async with as_user(url, token) as client:
                assert await replies_2026(client, task) == await replies_2026(client, unknown)
            async with old_client(token) as http, peer(url, http=http) as client:
                assert await replies_2025(client, task) == await replies_2025(client, unknown)
                assert await client.request("tasks/list") == {"tasks": []}
        async with connect(server) as client, peer(server) as old:  # no token, as over stdio
            assert await replies_2026(client, task) == await replies_2026(client, unknown)
            assert await replies_2025(old, task) == await replies_2025(old, unknown)
            assert await old.request("tasks/list") == {"tasks": []}
        assert await server.board.history(task) == before
        async with old_client("s3cret-ada") as http, peer(url, http=http) as client:
            assert [t["taskId"] for t in (await client.request("tasks/list"))["tasks"]] == [task]


async def test_subscription_leaves_out_someone_elses_task_as_it_does_an_unknown_one(log):
    server = make_server(log)
    heard, hear = anyio.create_memory_object_stream(10)
    async with over_http(server) as url:
        theirs, own = [await parked(server, url, token) for token in ("s3cret-ada", STRANGERS[0])]
        async with (
            as_user(url, STRANGERS[0], message_handler=heard.send) as client,
            anyio.create_task_group() as group,
        ):
            wanted = {"taskIds": [theirs, "unknown", own]}
            group.start_soon(lambda: send(client, "subscriptions/listen", notifications=wanted))
            assert (await hear.receive()).params.notifications.taskIds == [own]
            group.cancel_scope.cancel()
        async with (
            connect(server, message_handler=heard.send) as no_token,
            anyio.create_task_group() as group,
        ):
            group.start_soon(lambda: send(no_token, "subscriptions/listen", notifications=wanted))
            assert (await hear.receive()).params.notifications.taskIds == []
            group.cancel_scope.cancel()


async def test_tool_in_the_background_sees_its_own_callers_identity(log):
    server = make_server(log)
    async with over_http(server) as url:
        tasks = {token: await parked(server, url, token) for token in TOKENS}
        for token, task in reversed(tasks.items()):
            await server.board.answer(task, {"q1": accept(value=True)})
            owner, subject = (await server.board.wait(task)).result["structuredContent"]["result"]
            assert (tuple(json.loads(owner)), subject) == (TOKENS[token], TOKENS[token][2])


async def test_owner_holds_across_a_restart_and_a_refresh_and_no_token_is_stored(log):
    server = make_server(Board(log))
    async with over_http(server) as url:
        task = await parked(server, url, "s3cret-ada")
        stored = b"".join(path.read_bytes() for path in log.parent.glob("tasks.db-wal"))
    async with over_http(make_server(log)) as url:
        async with as_user(url, STRANGERS[0]) as client:
            assert (await error_of(client.extension(TasksClient).get(task))).code == -32602
        async with as_user(url, "s3cret-ada-refreshed") as client:
            tasks = client.extension(TasksClient)
            await tasks.answer(task, {"q1": accept(value=True)})
            result = await tasks.wait(task)
    # The resumed tool has its owner, and not the token of whoever came by.
    assert result.structured_content == {"result": ['["https://idp","app","ada"]', "ada"]}
    stored += log.read_bytes()
    assert b"whoami" in stored
    assert b"s3cret" not in stored


async def test_list_is_not_offered_over_http_without_auth(server):
    async with over_http(server) as url, peer(url) as client:
        assert "list" not in client.hello["capabilities"]["tasks"]
        assert (await error_of(client.request("tasks/list"))).code == -32601


async def test_resumed_tool_has_no_token_even_if_a_callers_connection_opened_the_board(log):
    """That is how it goes when an SSE app is mounted in another, which skips its lifespan."""
    async with connect(server := make_server(log), elicitation_callback=never_answers) as client:
        task = await client.extension(TasksClient).start("whoami")
        await server.board.wait(task.id, until="input_required")
    before = auth_context_var.set(AuthenticatedUser(await Verifier().verify_token(STRANGERS[0])))
    try:
        async with make_server(log).board as board:
            await board.answer(task.id, {"q1": accept(value=True)})
            ended = await board.wait(task.id)
    finally:
        auth_context_var.reset(before)
    assert ended.result["structuredContent"] == {"result": [None, None]}


async def test_owner_is_that_of_each_request_and_not_of_the_session(log):
    server = make_server(log)
    async with (
        over_http(server) as url,
        old_client("s3cret-ada") as http,
        peer(url, http=http) as client,
    ):
        task = await client.start("whoami")
        http.headers["Authorization"] = "Bearer s3cret-ada-refreshed"
        assert (await client.request("tasks/get", taskId=task))["taskId"] == task
        http.headers["Authorization"] = f"Bearer {STRANGERS[0]}"
        replies = [await error_of(client.request("tasks/get", taskId=id)) for id in (task, "no")]
    assert replies[0] == replies[1]


@pytest.mark.parametrize("options", [{"stateless_http": True}, {"json_response": True}], ids=str)
async def test_question_is_an_error_in_the_handler_where_http_has_no_way_back(server, options):
    @server.tool(task=True)
    async def asks(task: TaskContext) -> str:
        with pytest.raises(InvalidInput):
            await task.ask("Go?", bool)
        return "could not ask"

    async with (
        over_http(server, **options) as url,
        httpx2.AsyncClient(headers={"MCP-Protocol-Version": "2025-11-25"}) as http,
        peer(url, http=http) as client,
    ):
        result = await client.request("tasks/result", taskId=await client.start("asks"))
    assert result["content"][0]["text"] == "could not ask"


@pytest.mark.parametrize(
    ("fields", "owner"),
    [
        ({}, f'[null,"app",null,"{hashlib.sha256(b"t").hexdigest()}"]'),
        ({"subject": 'é","', "claims": {"iss": "idp"}}, r'["idp","app","\u00e9\",\""]'),
    ],
)
async def test_owner_string_has_its_documented_format(server, fields, owner):
    server.add_tool(lambda: 1, "job", task=True)
    user = AuthenticatedUser(AccessToken(token="t", client_id="app", scopes=[], **fields))
    async with server.board:
        before = auth_context_var.set(user)
        try:
            task = await server.call_tool("job", {}, task=True)
        finally:
            auth_context_var.reset(before)
        assert [each.id for each in await server.board.list(owner=owner)] == [task.id]


class WithUser(AccessToken):
    user_id: str


@pytest.mark.parametrize(
    ("kind", "fields", "user"),
    [
        (AccessToken, {"claims": {"sub": "ada"}}, ["ada"]),
        (AccessToken, {"subject": "", "claims": {"sub": 7}}, ["7"]),
        (AccessToken, {"subject": "ada", "claims": {"sub": "bob"}}, ["ada"]),
        (AccessToken, {"claims": {"upstream_claims": {"sub": "ada"}}}, ["ada"]),
        (AccessToken, {"claims": {"oid": "ada", "email": "a@b"}}, ["ada", "oid"]),
        (AccessToken, {"claims": {"username": "ada"}}, ["ada", "username"]),
        (WithUser, {"user_id": "ada"}, ["ada", "user_id"]),
    ],
)
async def test_user_is_part_of_the_owner_wherever_the_verifier_names_them(
    server, kind, fields, user
):
    server.add_tool(lambda: 1, "job", task=True)
    token = kind(token="t", client_id="app", scopes=[], **fields)
    async with server.board:
        before = auth_context_var.set(AuthenticatedUser(token))
        try:
            task = await server.call_tool("job", {}, task=True)
        finally:
            auth_context_var.reset(before)
    assert json.loads(task.owner) == [None, "app", *user]
