"""The messages that a task has yet to read, each as the record of its `Sent`."""

from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from .events import Record, Sent
from .maps import EMPTY, Map
from .outlines import digest


class _Line(Struct, frozen=True, gc=False):
    """The unread messages of one name, numbered from `first`."""

    first: int = 0
    messages: Map[int, Record] = EMPTY


class _Key(Struct, frozen=True, gc=False):
    digest: bytes  # of the value that has the key
    standby: Record | None = None  # the newest other value with it, in case that does not fit


_NO_MESSAGES = _Line()


class Inbox(Struct, frozen=True, gc=False):
    unread: int = 0
    lines: Map[str, _Line] = EMPTY
    keys: Map[str, _Key] = EMPTY

    def oldest(self, name: str) -> Record | None:
        line = self.lines.get(name, _NO_MESSAGES)
        return line.messages.get(line.first)

    def is_repeat(self, message: Sent) -> bool:
        if message.key is None or (key := self.keys.get(message.key)) is None:
            return False
        standby = [] if key.standby is None else [digest(sent_in(key.standby).value)]
        return digest(message.value) in (key.digest, *standby)

    @property
    def left_unread(self) -> str | None:
        """For a task that has ended: what to tell people of messages that it never read."""
        if not self.unread:
            return None
        names = [repr(name[:100]) for name, line in self.lines.items() if line.messages]
        return f"It ended with {self.unread} unread of the messages {', '.join(names[:5])}."

    def with_new(self, message: Record) -> "Inbox":
        sent = sent_in(message)
        if sent.key is not None and (key := self.keys.get(sent.key)) is not None:
            return replace(self, keys=self.keys.set(sent.key, _Key(key.digest, message)))
        line = self.lines.get(sent.name, _NO_MESSAGES)
        line = _Line(line.first, line.messages.set(line.first + len(line.messages), message))
        keys = self.keys if sent.key is None else self.keys.set(sent.key, _Key(digest(sent.value)))
        return Inbox(self.unread + 1, self.lines.set(sent.name, line), keys)

    def without_oldest(self, name: str) -> "Inbox":
        line = self.lines[name]
        line = _Line(line.first + 1, line.messages.without(line.first))
        return Inbox(self.unread - 1, self.lines.set(name, line), self.keys)

    def with_oldest(self, message: Record) -> "Inbox":
        line = self.lines.get(name := sent_in(message).name, _NO_MESSAGES)
        line = _Line(line.first - 1, line.messages.set(line.first - 1, message))
        return Inbox(self.unread + 1, self.lines.set(name, line), self.keys)

    def with_key_freed(self, message: Record) -> "Inbox":
        """The message did not fit, so the one that stands by for its key takes its place."""
        if (key := sent_in(message).key) is None:
            return self
        if (standby := self.keys[key].standby) is None:
            return replace(self, keys=self.keys.without(key))
        keys = self.keys.set(key, _Key(digest(sent_in(standby).value)))
        return replace(self.with_oldest(standby), keys=keys)


def sent_in(message: Record) -> Sent:
    return cast(Sent, message.event)
