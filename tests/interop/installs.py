"""Installs other people's clients under .cache/, once for each set of pinned versions."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

CACHE = Path(__file__).parents[2] / ".cache" / "interop"
OLDEST_NODE = 22

VERSIONS = {
    "@modelcontextprotocol/client": "2.6.0",
    "@modelcontextprotocol/conformance": "0.2.0-alpha.12",
    "@modelcontextprotocol/sdk": "1.32.3",
    "FastMCP 3": "3.4.16",
    "FastMCP 4": "4.2.8",
    "OpenAI Agents": "0.28.0",
}
SERVERS_VERSION = "2026.8.31"
SERVERS = ["everything", "filesystem", "memory"]
REQUIREMENTS = {
    "pipx": ["pipx==1.18.4"],
    "fastmcp-3": [f"fastmcp=={VERSIONS['FastMCP 3']}", "mcp==1.30.0"],
    "fastmcp-4": [f"fastmcp[tasks]=={VERSIONS['FastMCP 4']}", "mcp==2.4.1"],
    "openai-agents": [f"openai-agents=={VERSIONS['OpenAI Agents']}", "mcp==2.4.1"],
}

# No client may call home, and none may send its calls to loopback through a proxy.
ENVIRONMENT = os.environ | {
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_TELEMETRY_MODE": "off",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


class Environment:
    """A new virtual environment, whose commands run in `folder` and cannot see the checkout."""

    def __init__(self, folder, python=sys.executable):
        self.folder = folder
        self.variables = {
            name: value for name, value in ENVIRONMENT.items() if name != "PYTHONPATH"
        }
        self._python = folder / "venv" / "bin" / "python"
        _run(python, "-m", "venv", folder / "venv")

    def command(self, *arguments):
        return [self._python, *arguments]

    def run(self, *arguments, check=True):
        done = subprocess.run(
            self.command(*arguments),
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr
        return done

    def install(self, *requirements):
        self.run("-m", "pip", "install", "--no-compile", *requirements)
        listed = json.loads(self.run("-m", "pip", "list", "--format=json").stdout)
        return {package["name"]: package["version"] for package in listed}


def node():
    """The path of a Node that is new enough."""
    needed = f"The interop tests need Node {OLDEST_NODE} or newer on PATH"
    path = shutil.which("node")
    if path is None:
        pytest.fail(f"{needed}, and found none.", pytrace=False)
    version = _run(path, "--version").strip()
    if int(version.removeprefix("v").partition(".")[0]) < OLDEST_NODE:
        pytest.fail(f"{needed}, but {path} is {version}.", pytrace=False)
    return path


def node_modules():
    """The folder that holds the npm clients."""
    pins = [f"{name}@{version}" for name, version in VERSIONS.items() if name.startswith("@")]
    return _from_npm("npm", pins)


def npm_server(name):
    """The command that serves one of `SERVERS` over stdio."""
    pins = [f"@modelcontextprotocol/server-{each}@{SERVERS_VERSION}" for each in SERVERS]
    return [node(), str(_from_npm("npm-servers", pins) / ".bin" / f"mcp-server-{name}")]


def _from_npm(name, pins):
    node()
    npm = shutil.which("npm")
    if npm is None:
        pytest.fail("The interop tests need npm on PATH, and found none.", pytrace=False)
    folder = CACHE / name
    quiet = ["--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier"]
    _once(folder, pins, [npm, "install", "--prefix", folder, "--ignore-scripts", *quiet, *pins])
    return folder / "node_modules"


def python(name):
    """The interpreter of a virtual environment that has `REQUIREMENTS[name]`."""
    pins, folder = REQUIREMENTS[name], CACHE / name
    interpreter = folder / "bin" / "python"
    _once(
        folder,
        [sys.version, *pins],
        [sys.executable, "-m", "venv", folder],
        [interpreter, "-m", "pip", "install", "--disable-pip-version-check", "--no-compile", *pins],
    )
    return interpreter


def _once(folder, contents, *commands):
    """Run `commands` to fill `folder`, unless an earlier run finished with the same `contents`."""
    CACHE.mkdir(parents=True, exist_ok=True)
    stamp, wanted = folder / "installed.txt", "\n".join(contents)
    with FileLock(folder.with_suffix(".lock")):
        if stamp.exists() and stamp.read_text() == wanted:
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for command in commands:
            _run(*command)
        stamp.write_text(wanted)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        line = " ".join(map(str, command))
        pytest.fail(f"`{line}` failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}", pytrace=False)
    return done.stdout
