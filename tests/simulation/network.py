"""The real store, as if it were across a network: replies come late, and hints get lost."""

import contextlib
import contextvars

from callboard import LogError

CALLS = {
    *("append", "settle", "prune", "load", "find", "page", "count", "changes", "work", "held_by"),
    *("children_to_cancel", "cursor", "admitted", "in_line", "is_alive"),
}


class RemoteStore:
    """Each call takes effect at some moment before its reply, so replies overtake each other.

    An append that is cut off may land at any later write, until the store has been settled.
    """

    remote = True

    def __init__(self, store, process):
        self._store, self._process = store, process
        self._stragglers = []  # appends that their sender has given up for lost

    async def append(self, appends, cursors=()):
        if self.is_cut_off():
            self._stragglers.append((appends, cursors))
            raise self._lost()
        await self._let_a_straggler_in()
        return await self.__getattr__("append")(appends, cursors)

    async def settle(self):
        if self.is_cut_off():
            raise self._lost()
        await self._let_a_straggler_in()
        await self.__getattr__("settle")()
        self._stragglers.clear()

    def is_cut_off(self):
        simulation = self._process.simulation
        return simulation.stormy and simulation.rng.random() < simulation.plan.write_faults / 2

    def _lost(self):
        self._process.simulation.disk.faults += 1
        return LogError("The connection was lost.")

    async def _let_a_straggler_in(self):
        if self._stragglers and self._process.simulation.rng.random() < 0.5:
            with contextlib.suppress(LogError):
                await self._store.append(*self._stragglers.pop())

    def __getattr__(self, name):
        near = getattr(self._store, name)
        if name not in CALLS:
            return near

        async def call(*arguments, **options):
            await travel(self._process)
            try:
                return await near(*arguments, **options)
            finally:
                await travel(self._process)

        return call


async def travel(process):
    simulation = process.simulation
    if simulation.stormy and (latency := simulation.rng.choice(simulation.plan.latencies or [0])):
        simulation.late_replies += 1
        await process.host.sleep(latency)


def send_hint(process):
    """Tell a board that the log has changed: late, or never."""

    async def deliver():
        await travel(process)
        process.hint()

    simulation = process.simulation
    if simulation.plan.hints and simulation.rng.random() < simulation.plan.hints:
        process.host.spawn(deliver, contextvars.Context())
