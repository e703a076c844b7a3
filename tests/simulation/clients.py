"""Clients of the boards. Each checks that what it is shown fits the order of the log.

A call that begins when its task has n events on disk must show the state after event n or a later
one that is on disk when it returns. That makes every task linearizable, and so all of them.
"""

import contextlib
import contextvars
import itertools
import json
import random

import trio

from callboard import BoardClosed, InvalidInput, LogError, UnknownTask

from .plans import Call, pick
from .rules import (
    COMMIT_FIRST,
    DELIVERED_ONCE,
    ENDS_ONCE,
    OWNED,
    RIGHT_ANSWER,
    RUNS_ONCE,
    STREAMED_ONCE,
)

REACTIONS = {"answer": 4, "get": 2, "watch": 1, "cancel": 1, "send": 2, "stream": 0.5}
RIVALS = {"send": 4, "answer": 2, "cancel": 1}
UNDONE = ("failed", "cancelled")


class Clients:
    def __init__(self, simulation):
        self._simulation = simulation
        self._referee, self._rng = simulation.referee, simulation.rng
        self._steering = random.Random(f"{simulation.plan.seed} as it is steered")
        self._numbers = itertools.count()
        self._pending = []
        self._cut_off = []  # readers of streams, and how far each had got
        self.chunks_read = 0

    @property
    def waiting(self):
        """The calls that have not returned, in processes that live."""
        return [call for process, call in self._pending if process.alive]

    def make(self, call, story=None):
        """Make a call through any open board, about `story` or any task."""
        processes = [each for each in self._simulation.processes if each.open and each.alive]
        if call.through is not None:
            processes = [each for each in processes if each.name == f"p{call.through}"]
        stories = list(self._referee.stories.values())
        if call.what == "start":
            processes = [each for each in processes if each.life.lacks != call.arguments["name"]]
        elif story is None and stories:
            story = self._rng.choice(stories)
        if processes and (story or call.what == "start"):
            process = self._rng.choice(processes)
            self._pending.append((process, call))
            process.host.spawn(lambda: self._make(call, process, story), contextvars.Context())

    def react(self, story):
        """Call in the very instant of a commit, when races are closest."""
        plan, state = self._simulation.plan, story.state
        if (
            state.status in UNDONE
            and len(state.spec.lineage or ()) < plan.retries
            and not state.parent
        ):
            self.make(Call(0, "retry"), story)
        if self._simulation.stormy and self._rng.random() < plan.eagerness:
            self.make(Call(0, *pick(self._rng, REACTIONS)), story)
        if self._simulation.stormy and self._steering.random() < plan.eagerness / 4:
            self._steer(story)

    def _steer(self, story):
        spec = story.state.spec
        if spec.key is not None and spec.parent is None and len(self._referee.stories) < 10:
            first = spec.started_with[0] if spec.started_with else spec.arguments
            moves = json.loads(bytes(first))["moves"]
            again = {"name": spec.name, "moves": moves, "at": spec.at and 0.5}
            for if_exists in self._steering.choices(["join_live", "replace"], k=2):
                keyed = {"owner": spec.owner, "key": spec.key, "if_exists": if_exists}
                self.make(Call(0, "start", again | keyed))
        if spec.queue is not None:
            self.make(Call(0, self._steering.choice(["pause", "pause", "resume"])), story)

    def race_with_continue(self, story):
        if self._simulation.stormy and self._rng.random() < self._simulation.plan.closeness:
            self.make(Call(0, *pick(self._rng, RIVALS)), story)

    def reconnect(self):
        """After the storm: end any pause, and read on in the streams that were cut off."""
        if self._referee.dispatch.paused:
            self.make(Call(0, "resume"))
        cut_off, self._cut_off = self._cut_off, []
        for story, after in cut_off:
            if not story.pruned:
                self.make(Call(0, "stream", {"after": after}), story)

    async def _make(self, call, process, story):
        arguments = dict(call.arguments)
        if "of" in arguments:
            name = arguments.pop("of")
            stories = self._referee.stories.values()
            story = next((each for each in stories if each.state.spec.name == name), story)
        self._referee.note(story and story.id, f"{call.what} {arguments} through {process}")
        faults = self._simulation.disk.faults
        try:
            with trio.move_on_after(call.patience):
                if process.alive:
                    await getattr(self, call.what)(process.board, story, **arguments)
        except UnknownTask:
            self._referee.check(story.pruned, COMMIT_FIRST, f"{story.id} is unknown")
        except LogError as error:
            if self._simulation.disk.faults == faults == 0:
                process.report(error)
        except BoardClosed as error:
            if process.in_service:
                process.report(error)
        finally:
            self._pending.remove((process, call))

    async def start(self, board, story, name, moves, **options):
        before = {task: each.state.seq for task, each in self._referee.stories.items()}
        task = await board.start(name, {"moves": moves}, **options)
        self._referee.shown(task, before.get(task.id, 0))

    async def pause(self, board, story):
        with contextlib.suppress(InvalidInput):  # only a process that lacks its handler has opened
            await board.pause(queue="line")

    async def resume(self, board, story):
        with contextlib.suppress(InvalidInput):
            await board.resume(queue="line")

    async def get(self, board, story):
        since, pruned = story.state.seq, story.pruned
        self._referee.shown(await board.get(story.id, owner=story.state.spec.owner), since)
        self._referee.check(not pruned, COMMIT_FIRST, f"{story.id} came back")

    async def list(self, board, story):
        owner = story.state.spec.owner
        stories = self._referee.stories
        before = {task: s.state.seq for task, s in stories.items() if s.state.spec.owner == owner}
        for task in await board.list(owner=owner):
            self._referee.check(task.owner == owner, OWNED, f"{owner} was shown {task}")
            self._referee.shown(task, before.pop(task.id, 0))
        missing = [task for task in before if not stories[task].pruned]
        self._referee.check(not missing, COMMIT_FIRST, f"{missing} were not listed")

    async def wait(self, board, story):
        seq = self._referee.shown(await board.wait(story.id), 0)
        self._referee.check(story.states[seq].end, ENDS_ONCE, f"a wait for {story.id} ended early")

    async def watch(self, board, story, pause=0):
        seq = story.state.seq
        async with contextlib.aclosing(board.watch(story.id)) as changes:
            async for task in changes:
                seq = self._referee.shown(task, seq)
                if pause or self._rng.random() < 0.2:
                    await trio.sleep(pause or 0.2)
        self._referee.check(story.states[seq].end, ENDS_ONCE, f"a watch of {story.id} ended early")

    async def answer(self, board, story, keys=None):
        """By default, answer some of all the questions ever asked, in any round."""
        questions, was_open = story.asked, story.state.open
        if keys is None:
            keys = [key for key in questions if self._rng.random() < 0.8]
        responses = {
            key: {
                "action": "accept",
                "content": {
                    "to": json.loads(bytes(questions[key]))["params"]["message"],
                    "number": next(self._numbers),
                },
            }
            for key in keys
        }
        accepted = await board.answer(story.id, responses)
        for key, response in responses.items():
            logged = story.answers.get(key) == response
            detail = f"{story.id}: {key} is {'' if logged else 'not '}on disk; accepted: {accepted}"
            self._referee.check(logged == (key in accepted), COMMIT_FIRST, detail)
            skipped = key in was_open and key in story.state.open
            if skipped and was_open[key] is None:
                self._referee.check(False, RIGHT_ANSWER, f"{story.id} ignored the answer to {key}")

    async def cancel(self, board, story, grace=...):
        since = story.state.seq
        grace = self._rng.choice([None, None, 0, 0.2]) if grace is ... else grace
        task = await board.cancel(story.id, grace=grace)
        self._referee.shown(task, since)
        ended = task.status in ("completed", "failed", "cancelled")
        heard = ended or (task.cancel_requested and grace != 0)
        self._referee.check(heard, ENDS_ONCE, f"a cancel with the grace {grace} left {task}")

    async def send(self, board, story):
        since, value = story.state.seq, next(self._numbers)
        key = self._rng.choice([None, None, "one", "other"]) if self._simulation.stormy else None
        try:
            self._referee.shown(await board.send(story.id, "note", value, key=key), since)
            acknowledged = True
        except InvalidInput:
            self._referee.check(story.state.end, DELIVERED_ONCE, f"{story.id} refused a message")
            acknowledged = False
        logged = any(int(bytes(m.value)) == value or (key and m.key == key) for m in story.sent)
        detail = (
            f"{story.id}: {value} is {'' if logged else 'not '}on disk, and its sender was misled"
        )
        self._referee.check(logged == acknowledged, DELIVERED_ONCE, detail)

    async def stream(self, board, story, after=0):
        """Read to the end: in several connections, and through another board if this one fails."""
        ended = False
        try:
            while not ended:
                async with contextlib.aclosing(board.stream(story.id, after=after)) as chunks:
                    async for chunk in chunks:
                        *skipped, last = story.chunks[after : chunk.position] or [None]
                        is_next = chunk == last and all(map(story.may_be_replaced, skipped))
                        self._referee.check(is_next, STREAMED_ONCE, f"{chunk} came after {after}")
                        after = chunk.position
                        self.chunks_read += 1
                        if self._rng.random() < 0.2:
                            break
                    else:
                        ended = True
        finally:
            if not ended:
                self._cut_off.append((story, after))
        whole = story.state.end and all(map(story.may_be_replaced, story.chunks[after:]))
        self._referee.check(whole, STREAMED_ONCE, f"the stream of {story.id} ended at {after}")

    async def retry(self, board, story):
        undone = story.state.status in UNDONE
        try:
            task = await board.retry(story.id)
        except InvalidInput as error:
            replaced = "has replaced it" in str(error) and self._referee.dispatch.later_than(story)
            excused = not undone or replaced or "on its way out" in str(error)
            self._referee.check(excused, COMMIT_FIRST, error)
        else:
            self._referee.shown(task, 0)
            right = task.retry_of == story.id and story.state.status in UNDONE
            self._referee.check(right, RUNS_ONCE, f"a retry of {story.id} gave {task}")

    async def trespass(self, board, story):
        stranger = "bob" if story.state.spec.owner is None else self._rng.choice([None, "bob"])
        method = self._rng.choice([board.get, board.cancel, board.wait, board.history, None])
        with contextlib.suppress(UnknownTask):
            if method is None:
                await board.answer(story.id, {}, owner=stranger)
            else:
                await method(story.id, owner=stranger)
            self._referee.check(False, OWNED, f"{stranger} reached {story.id}")
