"""Showing users' text in a terminal, a page or a log, where it must never act."""

import re

# Control characters, line separators, the marks that reorder text, and halves of surrogate pairs.
_ACTIVE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def escaped(text: str, keep: str = "") -> str:
    """The text with such characters spelled out, but for those in `keep`."""
    return _ACTIVE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)
