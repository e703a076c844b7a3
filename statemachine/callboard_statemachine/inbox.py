"""The messages that a task has yet to read, each as the record of its `Sent`."""

from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from .events import Created, Earlier, Record, Sent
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
KEYS_KEPT = 1000  # from one round to the next


class Inbox(Struct, frozen=True, gc=False):
    unread: int = 0
    lines: Map[str, _Line] = EMPTY
    keys: Map[str, _Key] = EMPTY
    secrets: dict[str, tuple[str, ...]] | None = None  # as in `Received`, for every name

    @classmethod
    def of(cls, spec: Created) -> "Inbox":
        keys = EMPTY
        for key, of_value in (spec.read_keys or {}).items():
            keys = keys.set(key, _Key(of_value))
        return cls(keys=keys, secrets=spec.secrets)

    def for_next_round(self) -> tuple[tuple[Earlier, ...], dict[str, bytes]]:
        """The unread messages, then those that stand by for them. And the newest other keys."""
        lines = [(line, range(len(line.messages))) for line in self.lines.values()]
        unread = [line.messages[line.first + n] for line, numbers in lines for n in numbers]
        waiting = [key for each in unread if (key := sent_in(each).key) is not None]
        unread += filter(None, (self.keys[key].standby for key in waiting))
        read = dict.fromkeys(self.keys)
        for key in waiting:
            del read[key]
        keys = {key: self.keys[key].digest for key in list(read)[-KEYS_KEPT:]}
        return tuple(Earlier(each.at, each.by, sent_in(each)) for each in unread), keys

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
        return Inbox(self.unread + 1, self.lines.set(sent.name, line), keys, self.secrets)

    def without_oldest(self, name: str) -> "Inbox":
        line = self.lines[name]
        line = _Line(line.first + 1, line.messages.without(line.first))
        return replace(self, unread=self.unread - 1, lines=self.lines.set(name, line))

    def with_oldest(self, message: Record) -> "Inbox":
        line = self.lines.get(name := sent_in(message).name, _NO_MESSAGES)
        line = _Line(line.first - 1, line.messages.set(line.first - 1, message))
        return replace(self, unread=self.unread + 1, lines=self.lines.set(name, line))

    def with_secrets(self, secrets: dict[str, tuple[str, ...]]) -> "Inbox":
        known = self.secrets or {}
        both = {name: tuple(sorted({*known.get(name, ()), *secrets[name]})) for name in secrets}
        return replace(self, secrets=known | both)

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
