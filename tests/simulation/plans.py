"""What happens in one simulation, and how a seed becomes that."""

import random

import attrs

from callboard import Limits, Queue, TaskConfig

STORM = 3.0  # faults, crashes and random calls all come before this many seconds
EPOCH = 1_000_000.0  # when a simulation begins: 13:46:40 on 12 January
TICKS, CRON = (1, 2, 3), "41-43 46 13 12 1 *"  # so that the schedule falls silent after the storm


@attrs.frozen
class Life:
    """One process. With no `stops`, it lasts until every task has ended."""

    starts: float = 0.0
    stops: float | None = None
    how: str = "crash"  # or "shutdown", "crash in shutdown", "crash in commit"
    runs: bool = True
    lacks: str | None = None  # a handler that it does not have
    cancels_once: bool = False  # as asyncio does; trio cancels until the task has unwound
    lag: float = 0.0  # in the storm, how late it learns that a commit of its own has landed


@attrs.frozen
class Call:
    """One call by a client. `what` names a method of `Clients`."""

    at: float
    what: str
    arguments: dict = attrs.Factory(dict)
    patience: float = float("inf")  # after this long the caller is cancelled
    through: int | None = None  # which process, in order of birth; by default any


def start(*moves, name="a", through=None, **options):
    """A call in the first instant that starts a task with these moves."""
    return Call(0, "start", {"name": name, "moves": list(moves), **options}, through=through)


@attrs.frozen(kw_only=True)
class Plan:
    seed: int
    configs: dict[str, TaskConfig]  # with one named "tick", every process declares a schedule
    lives: list[Life]
    calls: list[Call]
    limits: Limits = attrs.Factory(Limits)
    shutdown_grace: float = 0.2
    storm: float = STORM
    eagerness: float = 0.0  # the chance that a commit draws a call about the same task
    closeness: float = 0.0  # the chance that the end of a round does
    retries: int = 0  # how often in a row a task that fails or is cancelled is retried at once
    delays: tuple[float, ...] = (0.0,)  # what the disk takes, before and after a commit lands
    latencies: tuple[float, ...] = ()  # if any, the store is remote, and each way takes one
    hints: float = 0.0  # the chance that another process hears of a commit
    write_faults: float = 0.0  # the chance that a commit fails
    read_faults: float = 0.0  # the chance that any other statement does
    outage: tuple[float, float] | None = None  # every statement fails between these times
    fail_statement: int | None = None  # the number of a statement that fails
    fail_for: float = 0.0  # and for how long all that follow it fail too
    fail_next: tuple[float, str] | None = None  # from this time, one statement that begins so
    landing: float = 0.5  # the chance that a commit which reports an error is on disk even so
    clock_jump: tuple[float, float] | None = None  # when, and by how much
    batch: int = 128
    listen_every: float = 0.5


# The moves of `handlers.Script`, with their weights.
MOVES = {
    "work": 4,
    "say": 2,
    "chatter": 0.3,
    "ask": 3,
    "ask_two": 2,
    "ask_briefly": 2,
    "ask_while_asleep": 1,
    "ask_something_new": 0.5,
    "park": 3,
    "give_up": 2,
    "suspend": 2,
    "step": 2,
    "step_once": 2,
    "step_in_thread": 1,
    "sleep": 2,
    "await_child": 1,
    "leave_child": 2,
    "ignore_cancels": 2,
    "raise_once": 2,
    "receive": 3,
    "step_with_calls": 1,
    "await_unkeyed_child": 1,
    "receive_corrected": 0.5,
    "receive_briefly": 3,
    "give_up_receiving": 2,
    "emit": 3,
    "emit_in_step": 2,
    "step_fails": 1,
    "step_retried": 2,
    "step_briefly": 1,
    "give_up_step": 1,
    "race_message": 2,
    "race_step": 1,
    "race_child": 1,
}
ENDINGS = {"finish": 8, "hang": 3, "finish_anyway": 2, "fail": 1, "exit": 0.3, "cancel": 0.5}
ENDINGS |= {"fail_until_retried": 2}
# Those that a task with rounds has more of.
OF_ROUNDS = {"publish": 3, "tell_time": 3, "patch": 2, "receive": 2, "ask_briefly": 1}
OF_ROUNDS |= {"await_child": 1, "receive_briefly": 1}
STOPS = ["crash", "crash in commit", "shutdown"] * 2 + ["crash in shutdown"]
CALLS = {"get": 3, "watch": 2, "wait": 2, "answer": 3, "cancel": 3, "trespass": 1, "list": 0.5}
CALLS |= {"send": 4, "stream": 3, "retry": 2}


def pick(rng, weights, count=1):
    return rng.choices(list(weights), list(weights.values()), k=count)


def random_plan(seed):
    """A negative seed is the storm of its positive twin, with tasks that go through rounds."""
    if seed < 0:
        return _with_rounds(random_plan(-seed), random.Random(f"{seed} has rounds"))
    rng = random.Random(seed)
    grid = rng.choice([0.01, 0.1, 0.5])  # a coarse grid makes things happen in the same instant

    def moment(until=STORM):
        return int(rng.uniform(0, until) / grid) * grid

    queue = _random_queue(rng) if rng.random() < 0.25 else None
    names = ("a", "b", "tick") if rng.random() < 0.1 else ("a", "b")
    configs = {name: _random_config(rng, queue) for name in names}
    # Moves meet each other more often if each seed has only a few of them.
    moves = pick(rng, MOVES, 4)
    calls = []
    for _ in range(rng.randint(1, 3) if queue is None else rng.randint(2, 4)):
        task = {
            "name": rng.choice("ab"),
            "moves": rng.choices(moves, k=rng.randint(0, 3)) + pick(rng, ENDINGS),
            "owner": rng.choice([None, "ann"]),
            "key": rng.choice([None, f"key{len(calls)}"]),
            "at": rng.choice([None] * 7 + [0.5]),
            "priority": rng.choice([0, 0, 1]),
        }
        at = moment(STORM / 3)
        for _ in range(2 if task["key"] else 1):
            calls.append(Call(at, "start", task, rng.choice([0.001, *[float("inf")] * 7])))
    for what in pick(rng, CALLS, rng.randint(0, 5)):
        calls.append(Call(moment(), what, patience=rng.choice([0.001, *[float("inf")] * 7])))

    lives = []
    for _ in range(rng.choice([1, 2])):
        starts = 0.0
        for stops in sorted(moment() for _ in range(rng.choice([0, 0, 1, 1, 1, 2]))):
            if stops > starts:
                how = rng.choice(STOPS)
                runs, lacks = rng.random() < 0.9, rng.choice([None] * 7 + ["b"])
                lives.append(Life(starts, stops, how, runs, lacks, rng.random() < 0.5))
                starts = stops + rng.choice([0, 0, 0.5])
        lives.append(Life(starts, cancels_once=rng.random() < 0.5, lag=rng.choice([0] * 9 + [1.1])))

    outage = moment()
    return Plan(
        seed=seed,
        configs=configs,
        lives=lives,
        calls=calls,
        limits=Limits(running_handlers=rng.choice([1, 2, 100]), threads=rng.choice([1, 100])),
        shutdown_grace=rng.choice([0, 0.2]),
        eagerness=rng.choice([0, 0.2, 0.5]),
        retries=rng.choice([0, 1]),
        delays=rng.choice([(0.0,), (0.0, 0.002), (0.0, 0.0, 0.002, 0.05), (0.0, 0.0, 0.01, 0.3)]),
        latencies=rng.choice([(), (), (0, 0.001, 0.01), (0, 0, 0, 0.002, 0.05, 0.3)]),
        hints=rng.choice([0, 0, 0.5]),
        write_faults=rng.choice([0, 0, 0.1, 0.3]),
        read_faults=rng.choice([0, 0, 0, 0.03, 0.1]),
        outage=rng.choice([None] * 5 + [(outage, outage + 0.6)]),
        clock_jump=rng.choice([None] * 9 + [(moment(), rng.choice([-2.0, 2.0, 1000.0]))]),
        batch=rng.choice([1, 2, 128]),
        listen_every=rng.choice([0.25, 0.5, 1.0]),
    )


def _with_rounds(plan, rng):
    """Each round repeats the moves of the last, so that its calls have the same names."""
    calls = []
    for call in plan.calls:
        if call.what == "start":
            own = random.Random(f"{plan.seed} {call.arguments}")  # two starts may share a key
            *moves, ending = call.arguments["moves"]
            moves = moves[:2] + pick(own, OF_ROUNDS, own.randint(0, 3))
            own.shuffle(moves)
            moves = [*moves, "again"] * own.randint(1, 3) + [*moves, ending]
            call = attrs.evolve(call, arguments=call.arguments | {"moves": moves})
        calls.append(call)
    configs = {
        name: attrs.evolve(config, ttl=rng.choice([0, 0, 0.5, 86_400]))
        for name, config in plan.configs.items()
    }
    closeness = rng.choice([0, 0.5, 1])
    return attrs.evolve(plan, seed=-plan.seed, calls=calls, configs=configs, closeness=closeness)


def _random_queue(rng):
    concurrency, rate = rng.choice([None, 1, 2]), rng.choice([None, None, (1, 0.5), (2, 1.0)])
    return Queue("line", concurrency, rate, per_group=rng.choice([None, 1]))


def _random_config(rng, queue):
    return TaskConfig(
        timeout=rng.choice([None, None, None, 0.3, 1.5]),
        ttl=rng.choice([0, 86_400, 86_400]),
        resume=rng.random() < 0.6,
        retries=rng.choice([0, 1]),
        max_running=rng.choice([None, 1]),
        on_cancel=rng.choice(["interrupt", "notify", "unwind"]),
        queue=rng.choice([None, queue, queue, queue]),
        cancel_grace=rng.choice([0, 0.2, 86_400, 86_400]),  # a long grace hides no lost cancel
    )
