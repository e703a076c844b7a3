"""A real board, with its threads, on a database that SQLite will not let grow."""

import anyio
import pytest

from callboard import LogError, TaskConfig
from callboard._api.board import parts_of
from tests.core.rig import HOUR, Rig, kinds, query, until

BULK = "x" * 50_000


@pytest.mark.parametrize("freed_by", ["more room", "pruning"])
async def test_full_log_refuses_callers_keeps_results_and_goes_on_once_freed(log, freed_by):
    rig, may_finish, calls = Rig(log), anyio.Event(), []

    async def report():
        calls.append("report")
        await may_finish.wait()
        return BULK

    async def ballast(text: str):
        pass

    board = rig.board(report)
    board.task(config=TaskConfig(ttl=HOUR))(ballast)
    async with board:
        parts = parts_of(board)
        task, accepted = await board.start("report"), []
        [(pages,)] = query(log, "PRAGMA page_count")
        parts.store.log._writer.execute(f"PRAGMA max_page_count = {pages + 45}")

        async def fill():
            for _ in range(100):
                accepted.append((await board.start("ballast", {"text": BULK})).id)
                await board.wait(accepted[-1])

        with pytest.raises(LogError, match=r"tasks\.db cannot be written: .*full"):
            await fill()
        assert [each.id for each in await board.list(name="ballast")] == accepted != []

        await until(lambda: not parts.router.failing)
        commits = board.statistics().commits
        may_finish.set()
        await until(lambda: board.statistics().commits > commits)  # it failed, and that is settled
        assert (await board.get(task.id)).status == "working"

        if freed_by == "pruning":
            rig.jump(2 * HOUR)
        else:
            await until(lambda: not parts.store.log._writer.in_transaction)
            parts.store.log._writer.execute("PRAGMA max_page_count = 100000")
        assert (await board.wait(task.id)).result == BULK
        assert await kinds(board, task.id) == ["created", "started", "completed"]
        again = await board.start("ballast", {"text": BULK})
        assert (await board.wait(again.id)).status == "completed"
    assert calls == ["report"]
    assert query(log, "PRAGMA integrity_check") == [("ok",)]
