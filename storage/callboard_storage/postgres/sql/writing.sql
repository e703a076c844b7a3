-- Each write is one call. It returns nothing if the holder may not write.

-- Waits for a write that is under way, and shuts out one that has yet to arrive.
CREATE FUNCTION settle(me text, next_epoch bigint, told bigint) RETURNS SETOF json :planned AS $$
BEGIN
    PERFORM commit_durably();
    RETURN QUERY UPDATE holders SET epoch = greatest(epoch, next_epoch), writes = told + 1
    WHERE id = me AND writes >= told RETURNING to_json(epoch);
END $$;

-- A row of `tasks` from an array of its columns. The planner inlines it. It does not name that
-- table's type, so that the table can be dropped and rebuilt.
CREATE FUNCTION task_row(t jsonb) RETURNS TABLE (
    id text, name text, owner text, parent text, key text, created_at float8, updated_at float8,
    seq integer, status text, holder text, cancelling integer, due_at float8, expires_at float8,
    key_parent text, replaces text
) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT t ->> 0, t ->> 1, t ->> 2, t ->> 3, t ->> 4, (t ->> 5)::float8, (t ->> 6)::float8,
        (t -> 7)::integer, t ->> 8, t ->> 9, (t -> 10)::integer, (t ->> 11)::float8,
        (t ->> 12)::float8, t ->> 13, t ->> 14;
END;

-- Whether a new task's key is still as its starter found it. The lock keeps the task that it
-- replaces from being pruned, or a rival start could meanwhile find the key free.
CREATE FUNCTION is_as_found(
    its_owner text, handler text, its_parent text, its_key text, replaced text
) RETURNS boolean :planned AS $$
BEGIN
    IF replaced IS NOT NULL THEN
        PERFORM FROM tasks WHERE id = replaced FOR KEY SHARE;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END IF;
    RETURN its_key IS NULL OR NOT EXISTS (
        SELECT FROM newest_with_key(its_owner, handler, its_parent, its_key, replaced) one
        WHERE one ->> 0 IS DISTINCT FROM replaced
    );
END $$;

-- Returns the losers. Two groups cannot deadlock, since both lock in one order: cursors by name,
-- then new tasks by key, as the caller sorted them, and then the others by id, as the index has them.
-- An argument that would be empty is null.
CREATE FUNCTION append(
    me text,
    sent_in bigint,
    told bigint,  -- how many of its writes have been acknowledged
    moves jsonb,  -- [name, version, value] for each cursor
    under jsonb,  -- by task: the cursor that must move
    new jsonb,  -- rows of `tasks`
    copies jsonb,  -- the ids of those that are copied from another log
    changed jsonb,  -- by task: [the seq that it must have, and then the columns that may change]
    in_queues jsonb,  -- by task: its row of `queued`, or null
    records jsonb,  -- rows of `events`
    outlined jsonb,  -- rows of `outlines`
    continued jsonb,  -- rows of `rounds`
    task_count integer
) RETURNS SETOF json :planned AS $$
DECLARE
    move jsonb;
    moved text[] := '{}';
    lost text[] COLLATE "C" := '{}';
    won text[] COLLATE "C" := '{}';
BEGIN
    IF current_setting('synchronous_commit') <> 'on' THEN
        PERFORM commit_durably();
    END IF;
    PERFORM FROM holders WHERE id = me AND epoch <= sent_in AND writes >= told FOR KEY SHARE;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    IF moves IS NOT NULL THEN
        FOR place IN 0..jsonb_array_length(moves) - 1 LOOP
            move := moves -> place;
            IF move -> 1 = '1' THEN
                INSERT INTO cursors VALUES (short(move ->> 0), move ->> 0, 1, move ->> 2)
                ON CONFLICT DO NOTHING;
            ELSE
                UPDATE cursors SET version = version + 1, value = move ->> 2
                WHERE id = short(move ->> 0) AND version = (move -> 1)::bigint - 1;
            END IF;
            IF FOUND THEN
                moved := moved || (move ->> 0);
            ELSE
                lost := lost || (move ->> 0);
            END IF;
        END LOOP;
    END IF;
    IF under IS NOT NULL THEN
        lost := lost || ARRAY(SELECT key FROM jsonb_each_text(under) WHERE value <> ALL (moved));
    END IF;

    IF new IS NOT NULL THEN
        WITH added AS (
            INSERT INTO tasks SELECT one.* FROM jsonb_array_elements(new) t, task_row(t) one
            -- The insert would wait for an application's transaction that has the key.
            WHERE id <> ALL (lost) AND CASE WHEN key IS NULL OR key_parent IS NOT NULL THEN true
                ELSE pg_try_advisory_xact_lock_shared(lock_of_key(name, owner, key)) END
            AND CASE WHEN key IS NULL AND replaces IS NULL OR copies ? id THEN true
                ELSE is_as_found(owner, name, key_parent, key, replaces) END
            ON CONFLICT DO NOTHING RETURNING id
        ) SELECT ARRAY(TABLE added) INTO won;
    END IF;
    IF changed IS NOT NULL THEN
        WITH updated AS (
            UPDATE tasks SET
                (parent, updated_at, seq, status, holder, cancelling, due_at, expires_at) = (
                    SELECT c ->> 1, (c ->> 2)::float8, (c -> 3)::integer, c ->> 4, c ->> 5,
                        (c -> 6)::integer, (c ->> 7)::float8, (c ->> 8)::float8
                    FROM (SELECT changed -> id AS c OFFSET 0) own
                )
            WHERE id = ANY (ARRAY(SELECT jsonb_object_keys(changed - lost)))
            AND seq = (changed -> id -> 0)::integer RETURNING id
        ) SELECT won || ARRAY(TABLE updated) INTO won;
    END IF;
    IF cardinality(won) < task_count THEN
        lost := lost || ARRAY(
            SELECT e ->> 0 FROM jsonb_array_elements(records) e EXCEPT SELECT unnest(won)
        );
    END IF;

    IF in_queues IS NOT NULL THEN
        DELETE FROM queued WHERE task = ANY (won) AND in_queues -> task = 'null';
        INSERT INTO queued
        SELECT key, q ->> 1, q ->> 2, (q -> 3)::bigint, q ->> 4, (q -> 5)::integer
        FROM jsonb_each(in_queues - lost) AS each (key, q) WHERE q <> 'null'
        ON CONFLICT (task) DO UPDATE SET admitted = excluded.admitted
        WHERE queued.admitted <> excluded.admitted;
    END IF;

    IF outlined IS NOT NULL THEN
        INSERT INTO outlines SELECT o ->> 0, (o -> 1)::integer, o ->> 2, (o -> 3)::bigint
        FROM jsonb_array_elements(outlined) o WHERE o ->> 0 <> ALL (lost);
    END IF;
    IF continued IS NOT NULL THEN
        INSERT INTO rounds SELECT r ->> 0, (r -> 1)::integer, (r ->> 2)::float8, (r ->> 3)::float8
        FROM jsonb_array_elements(continued) r WHERE r ->> 0 <> ALL (lost);
    END IF;
    WITH added AS (
        INSERT INTO events (task, seq, at, by, kind, data, checksum)
        SELECT e ->> 0, (e -> 1)::integer, (e -> 2)::float8, e ->> 3, e ->> 4, e ->> 5,
            (e -> 6)::bigint
        FROM jsonb_array_elements(records) e WHERE e ->> 0 <> ALL (lost)
        RETURNING position
    )
    INSERT INTO commits (holder, tasks, positions)
    SELECT me, won, int8range(min(position), max(position), '[]') FROM added HAVING count(*) > 0;
    UPDATE holders SET writes = told + 1 WHERE id = me;  -- last, since renewals wait for it
    RETURN NEXT to_json(lost);
END $$;

-- Returns how many of these tasks it removed. The events have the last word on whether one has
-- ended, not the index.
CREATE FUNCTION remove(me text, ids text[]) RETURNS integer :planned AS $$
DECLARE
    ended text[] := ARRAY(
        SELECT id FROM tasks WHERE id = ANY (ids) AND (
            SELECT kind FROM events WHERE task = tasks.id ORDER BY events.seq DESC LIMIT 1
        ) IN ('completed', 'failed', 'cancelled') FOR UPDATE SKIP LOCKED
    );
BEGIN
    IF ended <> '{}' THEN
        DELETE FROM tasks WHERE id = ANY (ended);
        DELETE FROM events WHERE task = ANY (ended);
        DELETE FROM outlines WHERE task = ANY (ended);
        DELETE FROM rounds WHERE task = ANY (ended);
        INSERT INTO commits (holder, tasks) VALUES (me, ended);
    END IF;
    RETURN cardinality(ended);
END $$;

-- Removes what came before each `continued` that has expired. Returns how many of those it found.
CREATE FUNCTION trim_rounds(moment float8, most integer) RETURNS integer :planned AS $$
DECLARE
    due record;
    trimmed integer := 0;
BEGIN
    FOR due IN
        SELECT task, max(seq) AS seq, count(*) AS rounds FROM (
            SELECT task, seq FROM rounds WHERE expires_at <= moment ORDER BY expires_at LIMIT most
        ) oldest GROUP BY task
    LOOP
        -- So that no other process trims or removes the task meanwhile. Its writers do not wait.
        CONTINUE WHEN NOT pg_try_advisory_xact_lock(hashtext(current_schema), hashtext(due.task));
        PERFORM FROM tasks WHERE id = due.task FOR KEY SHARE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        IF (SELECT kind FROM events WHERE task = due.task AND seq = due.seq) = 'continued' THEN
            DELETE FROM events WHERE task = due.task AND seq < due.seq;
            DELETE FROM outlines WHERE task = due.task AND seq < due.seq;
        END IF;
        DELETE FROM rounds WHERE task = due.task AND seq <= due.seq;
        trimmed := trimmed + due.rounds;
    END LOOP;
    RETURN trimmed;
END $$;

-- Anyone may remove what has expired, at any time, so this needs no lease. A batch is bounded in
-- events and in bytes, since the board's commits wait behind it.
CREATE FUNCTION remove_expired(me text, moment float8, room integer) RETURNS json :planned AS $$
DECLARE
    expired record;
    batch text[] := '{}';
    bytes bigint := 0;
    trimmed integer := trim_rounds(moment, room / 6 + 1);
BEGIN
    FOR expired IN
        SELECT id, seq FROM tasks child WHERE expires_at <= moment AND NOT :needed
        ORDER BY expires_at LIMIT room / 3 + 1 FOR UPDATE SKIP LOCKED
    LOOP
        batch := batch || expired.id;
        room := room - expired.seq;
        bytes := bytes + (SELECT sum(octet_length(data)) FROM events WHERE task = expired.id);
        EXIT WHEN room <= 0 OR bytes >= 2 ^ 20;
    END LOOP;
    RETURN to_json(trimmed + remove(me, batch));
END $$;

-- For the commands

CREATE FUNCTION remove_listed(ids jsonb) RETURNS json :planned AS $$
BEGIN
    RETURN to_json(remove('', texts(ids)));
END $$;

-- Makes a task's rows anew, unless its newest event is no longer the one that they were made from.
CREATE FUNCTION rebuild_index(
    of_task text, newest integer, indexed jsonb, in_queue jsonb, continued jsonb
) RETURNS json :planned AS $$
BEGIN
    PERFORM FROM tasks WHERE id = of_task FOR UPDATE;
    IF coalesce((SELECT max(seq) FROM events WHERE task = of_task), 0) <> newest THEN
        RETURN 'false';
    END IF;
    DELETE FROM tasks WHERE id = of_task;
    DELETE FROM queued WHERE task = of_task;
    -- Another row can have this key only by mistake, and is rebuilt in turn.
    DELETE FROM tasks WHERE key IS NOT NULL AND short(key) = short(indexed ->> 4)
        AND (name, owner, key_parent, replaces)
        IS NOT DISTINCT FROM (indexed ->> 1, indexed ->> 2, indexed ->> 13, indexed ->> 14);
    DELETE FROM tasks
    WHERE replaces = indexed ->> 14 AND key_parent IS NOT DISTINCT FROM indexed ->> 13;
    INSERT INTO tasks SELECT * FROM task_row(indexed) WHERE indexed IS NOT NULL;
    INSERT INTO queued SELECT of_task, in_queue ->> 1, in_queue ->> 2, (in_queue -> 3)::bigint,
        in_queue ->> 4, (in_queue -> 5)::integer
    WHERE in_queue IS NOT NULL;
    DELETE FROM rounds WHERE task = of_task;
    INSERT INTO rounds SELECT of_task, (r -> 1)::integer, (r ->> 2)::float8, (r ->> 3)::float8
    FROM jsonb_array_elements(continued) r;
    RETURN 'true';
END $$;
