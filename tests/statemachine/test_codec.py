"""Events come back as they went in, with any JSON value and any text, also through a real log."""

import functools
import json
from typing import get_args

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import inspect

from callboard._config import Limits
from callboard._snapshots import event_of, task_of
from callboard._values import to_json, to_message
from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.state import State
from callboard_statemachine.table import decide
from callboard_storage.sqlite.log import Log
from callboard_storage.store import Append

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

texts = st.text() | st.sampled_from(["\0", "a\0b", '"\\', "\u2028", "\ufeff", "kind", "1e5", "😀"])
numbers = st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def stored(value):
    return to_json(value, "The value", Limits())


encoded_values = values.map(stored)


@functools.cache  # a strategy takes far longer to make than to draw from
def events_of(cls):
    return instances_of(inspect.type_info(cls))


def instances_of(kind):
    """Made from the declared types, so that a new event or field is covered as it is added."""
    match kind:
        case inspect.StructType(cls=cls, fields=fields):
            shown = [field for field in fields if field.name != "types"]  # tests/values has those
            return st.builds(cls, **{field.name: instances_of(field.type) for field in shown})
        case inspect.NamedTupleType(cls=cls, fields=fields):
            return st.builds(cls, *(instances_of(field.type) for field in fields))
        case inspect.UnionType(types=types):
            return st.one_of(*map(instances_of, types))
        case inspect.DictType(value_type=item):
            return st.dictionaries(texts, instances_of(item), max_size=2)
        case inspect.VarTupleType(item_type=item):
            return st.lists(instances_of(item), max_size=2).map(tuple)
        case inspect.TupleType(item_types=items):
            return st.tuples(*map(instances_of, items))
        case inspect.LiteralType(values=choices):
            return st.sampled_from(choices)
    return {
        inspect.RawType: encoded_values,
        inspect.StrType: texts,
        inspect.BytesType: st.binary(),
        inspect.FloatType: numbers,
        inspect.IntType: st.integers(),
        inspect.BoolType: st.booleans(),
        inspect.NoneType: st.none(),
    }[type(kind)]


def same(one, other):
    """Unlike `==`, this tells 1 from 1.0 and True, and sees the order of keys."""
    return json.dumps(one) == json.dumps(other)


@pytest.mark.parametrize("kind", get_args(e.Event), ids=lambda kind: kind.kind())
@settings(seeded, max_examples=20)
@given(st.data())
def test_event_decodes_to_itself_and_is_json_to_any_reader(kind, data):
    event = data.draw(events_of(kind))
    encoded = e.encode(event)
    assert e.decode(encoded) == event
    shown = event_of(e.Record("t", 1, 0.0, "test", event))
    assert same({"kind": shown.kind, **shown.data}, json.loads(encoded))


def test_values_and_text_come_back_from_a_real_log_unchanged(log):
    tasks = []

    @settings(seeded, max_examples=60)
    @given(values, texts)
    def round_trip(value, text):
        spec = e.Created(text, stored(value), None, 60.0, 30.0, owner=text, holder="here")
        state, records = State(f"t{len(tasks)}"), []
        tasks.append(state.id)
        for command in c.Create(spec, start=True), c.Fail(1, e.Error(1, text, stored(value))):
            decision = decide(state, command, 1.5, text)
            assert not opened.stage([Append(decision.records, decision.state)])
            opened.commit()
            state, records = decision.state, records + decision.records
        assert opened.reader.records(state.id) == records
        task = task_of(opened.reader.catch_up(State(state.id)))
        assert (task.name, task.owner, task.error.message) == (text, text, text)
        assert same(task.error.data, value)

    with Log(log) as opened:
        opened._writer.execute("PRAGMA synchronous = OFF")
        round_trip()


@settings(seeded, max_examples=50)
@given(st.text(st.characters() | st.characters(categories=["Cs"])))
def test_message_with_lone_surrogates_is_stored_with_escapes_and_the_rest_unchanged(text):
    event = e.StatusSet(to_message(text, "The message", Limits()))
    escaped = "".join(f"\\u{ord(x):04x}" if "\ud800" <= x <= "\udfff" else x for x in text)
    assert e.decode(e.encode(event)).message == escaped


@settings(seeded, max_examples=50)
@given(st.data())
def test_event_that_was_cut_short_is_refused(data):
    encoded = e.encode(data.draw(events_of(data.draw(st.sampled_from(get_args(e.Event))))))
    with pytest.raises(msgspec.DecodeError):
        e.decode(encoded[: data.draw(st.integers(0, len(encoded) - 1))])
