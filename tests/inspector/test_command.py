import signal
import socket

import httpx2
import pytest
from click.testing import CliRunner

from tests.cli.running import main
from tests.inspector.serving import serving


def test_it_prints_a_loopback_url_that_works_and_stops_quietly_on_ctrl_c(night):
    log, ids = night
    with serving(log, ids["bug"][:16]) as (process, url):
        assert url.startswith("http://127.0.0.1:")
        assert "<h1>export_invoices</h1>" in httpx2.get(url, trust_env=False, timeout=60).text
        process.send_signal(signal.SIGINT)
        assert process.communicate() == ("", f"Inspecting {log}. Press Ctrl-C to stop.\n")
        assert process.returncode == 0


def error_of(*arguments):
    result = CliRunner().invoke(main, ["ui", *map(str, arguments)])
    assert result.exit_code != 0
    [line] = result.output.splitlines()
    return line


def test_a_missing_log_is_not_created(log):
    assert error_of(log) == f"Error: {log} does not exist."
    assert not log.exists()


def test_a_port_in_use_is_one_line(night):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on '127.0.0.1', port {port}" in error_of(night[0], "--port", port)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "has no task 'nothing'"),
        (["--port", "65536"], "--port"),
        (["--host", ""], "'--host': it is empty"),
    ],
)
def test_a_bad_argument_is_one_line(night, arguments, message):
    assert message in error_of(night[0], *arguments)
