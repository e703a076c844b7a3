"""What a store needs of an event loop, on plain trio."""

import trio


class TrioWaits:
    def __init__(self, nursery):
        self._nursery = nursery
        self._token = trio.lowlevel.current_trio_token()

    def waiter(self):
        return trio.Event()

    def monotonic(self):
        return trio.current_time()

    async def sleep(self, duration):
        await trio.sleep(duration)

    async def readable(self, fd, timeout, done=lambda: True):
        return await _within(timeout, trio.lowlevel.wait_readable, fd, done)

    async def writable(self, fd, timeout):
        return await _within(timeout, trio.lowlevel.wait_writable, fd, lambda: True)

    async def in_thread(self, fn):
        return await trio.to_thread.run_sync(fn)

    async def commit(self, fn):
        await trio.to_thread.run_sync(fn)

    def spawn_on_trio(self, fn):
        self._nursery.start_soon(fn)

    def call_from_thread(self, fn):
        try:
            self._token.run_sync_soon(fn)
        except trio.RunFinishedError:
            return False
        return True


async def _within(timeout, wait, fd, done):
    with trio.move_on_after(timeout):
        while True:
            await wait(fd)
            if done():
                return True
    return False
