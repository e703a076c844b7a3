"""What the manual's short examples leave out: imports, a board, and the reader's own functions."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Literal

import callboard


def prelude():
    """Fresh globals for one example. Its `calls` lists the reader's functions that were called."""
    calls = []

    def stand_in(name, result):
        def function(*arguments):
            calls.append(name)
            return result

        return function

    results = {
        "quote": 25,
        "charge": "receipt",
        "find_charge": "receipt",
        "ship": "shipped",
        "refund": None,
        "send_link": None,
        "current_token": "token",
    }
    return {
        "__name__": __name__,
        "dataclass": dataclass,
        "timedelta": timedelta,
        "partial": partial,
        "Literal": Literal,
        **{name: getattr(callboard, name) for name in callboard.__all__},
        **{name: stand_in(name, result) for name, result in results.items()},
        "board": callboard.Board("tasks.db"),
        "calls": calls,
    }
