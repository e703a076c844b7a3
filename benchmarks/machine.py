"""What a run was measured on."""

import json
import os
import platform
import re
import sqlite3
from pathlib import Path

from .environment import file_system, program, scripts
from .processes import output_of

PACKAGES = ("mcp", "trio", "uvicorn", "Hypercorn", "fastmcp", "pydocket", "huey", "dbos")


def describe() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpu)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    kernel = ".".join(platform.release().split(".")[:2])
    return (
        f"{'A virtual machine' if 'hypervisor' in cpu else 'A machine'} with"
        f" {len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}),"
        f" {memory / 2**30:.0f} GB of memory, Linux {kernel} and {file_system()}."
        f" Python {platform.python_version()}, SQLite {sqlite3.sqlite_version},"
        f" {', '.join(_versions())}."
    )


def _versions() -> list[str]:
    pip = [
        scripts() / "python",
        "-m",
        "pip",
        "list",
        "--format=json",
        "--disable-pip-version-check",
    ]
    found = {each["name"]: each["version"] for each in json.loads(output_of("pip", pip))}
    redis = output_of("redis-server", [program("redis-server", "redis-server"), "--version"])
    version = re.search(r"v=(\S+)", redis)
    return [*(f"{name} {found[name]}" for name in PACKAGES), f"Redis {version and version[1]}"]
