import itertools
import sys

from callboard._debug.inspector.chart import MOST_LANES, chart_of
from callboard._debug.spans import spans
from callboard._debug.timeline import timeline
from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId


def entries_of(*events):
    """A started task, and then these events, a second apart."""
    events = [e.Created("job", e.NULL, timeout=None, ttl=1, grace=1), e.Started(1), *events]
    return timeline([e.Record("task", n, n, "test", each) for n, each in enumerate(events, 1)])


def test_a_long_task_is_zoomed_in_on_the_chosen_event():
    steps = (e.StepRecorded(f"step {n}", e.NULL, began_at=n - 1) for n in range(3, 300))
    chart = chart_of(entries_of(*steps), at=150, end=300)
    assert len(chart.lanes) == MOST_LANES
    assert "step 150" in [bar.label for bar in chart.lanes]
    assert {bar.width for bar in chart.lanes} == {100 / MOST_LANES}
    assert [(bar.kind, bar.x, bar.width) for bar in chart.phases] == [("running", 0, 100)]


def test_a_sleep_that_goes_on_is_drawn_only_until_now():
    chart = chart_of(entries_of(e.SleepBegun("nap", until=1000)), at=3, end=5)
    sleep = chart.lanes[-1]
    assert (sleep.seconds, sleep.under_way, sleep.x, sleep.width) == (2, True, 50, 50)


def test_each_of_many_steps_that_ran_at_once_is_shown_with_its_event():
    entries = entries_of(*(e.StepRecorded(f"step {n}", e.NULL, began_at=2) for n in range(3, 60)))
    for at in range(3, 60):
        assert f"step {at}" in [bar.label for bar in chart_of(entries, at, end=60).lanes]


def bars(*events):
    return [(s.kind, s.label, s.start, s.end, s.outcome) for s in spans(entries_of(*events))][1:]


def test_each_try_of_a_step_and_each_backoff_has_a_bar():
    assert bars(
        e.StepFailed("card", e.NULL, began_at=2.5, retry_at=3.5),
        e.StepRecorded("card", e.NULL, began_at=3.5),
    ) == [
        ("step", "card", 2.5, 3, "failed"),
        ("backoff", "card", 3, 3.5, None),
        ("step", "card", 3.5, 4, None),
    ]


def test_the_calls_that_a_step_holds_stand_under_it_even_before_it_ends():
    entries = entries_of(
        e.StepRecorded("pack", e.NULL, began_at=2.3, inside=("ship",)),
        e.StepRecorded("bill", e.NULL, began_at=2.2),
        e.SleepBegun("dry", until=6, inside=("ship", "paint")),
        e.StepRecorded("paint", e.NULL, began_at=4, inside=("ship",)),
        e.StepRecorded("ship", e.NULL, began_at=2.1),
    )

    def lanes(count):
        found = chart_of(entries[:count], at=count, end=count).lanes[1:]
        return [(bar.depth, bar.label, bar.under_way) for bar in found]

    ship = [(0, "ship", True), (1, "pack", False), (1, "paint", True), (2, "dry", True)]
    assert lanes(5) == [(0, "bill", False), *ship]
    assert lanes(7) == [(depth, label, False) for depth, label, _ in [*ship, (0, "bill", False)]]


def test_a_lane_names_the_step_that_holds_it_when_that_is_out_of_sight():
    held = (e.StepRecorded(f"box {n}", e.NULL, n - 1, inside=("ship",)) for n in range(3, 60))
    assert chart_of(entries_of(*held), at=59, end=60).lanes[-1].label == "box 59 in ship"


def test_a_wait_ends_where_it_was_given_up_or_unwound():
    paid = CallId("message", ("paid",), 1)
    assert bars(
        e.SleepBegun("nap", until=1000),
        e.Waiting(paid, "Waiting."),
        e.GaveUp(CallId("sleep", ("nap",)), 2, 2),
        e.CancelRequested(1000),
        e.Unwound((paid,)),
        e.Cancelled(),
    ) == [
        ("sleep", "nap", 3, 5, "given up"),
        ("message", "paid", 4, 7, "cancelled"),
        ("unwind", "after the stop", 7, 8, None),
    ]


def test_a_delayed_start_and_the_wait_for_a_turn_have_bars():
    created = e.Created("job", e.NULL, None, 1, 1, at=2, queue="kiln")
    events = created, e.FellDue(), e.Admitted("holder"), e.Started(1)
    found = spans(timeline([e.Record("task", n, n, "test", x) for n, x in enumerate(events, 1)]))
    assert [(s.kind, s.start, s.end) for s in found] == [
        ("delay", 1, 2),
        ("queue", 2, 3),
        ("attempt", 4, None),
    ]


def test_the_work_of_finding_bars_grows_with_the_events_and_no_faster():
    def lines_run(count):
        asked = (e.Asked({f"q{n}": e.NULL}) for n in range(count))
        begun = (e.StepBegun(f"s{n}") for n in range(count))
        entries, lines = entries_of(*asked, *begun, e.Cancelled()), itertools.count()

        def trace(*_):
            next(lines)
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            spans(entries)
        finally:
            sys.settrace(before)
        return next(lines)

    assert lines_run(400) < 4.2 * lines_run(100)
