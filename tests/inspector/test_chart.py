from callboard._debug.inspector.chart import MOST_LANES, chart_of
from callboard._debug.timeline import timeline
from callboard_statemachine import events as e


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
