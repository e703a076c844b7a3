-- What a board reads, besides `queries.py`. A function that is STABLE sees one snapshot throughout.

CREATE FUNCTION texts(list jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT jsonb_array_elements_text(list));
END $$;

-- It is asked for [task, after, limit, outlined, newest]. For each task that exists it returns its
-- place in `asked` and its newest number, with each event that is asked for, or with none.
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
        WHERE task = one ->> 0 AND head.seq > (one -> 1)::bigint AND seq > greatest(
            (one -> 1)::bigint,
            (SELECT max(seq) - 1 FROM rounds WHERE (one -> 4)::boolean AND task = one ->> 0)
        )
        ORDER BY seq LIMIT (one ->> 2)::bigint
    ) later ON true;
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

CREATE FUNCTION read_cursor(of_name text) RETURNS SETOF json :planned STABLE AS $$
BEGIN
    RETURN QUERY SELECT json_build_array(name, version, value) FROM cursors WHERE id = short(of_name);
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
    FOR try IN 1..5 LOOP
        IF try < 5 THEN
            SELECT max(priority) INTO level FROM unnest(known) handler, LATERAL (
                SELECT priority FROM queued
                WHERE admitted = 0 AND short(queue) = line AND short(name) = handler
                AND priority <= level AND task <> ALL (left_out)
                ORDER BY priority DESC LIMIT 1
            ) highest;
        ELSE  -- Full groups may have any number of priorities, so ask each other for its highest.
            WITH RECURSIVE seen (handler, one) AS (
                SELECT handler, NULL::text COLLATE "C" FROM unnest(known) handler
                UNION ALL SELECT handler, next FROM seen, LATERAL (
                    SELECT short(group_name) AS next FROM queued
                    WHERE NOT admitted::boolean AND short(queue) = line AND short(name) = handler
                    AND short(group_name) >= coalesce(one || chr(1), '')
                    ORDER BY short(group_name) LIMIT 1
                ) later
            )
            SELECT max(priority) INTO level FROM seen, LATERAL (
                SELECT priority FROM queued
                WHERE NOT admitted::boolean AND short(queue) = line AND short(name) = handler
                AND short(group_name) = one AND task <> ALL (left_out)
                ORDER BY priority DESC LIMIT 1
            ) highest WHERE one IS NOT NULL AND one <> ALL (passed);
        END IF;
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
