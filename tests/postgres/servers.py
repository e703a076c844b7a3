"""Throwaway servers on loopback, from the installed PostgreSQL and PgBouncer."""

import contextlib
import glob
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

# Neither runs as root.
UNPRIVILEGED = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}


def installed(program):
    """POSTGRES_BIN, if it is set, names the folder with the server's programs."""
    if (folder := os.environ.get("POSTGRES_BIN")) and program != "pgbouncer":
        return os.path.abspath(os.path.join(folder, program))
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    path = os.pathsep.join([os.environ["PATH"], *debian, "/usr/sbin"])
    if found := shutil.which(program, path=path):
        return found
    raise RuntimeError(f"{program} is not installed. On Debian: apt install postgresql pgbouncer")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class _Server:
    password: str

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="callboard-", dir="/var/tmp"))  # on a disk
        self.process = None
        if UNPRIVILEGED:
            shutil.chown(self.folder, UNPRIVILEGED["user"])

    def __enter__(self):
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process is not None:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
        shutil.rmtree(self.folder)

    def url(self, port=None, **parameters):
        query = "&".join(f"{key}={value}" for key, value in parameters.items())
        place = f"127.0.0.1:{port or self.port}/postgres"
        return f"postgresql://postgres:{self.password}@{place}?{query}".rstrip("?")

    def connect(self, port=None):
        return psycopg.connect(self.url(port), autocommit=True)

    def query(self, sql, *parameters):
        with self.connect() as connection:
            cursor = connection.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description is not None else None

    def start(self):
        deadline, output = time.monotonic() + 60, self.folder / "output"
        while time.monotonic() < deadline:
            # After a kill it refuses to start until the last of its old processes has gone.
            if self.process is None or self.process.poll() is not None:
                with output.open("a") as file:
                    self.process = subprocess.Popen(
                        self.command(), stdout=file, stderr=file, cwd=self.folder, **UNPRIVILEGED
                    )
            with contextlib.suppress(psycopg.OperationalError):
                return self.query("SELECT 1")
            time.sleep(0.05)
        raise RuntimeError(f"{self.command()[0]} did not start:\n{output.read_text()[-2000:]}")


class Postgres(_Server):
    stop_signal = signal.SIGQUIT  # at once

    def __init__(self, **settings):
        super().__init__()
        self.password = secrets.token_hex(12)
        self.settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}

    def prepare(self):
        (self.folder / "password").write_text(self.password)
        options = "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-locale -N"
        subprocess.run(
            [installed("initdb"), *options.split()],
            stdout=subprocess.DEVNULL,
            cwd=self.folder,
            check=True,
            **UNPRIVILEGED,
        )

    def command(self):
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        return [installed("postgres"), "-D", "data", "-p", str(self.port), *settings]

    def kill(self):
        """SIGKILL for the server and each of its processes."""
        children = self.query("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        self.process.kill()
        for (pid,) in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()


class Standby(Postgres):
    """It follows `primary` asynchronously."""

    def __init__(self, primary):
        super().__init__()
        self.primary, self.password = primary, primary.password

    def prepare(self):
        options = "-D data --write-recovery-conf --checkpoint=fast --no-sync -d"
        command = [installed("pg_basebackup"), *options.split(), self.primary.url()]
        subprocess.run(command, cwd=self.folder, check=True, **UNPRIVILEGED)


class PgBouncer(_Server):
    """In transaction mode, with fewer connections to the server than a board has to it."""

    stop_signal = signal.SIGKILL

    def __init__(self, postgres):
        super().__init__()
        self.postgres = postgres
        self.password = postgres.password

    def prepare(self):
        (self.folder / "users").write_text(f'"postgres" "{self.password}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\nserver_login_retry = 0.2\n"
        )

    def command(self):
        return [installed("pgbouncer"), "pgbouncer.ini"]
