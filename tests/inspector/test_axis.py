import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callboard._debug.inspector.axis import Fold, axis_over


def test_even_work_is_drawn_to_scale():
    axis = axis_over([0, 20, 50, 100])
    assert [axis.x(time) for time in (0, 20, 50, 100)] == [0, 20, 50, 100]
    assert axis.ticks == [0, 30, 60, 90]


def test_a_night_of_waiting_is_folded_so_that_steps_stay_visible():
    axis = axis_over([0, 2, 30_000, 30_004])
    assert axis.folds == [Fold(2, 30_000)]
    assert axis.x(2) > 25
    assert 100 - axis.x(30_000) == pytest.approx(2 * axis.x(2), abs=0.1)


def test_one_long_step_is_not_folded_to_show_the_commits_around_it():
    assert axis_over([0, 0.001, 600, 600.002]).folds == []


@settings(max_examples=50, deadline=None)
@given(st.lists(st.sampled_from([0, 1e-6, 0.003, 1, 40, 3e4, 3e9]), max_size=8))
def test_time_runs_from_left_to_right_within_the_width(gaps):
    times = list(itertools.accumulate(gaps, initial=1.8e9))
    axis = axis_over(times)
    places = [axis.x(time) for time in times]
    assert [0, *places, 100] == sorted([0, *places, 100])
    assert len(axis.ticks) <= 10
