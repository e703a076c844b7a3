import json
import signal

from tests.builders import accept
from tests.cli.running import callboard, started


def kinds_until(tail, last):
    kinds = []
    while last not in kinds:
        kinds.append(json.loads(tail.stdout.readline())["kind"])
    return kinds


def test_it_follows_a_log_from_rest_through_two_servers_until_ctrl_c(log, server):
    with server:
        server.start("quick")
    with started("tail", log, "-n", 1, "--json") as tail:
        assert kinds_until(tail, "completed") == ["completed"]
        with server:
            task = server.start("ask")
            assert kinds_until(tail, "asked") == ["created", "started", "asked"]
        assert kinds_until(tail, "interrupted") == ["interrupted"]
        with server:
            server.call("cancel", task, grace=0)
            assert "cancel_requested" in kinds_until(tail, "cancelled")
        tail.send_signal(signal.SIGINT)
        assert (*tail.communicate(), tail.returncode) == ("", "", 0)


def test_it_follows_one_task_until_that_ends(log, server):
    with server, started("tail", log, task := server.start("ask"), "--json") as tail:
        assert kinds_until(tail, "asked") == ["created", "started", "asked"]
        server.start("quick")
        server.call("answer", task, {"q1": accept(True)})
        assert kinds_until(tail, "completed") == ["answered", "completed"]
        assert (*tail.communicate(), tail.returncode) == ("", "", 0)


def test_it_begins_with_the_last_events(night, ids):
    lines = callboard("tail", night, ids["bug"], "--last", 2).lines
    assert [line.split(" ", 1)[1] for line in lines] == [
        f"{ids['bug'][:13]} 4 handler status_set Adding up 2 invoices",
        f"{ids['bug'][:13]} 5 handler failed KeyError: 'total'",
    ]
    assert callboard("tail", night, ids["bug"], "--last", 0).out == ""
