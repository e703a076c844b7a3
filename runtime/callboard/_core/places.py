"""Places: who may run now, and who is next."""

import collections
import itertools
from collections.abc import Callable, Hashable
from typing import TypeAlias

Gate: TypeAlias = tuple[Hashable, int]  # what is counted, and how many there may be
Gates: TypeAlias = tuple[Gate, ...]


class Ticket:
    """One runner's standing: the gates that it has passed, and those that it waits at."""

    __slots__ = ("held", "wanted")

    def __init__(self) -> None:
        self.held: Gates = ()
        self.wanted: Gates = ()


class Places:
    """Admits tickets in order of asking, through all their gates at once.

    Since a ticket never holds one gate while it waits for another, a full gate blocks only those
    who need it.
    """

    def __init__(self) -> None:
        self.used: collections.Counter[Hashable] = collections.Counter()
        self._queues: dict[Gates, collections.OrderedDict[Ticket, tuple[int, Callable[[], None]]]]
        self._queues = {}
        self._turns = itertools.count()

    @property
    def queued(self) -> int:
        return sum(map(len, self._queues.values()))

    def try_take(self, ticket: Ticket, gates: Gates) -> bool:
        """Pass the gates if they have room. This jumps no queue, as no one who fits is in one."""
        if not self._fits(gates):
            return False
        self.take(ticket, gates)
        return True

    def take(self, ticket: Ticket, gates: Gates) -> None:
        """Pass the gates, room or not."""
        for name, _ in gates:
            self.used[name] += 1
        ticket.held += gates

    def queue(self, ticket: Ticket, gates: Gates, admitted: Callable[[], None]) -> None:
        ticket.wanted = gates
        queue = self._queues.setdefault(gates, collections.OrderedDict())
        queue[ticket] = next(self._turns), admitted

    def leave_queue(self, ticket: Ticket) -> None:
        if ticket.wanted:
            queue = self._queues[ticket.wanted]
            del queue[ticket]
            if not queue:
                del self._queues[ticket.wanted]
            ticket.wanted = ()

    def release(self, ticket: Ticket, keep: Gates = ()) -> None:
        """Give up everything that the ticket holds or waits for, except `keep`."""
        self.leave_queue(ticket)
        held, ticket.held = ticket.held, ()
        for gate in held:
            if gate in keep:
                ticket.held += (gate,)
            else:
                self.used[gate[0]] -= 1
        self._admit()

    def give_back(self, ticket: Ticket, gate: Gate) -> None:
        """Give up one gate, and keep the ticket's turn in any queue."""
        ticket.held = tuple(each for each in ticket.held if each != gate)
        self.used[gate[0]] -= 1
        self._admit()

    def _admit(self) -> None:
        while self._queues and self._admit_next():
            pass

    def _fits(self, gates: Gates) -> bool:
        return all(self.used[name] < capacity for name, capacity in gates)

    def _admit_next(self) -> bool:
        heads = [next(iter(q.items())) for gates, q in self._queues.items() if self._fits(gates)]
        if not heads:
            return False
        ticket, (_, admitted) = min(heads, key=lambda head: head[1][0])
        self.take(ticket, ticket.wanted)
        self.leave_queue(ticket)
        admitted()
        return True
