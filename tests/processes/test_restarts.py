import signal

import pytest

from .events import interruptions, kinds
from .process import eventually
from .server import Server

both_hosts = pytest.mark.parametrize("host", ["asyncio", "trio"])


def reason(task):
    assert task["status"] == "failed"
    return task["error"]["data"]["reason"]


@both_hosts
def test_task_acknowledged_just_before_a_kill_resumes_or_fails_as_interrupted(serve, journal, host):
    first = serve(host)
    resumable, fragile = first.start("work"), first.start("fragile_work")
    first.kill()

    journal.release()
    second = serve(host)
    assert second.end(resumable)["result"] == "done"
    assert reason(second.end(fragile)) == "interrupted"
    assert second.kinds(fragile).count("started") == 1


def test_task_that_had_not_started_just_starts_after_a_kill(serve, journal):
    first = serve()
    running, queued = first.start("queued_work"), first.start("queued_work")
    first.kill()

    journal.release()
    second = serve()
    assert reason(second.end(running)) == "interrupted"
    assert second.end(queued)["result"] == "done"
    assert journal.story(queued) == ["began"]


@both_hosts
def test_charge_made_before_a_question_is_not_made_again_after_a_kill(serve, journal, host):
    first = serve(host)
    id = first.park("order")
    questions = first.get(id)["questions"]
    first.kill()

    second = serve(host)
    assert second.get(id)["questions"] == questions
    second.answer(id, True)
    assert second.end(id)["result"] is True
    assert journal.story(id) == ["charged"]


def test_question_can_be_answered_while_no_handler_is_running(serve):
    first = serve()
    id = first.park("order")
    first.kill()

    serve(run=False).answer(id, False)
    assert serve().end(id)["result"] is False


def test_cancel_requested_before_a_kill_ends_the_task_without_running_it_again(serve, journal):
    first = serve()
    id = first.start("deaf")
    eventually(lambda: journal.story(id))
    assert first.call("cancel", id=id)["status"] == "working"
    first.kill()

    assert serve().end(id)["status"] == "cancelled"
    assert journal.story(id) == ["began"]


def restart_after(handler, serve):
    """Let a handler kill its server. Send the start again to the next, and see the task end."""
    first = serve()
    first.send("start", name=handler, key="sent twice")
    assert first.wait() == -signal.SIGKILL
    second = serve()
    task = second.end(second.call("start", name=handler, key="sent twice")["id"])
    assert second.call("list") == [task]
    return task


def test_once_step_that_a_kill_cuts_short_fails_its_task_and_is_not_run_again(serve, journal):
    task = restart_after("die_paying", serve)
    assert reason(task) == "step_interrupted"
    assert journal.story(task["id"]) == ["began"]


def test_question_keeps_its_first_deadline_across_a_kill(serve, log):
    task = restart_after("die_asking", serve)
    assert task["result"] == "timed out"
    assert kinds(log, task["id"]).count("asked") == 1


def test_kill_neither_uses_a_retry_nor_gives_one_back(serve, journal):
    task = restart_after("die_retrying", serve)
    assert task["status"] == "failed"
    assert journal.story(task["id"]) == ["charged", "raised", "began", "raised"]


def test_changed_code_affects_only_its_own_task_which_says_what_is_wrong(serve):
    first = serve()
    renamed, retyped, reworded = (first.park(n, n=1) for n in ("renamed", "retyped", "reworded"))
    unchanged = first.park("order")
    first.kill()

    second = serve(release=2)
    assert "no argument 'n'" in second.end(retyped)["error"]["message"]
    assert "different question" in second.end(reworded)["error"]["message"]
    assert "handler 'renamed'" in second.get(renamed)["message"]
    second.answer(unchanged, True)
    assert second.end(unchanged)["result"] is True

    rolled_back = serve(release=1)
    rolled_back.answer(renamed, True)
    assert rolled_back.end(renamed)["result"] is True


def test_task_that_kills_its_process_fails_after_three_tries_and_its_neighbours_do_not(
    serve, own, log, journal
):
    first = serve()
    parked, before = first.park("order"), first.start("work")
    first.send("start", name="poison", arguments={"log": str(log), "parked": parked})
    assert first.wait() == -signal.SIGKILL
    [poison] = [note["task"] for note in journal.notes(what="began") if note["task"] != before]

    def open_and_die():
        server = own(Server())
        server.send("open", log=str(log))
        assert server.wait() == -signal.SIGKILL

    open_and_die()
    journal.release()  # the neighbour is a suspect too, and clears its name by finishing
    open_and_die()

    last = serve()
    assert reason(last.end(poison)) == "crashed"
    assert journal.story(poison) == ["began"] * 3
    assert last.end(before)["result"] == "done"
    last.answer(parked, True)
    assert last.end(parked)["result"] is True


def test_parked_task_outlives_more_than_three_kills(serve, log):
    server = serve()
    id = server.park("order")
    for kills in range(1, 5):
        server.kill()
        server = serve()
        eventually(lambda: kinds(log, id).count("caught_up") == kills)  # noqa: B023

    server.answer(id, True)
    assert server.end(id)["result"] is True
    assert interruptions(log, id) == ["crash"] * 4
