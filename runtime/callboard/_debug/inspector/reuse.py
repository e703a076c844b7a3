"""Keeping the answer to a slow query, so that a page that refreshes does not load a large log."""

import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

SLOW = 0.1  # seconds of work
KEPT_FOR = 10  # times as long as it took


class Reuse:
    """Calls a function, unless that was slow a moment ago. Any thread may use it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._answers: dict[Hashable, tuple[float, Any]] = {}

    def __call__(self, fn: Callable[..., T], *arguments: Hashable) -> T:
        began = self._clock()
        fresh = {key: kept for key, kept in self._answers.items() if kept[0] > began}
        answer: T
        if (fn, arguments) in fresh:
            _, answer = fresh[fn, arguments]
            return answer
        answer = fn(*arguments)
        if (took := self._clock() - began) >= SLOW:
            fresh[fn, arguments] = (began + took + KEPT_FOR * took, answer)
        self._answers = fresh
        return answer
