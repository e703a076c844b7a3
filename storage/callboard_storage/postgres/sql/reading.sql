-- What a board reads. A function that is STABLE sees one snapshot throughout.

CREATE FUNCTION texts(list jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT jsonb_array_elements_text(list));
END $$;

-- It is asked for [task, after, limit, outlined]. For each task that exists it returns its place in `asked`
-- and its newest number, with each event after the number given, or with none.
CREATE FUNCTION load(asked jsonb) RETURNS SETOF json :planned STABLE AS $$
BEGIN
    RETURN QUERY SELECT json_build_array(place - 1, head.seq, later.event)
    FROM jsonb_array_elements(asked) WITH ORDINALITY AS each (one, place)
    CROSS JOIN LATERAL (SELECT seq FROM events WHERE task = one ->> 0 ORDER BY seq DESC LIMIT 1) head
    LEFT JOIN LATERAL (
        SELECT coalesce((
            SELECT json_build_array(seq, at, by, data, checksum) FROM outlines
            WHERE (one -> 3)::boolean AND task = events.task AND seq = events.seq
        ), json_build_array(seq, at, by, data, checksum)) AS event FROM events
        WHERE task = one ->> 0 AND seq > (one -> 1)::bigint AND head.seq > (one -> 1)::bigint
        ORDER BY seq LIMIT (one ->> 2)::bigint
    ) later ON true;
END $$;

CREATE FUNCTION find(of_owner text, of_name text, of_parent text, of_key text, replacing text)
RETURNS SETOF json :planned STABLE AS $$
BEGIN
    IF replacing IS NOT NULL THEN
        RETURN QUERY SELECT to_json(id) FROM tasks WHERE replaces = replacing
        AND (owner, name, key_parent, key) IS NOT DISTINCT FROM (of_owner, of_name, of_parent, of_key);
        RETURN;
    END IF;
    RETURN QUERY SELECT to_json(id) FROM tasks task
    WHERE key IS NOT NULL AND short(key) = short(of_key) AND short(name) = short(of_name)
    AND nullable(owner) = nullable(of_owner) AND nullable(key_parent) = nullable(of_parent)
    AND (
        SELECT id FROM tasks
        WHERE replaces = task.id AND nullable(key_parent) = nullable(of_parent)
    ) IS NULL
    ORDER BY nullable(replaces) DESC LIMIT 1;
END $$;

-- Planned at each call, since the best index depends on which filters there are.
CREATE FUNCTION page(
    after text, most bigint, any_owner boolean, of_owner text, statuses jsonb, of_name text,
    of_key text, of_parent text
) RETURNS SETOF json :planned STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE $query$
        SELECT to_json(id) FROM tasks WHERE id > $1
        AND ($3 OR ($4 IS NULL AND owner IS NULL) OR (owner IS NOT NULL AND short(owner) = short($4)))
        AND ($5 IS NULL OR status = ANY (texts($5)))
        AND ($6 IS NULL OR name = $6)
        AND ($7 IS NULL OR (key IS NOT NULL AND short(key) = short($7)))
        AND ($8 IS NULL OR parent = $8)
        ORDER BY id LIMIT $2
    $query$ USING after, most, any_owner, of_owner, statuses, of_name, of_key, of_parent;
END $$;

CREATE FUNCTION count_live(of_owner text) RETURNS json :planned STABLE AS $$
BEGIN
    RETURN (
        SELECT json_build_array(
            count(*) FILTER (WHERE holder IS DISTINCT FROM ''),
            count(*) FILTER (WHERE holder IS DISTINCT FROM '' AND owner IS NOT DISTINCT FROM of_owner),
            count(*) FILTER (WHERE holder = '')
        ) FROM tasks WHERE expires_at IS NULL
    );
END $$;

-- The commits that a snapshot could not see: later ones, and those that were under way.
CREATE FUNCTION commits_since(saw pg_snapshot) RETURNS SETOF commits LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM commits
    WHERE xid >= pg_snapshot_xmax(saw) AND xid < pg_snapshot_xmax(pg_current_snapshot())
    UNION ALL
    SELECT * FROM commits WHERE xid = ANY (ARRAY(SELECT pg_snapshot_xip(saw)));
END;

-- What to pass next time, and the tasks that others changed: null if that is no longer known.
CREATE FUNCTION changes(me text, saw pg_snapshot, saw_trims bigint) RETURNS json :planned STABLE AS $$
DECLARE
    trimmed bigint := (SELECT trims FROM callboard);
BEGIN
    RETURN json_build_array(pg_current_snapshot(), trimmed, CASE
        WHEN trimmed - saw_trims IN (0, 1)
            AND pg_snapshot_xmax(saw) <= pg_snapshot_xmax(pg_current_snapshot())
        THEN ARRAY(SELECT unnest(tasks) FROM commits_since(saw) WHERE holder <> me)
    END);
END $$;

CREATE FUNCTION work(moment float8, names jsonb, most bigint) RETURNS json :planned STABLE AS $$
DECLARE
    known text[] := texts(names);
BEGIN
    RETURN json_build_array(
        ARRAY(  -- one seek for each holder, however many tasks it has
            WITH RECURSIVE each (holder) AS (
                SELECT '' COLLATE "C" UNION ALL
                SELECT (
                    SELECT holder FROM tasks WHERE expires_at IS NULL AND holder > each.holder
                    ORDER BY holder LIMIT 1
                ) FROM each WHERE holder IS NOT NULL
            ) SELECT holder FROM each WHERE holder > ''
        ),
        ARRAY(
            SELECT id FROM tasks WHERE expires_at IS NULL AND holder IS NULL AND name = ANY (known)
            ORDER BY holder, id LIMIT most
        ),
        ARRAY(SELECT id FROM tasks WHERE due_at <= moment ORDER BY due_at, id LIMIT most),
        (SELECT due_at FROM tasks WHERE due_at > moment ORDER BY due_at LIMIT 1)
    );
END $$;

CREATE FUNCTION held_by(who text) RETURNS SETOF json :planned STABLE AS $$
BEGIN
    RETURN QUERY SELECT to_json(id) FROM tasks WHERE expires_at IS NULL AND holder = who ORDER BY id;
END $$;

CREATE FUNCTION children_to_cancel(of_parent text) RETURNS SETOF json :planned STABLE AS $$
BEGIN
    RETURN QUERY SELECT to_json(id) FROM tasks child
    WHERE parent BETWEEN coalesce(of_parent, '') AND coalesce(of_parent, '~')
    AND expires_at IS NULL AND cancelling = 0
    AND (SELECT cancelling = 1 FROM tasks WHERE id = child.parent);
END $$;

CREATE FUNCTION read_cursor(of_name text) RETURNS SETOF json :planned STABLE AS $$
BEGIN
    RETURN QUERY SELECT json_build_array(name, version, value) FROM cursors WHERE id = short(of_name);
END $$;

CREATE FUNCTION admitted(of_queue text) RETURNS SETOF json :planned STABLE AS $$
BEGIN
    RETURN QUERY SELECT json_build_array(group_name, count(*)) FROM queued
    WHERE admitted = 1 AND short(queue) = short(of_queue) GROUP BY group_name;
END $$;

-- Tasks that wait their turn are reached by seeks, never by a scan. Texts are compared in short.
CREATE FUNCTION in_line(
    of_queue text, names jsonb, after text, without jsonb, most integer, damaged jsonb
) RETURNS SETOF json :planned STABLE AS $$
DECLARE
    line text := short(of_queue);
    known text[] := ARRAY(SELECT DISTINCT short(unnest(texts(names))));
    passed text[] := ARRAY(SELECT short(unnest(texts(without))));
    left_out text[] := texts(damaged);
    last_served text COLLATE "C" := short(after);
    level bigint := 9223372036854775807;
    turns text[] := '{}';
    turn text COLLATE "C";
    lowest text COLLATE "C";
BEGIN
    LOOP
        SELECT max(priority) INTO level FROM unnest(known) handler, LATERAL (
            SELECT priority FROM queued
            WHERE admitted = 0 AND short(queue) = line AND short(name) = handler AND priority <= level
            AND task <> ALL (left_out)
            ORDER BY priority DESC LIMIT 1
        ) highest;
        EXIT WHEN level IS NULL;
        FOR lap IN 1..2 LOOP  -- the groups behind the last one served, and then round to it
            lowest := CASE lap WHEN 1 THEN last_served || chr(1) ELSE '' END;
            WHILE cardinality(turns) < most LOOP
                SELECT min(first) INTO turn FROM unnest(known) handler, LATERAL (
                    SELECT short(group_name) AS first FROM queued
                    WHERE admitted = 0 AND short(queue) = line AND short(name) = handler
                    AND priority = level AND short(group_name) >= lowest AND task <> ALL (left_out)
                    ORDER BY short(group_name) LIMIT 1
                ) next;
                EXIT WHEN turn IS NULL OR (lap = 2 AND turn > last_served);
                IF turn <> ALL (passed) THEN
                    turns := turns || turn;
                END IF;
                lowest := turn || chr(1);
            END LOOP;
        END LOOP;
        EXIT WHEN turns <> '{}' OR level < -9223372036854775807;
        level := level - 1;
    END LOOP;
    RETURN QUERY SELECT json_build_array(task, group_name)
    FROM unnest(turns) WITH ORDINALITY AS each (served, place), unnest(known) handler, LATERAL (
        SELECT task, group_name FROM queued
        WHERE admitted = 0 AND short(queue) = line AND short(name) = handler
        AND priority = level AND short(group_name) = served AND task <> ALL (left_out)
        ORDER BY task LIMIT most - cardinality(turns) + 1
    ) oldest
    ORDER BY row_number() OVER (PARTITION BY place ORDER BY task), place LIMIT most;
END $$;
