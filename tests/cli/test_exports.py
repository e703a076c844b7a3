"""`export`, and its file in place of a log."""

import json

import pytest

from tests.cli.running import attempt, callboard, data, error_of


def reordered(text):
    events = map(json.loads, text.splitlines())
    return "\n".join(json.dumps(dict(reversed(event.items()))) for event in events)


AS_SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr crlf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-32": lambda text: text.encode("utf-32"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16 with no bom": lambda text: text.encode("utf-16-le"),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\t\n")).encode(),
    "indented": lambda text: ("    " + text.replace("\n", "  \n    ")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "ctrl-z": lambda text: f"{text}\x1a".encode(),
    "fenced": lambda text: f"```jsonl\n{text}```\n".encode(),
    "appended to itself": lambda text: text.encode("utf-8-sig") * 2,
    "sorted as text": lambda text: "\n".join(sorted(text.splitlines())).encode(),
    "spaced and reordered": lambda text: reordered(text).encode(),
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_an_export_reads_the_same_however_it_was_saved(exported, way):
    original = exported.read_text()
    exported.write_bytes(AS_SAVED[way](original))
    assert callboard("export", exported).out == original


def test_reading_commands_say_of_an_export_what_they_say_of_the_log(night, ids, exported):
    task = ids["deploy"]
    for command, *options in (["replay"], ["replay", "--json"], ["replay", "--at", 5], ["tail"]):
        assert callboard(command, exported, task, *options) == callboard(
            command, night, task, *options
        )
    assert data("show", exported) == data("show", night, task) | {"children": []}
    only_it = ["--name", "deploy", "--status", "completed", "-n", 1]
    assert data("list", exported) == data("list", night, *only_it)
    assert data("stats", exported)[0]["waiting"]["max"] == data("stats", night)[0]["waiting"]["max"]
    assert callboard("tail", exported) == callboard("tail", night, task)
    assert callboard("export", night, task, "--json").out == exported.read_text()
    assert data("verify", exported)["ok"]


def test_an_export_is_ascii_so_that_no_code_page_changes_it(log, server, tmp_path):
    with server:
        task = server.call("start", "quick", owner="Zoë 日本 🎭").id
        server.call("wait", task)
    text = callboard("export", log).out
    assert text.isascii()
    (path := tmp_path / "task.jsonl").write_text(text.replace("\\u00eb", "ë"), "utf-16")
    assert data("show", path)["owner"] == "Zoë 日本 🎭"


def test_exports_can_be_joined(night, ids, exported):
    exported.write_text(exported.read_text() + callboard("export", night, ids["bug"]).out)
    assert [task["id"] for task in data("list", exported)] == [ids["deploy"], ids["bug"]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: text.index('"seq":4')], "line 4, is not an event"),
        (lambda text: text.replace('"asked"', '"wondered"'), "line 5, is not an event"),
        (lambda text: text.replace('"seq":2,', '"seq":1,'), "line 2, differs from an earlier line"),
        (lambda text: text.replace('"seq":2,', f'"seq":{2**63},'), "line 2, is not an event"),
        (lambda text: text.replace("checkout", "caf\xe9"), "is not valid UTF-8 at byte"),
        (lambda text: text.replace('"seq":3,', '"seq":99,'), "event 3 is missing"),
        (lambda text: f"[{text}]", "is neither a Callboard log nor a file from"),
        (lambda text: "\n\n", "is neither a Callboard log nor a file from"),
    ],
)
def test_a_spoiled_export_is_refused_with_the_place(exported, spoil, message):
    exported.write_text(spoil(exported.read_text()), "latin-1")
    assert message in error_of("replay", exported)


def test_verify_names_the_line_that_an_export_lost(exported, ids):
    lines = exported.read_text().splitlines()
    exported.write_text("\n".join(lines[:2] + lines[3:]))
    ran = attempt("verify", exported)
    assert ran[:2] == (1, f"task {ids['deploy']}, event 3: it is missing\n")
    assert ran.err.endswith("Export the task again.\n")


def test_an_export_is_never_written_to(exported, ids):
    task, before = ids["deploy"], exported.read_bytes()
    for command, *rest in (
        ["answer", task, "{}"],
        ["cancel", task],
        ["prune"],
        ["verify", "--repair"],
    ):
        assert "is an export, which can only be read" in error_of(command, exported, *rest)
    assert exported.read_bytes() == before
