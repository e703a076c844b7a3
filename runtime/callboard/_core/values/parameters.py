"""A handler's parameters: its arguments checked, stored, and given back to each attempt."""

import contextlib
import copy
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec

from callboard_statemachine.events import NULL, Json

from ..config import Limits
from ..errors import InvalidInput, LimitExceeded
from .annotations import brief, hint_of, mentions, signature
from .codec import (
    NO_TYPES,
    Stored,
    Types,
    codec_for,
    read_types,
    refuse_loss,
    warn_once,
    write_types,
)
from .plain import canonical, encode, from_json
from .records import MISSING, same
from .shapes import Shape
from .unset import unset_in

_split = msgspec.json.Decoder(dict[str, Json]).decode


def _types_of(name: str, whole: Types) -> Types:
    """One argument's part of the types of them all."""
    unset = [(place[1:], keys) for place, keys in whole.unset if place[0] == name]
    return Types(whole.shape and whole.shape.parts.get(name), unset=unset)


class _Parameter:
    """One that takes an argument. `hint` is None if it has no annotation."""

    def __init__(self, hint: Any, default: Any) -> None:
        self.annotated = hint is not None
        self.default = MISSING if default is inspect.Parameter.empty else default
        self.factory: Callable[[], Any] | None = None
        hint = Any if hint is None else hint
        if type(default).__name__ == "FieldInfo":  # pydantic's `Field(3, gt=0)`
            hint = Annotated[(hint, *default.metadata)] if default.metadata else hint
            self.factory = default.default_factory
            self.default = MISSING if default.is_required() or self.factory else default.default
        self.codec = codec_for(hint)
        self.stores_default = self.default is not MISSING and self._comes_back(self.default)

    def _comes_back(self, default: Any) -> bool:
        """A default is stored with the task, unless it is one that only the function can supply."""
        lost: list[str] = []
        try:
            json = encode(default, "", Limits())
            types, _ = self.codec.study(default, json, "", lost.append)
        except (ValueError, LimitExceeded):
            return False
        return not (lost or types.secrets or types.shape)  # a sentinel must stay itself

    def absent(self) -> Any:
        """What the function gets if there is no argument, or MISSING."""
        if self.factory:
            return self.factory()
        return copy.deepcopy(self.default) if self.stores_default else self.default


class Parameters:
    """The parameters of the handler `name`. Those annotated `context_type` take no argument."""

    def __init__(self, name: str, fn: Callable[..., Any], context_type: type) -> None:
        self._name = name
        self._fn = fn
        self._context_type = context_type
        self._what = f"The input of {name!r}"
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise InvalidInput(
                f"The handler {name!r} is a generator. Report progress with task.working(), and"
                " return the result."
            )
        self._signature = signature(fn)
        for parameter in self._signature.parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise InvalidInput(
                    f"The handler {name!r} has the parameter `{parameter}`. Arguments are passed"
                    " by name, so each needs a named parameter."
                )

    @functools.cached_property
    def _taken(self) -> dict[str, _Parameter]:
        """Made on first use, since annotations may name classes from further down the module."""
        declared = self._signature.parameters
        try:
            hints = {name: self._hint(name) for name in declared}
            return {
                name: _Parameter(hint, declared[name].default)
                for name, hint in hints.items()
                if not mentions(hint, self._context_type)
            }
        except (NameError, AttributeError, TypeError) as error:
            raise InvalidInput(f"The annotations of {self._name!r} are unusable: {error}") from None

    def _hint(self, name: str) -> Any:
        try:
            return hint_of(self._fn, name)
        except NameError as error:  # such as a type that is imported only for checkers
            written = self._signature.parameters[name].annotation
            if re.search(rf"\b{self._context_type.__name__}\b", str(written)):
                return self._context_type
            if isinstance(written, str):  # Python 3.14 lets it go unquoted, and unresolved
                raise
            warn_once(
                f"The argument {name!r} of {self._name!r} is neither checked nor converted, since"
                f" its annotation cannot be resolved: {error}."
            )
            return Any

    @functools.cached_property
    def injected(self) -> tuple[str, ...]:
        """The parameters that get the task's context."""
        return tuple(name for name in self._signature.parameters if name not in self._taken)

    def named(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a `functools.partial` by name. The context takes no position."""
        declared = self._signature.parameters
        taken = self._signature.replace(parameters=[declared[name] for name in self._taken])
        try:
            return dict(taken.bind_partial(*args, **keywords).arguments)
        except TypeError as error:
            raise InvalidInput(
                f"The arguments do not fit {self._name!r}: {brief(error)}."
            ) from None

    def check(self, arguments: Mapping[str, Any], limits: Limits) -> tuple[Stored, dict[str, Any]]:
        """The arguments as they are stored, and as the function gets them."""
        if not isinstance(arguments, (dict, Mapping)):
            raise InvalidInput("Arguments are a mapping from parameter name to value.")
        complete, generated = dict(arguments), []
        for name, parameter in self._taken.items():
            if parameter.stores_default:
                complete.setdefault(name, parameter.default)
            elif parameter.factory and name not in complete:
                complete[name] = parameter.factory()
                generated.append(name)
            elif complete.get(name, MISSING) is parameter.default:
                complete.pop(name, None)
        json = encode(complete, self._what, limits)
        if not generated and self._are_exact(complete):
            return Stored(json), complete
        checked, studied, lost = {}, {}, list[str]()
        for name, part in _split(json).items():
            parameter = self._parameter(name)
            try:
                types, checked[name] = parameter.codec.study(
                    complete[name], part, name, lost.append
                )
            except ValueError as error:
                raise self._misfit(name, error) from None
            if types is not NO_TYPES:
                studied[name] = types
                if types.shape and not (parameter.annotated or types.secrets):
                    checked[name] = parameter.codec.load(part, Types(unset=types.unset))
                    warn_once(
                        f"The argument {name!r} of {self._name!r} arrives as plain JSON. Annotate"
                        " the parameter to keep its class."
                    )
        refuse_loss(self._what, lost)
        self._fill(checked)
        if not studied and not generated:
            return Stored(json), checked
        shapes = {name: types.shape for name, types in studied.items() if types.shape}
        secrets = [[name, *place] for name, types in studied.items() for place in types.secrets]
        unset = [([name, *at], keys) for name, types in studied.items() for at, keys in types.unset]
        whole = Types(Shape(parts=shapes) if shapes else None, secrets, generated, unset)
        return Stored(json, write_types(whole, self._what, limits)), checked

    def load(self, stored: Stored) -> dict[str, Any]:
        """A new copy of the arguments. Raises `InvalidInput` if they do not fit."""
        if stored.types == NULL and self._may_be_exact:
            loaded: dict[str, Any] = from_json(stored.json)
            if self._are_exact(loaded):
                return loaded
        types = read_types(stored.types)
        loaded = {}
        for name, part in _split(stored.json).items():
            parameter = self._parameter(name)
            # A parameter with no annotation gets plain JSON, but never a secret in the clear.
            own = _types_of(name, types)
            if not (parameter.annotated or any(place[0] == name for place in types.secrets)):
                own.shape = None
            try:
                loaded[name] = parameter.codec.load(part, own)
            except ValueError as error:
                raise self._misfit(name, error) from None
        self._fill(loaded)
        return loaded

    def same(self, recorded: Stored, new: Stored) -> bool:
        """Whether two starts mean the same, whichever process or version stored them."""
        if recorded == new:
            return True
        sides = [(_split(each.json), read_types(each.types)) for each in (recorded, new)]
        (old_parts, old_types), (new_parts, new_types) = sides
        for name in {*old_parts, *new_parts}:
            if name in new_types.generated and (
                name in old_types.generated or name not in old_parts
            ):
                continue
            own = (_types_of(name, types) for _, types in sides)
            if not self._same(name, (old_parts.get(name), new_parts.get(name)), *own):
                return False
        return True

    def _same(
        self,
        name: str,
        parts: tuple[Json | None, Json | None],
        old_types: Types,
        new_types: Types,
    ) -> bool:
        parameter = self._taken.get(name)
        if parameter is None:
            return False
        with contextlib.suppress(ValueError, LimitExceeded):
            old, new = (
                encode(parameter.default, "", Limits()) if part is None else part for part in parts
            )
            # 1.0 stored no shapes and 1.1 no unset fields, so a record may lack the new value's.
            shapes, load = (old_types.shape, new_types.shape), parameter.codec.load
            if canonical(old) == canonical(new) and None in shapes and not old_types.unset:
                return True
            first = load(old, Types(shapes[0] or shapes[1], unset=old_types.unset))
            second = load(new, new_types)
            unset = [unset_in(each, from_json(new)) for each in (first, second)]
            return same(first, second) and (not old_types.unset or unset[0] == unset[1])
        return False

    @functools.cached_property
    def _may_be_exact(self) -> bool:
        return all(parameter.codec.exact for parameter in self._taken.values())

    def _are_exact(self, arguments: dict[str, Any]) -> bool:
        """Whether these are all the arguments, and JSON gives each back as it is."""
        for name, parameter in self._taken.items():
            if type(arguments.get(name, MISSING)) not in parameter.codec.exact:
                return False
        return len(arguments) == len(self._taken)

    def _parameter(self, name: str) -> _Parameter:
        if name not in self._taken:
            raise InvalidInput(f"{self._name!r} takes no argument {brief(repr(name))}.")
        return self._taken[name]

    def _fill(self, arguments: dict[str, Any]) -> None:
        for name, parameter in self._taken.items():
            if name not in arguments and arguments.setdefault(name, parameter.absent()) is MISSING:
                hint = " To get its context, annotate it: `task: TaskContext`." * (name == "task")
                raise InvalidInput(f"{self._name!r} needs the argument {name!r}.{hint}")

    def _misfit(self, name: str, error: ValueError) -> InvalidInput:
        return InvalidInput(f"The argument {name!r} of {self._name!r}: {error}.")
