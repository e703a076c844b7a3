"""The rules, checked against what really reached the disk.

The referee sees each commit in the instant that it lands, through a connection of its own. So it
knows the one true order, and holds against it all that clients and handlers are shown.
"""

import collections
import itertools
import json
import math
import traceback
from typing import get_args

import attrs
import trio

from callboard import Chunk
from callboard._debug.verify import follow_table
from callboard._snapshots import task_of
from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.fold import evolve
from callboard_statemachine.state import State, in_round
from callboard_statemachine.table import TABLE
from callboard_storage.rows import index_row, queued_row

from .dispatch import Dispatch
from .rounds import Rounds
from .rules import (
    COMMIT_FIRST,
    CONTAINED,
    DELIVERED_ONCE,
    ENDS_ONCE,
    OWNED,
    RIGHT_ANSWER,
    RUNS_ONCE,
    STREAMED_ONCE,
    TABLE_DECIDES,
    TRUTH,
)

EPSILON = 1e-5
_TRANSITIONS = {
    (phase, kinds, row.to or phase)
    for row in TABLE
    for phase in row.phases
    for kinds in itertools.product(*(get_args(each) or [each] for each in row.events))
    if kinds
}


def _are_rows(kinds, phases):
    """Whether one commit's events are those of whole rows of the table, one after another."""
    ends = {0}
    for start in range(len(kinds)):
        for end in range(start + 1, min(start + 3, len(kinds)) + 1) if start in ends else ():
            if (phases[start], kinds[start:end], phases[end]) in _TRANSITIONS:
                ends.add(end)
    return len(kinds) in ends


class Broken(AssertionError):
    def __init__(self, rule, detail):
        super().__init__(rule, detail)
        self.rule, self.detail = rule, detail

    def __str__(self):
        return f"{self.rule}: {self.detail}"


@attrs.define(eq=False)
class Run:
    """One call of a handler, as the handler itself tells it."""

    process: object
    attempt: int  # of the task, through all its rounds
    running: bool = True
    hanging: bool = False
    listening: bool = False  # for a message, however long it takes
    result: object = None
    continues: bool = False
    now: object = None  # the last that it read
    said: str | None = None  # a message that must come to show
    given_up: set = attrs.Factory(set)
    received: list = attrs.Factory(list)
    emitted: list = attrs.Factory(list)  # outside steps

    @property
    def active(self):
        return self.running and self.process.alive


class Story:
    """All that has happened to one task. `states[n]` is its state after event n."""

    def __init__(self, task):
        self.id = task
        self.records = []
        self.states = [State(task)]
        self.runs = []
        self.asked = {}  # the request of each key
        self.answers = {}
        self.read = []  # the messages that earlier rounds have read
        self.chunks = []
        self.optional = set()  # positions in earlier rounds' output that a reader may not get
        self.attempts_before = {}  # by round
        self.kept_from = 1  # the events before it have been pruned
        self.pruned = False
        self.orphan = False  # a retry of a child whose parent had been pruned
        self.begin_round(0, [], {})

    def begin_round(self, number, unread, others):
        self.round = number
        self.origin = self.id, number  # whose effects it has; a retry has those of the first
        self.round_from, self.chunks_before = len(self.records), len(self.chunks)
        self.live_before = {task: story.state.live for task, story in others.items()}
        self.steps_run = collections.Counter()
        self.messages = unread  # and every later `Sent`, inherited ones too
        self.on_path = []  # what was emitted outside steps, less what followed a forgotten failure
        self.failures = {}  # by call: how long that list was when it failed or was given up
        self.seen = {}  # by move: an outcome that the handler has acted on
        self.forgot = False

    @property
    def sent(self):
        return self.read + self.messages

    @property
    def state(self):
        return self.states[-1]

    def entry(self, kind, *path):
        return self.state.entry(CallId(kind, path))

    def may_be_replaced(self, chunk):
        """Only what the last run of a step that succeeded has emitted must be read."""
        if chunk.position <= self.chunks_before:
            return chunk.position in self.optional
        if chunk.step is None:
            return False
        newest = max(each.attempt for each in self.chunks if each.step == chunk.step)
        return chunk.attempt < newest or self.entry("step", chunk.step.split("@")[0]).result is None

    def events(self, kind):
        return [record.event for record in self.records if isinstance(record.event, kind)]

    def of_round(self, kind):
        events = (record.event for record in self.records[self.round_from :])
        return [event for event in events if isinstance(event, kind)]


class Referee:
    def __init__(self, simulation):
        self._simulation = simulation
        self.stories = {}
        self.broken = None
        self.diary = []
        self.views = 0
        self.dispatch = Dispatch(simulation, self)
        self.rounds = Rounds(self)

    def note(self, *what):
        self.diary.append((trio.current_time(), *what))

    def check(self, holds, rule, detail):
        """A failure is kept rather than raised, since the code under test would catch it."""
        if not holds and self.broken is None:
            self.broken = Broken(rule, detail)
            self.note("BROKEN", self.broken)
            self._simulation.scope.cancel()
        return holds

    def caught(self, error):
        self.check(False, CONTAINED, "".join(traceback.format_exception(error)))

    def not_before(self, deadline, what):
        if self._simulation.plan.clock_jump is None:
            self.check(self._simulation.now() + EPSILON >= deadline, ENDS_ONCE, f"{what} too early")

    # What reaches the disk

    def committed(self, rows):
        by_task = collections.defaultdict(list)
        for task, seq, at, by, data in rows:
            by_task[task].append(e.Record(task, seq, at, by, e.decode(data)))
        for task, records in by_task.items():
            story = self.stories.get(task) or self.stories.setdefault(task, Story(task))
            for record in records:
                self.note(task, record.seq, record.by, e.encode(record.event).decode())
                self._check_event(story, record)
                self._check_call(story, record)
                self.dispatch.check_event(story, record)
                self.rounds.check_event(story, record)
                try:
                    story.states.append(evolve(story.state, record))
                except ValueError as error:
                    self.check(False, TRUTH, f"{task} cannot be replayed: {error}")
                    return
                story.records.append(record)
            kinds = tuple(type(record.event) for record in records)
            phases = [state.phase for state in story.states[-len(records) - 1 :]]
            self.check(_are_rows(kinds, phases), TABLE_DECIDES, f"{task} went {phases} by {kinds}")
            self._simulation.clients.react(story)

    def _check_event(self, story, record):
        task, state, check = story.id, story.state, self.check
        last = story.records[-1].event if story.records else None
        run = story.runs[-1] if story.runs and story.runs[-1].attempt == state.attempt else None
        active = any(each.active for each in story.runs)
        check(state.end is None, ENDS_ONCE, f"{task} has an event after its end")
        check(record.at >= state.updated_at, TRUTH, f"{task}'s time ran backward")
        match record.event:
            case e.Created(replaces=str() as old):
                twins = [s.id for s in self._kept() if s.state.spec.replaces == old]
                check(not twins, RUNS_ONCE, f"{task} is a retry of {old}, as {twins} is")
                parent = self.stories.get(record.event.parent)
                story.orphan = parent is not None and parent.pruned
            case e.Created(key=key) as spec if key is not None:
                scope = spec.owner, spec.name, spec.parent, key
                for other in self.stories.values():
                    its = other.state.spec
                    same = scope == (its.owner, its.name, its.parent, its.key)
                    same = same and its.replaces is None
                    check(other.pruned or not same, RUNS_ONCE, f"{task} repeats {other.id}'s key")
            case e.Claimed():
                check(not self._lives(state.holder), RUNS_ONCE, f"{task} was taken from the living")
            case e.Interrupted(cause="crash"):
                check(not self._lives(state.holder), RUNS_ONCE, f"{task}'s holder has not crashed")
            case e.Started():
                check(not active, RUNS_ONCE, f"{task} started while its handler still ran")
                repeats = state.attempt - len(story.events(e.Suspended | e.Continued))
                allowed = (
                    state.spec.resume or state.spec.retries or state.spec.unwind or not repeats
                )
                check(allowed, RUNS_ONCE, f"{task} started again")
            case e.AttemptFailed():
                retried = len(story.of_round(e.AttemptFailed))
                check(retried < state.spec.retries, RUNS_ONCE, f"{task} was retried too often")
            case e.Withdrawn(keys, "timeout"):
                for key in keys:
                    self.not_before(state.questions[key].deadline, f"{task} withdrew {key}")
            case e.StepRecorded(result=result):
                by = json.loads(bytes(result))
                check(by == state.attempt, ENDS_ONCE, f"{task} heard from the old attempt {by}")
            case e.TimedOut():
                began = state.spec.at or state.created_at
                self.not_before(began + state.spec.timeout, f"{task} timed out")
            case e.Abandoned() if state.spec.unwind:
                stopped = next(each for each in story.states if each.stop_by is not None)
                grace = min(state.spec.grace, math.inf if state.grace is None else state.grace)
                deadline = min(state.stop_by, stopped.updated_at + grace)
                self.not_before(deadline, f"{task} was abandoned")
            case e.Abandoned():
                self.not_before(state.stop_by, f"{task} was abandoned")
            case e.Completed(result):
                returned = run is not None and run.result == json.loads(bytes(result))
                check(returned, ENDS_ONCE, f"{task} has a result that its handler did not return")
                output = story.on_path
                whole = not returned or output[: len(run.emitted)] == run.emitted
                check(whole, STREAMED_ONCE, f"{task} completed with the output {output}")
            case e.Failed(error):
                check(b"internal" not in bytes(error.data), CONTAINED, f"{task}: {error.message}")
                check("secret" not in error.message, OWNED, f"{task} shows its exception")

        if isinstance(record.event, e.Completed | e.Failed | e.Cancelled | e.Continued):
            excused = isinstance(last, e.Abandoned) or story.events(e.Interrupted)
            check(excused or not active, ENDS_ONCE, f"{task} ended while its handler ran")
        if run is not None and run.result is not None and run.process.in_service:
            lost = isinstance(record.event, e.Failed | e.Cancelled | e.Started | e.Interrupted)
            excused = isinstance(last, e.Abandoned) or story.events(e.TimedOut)
            check(excused or not lost, CONTAINED, f"{task} lost its result")

    def _check_call(self, story, record):
        """For what a retry can inherit, and what else the story keeps of its handler's calls."""
        task, check = story.id, self.check
        match event := record.event:
            case e.Asked(requests):
                check(not story.asked.keys() & requests, RIGHT_ANSWER, f"{task} reused a key")
                story.asked.update(requests)
            case e.Answered(responses):
                for key, response in responses.items():
                    check(key not in story.answers, RIGHT_ANSWER, f"{task}: {key} answered twice")
                    story.answers[key] = json.loads(bytes(response))
            case e.Sent("note", value, key):
                again = any(m.value == value for m in story.sent)
                check(not again, DELIVERED_ONCE, f"{task} got {event} again")
                if not (key and any(m.key == key for m in story.sent)):  # or it only stands by
                    story.messages.append(event)
            case e.Received(deadline=deadline, missed=True):
                self.not_before(deadline, f"{task} missed a message")
            case e.Emitted(first, values, attempt):
                step = in_round("/".join(event.path), story.round) if event.path else None
                check(first == len(story.chunks) + 1, STREAMED_ONCE, f"{task} emitted at {first}")
                for position, value in enumerate(map(json.loads, map(bytes, values)), first):
                    run = [c.value for c in story.chunks if (c.step, c.attempt) == (step, attempt)]
                    earlier = story.on_path if step is None else run
                    check(value not in earlier, STREAMED_ONCE, f"{task} emitted {value} again")
                    earlier.append(value)
                    story.chunks.append(Chunk(position, value, step, attempt))
            case e.GaveUp(call):
                story.failures[call] = len(story.on_path)
            case e.StepFailed(retry_at=None):
                story.failures[event.call] = len(story.on_path)
            case e.AttemptFailed() | e.Suspended() if event.forgets:
                for call in (
                    call for call in event.forgets if call in story.failures and not call.inside
                ):
                    del story.on_path[story.failures[call] :]
                story.seen.clear()
                story.forgot = True
            case e.Inherited(events):
                for earlier in events:
                    self._check_call(story, earlier)
                old = self.stories[story.state.spec.replaces]
                steps = {
                    each.event.call for each in events if isinstance(each.event, e.StepRecorded)
                }
                done = {call for call, entry in old.state.calls.items() if entry.result is not None}
                check(steps == done, RUNS_ONCE, f"{task} inherited {steps} of {done}")
                check(story.messages == old.messages, DELIVERED_ONCE, f"{task} lost messages")

    def _kept(self):
        return [story for _, story in sorted(self.stories.items()) if not story.pruned]

    def _lives(self, holder):
        living = [each.holder for each in self._simulation.processes if each.in_service]
        return holder is not None and holder in living

    def pruned_all_but(self, left):
        """`left` has the number of each task's oldest event."""
        for story in self.stories.values():
            if left.get(story.id, 0) > story.kept_from:
                self.rounds.pruned_before(story, left[story.id])
            if story.id not in left and not story.pruned:
                self.note(story.id, "pruned")
                story.pruned = True
                if self.check(story.state.end, TRUTH, f"{story.id} was pruned alive"):
                    self.not_before(story.state.expires_at, f"{story.id} was pruned")
                parent = self.stories.get(story.state.parent)
                needed = parent and parent.state.live and parent.live_before.get(story.id, True)
                self.check(not needed, TRUTH, f"{story.id}'s parent lives")

    # What clients are shown

    def shown(self, task, since):
        """Check that `task` is a committed state, number `since` or later. Returns its number."""
        self.views += 1
        story = self.stories.get(task.id)
        states = story.states if story else []
        for seq in range(max(since, 1), len(states)):
            if states[seq].status == task.status and task_of(states[seq]) == task:
                return seq
        stale = any(task_of(state) == task for state in states[1:])
        self.check(False, COMMIT_FIRST, f"{'an old' if stale else 'an uncommitted'} state: {task}")
        return since

    # What is left at the end

    def audit(self, connection):
        kept = self._kept()
        events = connection.execute("SELECT task, seq, data FROM events ORDER BY task, seq")
        found = [(task, seq, e.decode(data)) for task, seq, data in events]
        written = [(r.task, r.seq, r.event) for s in kept for r in s.records[s.kept_from - 1 :]]
        self.check(found == written, TRUTH, "events changed after they were committed")
        index = connection.execute("SELECT * FROM tasks ORDER BY id").fetchall()
        folded = [index_row(story.state) for story in kept]
        self.check(index == folded, TRUTH, f"the index says {index}, and the events {folded}")
        queued = connection.execute("SELECT * FROM queued ORDER BY task").fetchall()
        due = [row for story in kept if (row := queued_row(story.state))]  # if started in the close
        self.check(queued == due, TRUTH, f"the queues have {queued}, and the events say {due}")
        for story in self.stories.values():
            followed = follow_table(story.id, story.records)
            self.check(isinstance(followed, State), TABLE_DECIDES, followed)
