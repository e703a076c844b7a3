"""A value keeps its class within what its annotation allows, and what cannot be kept is named."""

import contextlib
import dataclasses
import enum
import functools
import math
import re
import socket
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterator
from datetime import date, datetime, timedelta, tzinfo
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import attrs
import msgspec
import pydantic
import pytest
from pydantic import BaseModel, Field, SecretStr
from typing_extensions import TypedDict

from callboard import (
    Board,
    CallboardError,
    InputRequired,
    InvalidInput,
    Limits,
    Result,
    TaskConfig,
    TaskContext,
    TaskFailed,
)
from tests.values.trips import returning

T = TypeVar("T")
PNG = b"\x89PNG\r\n"


class Notice(BaseModel):
    to: str


class Urgent(Notice):
    page_after: int


class Outbox(BaseModel):
    notices: list[Notice]


class Envelope(BaseModel, Generic[T]):
    item: T


class Image(BaseModel):
    data: bytes


class Growing(BaseModel):
    text: str
    _seen: int = 0

    @pydantic.field_validator("text")
    def exclaim(cls, text):
        return f"{text}!"


class Login(BaseModel):
    user: str
    passwords: list[SecretStr] = Field(alias="Passwords")


class Hidden(BaseModel):
    cache: str = Field("", exclude=True)


@dataclasses.dataclass(frozen=True)
class Price:
    cents: int

    def __post_init__(self):
        object.__setattr__(self, "cents", self.cents * 100)


@attrs.frozen
class Doubled:
    n: int = attrs.field(converter=lambda n: 2 * n)
    _note: str = "none"


class Row(msgspec.Struct, array_like=True, tag=True):
    cell: str | bytes


class Figure(ABC):
    @abstractmethod
    def area(self): ...


@dataclasses.dataclass
class Square(Figure):
    side: int

    def area(self):
        return self.side**2


class Corner(enum.Enum):
    TOP = (0, 1)


class Name(str): ...


def seen(model):
    model._seen = 3
    return model


URGENT = Urgent(to="ops", page_after=5)
KEPT = [
    (Notice, URGENT),
    (Annotated[list[Notice], Field(min_length=1)], [Notice(to="a"), URGENT]),
    (Outbox, Outbox(notices=[URGENT])),
    (Envelope[Notice], Envelope[Notice](item=URGENT)),
    (T, Envelope(item=URGENT)),
    (Any, pydantic.RootModel[list[Notice]]([URGENT])),
    (str | bytes, PNG),
    (tuple[Notice, bytes], (Notice(to="a"), PNG)),
    (Image, Image(data=PNG)),
    (Price, Price(2)),
    (Doubled, Doubled(2, "kept")),
    (Growing, Growing(text="a")),
    (Row, Row(b"hi")),
    (Figure, Square(2)),
    (dict[str, Any], {"pair": (1, 2), "by number": {1: "a"}}),
    (dict[str, int], Counter("aab")),
    (dict[str, list[int]], defaultdict(list, a=[1])),
    (deque[int], deque([1], maxlen=2)),
    (IPv4Address, IPv4Address("127.0.0.1")),
    (Any, pydantic.HttpUrl("http://localhost/a")),
    (str, Name("ann")),
    (Any, Corner.TOP),
    (Hidden, Hidden(cache="x")),
    (Growing, seen(Growing(text="a"))),
    (Any, defaultdict(Counter)),
    (Any, re.IGNORECASE | re.DOTALL),
]


@pytest.mark.parametrize(("annotation", "value"), KEPT)
def test_value_comes_back_as_it_went_in(trip, annotation, value, caplog):
    back = trip(annotation, value)
    assert (back, type(back), repr(back)) == (value, type(value), repr(value))
    assert not caplog.records


def test_lambda_gives_copies_of_its_models_and_names_their_class_once(trips):
    back = trips.step(lambda: [URGENT] * 1000)
    assert back == [URGENT] * 1000
    assert back[0] is not URGENT
    assert back[0] is not back[1]
    assert str(trips.stored()).count("Urgent") == 1


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(int, 1), (Any, {"a": [None, 1.5]}), (Notice, Notice(to="a")), (list[bytes], [PNG])],
)
def test_nothing_is_added_where_the_annotation_is_enough(trips, trip, annotation, value):
    trip(annotation, value)
    assert "'types'" not in str(trips.stored())


@pytest.mark.parametrize(
    ("annotation", "value", "converted"),
    [
        (list[Notice], [URGENT, {"to": "a"}], [URGENT, Notice(to="a")]),
        (list[Notice], (URGENT,), [URGENT]),
        (Outbox, {"notices": [URGENT]}, Outbox(notices=[URGENT])),
        (Envelope[Notice], Envelope(item=URGENT), Envelope[Notice](item=URGENT)),
        (list[float], (1, 2), [1.0, 2.0]),
        (Annotated[str, pydantic.AfterValidator(str.upper)], "a", "A"),
        (Price, {"cents": 2}, Price(2)),
        (Envelope[Notice], Envelope(item={"to": "a"}), Envelope[Notice](item=Notice(to="a"))),
    ],
)
def test_value_of_another_type_is_still_converted(trips, annotation, value, converted):
    assert repr(trips.as_argument(annotation, value)) == repr(converted)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, True),
        (Square, Square("two")),
        (tuple[int, int], (1,)),
        (Annotated[list[Notice], Field(min_length=2)], [URGENT]),
        (Annotated[list[int], msgspec.Meta(min_length=2)], [1]),
        (dict[str, Annotated[int, msgspec.Meta(gt=0)]], {"a": 0}),
        (pydantic.FilePath, Path("no/such/file")),
    ],
)
def test_value_that_breaks_its_annotation_is_still_refused(trips, annotation, value):
    with pytest.raises(TaskFailed, match="does not fit"):
        trips.as_step(annotation, value)


class Local(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=1 + (moment.month == 7))


def connected(model):
    model._seen = threading.Lock()
    return model


@pytest.mark.parametrize(
    ("value", "place"),
    [
        (connected(Growing(text="a")), "._seen"),
        ([datetime(2030, 1, 2, tzinfo=Local())], "[].tzinfo"),
        (defaultdict(lambda: 1), ".default_factory"),
    ],
)
def test_live_part_is_refused_in_an_argument_and_named_in_a_result(trips, value, place, caplog):
    with pytest.raises(InvalidInput, match=re.escape(f"`given{place}`")):
        trips.as_argument(Any, value)
    make = returning(Any, value)
    for _ in range(2):
        assert type(trips.step(make)) is type(value)
    [warning] = caplog.messages
    assert f"`result{place}`" in warning


def test_key_that_a_typed_dict_does_not_declare_is_kept(trips):
    class Mail(TypedDict):
        first: Notice
        second: Notice

    given = {"first": URGENT, "extra": 1, "second": {"to": "a"}}
    assert trips.as_argument(Mail, given) == {"first": URGENT, "extra": 1, "second": Notice(to="a")}


def test_keys_that_json_would_merge_are_refused(trip):
    with pytest.raises(CallboardError, match="the same in JSON"):
        trip(Any, {1: "number", "1": "text"})


def test_result_that_is_awaited_is_read_by_what_it_gives(trips, caplog):
    assert trips.as_step(Awaitable[Notice] | Notice, {"to": "a"}) == Notice(to="a")
    assert not caplog.records


def test_attribute_that_a_record_makes_anew_is_no_loss(trips, caplog):
    @dataclasses.dataclass
    class Guarded:
        n: int

        def __post_init__(self):
            self.lock = threading.Lock()

    assert not trips.as_step(Guarded, Guarded(1)).lock.locked()
    assert not caplog.records


@dataclasses.dataclass
class Link:
    connection: socket.socket


class Arbitrary(BaseModel, arbitrary_types_allowed=True):
    connection: socket.socket


@pytest.mark.parametrize(
    "annotation",
    [
        socket.socket,
        list[Link],
        Arbitrary,
        Iterator[int],
        Callable[[], int],
        socket.socket | None,
        tuple[int, list[Link]],
    ],
)
def test_step_whose_result_may_not_be_recordable_is_refused_before_it_runs(trips, annotation):
    ran = []

    def connect() -> annotation:
        ran.append(True)

    with pytest.raises(TaskFailed, match="has no JSON form"):
        trips.step(connect)
    assert not ran


def test_generator_is_refused_before_it_runs(trips):
    def rows():
        yield 1

    with pytest.raises(TaskFailed, match="a generator has no JSON form"):
        trips.step(rows)


class Reading(BaseModel):
    exact: float | None = None
    anything: Any = None


BEYOND_JSON = [
    (float, math.inf, "inf"),
    (Any, -math.inf, "-inf"),
    (float | None, math.nan, "nan"),
    (Any, {"a": (math.nan,)}, "nan"),
    (Reading, Reading(exact=math.inf), "inf"),
    (Any, range(3), "range"),
    (range, range(1, 10**12, 2), "range"),
    (Any, Counter([None]), "None as a key"),
    (dict[tuple[int, int], date], {(1, 2): date(2030, 1, 2)}, "tuple as a key"),
    (Any, {Price(1): 2}, "Price as a key"),
]


@pytest.mark.parametrize(("annotation", "value", "named"), BEYOND_JSON)
def test_step_keeps_what_json_lacks_and_elsewhere_it_is_refused_by_name(
    trips, annotation, value, named
):
    assert repr(trips.as_step(annotation, value)) == repr(value)
    for trip in (trips.as_argument, trips.as_result):
        with pytest.raises(CallboardError, match=f"{named} has no JSON form"):
            trip(annotation, value)


def test_value_with_no_json_form_is_refused_by_name(trip):
    with pytest.raises(CallboardError, match="ellipsis has no JSON form"):
        trip(Any, [...])


def test_infinity_that_pydantic_writes_as_null_is_kept(trips):
    assert trips.as_argument(Reading, Reading(anything=math.inf)) == Reading(anything=math.inf)


def test_class_based_decorator_keeps_the_return_annotation(trips):
    class Counted:
        def __init__(self, fn):
            functools.update_wrapper(self, fn)

        def __call__(self):
            return self.__wrapped__()

    assert trips.step(Counted(returning(Notice, {"to": "a"}))) == Notice(to="a")


STARTER = """
import sys, pydantic, never_imported
from callboard import Board
board = Board(sys.argv[1], run=False)
@board.task
def notify(notice: object): ...
with board.blocking:
    print(board.blocking.start(notify, {"notice": never_imported.Rare(to="a")}).id)
"""


def test_class_that_is_not_imported_is_not_imported_for_the_log(log, tmp_path, monkeypatch):
    rare = "import pydantic\nclass Rare(pydantic.BaseModel): to: str"
    (tmp_path / "never_imported.py").write_text(rare)
    monkeypatch.syspath_prepend(tmp_path)
    id = subprocess.check_output([sys.executable, "-c", STARTER, log], cwd=tmp_path, text=True)
    board = Board(log)

    @board.task
    def notify(notice: Notice): ...

    with board.blocking, pytest.raises(TaskFailed, match=r"never_imported\.Rare"):
        board.blocking.result(id.strip())
    assert "never_imported" not in sys.modules


@dataclasses.dataclass
class Window(Square): ...


@pytest.mark.parametrize("field", [("glazed", bool, False), ("glazed", bool)])
def test_subclass_that_a_deploy_changed_gets_its_new_default_or_no_longer_fits(
    log, monkeypatch, field
):
    board = Board(log)

    @board.task(config=TaskConfig(resume=True))
    async def fit(square: Square, task: TaskContext):
        await task.receive("go", bool)
        return square.glazed

    with board.blocking:
        task = board.blocking.start(fit, {"square": Window(1)})
    monkeypatch.setitem(
        globals(), "Window", dataclasses.make_dataclass("Window", [field], bases=(Square,))
    )
    with board.blocking:
        with contextlib.suppress(InvalidInput):  # it may have failed already
            board.blocking.send(task.id, "go", True)
        task = board.blocking.wait(task.id)
    assert task.result is False if len(field) == 3 else "needs the field 'glazed'" in task.message


def test_classes_past_the_size_limit_are_refused(log):
    board = Board(log, limits=Limits(value_size=5000))

    @board.task
    async def job(given: Any): ...

    with board.blocking, pytest.raises(CallboardError, match="to name its classes"):
        board.blocking.start(job, {"given": [(), set()] * 500})


@pytest.mark.parametrize("annotation", [int, socket.socket, "Undefined", 3])
def test_handler_may_return_what_its_annotation_does_not_say(trips, annotation):
    assert trips.as_result(annotation, {"a": (1,)}) == {"a": (1,)}


def test_handlers_result_is_read_through_result_and_input_required(trips):
    assert trips.as_result(Result[Notice] | InputRequired, {"to": "a"}) == Notice(to="a")


LOGIN = Login(user="ann", Passwords=["abc"])


@pytest.mark.parametrize("given", [LOGIN, {"user": "ann", "Passwords": ["abc"]}])
def test_secret_is_stored_and_masked(trips, given):
    assert trips.as_argument(Login, given) == LOGIN
    shown = trips.shown()[0].data["arguments"]
    assert shown == {"given": {"user": "ann", "Passwords": ["**********"]}}


def test_secret_bytes_come_back(trips):
    assert trips.as_step(pydantic.SecretBytes, pydantic.SecretBytes(PNG)).get_secret_value() == PNG


def test_refusal_does_not_quote_a_secret(trips):
    with pytest.raises(InvalidInput, match="user: Field required") as refusal:
        trips.as_argument(Login, {"Passwords": [SecretStr("abc")]})
    assert "abc" not in str(refusal.value)


@dataclasses.dataclass
class Indexed:
    name: str

    def __post_init__(self):
        self._index = {"all": []}
        self._index["all"].append(self._index)


def test_record_that_makes_a_part_which_holds_itself_comes_back(trip):
    back = trip(Indexed, Indexed("a"))
    assert back == Indexed("a")
    assert back._index["all"][0] is back._index
