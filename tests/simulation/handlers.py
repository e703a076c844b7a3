"""A handler that plays a list of moves, and tells the referee all that it sees."""

import contextlib
import contextvars
import functools
import json
import random

import trio

from callboard import (
    CallboardError,
    Continue,
    InputRequired,
    InvalidInput,
    TaskCancelled,
    TaskContext,
    TaskFailed,
)
from callboard_statemachine import events as e

from .host import current_process
from .referee import Run
from .rules import (
    COMMIT_FIRST,
    DELIVERED_ONCE,
    FAITHFUL,
    ONWARD,
    OWN_ROUND,
    RIGHT_ANSWER,
    RUNS_ONCE,
    STREAMED_ONCE,
)


class Planned(Exception):
    """An exception that the runtime does not expect, and the simulation does."""


async def play(moves: list[str], task: TaskContext, round: int = 0):
    process = current_process.get()
    referee = process.simulation.referee
    story = referee.stories.get(task.id)
    attempt = story and story.attempts_before.get(round, 0) + task.attempt
    started = story is not None and story.state.attempt >= attempt and story.round >= round
    if not process.alive or not referee.check(started, COMMIT_FIRST, f"{task.id} ran unrecorded"):
        return None
    twice = any(run.active or run.attempt == attempt for run in story.runs)
    referee.check(not twice, RUNS_ONCE, f"attempt {attempt} of {task.id} is not alone")
    run = Run(process, attempt)
    story.runs.append(run)
    try:
        return await Script(task, story, run, round).play(moves)
    except* InvalidInput as errors:
        process.report(errors)
        raise
    except* (CallboardError, Planned):
        raise
    except* Exception as errors:
        process.report(errors)
        raise
    finally:
        run.running = False
        referee.note(task.id, f"attempt {attempt} has unwound in {process}")


class Script:
    def __init__(self, task, story, run, round):
        self.task, self.story, self.run, self.round = task, story, run, round
        self.origin = story.origin
        self.process, self.host = run.process, run.process.host
        self.referee, self.rng = self.process.simulation.referee, self.process.simulation.rng

    async def play(self, moves):
        self._is_own_key(self.task.first_id, None)
        self.run.now = next(
            (
                run.now
                for run in reversed(self.story.runs)
                if run.continues and run.attempt <= self.story.attempts_before.get(self.round, 0)
            ),
            None,
        )
        for number, move in enumerate(moves):
            self.place, self.rest = [self.round, number], moves[number + 1 :]
            self._read_time()
            self.referee.note(self.task.id, f"attempt {self.run.attempt} in {self.process}: {move}")
            try:
                value = await getattr(self, move)(name := f"{move}{number}")
            except* TaskCancelled:
                await self._unwind(name)
                raise
            if value is not None:
                return value
        raise AssertionError(f"{moves} has no ending")

    def check(self, holds, rule, detail):
        self.referee.check(holds or not self.process.alive, rule, f"{self.task.id}: {detail}")

    def _entry(self, kind, name):
        """Names are unique within a task. One with a slash is of a call inside a step."""
        return self.story.entry(kind, *name.split("/")[:-1], name)

    def _is_own_key(self, key, step):
        if self.process.alive:
            self.referee.rounds.check_key(key, (self.origin, step))

    def _choice(self, name, options):
        """The same in every attempt, as a constant in a real handler is."""
        return random.Random(f"{self.process.simulation.plan.seed} {name}").choice(options)

    def _saw(self, name, outcome):
        """From here on, every attempt must have this outcome there."""
        state = self.story.state
        stopping = state.stop_by is not None and not state.spec.unwind
        if (
            state.live
            and state.attempt == self.run.attempt
            and not stopping
            and self.process.in_service
        ):
            first = self.story.seen.setdefault(name, outcome)
            self.check(first == outcome, FAITHFUL, f"{name} gave {first}, and now {outcome}")

    async def _act_on(self, name, outcome):
        """What the handler itself decided, by a timeout or a race, binds once it has an effect."""

        async def effect():
            self._saw(name, outcome)
            return self.run.attempt

        if name in self.story.seen:
            self._saw(name, outcome)
        await self.task.step(f"after {name}", effect)

    async def _unwind(self, name):
        if self.story.of_round(e.Unwound):
            self._saw("the cancel", name)
            await self.step("refund")

    # Work

    async def work(self, name):
        await self.host.sleep(self.rng.choice([0, 0.1, 0.5]))

    async def ignore_cancels(self, name):
        await self.host.outsleep(self.rng.choice([0.1, 0.5, 0.5, 2.5]))

    async def say(self, name):
        undisturbed = not (self.story.state.open or self.run.given_up)  # or it may be cleared
        await self.task.working(name)
        self.run.said = name if undisturbed else None

    async def chatter(self, name):
        for number in range(23):
            await self.say(f"{name}.{number}")

    async def sleep(self, name):
        await self.task.sleep(name, self.rng.choice([0, 0.1, 1.0]))
        until = self._entry("sleep", name).wakes_at
        self.check(until, COMMIT_FIRST, f"{name} is not on disk")
        self.referee.not_before(until or 0, f"{name} woke")

    async def raise_once(self, name):
        if self.task.attempt == 1:
            raise Planned("secret")

    # Time, published values and patches

    def _read_time(self):
        before, self.run.now = self.run.now, self.task.now()
        self.check(not before or before <= self.run.now, ONWARD, f"{self.run.now} follows {before}")
        return self.run.now

    async def tell_time(self, name):
        await self._act_on(name, self._read_time())

    async def publish(self, name):
        await self.task.publish(self.place)
        shown = json.loads(bytes(self.story.state.published)) or []
        self.check(shown >= self.place, COMMIT_FIRST, f"{shown} is on disk, not {self.place}")

    async def patch(self, name):
        """The first attempt of a round may have the older code, which does not ask."""
        changes = self._choice(name, [False, True])
        if not (changes and self.task.attempt == 1):
            answered, passed = self._entry("patch", name).began, self._entry("step", name).result
            applies = await self.task.patched(name)
            if answered or passed or not changes:
                due = answered.applies if answered else not passed
                self.check(applies == due, FAITHFUL, f"{name} gave {applies}")
        await self.step(name)

    # Steps

    def _effect(self, name, once=False):
        entry = self._entry("step", name)
        self._is_own_key(self.task.idempotency_key, name)
        self.story.steps_run[name] += self.process.alive
        self.check(not entry.outcome, RUNS_ONCE, f"{name} has its outcome, and ran again")
        if (retry_at := entry.retry_at) and self.process.alive:
            self.referee.not_before(retry_at, f"{name} was tried again")
        if once:
            self.check(
                entry.began_once, COMMIT_FIRST, f"{name} ran before its beginning was on disk"
            )
            self.check(self.story.steps_run[name] == 1, RUNS_ONCE, f"{name} ran twice")
        return self.run.attempt

    async def _slow_effect(self, name, once):
        value = self._effect(name, once)
        await self.work(name)
        return value

    def _recorded(self, name, value):
        on_disk = self._entry("step", name).result
        self.check(on_disk and int(bytes(on_disk)) == value, COMMIT_FIRST, f"{name} is unrecorded")

    async def step(self, name):
        self._recorded(name, await self.task.step(name, self._slow_effect, name, False))

    async def step_once(self, name):
        self._recorded(name, await self.task.step(name, self._slow_effect, name, True, once=True))

    async def step_in_thread(self, name):
        self._recorded(name, await self.task.step(name, self._effect, name))

    async def _failing(self, name, times):
        value, failed = await self._slow_effect(name, False), self._entry("step", name).tries
        if failed < times:
            raise Planned(value, failed)
        return value

    async def step_fails(self, name, times=1, retries=0):
        try:
            value = await self.task.step(name, self._failing, name, times, retries=retries)
        except Planned as error:
            ending = self._entry("step", name).outcome
            self.check(
                ending or self.story.state.stop_by or not self.process.in_service,
                COMMIT_FIRST,
                f"{name} failed unrecorded",
            )
            self._saw(name, error.args)
        else:
            self._recorded(name, value)
            self._saw(name, value)
        tries = self._entry("step", name).tries
        self.check(tries <= retries + 1, RUNS_ONCE, f"{name} failed {tries} times")

    async def step_retried(self, name):
        await self.step_fails(name, self._choice(name, [1, 1, 2]), retries=1)

    async def step_briefly(self, name):
        try:
            self._saw(name, await self.task.step(name, self._slow_effect, name, False, timeout=0.1))
        except TimeoutError:
            self._saw(name, "timeout")

    async def step_with_calls(self, name):
        """Its first try may fail, having made them all."""

        async def calls():
            await self.step(f"{name}/step")
            await self.sleep(f"{name}/sleep")
            await self.ask(f"{name}/ask")
            await self.await_unkeyed_child(f"{name}/child")
            return await self._failing(name, self._choice(name, [0, 0, 1]))

        self._recorded(name, await self.task.step(name, calls, retries=1))

    # Messages

    async def _receive(self, **options):
        value = (await self.task.receive("note", int, **options)).value
        sent = [int(bytes(each.value)) for each in self.story.messages]
        unread = [each for each in sent if each not in self.run.received]
        # A wait that is made anew takes what is left, even if a later one has had the oldest.
        due = unread if self.story.forgot else unread[:1]
        self.check(value in due, DELIVERED_ONCE, f"it got {value} of {sent}, with {unread} unread")
        self.run.received.append(value)
        return value

    async def receive(self, name):
        self.run.listening = True
        try:
            self._saw(name, await self._receive())
        finally:
            self.run.listening = False

    async def receive_briefly(self, name):
        try:
            self._saw(name, await self._receive(timeout=self.rng.choice([0, 0.1, 0.5])))
        except TimeoutError:
            self._saw(name, "timeout")

    async def receive_corrected(self, name):
        for value in "no number", self.round:
            try:
                await self.process.board.send(self.task.id, name, value, key=f"{name} {self.round}")
            except InvalidInput:  # an abandoned handler runs on after its task's end
                self.check(self.story.state.end, DELIVERED_ONCE, f"{name} was refused")
        value = (await self.task.receive(name, int)).value
        self.check(value == self.round, DELIVERED_ONCE, f"{name} gave {value}")

    # Output

    async def emit(self, name):
        for number in range(3):
            await self.task.emit(f"{name}.{number}")
            self.run.emitted.append(f"{name}.{number}")
            if self.rng.random() < 0.3:
                await self.work(name)

    async def emit_in_step(self, name):
        async def speak():
            await self.task.emit("first")
            value = await self._failing(name, self._choice(name, [0, 0, 1]))
            await self.task.emit("second")
            await self.task.emit(value)
            return value

        value = await self.task.step(name, speak, retries=1)
        if any(each.name == name for each in self.story.of_round(e.StepRecorded)):  # not inherited
            step = f"{name}@{self.round}" if self.round else name
            chunks = [each for each in self.story.chunks if each.step == step]
            last = [each.value for each in chunks if each.attempt == chunks[-1].attempt]
            self.check(last == ["first", "second", value], STREAMED_ONCE, f"{name} left {chunks}")

    # Timeouts of the handler's own, and races

    async def _give_up(self, name, wait):
        outcome = "given up"
        with self.host.move_on_after(self._choice(name, [0.001, 0.1, 0.5])):
            outcome = await wait()
        await self._act_on(name, outcome)

    async def give_up_receiving(self, name):
        await self._give_up(name, self._receive)

    async def give_up_step(self, name):
        await self._give_up(name, functools.partial(self.step, name))

    async def _race(self, name, wait):
        """Against a sleep. The first to end cancels the other."""
        sleep = functools.partial(self.task.sleep, name, self._choice(name, [0.1, 0.5]))
        ended, errors, first, jobs = [], [], self.host.waiter(), {}

        async def branch(who, fn, stopped):
            try:
                ended.append((who, await fn()))
            except self.host.Cancelled:
                pass
            except BaseException as error:
                errors.append(error)
            finally:
                first.set()
                stopped.set()

        for who, fn in ("wait", wait), ("sleep", sleep):
            run = functools.partial(branch, who, fn, stopped := self.host.waiter())
            jobs[self.host.spawn(run, contextvars.copy_context())] = stopped
        try:
            await first.wait()
        finally:
            for job in jobs:
                job.cancel()
            for stopped in jobs.values():
                await self.host.wait_shielded(stopped)
        if errors:
            raise errors[0]
        await self._act_on(name, ended)

    async def race_message(self, name):
        await self._race(name, self._receive)

    async def race_step(self, name):
        await self._race(name, functools.partial(self.step, name))

    async def race_child(self, name):
        child = await self._start_child(name, ["work", "finish"])

        async def join():
            await self.process.board.wait(child.id)

        await self._race(name, join)

    # Questions. A client's answer repeats the text of the question that it was shown.

    def _questions(self, *keys, about=""):
        self.run.said = None
        schema = {"type": "object", "properties": {}}
        return {
            key: {
                "method": "elicitation/create",
                "params": {
                    "message": f"{self.origin} {key}{about}",
                    "requestedSchema": schema,
                },
            }
            for key in keys
        }

    def _answered(self, questions, answers):
        self.check(answers.keys() == questions.keys(), RIGHT_ANSWER, f"it got {answers}")
        for key, answer in answers.items():
            text = questions[key]["params"]["message"]
            self.check(answer["content"]["to"] == text, RIGHT_ANSWER, f"{text!r} got {answer}")
            self.check(answer in self.story.answers.values(), COMMIT_FIRST, f"{key} is unrecorded")

    async def _ask(self, questions, **options):
        self._answered(questions, await self.task.require_input(questions, **options))

    async def ask(self, name):
        await self._ask(self._questions(name))

    async def ask_two(self, name):
        await self._ask(self._questions(f"{name}a", f"{name}b"))

    async def ask_something_new(self, name):
        await self._ask(self._questions(name, about=f" in attempt {self.run.attempt}"))

    async def ask_briefly(self, name):
        with contextlib.suppress(TimeoutError):
            await self._ask(self._questions(name), timeout=self.rng.choice([0, 0.1, 0.5]))

    async def ask_while_asleep(self, name):
        asleep = self.host.waiter()

        async def sleep():
            await self.sleep(name)
            asleep.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(sleep)
            await self.ask(name)
            await asleep.wait()

    async def park(self, name):
        questions = self._questions(name)
        pending = await self.task.park_input(questions)
        closed = self.story.state.stop_by is not None  # as it would be, had it been asked first
        key = self.story.state.in_round(name)
        self.check(key in self.story.asked or closed, COMMIT_FIRST, f"{name} is not on disk")
        await self.work(name)
        self._answered(questions, await pending.wait())

    async def give_up(self, name):
        with self.host.move_on_after(self._choice(name, [0.001, 0.1, 0.5])):
            await self.ask(name)
        self.run.given_up.add(name)

    async def suspend(self, name):
        questions = self._questions(name)
        if name not in self.task.answers:
            return InputRequired(questions)
        return self._answered(questions, {name: self.task.answers[name]})

    # Children

    async def _start_child(self, name, moves):
        child = await self.process.board.start("a", {"moves": moves}, key=name)
        stories = self.referee.stories.values()  # a retry may adopt it before this reply is seen
        retries = [each.id for each in stories if self.task.id in (each.state.spec.lineage or ())]
        parents = [self.task.id, *(self.story.state.spec.lineage or ()), *retries]
        self.check(child.parent in parents, COMMIT_FIRST, f"{child} is not its child")
        is_past = self.story.live_before.get(child.id) is False
        self.check(not is_past, OWN_ROUND, f"{name} gave {child.id}, which had ended by this round")
        first = self.referee.stories[child.id].state.spec.first  # the child may have been retried
        self._saw(f"the child of {name}", first or child.id)
        return child

    async def await_child(self, name):
        child = await self._start_child(name, ["work", "finish"])
        child = await self.process.board.wait(child.id)
        if self.process.alive:
            self.referee.shown(child, 0)

    async def await_unkeyed_child(self, name):
        board, moves = self.process.board, ["work", "finish"]
        child = await board.start("a", {"moves": moves}, meta={"of": name})
        earlier = self.story.live_before
        self.check(child.id not in earlier, OWN_ROUND, f"{name} gave the earlier {child.id}")
        await board.wait(child.id)
        specs = [s.state.spec for s in self.referee.stories.values() if s.id not in earlier]
        own = [each for each in specs if each.parent == self.task.id and not each.replaces]
        twins = [each for each in own if f'"{name}"'.encode() in bytes(each.meta)]
        self.check(len(twins) <= 1, RUNS_ONCE, f"{name} was started {len(twins)} times")

    async def leave_child(self, name):
        await self._start_child(name, ["hang"])

    # Endings

    async def finish(self, name):
        self.run.result = f"{self.task.id} by attempt {self.run.attempt}"
        return self.run.result

    async def again(self, name):
        self.process.simulation.clients.race_with_continue(self.story)
        if self.rng.random() < 0.5:
            await self.work(name)
        self.run.continues = True
        return Continue({"moves": self.rest, "round": self.round + 1})

    async def hang(self, name):
        self.run.hanging = True
        await self.task.cancelled()
        told = self.story.events(e.CancelRequested | e.TimedOut)
        self.check(told, COMMIT_FIRST, "it heard of a cancel that is not on disk")
        raise TaskCancelled

    async def finish_anyway(self, name):
        with contextlib.suppress(TaskCancelled, self.host.Cancelled):
            await self.hang(name)
        return await self.finish(name)

    async def fail(self, name):
        raise TaskFailed("as planned")

    async def fail_until_retried(self, name):
        """Its child lives on, for the retry to adopt."""
        await self.leave_child(name)
        return await (self.fail if not self.story.state.spec.lineage else self.finish)(name)

    async def exit(self, name):
        raise SystemExit("secret")

    async def cancel(self, name):
        raise TaskCancelled("as planned")
