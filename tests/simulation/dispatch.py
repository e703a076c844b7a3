"""The referee's rules for when a task may start: its time, its key, its queue and its schedule."""

import json

from callboard_statemachine import events as e

from .plans import EPOCH, TICKS
from .rules import IN_TURN, ONE_A_TICK


class Dispatch:
    def __init__(self, simulation, referee):
        self._simulation, self._referee = simulation, referee
        self._admitted_at = []
        self.ticks = {}  # and the story of each one's task

    def check_event(self, story, record):
        state, check = story.state, self._referee.check
        match record.event:
            case e.Created(name="tick", replaces=None):
                self._check_tick(story)
            case e.FellDue():
                if state.waiting == "time":
                    self._referee.not_before(state.spec.at, f"{story.id} fell due")
            case e.Admitted():
                self._check_limits(story, record.at)
            case e.Started():
                due = len(story.events(e.FellDue)) == bool(state.spec.at) + bool(state.spec.behind)
                admitted = state.spec.queue is None or story.events(e.Admitted)
                check(due and admitted, IN_TURN, f"{story.id} started out of turn")
                self._check_alone(story)
                if state.retrying and state.spec.queue is not None and state.stop_by is None:
                    self._check_start(story, record.at)

    def _with_key_of(self, story):
        """In the order of their creation."""

        def key(spec):
            return spec.owner, spec.name, spec.parent, spec.key

        stories = self._referee.stories.values()
        return [each for each in stories if key(each.state.spec) == key(story.state.spec)]

    def later_than(self, story):
        stories = self._with_key_of(story)
        return stories[stories.index(story) + 1 :]

    def _check_alone(self, story):
        if story.state.spec.if_exists != "join":
            live = [each.id for each in self._with_key_of(story) if each.state.live]
            self._referee.check(live[0] == story.id, IN_TURN, f"{story.id} started among {live}")

    def _check_limits(self, story, now):
        plan, check, spec = self._simulation.plan, self._referee.check, story.state.spec
        queue = plan.configs[spec.name].queue
        stories = self._referee.stories.values()
        inside = [each for each in stories if each.state.live and each.events(e.Admitted)]
        peers = [each for each in inside if each.state.spec.owner == spec.owner]
        for others, limit in (inside, queue.concurrency), (peers, queue.per_group):
            fits = limit is None or len(others) < limit
            check(fits, IN_TURN, f"{story.id} joined {[each.id for each in others]} in {queue}")
        self._check_start(story, now)

    def _check_start(self, story, now):
        plan, check = self._simulation.plan, self._referee.check
        queue = plan.configs[story.state.spec.name].queue
        check(not self.paused, IN_TURN, f"{story.id} started in a pause")
        if queue.rate is not None and plan.clock_jump is None:
            starts, period = queue.rate
            recent = [at for at in self._admitted_at if now - at < period]
            check(len(recent) < starts, IN_TURN, f"{story.id} started at {now}, after {recent}")
        self._admitted_at.append(now)

    @property
    def paused(self):
        return self._cursor("queue:line").get("paused", False)

    def _cursor(self, name="schedule:tick"):
        rows = self._simulation.disk.witness.execute(
            "SELECT value FROM cursors WHERE name = ?", [name]
        ).fetchall()
        return json.loads(rows[0][0]) if rows else {}

    def _check_tick(self, story):
        cursor, check = self._cursor(), self._referee.check
        tick = cursor.get("last")
        if check(cursor.get("task") == story.id, ONE_A_TICK, f"{story.id} is not of {cursor}"):
            new = tick - EPOCH in TICKS and all(earlier < tick for earlier in self.ticks)
            check(new, ONE_A_TICK, f"{story.id} is for {tick}, after {list(self.ticks)}")
            live = [each.id for each in self.ticks.values() if each.state.live]
            check(not live, ONE_A_TICK, f"{story.id} started beside {live}")
            self._referee.not_before(tick, f"{story.id} started")
            self.ticks[tick] = story

    @property
    def ticks_to_come(self):
        declared = "tick" in self._simulation.plan.configs
        return declared and self._cursor().get("since", 0) < EPOCH + TICKS[-1]
