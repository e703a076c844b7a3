"""With --on-postgres, the runtime's own tests get a URL as their `log`, and the mark `postgres`."""

import fnmatch

import pytest

# Patterns, after `tests/`.
SHARED = [
    "core/*",
    "dispatch/*",
    "jobs/*",
    "resuming/*",
    "mcp/*",
    "cli/test_acting.py::*",
    "cli/test_rerun_live.py::*",
    "cli/test_rounds.py::*",
    "cli/test_tail.py::*",
]

SQLITE_ONLY = {
    "They damage, weigh or search the file": [
        "core/test_bad_logs.py::*",
        "core/test_retention.py::test_file_stops_growing_*",
        "core/test_retention.py::test_wal_shrinks_*",
        "mcp/test_delivery.py::test_what_middleware_takes_out_of_the_arguments_*",
        "mcp/test_middleware.py::test_redaction_shows_in_the_result_*",
        "mcp/test_owners.py::test_owner_holds_across_a_restart_*",
    ],
    "They hold SQLite's write lock": [
        "core/test_commits.py::test_work_waits_while_another_program_holds_the_write_lock",
        "core/test_commits.py::test_write_gives_up_on_a_lock_that_is_never_released",
    ],
    "They look for holders' files, or for the file's name": [
        "core/test_boards.py::test_overlapping_entries_may_leave_in_any_order",
        "core/test_commits.py::test_callers_get_an_error_while_the_log_fails_*",
        "core/test_hosts.py::test_board_entered_in_a_cancelled_scope_is_closed_again",
        "core/test_shutdown.py::test_board_closes_in_full_when_its_opener_is_cancelled",
    ],
    "They hand a process the log's printed name": [
        "mcp/test_cancel_across_processes.py::*",
    ],
    "They move the machine's clock, which is not the database's": [
        "cli/test_acting.py::test_prune_removes_only_what_is_past_its_ttl",
    ],
    "Only SQLite refuses a child that was forked with the log open": [
        "jobs/test_blocking_board.py::test_forked_child_opens_the_board_anew_*",
    ],
    "They expect exact turns, which room that is made between two reads can swap": [
        "dispatch/test_turns.py::test_queues_take_turns_for_the_room_in_a_process",
    ],
    "They spy on the SQLite store": [
        "core/test_commits.py::test_loop_has_turns_between_the_replies_to_a_slow_commit",
        "core/test_retention.py::test_removal_goes_in_small_batches_*",
        "core/test_retention.py::test_batch_of_large_tasks_is_bounded_in_bytes",
        "core/test_shutdown.py::test_lists_under_way_at_the_close_*",
    ],
}


def pytest_addoption(parser):
    parser.addoption("--on-postgres", action="store_true", help=__doc__)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def among(patterns):
        return any(
            fnmatch.fnmatch(item.nodeid.partition("[")[0], f"tests/{each}") for each in patterns
        )

    for item in items if config.getoption("--on-postgres") else ():
        needs_a_file = "night" in item.fixturenames or any(map(among, SQLITE_ONLY.values()))
        if "log" in item.fixturenames and among(SHARED) and not needs_a_file:
            item.add_marker(pytest.mark.shared)
            item.add_marker(pytest.mark.postgres)
