"""The referee's rules for what a task takes from one round to the next, and what it leaves."""

import json

from callboard_statemachine import events as e

from .rules import CANCEL_KEPT, DELIVERED_ONCE, ENDS_ONCE, ONWARD, OWN_ROUND, STREAMED_ONCE, TRUTH

_CALLS = e.StepRecorded | e.StepFailed | e.Woke | e.Received | e.Answered | e.Joined


def _has_tried_anew(story):
    """A retry makes the calls that it forgot again, and what follows them is no replay."""
    outcomes = _CALLS | e.Withdrawn | e.GaveUp | e.ChildStarted  # it inherits no child's start
    events = story.of_round(e.Inherited | e.AttemptFailed | outcomes)
    retried = [isinstance(each, e.Inherited | e.AttemptFailed) for each in events]
    return any(retried) and not retried[-1]


class Rounds:
    def __init__(self, referee):
        self._referee = referee
        self._keys, self._users = {}, {}

    def check_key(self, key, user):
        """An idempotency key has one user, a round or one of its steps, and that has no other."""
        first_user, first_key = self._users.setdefault(key, user), self._keys.setdefault(user, key)
        detail = f"{user} has {key}; {first_user} had that, and it had {first_key}"
        self._referee.check((first_user, first_key) == (user, key), OWN_ROUND, detail)

    def check_event(self, story, record):
        task, state, check = story.id, story.state, self._referee.check
        run = story.runs[-1] if story.runs and story.runs[-1].attempt == state.attempt else None
        match event := record.event:
            case e.Created(replaces=str() as old) if event.lineage:
                old = self._referee.stories[old]
                story.round, story.origin, story.read = old.round, old.origin, list(old.read)
                story.live_before = old.live_before
            case e.Published(_, value):
                before, after = json.loads(bytes(state.published)) or [], json.loads(bytes(value))
                onward = before <= after or _has_tried_anew(story)
                check(onward, ONWARD, f"{task} published {after} after {before}")
            case e.Continued():
                if check(run and run.continues, ENDS_ONCE, f"{task} continued unasked"):
                    self._check_continued(story, run, event)
                    self._begin_round(story, run)
            case e.Cancelled() | e.Failed() if run and run.continues and run.process.in_service:
                self._check_last_round(story)
        if isinstance(event, e.Started) and story.events(e.CancelRequested | e.TimedOut):
            check(state.stop_by is not None, CANCEL_KEPT, f"{task} starts as if nothing had come")

    def _check_continued(self, story, run, event):
        task, check = story.id, self._referee.check
        due = [each for each in story.messages if int(bytes(each.value)) not in run.received]
        # Another that has the key of one of these only stands by for it.
        notes = [each.event for each in event.unread if each.event.name == "note"]
        kept = [each for each in notes if each in story.messages]
        check(kept == due, DELIVERED_ONCE, f"{task} takes along {kept}, and left {due} unread")
        same = event.spec.published == story.state.published
        check(same, ONWARD, f"{task} lost what it had published")
        whole = story.on_path[: len(run.emitted)] == run.emitted
        check(whole, STREAMED_ONCE, f"{task} continued with the output {story.on_path}")

    def _check_last_round(self, story):
        """It asked for another, and got none. So an unwinding task has had a round to unwind in."""
        had_no_grace = story.state.grace == 0
        if story.state.spec.unwind and not (had_no_grace or story.events(e.Abandoned)):
            began_stopping = story.states[story.round_from].stop_by is not None
            excused = began_stopping and not story.of_round(_CALLS)
            self._referee.check(excused, CANCEL_KEPT, f"{story.id} ended, and never unwound")

    def _begin_round(self, story, run):
        read = [each for each in story.messages if int(bytes(each.value)) in run.received]
        story.read += read
        story.optional |= {each.position for each in story.chunks if story.may_be_replaced(each)}
        story.attempts_before[story.round + 1] = run.attempt
        unread = [each for each in story.messages if each not in read]
        story.begin_round(story.round + 1, unread, self._referee.stories)

    def pruned_before(self, story, seq):
        referee, first = self._referee, story.records[seq - 1]
        referee.note(story.id, "pruned before", seq)
        story.kept_from = seq
        if referee.check(isinstance(first.event, e.Continued), TRUTH, f"{story.id} lost events"):
            referee.not_before(first.at + story.state.spec.ttl, f"a round of {story.id} went")
            story.optional.update(range(first.event.emitted + 1))
