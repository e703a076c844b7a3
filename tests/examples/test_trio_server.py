import signal
import socket

from tests.processes.events import kinds, query
from tests.processes.process import PATIENCE, ROOT, Process, eventually, free_port, listening


def test_timer_outlives_its_server_and_bad_lines_are_explained(own, tmp_path):
    log = tmp_path / "timers.db"

    def start_server():
        port = free_port()
        server = own(Process(ROOT / "examples" / "trio_server.py", port, cwd=tmp_path))
        eventually(lambda: listening(port))
        return server, port

    def send(line):
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            connection.sendall(line)
            with connection.makefile() as replies:
                yield from map(str.strip, replies)

    server, port = start_server()
    replies = send(b"bread 3600\n")
    assert "ticking" in replies
    [(bread,)] = query(log, "SELECT id FROM tasks")
    eventually(lambda: "sleep_begun" in kinds(log, bread))
    server.signal(signal.SIGTERM)
    assert (server.wait(), server.stderr) == (-signal.SIGTERM, "")
    replies.close()

    server, port = start_server()
    assert "ticking" in send(b"bread 3600\n")
    assert query(log, "SELECT id FROM tasks") == [(bread,)]
    eventually(lambda: "caught_up" in kinds(log, bread))
    assert kinds(log, bread).count("sleep_begun") == 1

    assert list(send(b"egg 0.01\n"))[-1] == "egg is ready"
    for line in (b"egg\n", b"egg soon\n", b"\xff 1\n"):
        assert "such as: tea 180" in next(send(line))
    assert "arguments" in next(send(b"bread 5\n"))
    assert "duration" in list(send(b"toast 1e12\n"))[-1]
