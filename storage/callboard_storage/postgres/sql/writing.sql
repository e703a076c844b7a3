-- Each write is one call. It returns nothing if the holder may not write.

CREATE FUNCTION may_write(me text, sent_in bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM commit_durably();
    PERFORM FROM holders WHERE id = me AND epoch <= sent_in FOR KEY SHARE;
    RETURN FOUND;
END $$;

-- Waits for a write that is under way, and shuts out one that has yet to arrive.
CREATE FUNCTION settle(me text, next_epoch bigint) RETURNS SETOF json :planned AS $$
BEGIN
    PERFORM commit_durably();
    RETURN QUERY UPDATE holders SET epoch = greatest(epoch, next_epoch) WHERE id = me
    RETURNING to_json(epoch);
END $$;

-- Returns the losers. Two groups cannot deadlock, since each comes sorted: cursors by name, then
-- new tasks by key, then the others by id.
CREATE FUNCTION append(me text, sent_in bigint, moves jsonb, changes jsonb, records jsonb)
RETURNS SETOF json :planned AS $$
DECLARE
    c record;
    losers text[] := '{}';
    moved text[] := '{}';
    winners text[] := '{}';
BEGIN
    IF NOT may_write(me, sent_in) THEN
        RETURN;
    END IF;

    FOR c IN SELECT * FROM jsonb_to_recordset(moves) AS (name text, version bigint, value text) LOOP
        IF c.version = 1 THEN
            INSERT INTO cursors (name, version, value) VALUES (c.name, 1, c.value)
            ON CONFLICT DO NOTHING;
        ELSE
            UPDATE cursors SET version = c.version, value = c.value
            WHERE id = short(c.name) AND version = c.version - 1;
        END IF;
        IF FOUND THEN
            moved := moved || c.name;
        ELSE
            losers := losers || c.name;
        END IF;
    END LOOP;

    FOR c IN SELECT * FROM jsonb_to_recordset(changes) AS (
        id text, name text, owner text, parent text, key text, created_at float8, updated_at float8,
        seq integer, status text, holder text, cancelling integer, due_at float8, expires_at float8,
        first_key text, start_key text, after integer, under text, queued jsonb
    ) LOOP
        IF c.under IS NOT NULL AND c.under <> ALL (moved) THEN
            FOUND := false;
        ELSIF c.after = 0 THEN
            INSERT INTO tasks VALUES (
                c.id, c.name, c.owner, c.parent, c.key, c.created_at, c.updated_at, c.seq, c.status,
                c.holder, c.cancelling, c.due_at, c.expires_at, c.first_key, c.start_key
            ) ON CONFLICT DO NOTHING;
        ELSE
            UPDATE tasks SET
                parent = c.parent, updated_at = c.updated_at, seq = c.seq, status = c.status,
                holder = c.holder, cancelling = c.cancelling, due_at = c.due_at,
                expires_at = c.expires_at
            WHERE id = c.id AND seq = c.after;
        END IF;
        IF NOT FOUND THEN
            losers := losers || c.id;
            CONTINUE;
        END IF;
        winners := winners || c.id;
        IF c.queued = '[]' THEN
            DELETE FROM queued WHERE task = c.id;
        ELSIF c.queued IS NOT NULL THEN
            INSERT INTO queued VALUES (
                c.id, c.queued ->> 1, c.name, (c.queued -> 3)::bigint, c.queued ->> 4,
                (c.queued -> 5)::integer
            ) ON CONFLICT (task) DO UPDATE SET admitted = excluded.admitted
            WHERE queued.admitted <> excluded.admitted;
        END IF;
    END LOOP;

    WITH added AS (
        INSERT INTO events (task, seq, at, by, kind, data, checksum)
        SELECT e ->> 0, (e -> 1)::integer, (e -> 2)::float8, e ->> 3, e ->> 4, e ->> 5,
            (e -> 6)::bigint
        FROM jsonb_array_elements(records) e WHERE e ->> 0 <> ALL (losers)
        RETURNING position
    )
    INSERT INTO commits (holder, tasks, positions)
    SELECT me, winners, int8range(min(position), max(position), '[]') FROM added HAVING count(*) > 0;
    RETURN NEXT to_json(losers);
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
        INSERT INTO commits (holder, tasks) VALUES (me, ended);
    END IF;
    RETURN cardinality(ended);
END $$;

-- Anyone may remove what has expired, at any time, so this needs no lease. A batch is bounded in
-- events and in bytes, since the board's commits wait behind it.
CREATE FUNCTION prune(me text, moment float8, room integer) RETURNS json :planned AS $$
DECLARE
    expired record;
    batch text[] := '{}';
    bytes bigint := 0;
BEGIN
    FOR expired IN
        SELECT id, seq FROM tasks child WHERE expires_at <= moment
        AND (SELECT expires_at IS NULL FROM tasks WHERE id = child.parent) IS NOT TRUE
        ORDER BY expires_at LIMIT room / 3 + 1 FOR UPDATE SKIP LOCKED
    LOOP
        batch := batch || expired.id;
        room := room - expired.seq;
        bytes := bytes + (SELECT sum(octet_length(data)) FROM events WHERE task = expired.id);
        EXIT WHEN room <= 0 OR bytes >= 2 ^ 20;
    END LOOP;
    RETURN to_json(remove(me, batch));
END $$;

-- For the commands

CREATE FUNCTION remove_ended(ids jsonb) RETURNS json :planned AS $$
BEGIN
    RETURN to_json(remove('', texts(ids)));
END $$;

-- Makes a task's rows anew, unless its newest event is no longer the one that they were made from.
CREATE FUNCTION reindex(of_task text, newest integer, indexed jsonb, in_queue jsonb)
RETURNS json :planned AS $$
BEGIN
    PERFORM FROM tasks WHERE id = of_task FOR UPDATE;
    IF coalesce((SELECT max(seq) FROM events WHERE task = of_task), 0) <> newest THEN
        RETURN 'false';
    END IF;
    DELETE FROM tasks WHERE id = of_task;
    DELETE FROM queued WHERE task = of_task;
    -- Another row can have this key only by mistake, and is rebuilt in turn.
    DELETE FROM tasks WHERE key IS NOT NULL AND short(first_key) = short(indexed ->> 'first_key')
        AND key = indexed ->> 'key';
    INSERT INTO tasks SELECT * FROM jsonb_populate_record(NULL::tasks, indexed)
    WHERE indexed IS NOT NULL;
    INSERT INTO queued SELECT of_task, in_queue ->> 1, in_queue ->> 2, (in_queue -> 3)::bigint,
        in_queue ->> 4, (in_queue -> 5)::integer
    WHERE in_queue IS NOT NULL;
    RETURN 'true';
END $$;
