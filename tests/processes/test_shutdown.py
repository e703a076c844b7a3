"""A test here hangs, and so fails, if an exit waits for a grace of an hour."""

import signal

import httpx2
import pytest

from .events import interruptions, kinds, query
from .process import PATIENCE, Process, Refused, eventually, free_port, listening

HOUR = 3600

both_hosts = pytest.mark.parametrize("host", ["asyncio", "trio"])
both_signals = pytest.mark.parametrize(
    "number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"]
)


@both_hosts
@both_signals
def test_signal_with_tasks_working_and_parked_exits_and_logs_what_became_of_each(
    serve, log, journal, host, number
):
    first = serve(host, shutdown_grace=0.1)
    parked, fragile_parked = first.park("order"), first.park("fragile_question")
    working, fragile_working = first.start("work"), first.start("fragile_work")
    eventually(lambda: journal.story(working) and journal.story(fragile_working))
    first.send("wait", id=working)
    first.signal(number)

    code = first.wait()
    if number == signal.SIGTERM:
        failed = [line.split()[1] for line in first.stderr.splitlines()]
        assert (code, sorted(failed)) == (-signal.SIGTERM, [fragile_parked, fragile_working])
    else:
        assert "KeyboardInterrupt" in first.stderr
    for id in (parked, fragile_parked, working, fragile_working):
        assert interruptions(log, id) == ["shutdown"]
    assert kinds(log, fragile_parked)[-1] == kinds(log, fragile_working)[-1] == "failed"
    assert journal.story(working) == ["began", "unwound"]

    journal.release()
    second = serve(host)
    second.answer(parked, True)
    assert second.end(parked)["result"] is True
    assert second.end(working)["result"] == "done"
    assert journal.story(parked) == ["charged"]


def await_refusal(server):
    def refused():
        try:
            server.start("plain", n=0)
        except Refused as error:
            return str(error)

    assert "shutting down" in eventually(refused)


@both_hosts
def test_shutdown_admits_nothing_lets_work_finish_and_does_not_wait_for_parked_tasks(
    serve, log, journal, host
):
    server = serve(host, shutdown_grace=HOUR)
    parked, working = server.park("order"), server.start("fragile_work")
    server.signal(signal.SIGTERM)
    await_refusal(server)

    journal.release()
    assert server.wait() == -signal.SIGTERM
    assert kinds(log, working) == ["created", "started", "completed"]
    assert interruptions(log, parked) == ["shutdown"]


def test_second_sigterm_does_not_wait_for_the_grace(serve, log, journal):
    server = serve(shutdown_grace=HOUR)
    id = server.start("work")
    server.signal(signal.SIGTERM)
    await_refusal(server)
    server.signal(signal.SIGTERM)
    assert server.wait() == -signal.SIGTERM

    journal.release()
    assert serve().end(id)["result"] == "done"


@both_hosts
def test_thread_that_never_returns_does_not_hold_up_the_exit(serve, log, journal, host):
    server = serve(host, shutdown_grace=0)
    id = server.start("block_thread")
    eventually(lambda: journal.story(id))
    server.close_stdin()
    assert (server.wait(), server.stderr) == (0, "")
    assert interruptions(log, id) == ["shutdown"]

    journal.release()
    assert serve().end(id)["result"] == "done"


def test_tasks_of_a_server_that_shuts_down_go_on_in_one_that_is_running(serve, journal):
    old, new = serve(shutdown_grace=0), serve()
    id = old.start("work")
    eventually(lambda: journal.story(id))
    old.signal(signal.SIGTERM)

    eventually(lambda: journal.story(id) == ["began", "unwound", "began"])
    assert journal.notes(id)[-1]["pid"] == new.pid


@both_signals
def test_signal_stops_uvicorn_while_a_response_is_watching_a_task(own, log, journal, number):
    port = free_port()
    server = own(Process("-m", "tests.processes.web_server", log, port))
    eventually(lambda: listening(port))
    url = f"http://127.0.0.1:{port}"
    with httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
        working, parked = http.post("/start/work").text, http.post("/start/order").text
        with http.stream("GET", f"/watch/{parked}") as response:
            statuses = response.iter_lines()
            assert "input_required" in statuses
            server.signal(number)
            assert list(statuses)[-1] == "closed"

    assert server.wait() in (0, -number)
    assert server.stderr == ""
    assert interruptions(log, working) == interruptions(log, parked) == ["shutdown"]
    assert journal.story(working) == ["began", "unwound"]


def sync_server(own, log, *arguments):
    return own(Process("-m", "tests.processes.sync_server", log, *arguments))


def stop_in_order(server, log):
    """Send SIGTERM, and let the working task end only after the parked one has been put away."""
    eventually(lambda: query(log, "SELECT 1 FROM events WHERE kind = 'waiting'"))
    [(parked,)] = query(log, "SELECT id FROM tasks WHERE name = 'parked'")
    server.signal(signal.SIGTERM)
    eventually(lambda: interruptions(log, parked) == ["shutdown"] or not server.running)
    log.with_name(f"{log.name}.go").touch()
    code = server.wait()
    assert interruptions(log, parked) == ["shutdown"]
    assert set(query(log, "SELECT status FROM tasks WHERE name = 'working'")) == {("completed",)}
    return code


@pytest.mark.parametrize("how", ["waiting", "in a block", "from a thread"])
def test_sigterm_shuts_down_a_board_that_sync_code_opened(own, log, how):
    server = sync_server(own, log, how)
    eventually(lambda: server.stderr)
    assert (stop_in_order(server, log), server.stderr) == (-signal.SIGTERM, "ready\n")


@pytest.mark.parametrize("how", ["uvicorn", "werkzeug"])
def test_sigterm_shuts_down_a_board_that_a_request_thread_opened(own, log, how):
    server = sync_server(own, log, how, port := free_port())
    eventually(lambda: listening(port))
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        for path in "/start", "/":  # the second shows that the main thread has had a turn
            http.get(path, timeout=PATIENCE).raise_for_status()
    assert stop_in_order(server, log) == -signal.SIGTERM


def test_sync_program_keeps_its_own_sigterm_handler(own, log):
    server = sync_server(own, log, "own handler")
    eventually(lambda: server.stderr)
    assert (stop_in_order(server, log), server.stderr) == (7, "ready\n")


def test_sync_code_that_closes_its_board_leaves_sigterm_as_it_was(own, log):
    assert sync_server(own, log, "closed again").wait() == 0
