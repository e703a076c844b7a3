"""The real log on a disk that fails. Faults come in below it, at SQLite's connections."""

import contextlib
import sqlite3

import trio

from callboard_storage.sqlite import log as log_module
from callboard_storage.sqlite.log import Log

from .host import current_process
from .network import send_hint
from .rules import CONTAINED


class Disk:
    """Decides which statements fail, and shows the referee each commit as it lands."""

    def __init__(self, simulation, path):
        self.path = path
        self.statements = []
        self.faults = 0
        self._simulation = simulation
        self._plan = simulation.plan
        self._outage = self._plan.outage or (0, 0)
        self._next = self._plan.fail_next
        self._logs = []
        self._position = 0
        # The referee's own view. It also keeps a killed process's close from checkpointing.
        self.witness = sqlite3.connect(path, isolation_level=None)

    def open_log(self, process):
        log = _SimulatedLog(self, process)
        self._logs.append(log)
        return log

    @property
    def locked(self):
        return any(log.writing for log in self._logs)

    def fails(self, sql):
        plan, now = self._plan, trio.current_time()
        self.statements.append(sql)
        if self._next and now >= self._next[0] and sql.startswith(self._next[1]):
            self._next, failing = None, True
        elif len(self.statements) == plan.fail_statement:
            self._outage = now, now + plan.fail_for
            failing = True
        elif self._outage[0] <= now < self._outage[1]:
            failing = True
        else:
            chance = plan.write_faults if sql == "COMMIT" else plan.read_faults
            failing = now < plan.storm and chance > 0 and self._simulation.rng.random() < chance
        if failing:
            self.faults += 1
            self._simulation.referee.note(current_process.get(), "cannot", sql[:60])
        return failing

    def turned_down(self, error):
        """A lost race that only a constraint stops would fail its whole group, like a bad disk."""
        self._simulation.referee.check(False, CONTAINED, f"a lost race reached SQLite: {error}")

    def lands_anyway(self):
        return self._simulation.rng.random() < self._plan.landing

    def landed(self, removed):
        rows = self.witness.execute(
            "SELECT position, task, seq, at, by, data FROM events WHERE position > ? ORDER BY 1",
            [self._position],
        ).fetchall()
        if rows:
            self._position = rows[-1][0]
            self._simulation.referee.committed([row[1:] for row in rows])
            for process in self._simulation.processes:
                if process.open and process.alive and process is not current_process.get():
                    send_hint(process)
        if removed:
            left = self.witness.execute("SELECT task, min(seq) FROM events GROUP BY task")
            self._simulation.referee.pruned_all_but(dict(left))


class _Connection(sqlite3.Connection):
    removing = False

    def execute(self, sql, parameters=()):
        if not self.process.alive:
            raise sqlite3.OperationalError("the process is dead")
        failing = self.disk.fails(sql)
        if failing and not (sql == "COMMIT" and self.disk.lands_anyway()):
            raise sqlite3.OperationalError("disk I/O error")
        try:
            cursor = super().execute(sql, parameters)
        except sqlite3.IntegrityError as error:
            self.disk.turned_down(error)
            raise
        self.removing |= sql.startswith("DELETE")
        if sql == "COMMIT":
            self.disk.landed(self.removing)
            self.removing = False
        if failing:
            raise sqlite3.OperationalError("disk I/O error")
        return cursor


class _SimulatedLog(Log):
    def __init__(self, disk, process):
        self._disk, self._process = disk, process
        self._connections = []
        super().__init__(disk.path)
        sqlite3.Connection.execute(self._writer, "PRAGMA synchronous = OFF")

    def _connect(self, undo):
        connection = sqlite3.connect(self.path, isolation_level=None, factory=_Connection)
        connection.disk, connection.process = self._disk, self._process
        undo.callback(connection.close)
        self._connections.append(connection)
        return connection

    @property
    def writing(self):
        with contextlib.suppress(sqlite3.ProgrammingError):  # closed
            return self._writer.in_transaction
        return False

    def kill(self):
        """Do what the system does for a dead process: close its files, and nothing else."""
        for connection in self._connections:
            connection.close()
        self._lock.close()
        self.holder._lock.close()
        if spare := self._spare:
            self._detach()
            spare.remove_holder(self.holder.id)
        log_module._open_logs.pop(self, None)
