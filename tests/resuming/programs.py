"""Made-up handlers. A program is a tree of tuples, and no two of its waits last equally long."""

import contextvars
import itertools
import random

import anyio
import attrs

from callboard import TaskContext

HANGS = 10_000.0
DEPTH = 20

inside = contextvars.ContextVar("inside", default=())


class Declined(Exception):
    pass


def program(seed):
    rng, names = random.Random(seed), (f"n{number}" for number in itertools.count())

    def leaf(may_hang):
        kinds = ["step", "step", "fail", "sleep", "ask", "ask by key", "child", "child by key"]
        kinds += ["hang"] * may_hang
        return rng.choice(kinds), next(names), rng.uniform(0.01, 0.2)

    def tree(depth, timed):
        # A handler's own timeouts begin anew in each attempt, so one inside another is no race
        # that a log could decide.
        kinds = ["leaf", "both", "try", "race", "group", "deep", "nest"] + ["timeout"] * (not timed)
        kind = rng.choice(kinds) if depth else "leaf"
        if kind == "leaf":
            return leaf(may_hang=timed)
        if kind == "deep":
            return kind, tree(depth - 1, timed)
        if kind == "nest":
            return kind, next(names), tree(depth - 1, timed)
        if kind == "timeout":
            return kind, rng.uniform(0.01, 0.3), tree(depth - 1, True), tree(depth - 1, timed)
        return kind, tree(depth - 1, timed), tree(depth - 1, timed)

    return "both", *(("try", tree(depth, False), ("step", next(names), 0.1)) for depth in (3, 2))


def leaves(tree):
    if isinstance(tree[1], str) and tree[0] != "nest":
        return [tree]
    return [leaf for part in tree[1:] if isinstance(part, tuple) for leaf in leaves(part)]


def names_in(error):
    if isinstance(error, ExceptionGroup):
        return [name for each in error.exceptions for name in names_in(each)]
    return [str(error)]


@attrs.define
class Run:
    """One attempt at a program, and what it saw and did."""

    board: object
    now: object
    seen: list = attrs.Factory(list)  # (the steps around it, name, outcome), in order
    began: list = attrs.Factory(list)  # steps
    effects: set = attrs.Factory(set)
    races: list = attrs.Factory(list)  # from when to when
    task: TaskContext = None

    async def play(self, tree):
        kind, *parts = tree
        if isinstance(parts[0], str):
            return await self._noted(*tree)
        began = self.now()
        try:
            return await getattr(self, f"_{kind}")(*parts)
        finally:
            can_fail = any(leaf[0] == "fail" for leaf in leaves(tree))
            if kind in ("race", "timeout") or (kind == "group" and can_fail):
                self.races.append((began, self.now()))

    async def _noted(self, kind, name, duration):
        outcome = "given up"
        try:
            outcome = await self._leaf(kind, name, duration)
        except* Declined as errors:
            outcome = f"raised {sorted(names_in(errors))}"
            raise
        finally:
            self.seen.append((inside.get(), name, outcome))
        return outcome

    async def _leaf(self, kind, name, duration):
        task = self.task
        match kind:
            case "sleep":
                await task.sleep(name, duration)
                return "slept"
            case "ask" | "ask by key":
                return await task.ask(name, str, key=name if kind == "ask by key" else None)
            case "nest":
                return await task.step(name, self._hold, name, duration)
            case "child" | "child by key":
                key = name if kind == "child by key" else None
                child = await self.board.start(
                    "child", {"name": name, "duration": duration}, key=key
                )
                return f"child {await self.board.result(child)}"
        return await task.step(name, self._work, kind, name, duration)

    async def _work(self, kind, name, duration) -> str:
        self.began.append(name)
        await anyio.sleep(HANGS if kind == "hang" else duration)
        if kind == "fail":
            raise Declined(name)
        self.effects.add(name)
        return f"did {name}"

    async def _hold(self, name, tree):
        self.began.append(name)
        token = inside.set((*inside.get(), name))
        try:
            return await self.play(tree)
        finally:
            inside.reset(token)

    async def _deep(self, tree, levels=DEPTH):
        if not levels:
            return await self.play(tree)
        results = []

        async def below():
            results.append(await self._deep(tree, levels - 1))

        try:
            async with anyio.create_task_group() as group:
                group.start_soon(below)
        except ExceptionGroup as errors:  # or each level would wrap them once more
            raise errors.exceptions[0] from None
        return results[0]

    async def _both(self, first, second):
        return [await self.play(first), await self.play(second)]

    async def _try(self, body, fallback):
        try:
            return await self.play(body)
        except* Declined:
            pass
        return await self.play(fallback)

    async def _timeout(self, seconds, body, fallback):
        with anyio.move_on_after(seconds):
            return await self.play(body)
        return await self.play(fallback)

    async def _group(self, *branches, first_wins=False):
        results = {}

        async def branch(number, tree):
            results[str(number)] = await self.play(tree)
            if first_wins:
                group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            for each in enumerate(branches):
                group.start_soon(branch, *each)
        return list(map(list, results.items()))

    async def _race(self, *branches):
        return await self._group(*branches, first_wins=True)
