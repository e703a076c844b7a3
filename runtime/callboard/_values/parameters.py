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

from .._config import Limits
from .._errors import InvalidInput, LimitExceeded, quoted
from .annotations import hint_of, mentions, signature
from .codec import NO_TYPES, Stored, Types, codec_for, read_types, refuse_loss, store, warn_once
from .reading import canonical, from_json
from .records import MISSING, SCALARS, same
from .shapes import Shape
from .text import brief
from .unset import restore_unset, unset_in
from .writing import write

_split = msgspec.json.Decoder(dict[str, Json]).decode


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
        # Values of these classes come back as they are, and cannot be changed.
        self.scalars = {each for each in SCALARS if hint is Any or hint is each}
        # A default is stored with the task, unless only the function can supply it, as a sentinel.
        self.stores_default, self.default_json = False, None
        with contextlib.suppress(ValueError, LimitExceeded):
            if self.default is not MISSING:
                self.default_json, survey = write(self.default, "", Limits(), "stored")
                types, _ = self.codec.study(
                    self.default, self.default_json, survey, "", lost := list[str]()
                )
                self.stores_default = not (lost or types.secrets or types.shape)

    def absent(self) -> Any:
        """What the function gets if there is no argument, or MISSING."""
        if self.factory:
            return self.factory()
        return copy.deepcopy(self.default) if self.stores_default else self.default

    def same(self, old: Json | None, new: Json | None, old_types: Types, new_types: Types) -> bool:
        old, new = (self.default_json if json is None else json for json in (old, new))
        if old is None or new is None:
            return False
        # 1.0 stored no shapes and 1.1 no unset fields, so a record may lack the new value's.
        shapes = old_types.shape, new_types.shape
        if canonical(old) == canonical(new) and None in shapes and not old_types.unset:
            return True
        try:
            first = self.codec.load(old, Types(shapes[0] or shapes[1], unset=old_types.unset))
            second = self.codec.load(new, new_types)
        except ValueError:
            return False
        unset = [unset_in(each, from_json(new)) for each in (first, second)]
        return same(first, second) and (not old_types.unset or unset[0] == unset[1])


class Parameters:
    """The parameters of the handler `name`. Those annotated `context_type` take no argument."""

    def __init__(self, name: str, fn: Callable[..., Any], context_type: type) -> None:
        self._name, self._fn, self._context_type = name, fn, context_type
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
        try:
            return {
                name: _Parameter(hint, declared.default)
                for name, declared in self._signature.parameters.items()
                if not mentions(hint := self._hint(name), self._context_type)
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
        except TypeError as why:
            raise InvalidInput(f"The arguments do not fit {self._name!r}: {brief(why)}.") from None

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
        json, survey = write(complete, self._what, limits, "stored")
        if not generated and self._are_scalars(complete):
            return Stored(json), complete
        checked, shapes, secrets, unset, lost = {}, {}, [], [], list[str]()
        for name, part in _split(json).items():
            codec = (parameter := self._parameter(name)).codec
            try:
                types, checked[name] = codec.study(complete[name], part, survey, name, lost)
            except ValueError as error:
                raise self._invalid(name, error) from None
            if types is NO_TYPES:
                continue
            secrets += [(name, *place) for place in types.secrets]
            unset += [((name, *place), keys) for place, keys in types.unset]
            if types.unset:
                restore_unset(checked[name], from_json(part), types.unset)
            if types.shape:
                shapes[name] = types.shape
                if not (parameter.annotated or types.secrets):
                    checked[name] = codec.load(part, Types(unset=types.unset))
                    warn_once(
                        f"The argument {name!r} of {self._name!r} arrives as plain JSON. Annotate"
                        " the parameter to keep its class."
                    )
        refuse_loss(self._what, lost)
        whole = Types(Shape(parts=shapes) if shapes else None, secrets, generated, unset)
        return store(json, whole, self._what, limits), self._filled(checked)

    def load(self, stored: Stored) -> dict[str, Any]:
        """A new copy of the arguments. Raises `InvalidInput` if they do not fit."""
        if stored.types == NULL and self._may_be_scalars:
            loaded: dict[str, Any] = from_json(stored.json)
            if self._are_scalars(loaded):
                return loaded
        whole, loaded = read_types(stored.types), {}
        for name, part in _split(stored.json).items():
            parameter, types = self._parameter(name), _types_of(name, whole)
            # A parameter with no annotation gets plain JSON, but never a secret in the clear.
            if not (parameter.annotated or any(place[0] == name for place in whole.secrets)):
                types = Types(unset=types.unset)
            try:
                loaded[name] = parameter.codec.load(part, types)
            except ValueError as error:
                raise self._invalid(name, error) from None
        return self._filled(loaded)

    def same(self, recorded: Stored, new: Stored) -> bool:
        """Whether two starts mean the same, whichever process or release stored them."""
        if recorded == new:
            return True
        old_parts, new_parts = _split(recorded.json), _split(new.json)
        old_types, new_types = read_types(recorded.types), read_types(new.types)
        for name in {*old_parts, *new_parts}:
            made_anew = name in old_types.generated or name not in old_parts
            if made_anew and name in new_types.generated:
                continue
            parts = old_parts.get(name), new_parts.get(name)
            types = _types_of(name, old_types), _types_of(name, new_types)
            if name not in self._taken or not self._taken[name].same(*parts, *types):
                return False
        return True

    @functools.cached_property
    def _may_be_scalars(self) -> bool:
        return all(parameter.scalars for parameter in self._taken.values())

    def _are_scalars(self, arguments: dict[str, Any]) -> bool:
        """Whether these are all the arguments, and JSON gives each back as it is."""
        for name, parameter in self._taken.items():
            if type(arguments.get(name, MISSING)) not in parameter.scalars:
                return False
        return len(arguments) == len(self._taken)

    def _parameter(self, name: str) -> _Parameter:
        if name not in self._taken:
            raise InvalidInput(f"{self._name!r} takes no argument {quoted(name)}.")
        return self._taken[name]

    def _filled(self, arguments: dict[str, Any]) -> dict[str, Any]:
        for name, parameter in self._taken.items():
            if name not in arguments and arguments.setdefault(name, parameter.absent()) is MISSING:
                hint = " To get its context, annotate it: `task: TaskContext`." * (name == "task")
                raise InvalidInput(f"{self._name!r} needs the argument {name!r}.{hint}")
        return arguments

    def _invalid(self, name: str, error: ValueError) -> InvalidInput:
        return InvalidInput(f"The argument {name!r} of {self._name!r}: {error}.")


def _types_of(name: str, whole: Types) -> Types:
    """One argument's part of the types of them all."""
    if not (whole.shape or whole.unset):
        return whole
    unset = [(place[1:], keys) for place, keys in whole.unset if place[0] == name]
    return Types(whole.shape and whole.shape.parts.get(name), unset=unset)
