"""A handler that plays a list of moves, and tells the referee all that it sees."""

import contextlib

import trio

from callboard import (
    CallboardError,
    InputRequired,
    InvalidInput,
    TaskCancelled,
    TaskContext,
    TaskFailed,
)
from callboard_statemachine import events as e

from .host import current_process
from .referee import COMMIT_FIRST, RIGHT_ANSWER, RUNS_ONCE, Run


class Planned(Exception):
    """An exception that the runtime does not expect, and the simulation does."""


async def play(moves: list[str], task: TaskContext):
    process = current_process.get()
    referee = process.simulation.referee
    story = referee.stories.get(task.id)
    started = story is not None and story.state.attempt >= task.attempt
    if not process.alive or not referee.check(started, COMMIT_FIRST, f"{task.id} ran unrecorded"):
        return None
    twice = any(run.active or run.attempt == task.attempt for run in story.runs)
    referee.check(not twice, RUNS_ONCE, f"attempt {task.attempt} of {task.id} is not alone")
    run = Run(process, task.attempt)
    story.runs.append(run)
    try:
        return await Script(task, story, run).play(moves)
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
        referee.note(task.id, f"attempt {task.attempt} has unwound in {process}")


class Script:
    def __init__(self, task, story, run):
        self.task, self.story, self.run = task, story, run
        self.process, self.host = run.process, run.process.host
        self.referee, self.rng = self.process.simulation.referee, self.process.simulation.rng

    async def play(self, moves):
        for number, move in enumerate(moves):
            self.referee.note(self.task.id, f"attempt {self.run.attempt} in {self.process}: {move}")
            if (value := await getattr(self, move)(f"{move}{number}")) is not None:
                return value
        raise AssertionError(f"{moves} has no ending")

    def check(self, holds, rule, detail):
        self.referee.check(holds or not self.process.alive, rule, f"{self.task.id}: {detail}")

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
        self.check(name in self.story.state.sleeps, COMMIT_FIRST, f"{name} is not on disk")
        self.referee.not_before(self.story.state.sleeps.get(name, 0), f"{name} woke")

    async def raise_once(self, name):
        if self.task.attempt == 1:
            raise Planned("secret")

    # Steps

    def _effect(self, name, once=False):
        steps = self.story.state.steps
        self.story.steps_run[name] += self.process.alive
        self.check(steps.get(name) is None, RUNS_ONCE, f"{name} is recorded, and ran again")
        if once:
            self.check(name in steps, COMMIT_FIRST, f"{name} ran before its beginning was on disk")
            self.check(self.story.steps_run[name] == 1, RUNS_ONCE, f"{name} ran twice")
        return self.run.attempt

    async def _slow_effect(self, name, once):
        value = self._effect(name, once)
        await self.work(name)
        return value

    def _recorded(self, name, value):
        on_disk = self.story.state.steps.get(name)
        self.check(on_disk and int(bytes(on_disk)) == value, COMMIT_FIRST, f"{name} is unrecorded")

    async def step(self, name):
        self._recorded(name, await self.task.step(name, self._slow_effect, name, False))

    async def step_once(self, name):
        self._recorded(name, await self.task.step(name, self._slow_effect, name, True, once=True))

    async def step_in_thread(self, name):
        self._recorded(name, await self.task.step(name, self._effect, name))

    # Questions. A client's answer repeats the text of the question that it was shown.

    def _questions(self, *keys, about=""):
        self.run.said = None
        schema = {"type": "object", "properties": {}}
        return {
            key: {
                "method": "elicitation/create",
                "params": {"message": f"{self.task.id} {key}{about}", "requestedSchema": schema},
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
        self.check(name in self.story.asked, COMMIT_FIRST, f"{name} is not on disk")
        await self.work(name)
        self._answered(questions, await pending.wait())

    async def give_up(self, name):
        with trio.move_on_after(self.rng.choice([0.001, 0.1, 0.5])):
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
        self.check(child.parent == self.task.id, COMMIT_FIRST, f"{child} is not its child")
        return child

    async def await_child(self, name):
        child = await self._start_child(name, ["work", "finish"])
        child = await self.process.board.wait(child.id)
        if self.process.alive:
            self.referee.shown(child, 0)

    async def leave_child(self, name):
        await self._start_child(name, ["hang"])

    # Endings

    async def finish(self, name):
        self.run.result = f"{self.task.id} by attempt {self.run.attempt}"
        return self.run.result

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

    async def exit(self, name):
        raise SystemExit("secret")

    async def cancel(self, name):
        raise TaskCancelled("as planned")
