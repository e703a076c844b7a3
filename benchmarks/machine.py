"""What a run was measured on."""

import json
import os
import platform
import re
import sqlite3
from pathlib import Path

from tests.postgres.servers import installed

from .environment import RESTATE, TEMPORAL, file_system, program, scripts
from .processes import output_of

PACKAGES = ("mcp", "trio", "uvicorn", "Hypercorn", "fastmcp", "pydocket", "huey", "dbos")
PACKAGES += ("restate-sdk", "granian", "temporalio")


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
    postgres = output_of("postgres", [installed("postgres"), "--version"])
    return [
        *(f"{name} {found[name]}" for name in PACKAGES),
        f"Redis {re.findall(r'v=([0-9.]+)', redis)[0]}",
        f"PostgreSQL {postgres.split()[2]}",
        f"Restate {RESTATE}",
        f"Temporal CLI {TEMPORAL}",
    ]
