"""The referee's rules for when a task may start: its time, its queue and its schedule."""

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
                self._referee.not_before(state.spec.at, f"{story.id} fell due")
            case e.Admitted():
                self._check_limits(story, record.at)
            case e.Started():
                due = state.spec.at is None or story.events(e.FellDue)
                admitted = state.spec.queue is None or story.events(e.Admitted)
                check(due and admitted, IN_TURN, f"{story.id} started out of turn")

    def _check_limits(self, story, now):
        plan, check, spec = self._simulation.plan, self._referee.check, story.state.spec
        queue = plan.configs[spec.name].queue
        stories = self._referee.stories.values()
        inside = [each for each in stories if each.state.live and each.events(e.Admitted)]
        peers = [each for each in inside if each.state.spec.owner == spec.owner]
        for others, limit in (inside, queue.concurrency), (peers, queue.per_group):
            fits = limit is None or len(others) < limit
            check(fits, IN_TURN, f"{story.id} joined {[each.id for each in others]} in {queue}")
        if queue.rate is not None and plan.clock_jump is None:
            starts, period = queue.rate
            recent = [at for at in self._admitted_at if now - at < period]
            check(len(recent) < starts, IN_TURN, f"{story.id} started at {now}, after {recent}")
        self._admitted_at.append(now)

    def _cursor(self):
        rows = self._simulation.disk.witness.execute(
            "SELECT value FROM cursors WHERE name = 'schedule:tick'"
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
