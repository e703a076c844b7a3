"""What the benchmarks need on this machine: a real disk, the peers, and a few programs."""

import functools
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CACHE = ROOT / ".cache" / "bench"
RELEASE, PACKAGES = "efc8c1d", ("runtime", "statemachine", "storage")
RESTATE, TEMPORAL = "1.8.1", "1.7.0"  # the servers; their SDKs are in peers.txt


class BenchmarkError(Exception):
    """A measurement could not be made."""


def digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def program(name: str, package: str) -> str:
    if path := shutil.which(name):
        return path
    raise BenchmarkError(f"{name} is not on PATH. On Debian, `apt install {package}` provides it.")


def file_system() -> str:
    """The kind of file system that the logs are on."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    kinds = {point: kind for _, point, kind, *_ in mounts if CACHE.resolve().is_relative_to(point)}
    return kinds[max(kinds, key=len)]


@functools.cache
def scripts() -> Path:
    """The `bin` of the environment that all measured processes share, installed if need be."""
    venv, wanted = CACHE / "venv", digest(HERE / "peers.txt", ROOT / "pyproject.toml")
    stamp = venv / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing the peers into {venv.relative_to(ROOT)}", file=sys.stderr)
        install = [venv / "bin/python", "-m", "pip", "install", "--disable-pip-version-check"]
        _run([sys.executable, "-m", "venv", venv])
        _run([*install, "--quiet", "--requirement", HERE / "peers.txt", "--editable", ROOT])
        stamp.write_text(wanted)
    return venv / "bin"


@functools.cache
def release() -> dict[str, str]:
    """The variables under which a probe imports release 1.1, from this repository's history."""
    folder, archive = CACHE / RELEASE, CACHE / f"{RELEASE}.tar"
    if not folder.exists():
        _run(["git", "-C", ROOT, "archive", "--output", archive, RELEASE, *PACKAGES])
        shutil.unpack_archive(archive, folder, filter="data")
    return _importing_from(folder)


@functools.cache
def restate_server() -> Path:
    """From its makers' package for this platform: the general one brings install-time analytics."""
    processor = "arm64" if platform.machine() == "aarch64" else "x64"
    folder, package = CACHE / f"restate-{RESTATE}", f"@restatedev/restate-server-linux-{processor}"
    server = folder / "node_modules" / package / "bin/restate-server"
    if not server.exists():
        print("Installing Restate's server", file=sys.stderr)
        options = "--no-save --no-package-lock --ignore-scripts --no-audit --no-update-notifier"
        install = [program("npm", "npm"), "install", *options.split(), "--prefix", folder]
        _run([*install, f"{package}@{RESTATE}"])
    return server


@functools.cache
def temporal_server() -> Path:
    folder = CACHE / f"temporal-{TEMPORAL}"
    if not (folder / "bin/temporal").exists():
        if not shutil.which("micromamba"):
            raise BenchmarkError("micromamba is not on PATH. It installs Temporal's server.")
        print("Installing Temporal's server", file=sys.stderr)
        create = ["micromamba", "create", "--yes", "--prefix", folder, "--channel", "conda-forge"]
        _run([*create, f"temporalio-cli={TEMPORAL}"])
    return folder / "bin/temporal"


def slow_disk() -> Path:
    """A library for LD_PRELOAD that adds 20 ms to each fsync."""
    source = HERE / "slow_disk.c"
    library = CACHE / f"slow_disk-{digest(source)}.so"
    if not library.exists():
        _run([program("cc", "gcc"), "-shared", "-fPIC", "-o", library, source])
    return library


def variables() -> dict[str, str]:
    """The environment variables of a measured process: no telemetry, and no update checks."""
    settings = ("DBOS", "DOCKET_", "FASTMCP_", "GRANIAN_", "OTEL_", "RESTATE_", "TEMPORAL_")
    settings += ("PYTHONDONTWRITEBYTECODE",)
    return {name: value for name, value in os.environ.items() if not name.startswith(settings)} | {
        **_importing_from(ROOT),  # even if another checkout installed the environment
        "DO_NOT_TRACK": "1",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "FASTMCP_ENV_FILE": os.devnull,
        "FASTMCP_HOME": str(CACHE / "fastmcp"),
        "FASTMCP_LOG_LEVEL": "WARNING",
        "FASTMCP_TELEMETRY_MODE": "off",
        "MPLCONFIGDIR": str(CACHE / "matplotlib"),
        "OTEL_SDK_DISABLED": "true",
        "TEMPORAL_VERSION_CHECK_DISABLED": "1",
    }


def _importing_from(folder: Path) -> dict[str, str]:
    return {"PYTHONPATH": os.pathsep.join(str(folder / each) for each in PACKAGES)}


def _run(command: list[str | Path]) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"`{' '.join(map(str, command))}` failed:\n{done.stderr[-2000:]}")
