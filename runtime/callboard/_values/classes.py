"""Naming a class in the log, and finding it again without importing anything."""

import sys
import weakref
from collections.abc import Iterator

# Classes that no module holds, such as those made in a function, once they have been named.
_named: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


def name_of(cls: type) -> str:
    """The name of a class, by which this process will find this very class."""
    if _named.get(name := f"{cls.__module__}:{cls.__qualname__}") is not cls:
        _named[name] = cls
    return name


def _is_own(module: str) -> bool:
    return module.startswith("callboard._")


def descendants(base: type) -> Iterator[type]:
    """Every subclass that exists now. Among siblings, the newest comes first."""
    waiting, seen = [base], set()
    cls: type
    while waiting:
        for cls in reversed(type.__subclasses__(waiting.pop())):
            if id(cls) not in seen:
                seen.add(id(cls))
                waiting.append(cls)
                yield cls


def find(name: str, base: type = object, *, moved: bool = False) -> type | None:
    """The subclass of `base` that has this name. With `moved`, it may be in another module now."""
    module, _, qualified = name.partition(":")
    held: object = sys.modules.get(module)
    for part in qualified.split("."):
        held = getattr(held, "__dict__", {}).get(part)  # a module's __getattr__ might import
    for cls in (held, _named.get(name)):
        if isinstance(cls, type) and issubclass(cls, base):
            return cls
    namesakes = [cls for cls in (base, *descendants(base)) if cls.__qualname__ == qualified]
    for cls in namesakes:
        if cls.__module__ == module:
            return cls
    # A script is `__main__` when it is run, and has its file's name when a command imports it.
    # And Callboard's own classes were in other private modules in earlier releases.
    others = [
        cls
        for cls in namesakes
        if moved
        or "__main__" in (module, cls.__module__)
        or (_is_own(module) and _is_own(cls.__module__))
    ]
    modules = {cls.__module__ for cls in others}  # `slots=True` leaves an older twin of a class
    return others[0] if len(modules) == 1 or (others and moved) else None
