"""A plan that was made while the log was empty stays good when it is large."""

import pytest

pytestmark = pytest.mark.postgres

FILL = """
INSERT INTO tasks SELECT 't' || n, 'job', 'ann' || n % 2, 'p' || n, 'k' || n, n, n, 3, 'completed',
    NULL, 0, NULL, 1e9 + n, 'p' || n, 't' || n - 1 FROM generate_series(1, 20000) n;
INSERT INTO tasks SELECT 'w' || n, 'job', 'ann', NULL, NULL, n, n, 1, 'working',
    CASE WHEN n % 2 = 0 THEN '' ELSE 'busy' END, 0, 1e9 + n FROM generate_series(1, 40000) n;
INSERT INTO queued SELECT 'w' || n, 'q', 'job', 0, 'g' || n % 3, 0 FROM generate_series(1, 40000) n;
INSERT INTO queued SELECT 'r' || n, 'r', 'job', n * (n % 2), 'g' || n % 2, 0
    FROM generate_series(1, 20000) n;
INSERT INTO events (task, seq, at, by, kind, data) SELECT id, 1, 1, '', 'completed', '' FROM tasks;
INSERT INTO events (task, seq, at, by, kind, data)
    SELECT 'long', n, 1, '', '', '' FROM generate_series(1, 20000) n;
INSERT INTO commits SELECT '3', n, '{}' FROM generate_series(1, 20000) n;
"""
CHANGE = """'{"w9":[1,null,1,2,"working",null,0,null,null]}', '{"w9":null}'"""
EVENT = """'[["w9",2,1,"","","",0]]'"""
CALLS = [
    f"append('me', 0, 0, NULL, NULL, NULL, NULL, {CHANGE}, {EVENT}, NULL, NULL, 1)",
    "is_as_found('ann1', 'job', 'p9', 'k9', 't8')",
    "remove_expired('me', 1000000002, 100)",
    """load('[["t9",0,9],["long",19999,9,true,true],["unknown",0,null]]')""",
    "newest_with_key('ann1', 'job', 'p9', 'k9', NULL)",
    "replacing('ann1', 'job', 'p9', 'k9', 't8')",
    "page('t5', NULL, NULL, NULL, NULL, NULL, NULL, 5)",
    "page('', 'ann', NULL, NULL, NULL, NULL, NULL, 5)",
    "page('', NULL, NULL, 'k9', NULL, NULL, NULL, 5)",
    "page('', NULL, NULL, NULL, 'p9', NULL, NULL, 5)",
    "changes('me', pg_current_snapshot(), 0)",
    """work(1000000002, '["job"]', 9)""",
    "held_by('me')",
    "children_to_cancel(NULL)",
    "children_to_cancel('p9')",
    "admitted('q')",
    """in_line('q', '["job", "other"]', 'g0', '["g1"]', 4, '["t1"]')""",
    """in_line('r', '["job"]', 'g0', '["g1"]', 4, '[]')""",
]


@pytest.mark.parametrize("analyzed", ["never", "while empty", "when large"])
async def test_no_operation_scans_a_table(store, postgres, schema, analyzed):
    def pages(call):
        [([plan],)] = connection.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT {call}")
        return plan["Plan"]["Shared Hit Blocks"] + plan["Plan"]["Shared Read Blocks"]

    def analyze(when):
        if when == analyzed:
            connection.execute("VACUUM ANALYZE tasks, events, queued, commits")

    with postgres.connect() as connection:
        connection.execute(f"SET search_path = {schema}; SELECT take_lease('me', 3600, 3)")
        analyze("while empty")
        for call in CALLS:
            pages(call)
        connection.execute(FILL)
        analyze("when large")
        for call in CALLS:
            with connection.transaction(force_rollback=True):
                pages(call)  # planning reads the catalog
        assert {call: n for call in CALLS if (n := pages(call)) > 100} == {}
