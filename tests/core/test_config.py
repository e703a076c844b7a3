from datetime import timedelta

import attrs
import pytest

import callboard
from callboard import CallboardError, InvalidInput, Limits, TaskConfig
from tests.core.rig import DAY
from tests.internals import poll_interval


def test_defaults():
    assert attrs.asdict(TaskConfig()) == {
        "mode": "optional",
        "poll_interval": None,
        "timeout": ...,
        "ttl": 7 * DAY,
        "resume": False,
        "retries": 0,
        "max_running": None,
        "on_cancel": "interrupt",
        "cancel_grace": 30,
        "prepare": None,
        "queue": None,
        "start_key": None,
        "inline_within": None,
        "backoff": None,
    }


def test_durations_are_seconds_or_timedeltas():
    assert TaskConfig(ttl=timedelta(minutes=1), timeout=None) == TaskConfig(ttl=60, timeout=None)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "always"},
        {"on_cancel": "ignore"},
        {"retries": -1},
        {"retries": True},
        {"max_running": 0},
        {"max_running": 1.5},
        {"prepare": "later"},
        {"ttl": None},
        {"timeout": -1},
        {"timeout": float("inf")},
        {"cancel_grace": float("nan")},
        {"poll_interval": "1s"},
    ],
    ids=str,
)
def test_wrong_config_is_refused(options):
    [value] = options.values()
    with pytest.raises(InvalidInput) as refusal:
        TaskConfig(**options)
    assert repr(value) in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [(name, 0) for name in attrs.fields_dict(Limits)]
    + [("value_depth", 201), ("value_size", 2**30)],
)
def test_limit_that_could_not_work_is_refused(name, value):
    with pytest.raises(InvalidInput, match=name):
        Limits(**{name: value})


def test_poll_interval_grows_with_age_unless_it_is_set():
    assert [poll_interval(TaskConfig(), age) for age in (0, 10, DAY)] == [0.1, 1, 5]
    assert poll_interval(TaskConfig(poll_interval=30), 0) == 30


def test_errors_share_one_base_class():
    exported = [getattr(callboard, name) for name in callboard.__all__]
    errors = [each for each in exported if isinstance(each, type) and issubclass(each, Exception)]
    assert len(errors) > 5
    assert all(issubclass(error, CallboardError) for error in errors)
