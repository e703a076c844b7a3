"""Which finished tasks stay past their time, as SQL that every store understands."""

from .rows import UNCANCELLED


def needed(expiry: str, moment: str) -> str:
    """The condition that another task still needs `child`, a finished row of `tasks`.

    A live parent needs its children, until their time has run from a `Continue` after their end.
    A retry needs the completed children that have a key, of all the tasks before it, and finds them
    through those tasks. So they stay while one is live, or can be made: while a task of that line
    that did not complete has an `expiry` after `moment`. A cancelled parent stays until its live
    children have heard of that, since they learn it from its row.

    A task that only takes a start key over is no retry, and has no lineage.
    """
    # Each lookup is a subquery of one value. A join would let a planner that has no statistics
    # start from the whole table.
    retry = """(SELECT id FROM tasks WHERE replaces = line.task AND (
        SELECT data LIKE '%"lineage":%' FROM events WHERE task = tasks.id AND seq = 1
    ) LIMIT 1)"""
    # By the log's order too, since the clock may have been set back.
    after_its_end = """at > child.updated_at
        AND position > (SELECT position FROM events WHERE task = child.id AND seq = child.seq)"""
    released = f"""(
        EXISTS (
            SELECT 1 FROM rounds WHERE task = child.parent AND at > child.updated_at
            AND at <= {moment} - (child.{expiry} - child.updated_at)
            AND (SELECT {after_its_end} FROM events WHERE task = rounds.task AND seq = rounds.seq)
        )
        OR (
            SELECT seq > 1 AND {after_its_end} FROM events WHERE task = child.parent
            ORDER BY seq LIMIT 1
        ) IS TRUE
    )"""
    return f"""(
        (SELECT expires_at IS NULL FROM tasks WHERE id = child.parent) IS TRUE AND NOT {released}
        OR child.cancelling = 1 AND (
            SELECT 1 FROM tasks WHERE parent = child.id AND {UNCANCELLED} LIMIT 1
        ) IS NOT NULL
        OR (
            child.status <> 'completed'
            OR child.parent IS NOT NULL AND child.key IS NOT NULL AND NOT {released}
        ) AND EXISTS (
            WITH RECURSIVE line (task) AS (
                SELECT CASE child.status WHEN 'completed' THEN child.parent ELSE child.id END
                UNION SELECT {retry} FROM line WHERE task IS NOT NULL
            )
            SELECT 1 FROM line WHERE (
                SELECT status <> 'completed' AND (expires_at IS NULL OR {expiry} > {moment})
                FROM tasks WHERE id = line.task
            )
        )
    )"""
