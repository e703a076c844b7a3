import contextlib
import inspect
import itertools
import math
import random
import runpy
import sqlite3
from datetime import datetime, timedelta

import pytest

from callboard import current_task
from callboard.testing import Sandbox
from tests.internals import after_each_commit, freeze_log
from tests.processes.events import query
from tests.processes.process import ROOT, Process, eventually

EXAMPLE = ROOT / "examples/subscription.py"
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
PRICES = {"basic": 900, "pro": 2900}

# Two changes of code, each as the text that it replaces and the new text.
STATEMENT = (
    'await task.sleep("month", until)',
    """if await task.patched("statement"):
            await task.step("statement", mail, customer, "Your statement")
        await task.sleep("month", until)""",
)
PRICE_RISE = "PRICES[plan]", 'PRICES[plan] + (100 if await task.patched("price rise") else 0)'


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Shop(Sandbox):
    """The example with fake vendors, in a process that dies when its `fuse` runs out.

    Each commit and each call of a vendor takes one from the fuse. What follows the last reaches
    neither the log nor the vendors, so a death after a vendor's call leaves an effect unrecorded.
    """

    def __init__(self):
        self.code = runpy.run_path(str(EXAMPLE))["main"].__globals__
        self.code |= {name: self.vendor(name) for name in ("charge", "refund", "mail")}
        self.board, self.handler = self.code["board"], self.code["subscription"]
        self.source = inspect.getsource(self.handler).partition("\n")[2]  # less its decorator
        self.effects, self.repeats, self.declines = {}, [], 0
        self.fuse, self.crashes, self.ahead = math.inf, 0, timedelta()
        super().__init__(self.board)

    @property
    def dead(self):
        return self.fuse <= 0

    def burn(self):
        self.fuse -= 1
        if self.fuse == 0:
            freeze_log(self.board)

    def vendor(self, name):
        async def call(customer, what):
            if self.dead:
                return what
            if (key := current_task().idempotency_key) in self.effects:
                self.repeats.append(name)
            elif name == "charge" and self.declines:
                self.declines -= 1
                self.effects[key] = "declined", what
            else:
                self.effects[key] = name, what
            self.burn()
            if self.effects[key][0] == "declined":
                raise self.code["CardDeclined"]
            return self.effects[key][1]

        return call

    async def sign_up(self):
        """Returns the end of the trial."""
        self.id = (await self.board.start(self.handler, {"customer": "ann"})).id
        after_each_commit(self.board, self.burn)
        await self.advance(0)
        return await self.paid_until()

    async def paid_until(self):
        return datetime.fromisoformat((await self.board.get(self.id)).published["until"])

    async def crash(self, change=None):
        """Die now, unless dead already, and come back, perhaps with other code."""
        await self.advance(0)
        if change:
            assert change[0] in self.source
            self.source = self.source.replace(*change)
            exec(self.source, self.code, defined := {})
            self.handler.__code__ = defined["subscription"].__code__
        dead, self.fuse, self.crashes = self.dead, math.inf, self.crashes + 1
        await self.restart(crash=not dead)  # a frozen log is a crash's already
        after_each_commit(self.board, self.burn)

    async def go_to(self, moment):
        jump = moment - datetime.now(moment.tzinfo) - self.ahead
        self.ahead += jump
        await self.advance(jump)
        if self.dead:
            await self.crash()

    async def choose(self, plan, key):
        """Like a client, it sends again if the process died meanwhile."""
        await self.board.send(self.id, "plan", plan, key=key)
        if self.dead:
            await self.crash()
            await self.choose(plan, key)


def declined(cents, times):
    tries = ([("declined", cents), ("mail", f"Card declined ({n + 1} of 3)")] for n in range(times))
    return list(itertools.chain(*tries))


def paid(cents):
    return [("charge", cents), ("mail", f"You paid {cents} cents")]


@pytest.mark.timeout(300)  # 120 restarts, which a busy machine draws out
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in (1, 2, 3))])
async def test_every_charge_and_mail_happens_once_in_ten_years_of_crashes(seed):
    rng, plan, expected = random.Random(seed), "basic", [("mail", "Welcome")]
    async with Shop() as shop:
        due = first = await shop.sign_up()
        for month in range(120):
            shop.declines = declines = 2 if month == 80 else rng.choice([0, 0, 0, 0, 1, 2])
            plans = rng.choices(list(PRICES), k=rng.choice([0, 0, 0, 1, 2]))
            crashes = shop.crashes
            shop.fuse = rng.randint(1, 12 + 7 * declines + 2 * len(plans))  # about a month's worth
            for n, plan in enumerate(plans):
                await shop.choose(plan, key=f"{month}.{n}")
            for day in range(0, 2 * declines + 1, 2):
                await shop.go_to(due + day * (DAY + HOUR) + HOUR)
                if (month, day) == (80, 2):  # between two tries, which must ask the same price
                    await shop.crash(PRICE_RISE)
            if month == 40:  # past the place of the statement, so the first is next month's
                await shop.crash(STATEMENT)
            if shop.crashes == crashes:
                await shop.crash()

            cents = PRICES[plan] + 100 * (month > 80)
            expected += declined(cents, declines) + paid(cents)
            expected += [("mail", "Your statement")] * (month > 40)
            assert list(shop.effects.values()) == expected, month
            last, due = due, await shop.paid_until()
            assert (await shop.board.get(shop.id)).published["plan"] == plan

        assert due == first.replace(year=first.year + 10, day=min(first.day, 28))
        await shop.go_to(due - 10 * DAY - HOUR)
        await shop.board.cancel(shop.id)
        assert (await shop.board.wait(shop.id)).status == "cancelled"

    assert list(shop.effects.values()) == [*expected, ("refund", cents * 10 // (due - last).days)]
    assert {"charge", "mail"} <= set(shop.repeats)  # which only their keys made harmless


async def test_cancel_during_a_charge_refunds_it_once_wherever_a_crash_follows():
    async def run(fuse):
        async def charge_and_cancel(customer, cents):
            shop.code["charge"] = charge
            await charge(customer, cents)
            shop.fuse = fuse
            await shop.board.cancel(shop.id)
            return cents

        async with Shop() as shop:
            charge, shop.code["charge"] = shop.code["charge"], charge_and_cancel
            await shop.go_to((due := await shop.sign_up()) + HOUR)
            assert (await shop.board.wait(shop.id)).status == "cancelled"
        days = (shop.code["month_after"](due) - due).days
        refund = "refund", 900 * (days - 1) // days
        assert list(shop.effects.values()) == [("mail", "Welcome"), ("charge", 900), refund], fuse
        return shop

    repeats, fuses = [], itertools.count(1)
    while (shop := await run(next(fuses))).crashes:
        repeats += shop.repeats
    assert repeats == ["charge", "refund"]


async def test_third_refusal_ends_the_subscription():
    async with Shop() as shop:
        shop.declines = 3
        await shop.go_to(await shop.sign_up() + 5 * DAY)
        assert await shop.board.result(shop.id) == "lapsed"
    assert list(shop.effects.values()) == [("mail", "Welcome"), *declined(900, 3)]


def test_run_as_a_program_it_ends_when_the_command_line_cancels(own, tmp_path):
    log, program = tmp_path / "subscriptions.db", own(Process(EXAMPLE, "ann", cwd=tmp_path))

    def started():
        with contextlib.suppress(sqlite3.OperationalError):  # there is no log yet
            return query(log, "SELECT task FROM events WHERE kind = 'step_recorded'")

    [(id,)] = eventually(started)
    for command in ["send", log, id, "plan", '"pro"'], ["cancel", log, id]:
        assert own(Process("-m", "callboard", *command)).wait() == 0
    assert program.wait() == 0
    assert "is cancelled. It ended with 1 unread of the messages 'plan'" in program.stderr
