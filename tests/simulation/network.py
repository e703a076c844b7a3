"""The real store, as if it were across a network: replies come late, and hints get lost."""

import contextvars

CALLS = {
    *("append", "settle", "prune", "load", "find", "page", "count", "changes", "work", "held_by"),
    *("children_to_cancel", "cursor", "admitted", "in_line", "is_alive"),
}


class RemoteStore:
    """Each call takes effect at some moment before its reply, so replies overtake each other."""

    def __init__(self, store, process):
        self._store, self._process = store, process

    def __getattr__(self, name):
        near = getattr(self._store, name)
        if name not in CALLS:
            return near

        async def call(*arguments):
            await travel(self._process)
            try:
                return await near(*arguments)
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
