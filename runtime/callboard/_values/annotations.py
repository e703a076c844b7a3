"""Reading a function's annotations, and taking them apart."""

import contextlib
import functools
import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from types import FunctionType, NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, TypeVar, get_args, get_origin

T = TypeVar("T")
_WRAPPERS = ("Required", "NotRequired", "ReadOnly", "Final")

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    # An annotation is evaluated when it is read, and may name what is not defined, or not yet.
    signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
    _written = functools.partial(get_annotations, format=Format.FORWARDREF)
else:
    signature = inspect.signature

    def _written(fn: Any) -> dict[str, Any]:
        return getattr(fn, "__annotations__", {})


def cached(fn: Callable[[Any], T]) -> Callable[[Any], T]:
    """Remember what `fn` makes of each annotation that can be hashed."""
    remembering = functools.lru_cache(maxsize=1024, typed=True)(fn)

    def call(annotation: Any) -> T:
        try:
            return remembering(annotation)
        except TypeError:
            return fn(annotation)

    return call


def hint_of(fn: Callable[..., Any], name: str) -> Any:
    """One annotation of any callable, or None. Raises NameError if it cannot be resolved.

    The others are left alone, as they may name types that were imported only for type checkers.
    """
    target: Any = fn
    if type(fn) is not FunctionType:
        if isinstance(fn, functools.partial):
            return hint_of(fn.func, name)
        if inspect.isclass(fn):
            return fn if name == "return" else None
        target = fn if inspect.isroutine(fn) else type(fn).__call__
    written = _written(target)
    if hasattr(fn, "__wrapped__") and (
        name not in written or (target is not fn and name != "return")
    ):
        return hint_of(fn.__wrapped__, name)  # as `inspect.signature` follows it
    if name not in written:
        return None
    if _is_resolved(hint := written[name]):
        return NoneType if hint is None else hint
    only = SimpleNamespace(__annotations__={name: hint})
    target = inspect.unwrap(target)
    generics = {each.__name__: each for each in getattr(target, "__type_params__", ())}
    scope = getattr(target, "__globals__", {})
    return typing.get_type_hints(only, scope, generics or None, include_extras=True)[name]


@cached
def _is_resolved(annotation: Any) -> bool:
    """Whether nothing in it is text, which may be a name that has yet to be looked up."""
    inner = annotation if isinstance(annotation, list) else get_args(annotation)
    return not isinstance(annotation, str | typing.ForwardRef) and all(map(_is_resolved, inner))


def is_async(fn: Callable[..., Any]) -> bool:
    if type(fn) is FunctionType and fn.__code__.co_flags & inspect.CO_COROUTINE:
        return True
    while isinstance(fn, functools.partial):
        fn = fn.func
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def awaited(annotation: Any) -> Any:
    """What is left of a return annotation once the value has been awaited."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin in (typing.Union, UnionType) and tuple(map(awaited, args)) != args:
        return typing.Union[tuple(map(awaited, args))]  # noqa: UP007
    if inspect.isclass(cls := origin or annotation) and hasattr(cls, "__await__"):
        return (args or [Any])[-1]
    return annotation


def mentions(annotation: Any, cls: type) -> bool:
    """Whether an annotation is `cls`, or something like `cls | None`."""
    return annotation is cls or any(each is cls for each in get_args(annotation))


class Member(typing.NamedTuple):
    """One of the types that an annotation offers, such as the `list[int]` of `list[int] | None`."""

    cls: Any
    args: tuple[Any, ...] = ()
    notes: tuple[Any, ...] = ()  # what `Annotated` says of it


@cached
def members(annotation: Any) -> list[Member]:
    origin, args = get_origin(annotation), get_args(annotation)
    cls = origin or annotation
    if origin is Annotated:
        return [each._replace(notes=each.notes + args[1:]) for each in members(args[0])]
    if origin in (typing.Union, UnionType):
        inner = args
    elif type(cls).__name__ == "TypeAliasType":
        inner = (filled(cls.__value__, cls.__type_params__, args),)
    elif getattr(origin, "__name__", None) in _WRAPPERS and not inspect.isclass(origin):
        inner = args
    elif isinstance(cls, typing.NewType):
        inner = (cls.__supertype__,)
    elif isinstance(cls, TypeVar):
        inner = cls.__constraints__ or (cls.__bound__ or Any,)
    else:
        return [Member(type(None) if cls is None else cls, args)]
    return [member for each in inner for member in members(each)]


def filled(annotation: Any, variables: tuple[Any, ...], args: tuple[Any, ...]) -> Any:
    """An annotation with `args` in the place of its type variables."""
    given = dict(zip(variables, args, strict=False))
    if isinstance(annotation, TypeVar):
        return given.get(annotation, annotation)
    if get_origin(annotation) and (free := getattr(annotation, "__parameters__", ())):
        return annotation[tuple(given.get(each, each) for each in free)]
    return annotation


def is_typed_dict(cls: object) -> bool:
    return inspect.isclass(cls) and hasattr(cls, "__total__")


@cached
def field_hints(cls: Any) -> dict[str, Any]:
    """The annotations of a class's fields, or none if one of them cannot be resolved."""
    if hasattr(cls, "__pydantic_root_model__"):
        if cls.model_fields:
            cls.model_rebuild(raise_errors=False)  # it may name a class that was defined after it
        return {name: field.rebuild_annotation() for name, field in cls.model_fields.items()}
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except (NameError, TypeError):
        return {}


def reachable(
    annotation: Any, label: T, inner: Callable[[Member, T], Iterator[tuple[Any, T]]]
) -> Iterator[tuple[Member, T]]:
    """Each class in an annotation, at any depth, with a label that `inner` hands down.

    `inner` gives the annotations within a member that are of interest, each with its label.
    """
    waiting, seen = [(annotation, label)], set()
    while waiting:
        hint, label = waiting.pop()
        with contextlib.suppress(TypeError):  # it cannot be hashed
            if (hint, label) in seen:
                continue
            seen.add((hint, label))
        for member in members(hint):
            if inspect.isclass(member.cls):
                yield member, label
                waiting += inner(member, label)
