"""How long and how large each measurement is."""

import attrs


@attrs.frozen(kw_only=True)
class Size:
    seconds: float  # of one load
    callers: tuple[int, ...]
    rates: int  # at most this many offered rates
    setups: int  # at most this many set-ups of a peer
    repeats: int
    share: float  # of the work that holds the loop
    parked: int
    parked_tools: int
    finished: int  # in the full log
    reopen_finished: int
    reopen_parked: int
    events: int  # in the command line's log
    answers: int
    turns: tuple[int, ...]  # of an agent


FULL = Size(
    seconds=2.0,
    callers=(1, 32),
    rates=7,
    setups=3,
    repeats=5,
    share=1,
    parked=50_000,
    parked_tools=10_000,
    finished=1_000_000,
    reopen_finished=100_000,
    reopen_parked=1_000,
    events=1_000_000,
    answers=250,
    turns=(20, 200),
)

SMOKE = Size(
    seconds=0.1,
    callers=(1, 32),
    rates=2,
    setups=1,
    repeats=1,
    share=0.01,
    parked=500,
    parked_tools=100,
    finished=2_000,
    reopen_finished=1_000,
    reopen_parked=50,
    events=6_000,
    answers=5,
    turns=(3,),
)
