import json
import traceback

import pytest

from callboard._debug.failures import failure_of
from callboard_statemachine.events import Error, Failed

REMOTE = 'failed\nTraceback (most recent call last):\n  File "far.py", line 1, in f\nOSError: far'


def failure(fn):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        fn()
    trace = "".join(traceback.format_exception(raised.value))
    return failure_of(Failed(Error(-32603, "An unexpected error."), trace))


def raising(error):
    raise error


class Outer:
    class Inner(Exception):
        pass


@pytest.mark.parametrize(
    ("fn", "cause", "text"),
    [
        (lambda: raising(ValueError()), "ValueError", "ValueError"),
        (lambda: raising(Outer.Inner("a.b: c")), "Inner", "Inner: a.b: c"),
        (lambda: raising(ValueError("one\n\nKeyError: 2")), "ValueError", "ValueError: one"),
        (lambda: raising(RuntimeError(REMOTE)), "RuntimeError", "RuntimeError: failed"),
        (lambda: compile("1 +", "rule", "eval"), "SyntaxError", "SyntaxError: invalid syntax"),
        (
            lambda: raising(ExceptionGroup("a", [ExceptionGroup("b", [KeyError(1)])])),
            "KeyError",
            "KeyError: 1",
        ),
    ],
)
def test_the_cause_is_the_exceptions_class_whatever_its_message_holds(fn, cause, text):
    found = failure(fn)
    assert (found.cause, found.text) == (cause, text)


def test_an_exception_from_a_library_shows_the_users_line_too():
    def parse():
        return json.loads("<html>")

    own, library = failure(parse).chain[0].origin
    assert own.code == 'return json.loads("<html>")'
    assert library.code.startswith("raise JSONDecodeError(")


def test_a_traceback_whose_start_was_cut_off_falls_back_on_the_message():
    found = failure_of(Failed(Error(-32603, "An unexpected error."), "em> <item>a hat</item>\n"))
    assert (found.cause, found.text) == ("unknown", "An unexpected error.")


@pytest.mark.parametrize(
    ("one", "other", "together"),
    [
        ("Out of stock", "The card was declined", False),
        ("HTTP 404 from the bank", "HTTP 503 from the bank", False),
        ("No order 7", "No order 10,420.5", True),
        ("No order A-17f3", "No order 0b7e1c52-77aa-4c", True),
        ("ada@example.com bounced", "bob@example.org bounced", True),
        ("Cannot get https://a.example/x", "Cannot get https://b.example/y?z", True),
    ],
)
def test_messages_that_differ_only_in_ids_are_one_group(one, other, together):
    first, second = (failure(lambda: raising(OSError(each))) for each in (one, other))  # noqa: B023
    assert first.is_of(second.group) is together
    assert first.is_of("OSError")
