--
-- PostgreSQL database dump
--

\restrict PQuleUkDCAi28NqtUlfmr8CfzFkm4iMmmQ7Se0dgjf0RDPBAnhy1lPNt8KgrIT6

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: pinned_log; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA pinned_log;


--
-- Name: admitted(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.admitted(of_queue text) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN QUERY SELECT json_build_array(group_name, count(*)) FROM queued
    WHERE admitted = 1 AND short(queue) = short(of_queue) GROUP BY group_name;
END $$;


--
-- Name: append(text, bigint, jsonb, jsonb, jsonb, jsonb, jsonb, jsonb, integer); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.append(me text, sent_in bigint, moves jsonb, under jsonb, new jsonb, changed jsonb, in_queues jsonb, records jsonb, task_count integer) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    move jsonb;
    moved text[] := '{}';
    lost text[] COLLATE "C" := '{}';
    won text[] COLLATE "C" := '{}';
BEGIN
    IF current_setting('synchronous_commit') <> 'on' THEN
        PERFORM commit_durably();
    END IF;
    PERFORM FROM holders WHERE id = me AND epoch <= sent_in FOR KEY SHARE;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    IF moves IS NOT NULL THEN
        FOR place IN 0..jsonb_array_length(moves) - 1 LOOP
            move := moves -> place;
            IF move -> 1 = '1' THEN
                INSERT INTO cursors (name, version, value) VALUES (move ->> 0, 1, move ->> 2)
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
            WHERE id <> ALL (lost) ON CONFLICT DO NOTHING RETURNING id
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

    WITH added AS (
        INSERT INTO events (task, seq, at, by, kind, data, checksum)
        SELECT e ->> 0, (e -> 1)::integer, (e -> 2)::float8, e ->> 3, e ->> 4, e ->> 5,
            (e -> 6)::bigint
        FROM jsonb_array_elements(records) e WHERE e ->> 0 <> ALL (lost)
        RETURNING position
    )
    INSERT INTO commits (holder, tasks, positions)
    SELECT me, won, int8range(min(position), max(position), '[]') FROM added HAVING count(*) > 0;
    RETURN NEXT to_json(lost);
END $$;


--
-- Name: changes(text, pg_snapshot, bigint); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.changes(me text, saw pg_snapshot, saw_trims bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    trimmed bigint := (SELECT trims FROM callboard);
BEGIN
    RETURN json_build_array(pg_current_snapshot(), trimmed, CASE
        WHEN trimmed - saw_trims IN (0, 1)
            AND pg_snapshot_xmax(saw) <= pg_snapshot_xmax(pg_current_snapshot())
        THEN ARRAY(SELECT unnest(tasks) FROM commits_since(saw) WHERE holder <> me)
    END);
END $$;


--
-- Name: children_to_cancel(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.children_to_cancel(of_parent text) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN QUERY SELECT to_json(id) FROM tasks child
    WHERE parent BETWEEN coalesce(of_parent, '') AND coalesce(of_parent, '~')
    AND expires_at IS NULL AND cancelling = 0
    AND (SELECT cancelling = 1 FROM tasks WHERE id = child.parent);
END $$;


--
-- Name: commit_durably(); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.commit_durably() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        SET LOCAL synchronous_commit = on;
    END IF;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: commits; Type: TABLE; Schema: pinned_log; Owner: -
--

CREATE TABLE pinned_log.commits (
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    holder text NOT NULL COLLATE pg_catalog."C",
    tasks text[] NOT NULL COLLATE pg_catalog."C",
    positions int8range
);
ALTER TABLE ONLY pinned_log.commits ALTER COLUMN tasks SET STORAGE EXTERNAL;


--
-- Name: commits_since(pg_snapshot); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.commits_since(saw pg_snapshot) RETURNS SETOF pinned_log.commits
    LANGUAGE sql STABLE
    BEGIN ATOMIC
 SELECT commits.xid,
     commits.holder,
     commits.tasks,
     commits.positions
    FROM pinned_log.commits
   WHERE ((commits.xid >= pg_snapshot_xmax(commits_since.saw)) AND (commits.xid < pg_snapshot_xmax(pg_current_snapshot())))
 UNION ALL
  SELECT commits.xid,
     commits.holder,
     commits.tasks,
     commits.positions
    FROM pinned_log.commits
   WHERE (commits.xid = ANY (ARRAY( SELECT pg_snapshot_xip(commits_since.saw) AS pg_snapshot_xip)));
END;


--
-- Name: count_live(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.count_live(of_owner text) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN (
        SELECT json_build_array(
            count(*) FILTER (WHERE holder IS DISTINCT FROM ''),
            count(*) FILTER (WHERE holder IS DISTINCT FROM '' AND owner IS NOT DISTINCT FROM of_owner),
            count(*) FILTER (WHERE holder = '')
        ) FROM tasks WHERE expires_at IS NULL
    );
END $$;


--
-- Name: find(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.find(first text) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN QUERY SELECT json_build_array(id, key) FROM tasks
    WHERE key IS NOT NULL AND short(first_key) = short(first);
END $$;


--
-- Name: give_up_lease(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.give_up_lease(me text) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    PERFORM commit_durably();
    DELETE FROM holders WHERE id = me;
    PERFORM hint('');
END $$;


--
-- Name: held_by(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.held_by(who text) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN QUERY SELECT to_json(id) FROM tasks WHERE expires_at IS NULL AND holder = who ORDER BY id;
END $$;


--
-- Name: hint(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.hint(sender text) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    PERFORM pg_notify(current_schema, sender);
END $$;


--
-- Name: in_line(text, jsonb, text, jsonb, integer, jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.in_line(of_queue text, names jsonb, after text, without jsonb, most integer, damaged jsonb) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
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


--
-- Name: is_alive(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.is_alive(holder text) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN to_json(EXISTS (SELECT FROM holders WHERE id = holder));
END $$;


--
-- Name: listen_if_direct(bigint); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.listen_if_direct(pid bigint) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    IF pid = pg_backend_pid() THEN
        EXECUTE format('LISTEN %I', current_schema);
    END IF;
END $$;


--
-- Name: load(jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.load(asked jsonb) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN QUERY SELECT json_build_array(place - 1, head.seq, later.event)
    FROM jsonb_array_elements(asked) WITH ORDINALITY AS each (one, place)
    CROSS JOIN LATERAL (SELECT seq FROM events WHERE task = one ->> 0 ORDER BY seq DESC LIMIT 1) head
    LEFT JOIN LATERAL (
        SELECT json_build_array(seq, at, by, data, checksum) AS event FROM events
        WHERE task = one ->> 0 AND seq > (one -> 1)::bigint AND head.seq > (one -> 1)::bigint
        ORDER BY seq LIMIT (one ->> 2)::bigint
    ) later ON true;
END $$;


--
-- Name: page(text, bigint, boolean, text, jsonb, text, text, text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.page(after text, most bigint, any_owner boolean, of_owner text, statuses jsonb, of_name text, of_key text, of_parent text) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $_$
BEGIN
    RETURN QUERY EXECUTE $query$
        SELECT to_json(id) FROM tasks WHERE id > $1
        AND ($3 OR ($4 IS NULL AND owner IS NULL) OR (owner IS NOT NULL AND short(owner) = short($4)))
        AND ($5 IS NULL OR status = ANY (texts($5)))
        AND ($6 IS NULL OR name = $6)
        AND ($7 IS NULL OR (start_key IS NOT NULL AND short(start_key) = short($7)))
        AND ($8 IS NULL OR parent = $8)
        ORDER BY id LIMIT $2
    $query$ USING after, most, any_owner, of_owner, statuses, of_name, of_key, of_parent;
END $_$;


--
-- Name: prune(text, double precision, integer); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.prune(me text, moment double precision, room integer) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    expired record;
    batch text[] := '{}';
    bytes bigint := 0;
BEGIN
    FOR expired IN
        SELECT id, seq FROM tasks child WHERE expires_at <= moment AND NOT (
        (SELECT expires_at IS NULL FROM tasks WHERE id = child.parent) IS TRUE
        OR (child.status <> 'completed' OR child.parent IS NOT NULL AND child.key IS NOT NULL)
        AND EXISTS (
            WITH RECURSIVE line (task) AS (
                SELECT CASE child.status WHEN 'completed' THEN child.parent ELSE child.id END
                UNION SELECT (SELECT id FROM tasks WHERE replaces = line.task AND (
            SELECT data LIKE '%"lineage":%' FROM events WHERE task = tasks.id AND seq = 1
        ) LIMIT 1) FROM line WHERE task IS NOT NULL
            )
            SELECT 1 FROM line WHERE (
                SELECT status <> 'completed' AND (expires_at IS NULL OR expires_at > moment)
                FROM tasks WHERE id = line.task
            )
        )
    )
        ORDER BY expires_at LIMIT room / 3 + 1 FOR UPDATE SKIP LOCKED
    LOOP
        batch := batch || expired.id;
        room := room - expired.seq;
        bytes := bytes + (SELECT sum(octet_length(data)) FROM events WHERE task = expired.id);
        EXIT WHEN room <= 0 OR bytes >= 2 ^ 20;
    END LOOP;
    RETURN to_json(remove(me, batch));
END $$;


--
-- Name: read_cursor(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.read_cursor(of_name text) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN QUERY SELECT json_build_array(name, version, value) FROM cursors WHERE id = short(of_name);
END $$;


--
-- Name: refuse(); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE '%', TG_ARGV[0];
END $$;


--
-- Name: refuse_part_of_a_task(); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.refuse_part_of_a_task() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    IF EXISTS (SELECT FROM gone, LATERAL (SELECT FROM tasks WHERE id = gone.task LIMIT 1) kept) THEN
        RAISE 'events are deleted only with their whole task';
    END IF;
    RETURN NULL;
END $$;


--
-- Name: reindex(text, integer, jsonb, jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.reindex(of_task text, newest integer, indexed jsonb, in_queue jsonb) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    PERFORM FROM tasks WHERE id = of_task FOR UPDATE;
    IF coalesce((SELECT max(seq) FROM events WHERE task = of_task), 0) <> newest THEN
        RETURN 'false';
    END IF;
    DELETE FROM tasks WHERE id = of_task;
    DELETE FROM queued WHERE task = of_task;
    -- Another row can have this key only by mistake, and is rebuilt in turn.
    DELETE FROM tasks WHERE key IS NOT NULL AND short(first_key) = short(indexed ->> 13)
        AND key = indexed ->> 4;
    INSERT INTO tasks SELECT * FROM task_row(indexed) WHERE indexed IS NOT NULL;
    INSERT INTO queued SELECT of_task, in_queue ->> 1, in_queue ->> 2, (in_queue -> 3)::bigint,
        in_queue ->> 4, (in_queue -> 5)::integer
    WHERE in_queue IS NOT NULL;
    RETURN 'true';
END $$;


--
-- Name: remove(text, text[]); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.remove(me text, ids text[]) RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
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


--
-- Name: remove_ended(jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.remove_ended(ids jsonb) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN to_json(remove('', texts(ids)));
END $$;


--
-- Name: renew(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.renew(me text) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    shortest interval := (SELECT min(lease) FROM holders);
    steady timestamptz;
BEGIN
    PERFORM commit_durably();
    UPDATE holders SET
        steady_since = CASE WHEN moment - renewed_at > shortest / 2 THEN moment ELSE steady_since END,
        renewed_at = greatest(renewed_at, moment)
    WHERE id = me RETURNING steady_since INTO steady;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    DELETE FROM holders WHERE id = ANY (ARRAY(
        SELECT id FROM holders WHERE greatest(renewed_at, steady) + lease < moment
        FOR UPDATE SKIP LOCKED
    ));
    IF FOUND THEN
        PERFORM hint('');
    END IF;
    PERFORM trim_commits();
    RETURN NEXT json_build_array(extract(epoch FROM clock_timestamp()), extract(epoch FROM shortest));
END $$;


--
-- Name: settle(text, bigint); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.settle(me text, next_epoch bigint) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    PERFORM commit_durably();
    RETURN QUERY UPDATE holders SET epoch = greatest(epoch, next_epoch) WHERE id = me
    RETURNING to_json(epoch);
END $$;


--
-- Name: short(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.short(text) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN (length($1) <= 100) THEN $1 ELSE ("left"($1, 100) || encode(sha256(decode(replace($1, '\'::text, '\\'::text), 'escape'::text)), 'hex'::text)) END;


--
-- Name: take_lease(text, double precision); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.take_lease(me text, seconds double precision) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    INSERT INTO holders
    VALUES (me, 0, make_interval(secs => seconds), clock_timestamp(), clock_timestamp());
    RETURN QUERY SELECT renew(me);
END $$;


--
-- Name: task_row(jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.task_row(t jsonb) RETURNS TABLE(id text, name text, owner text, parent text, key text, created_at double precision, updated_at double precision, seq integer, status text, holder text, cancelling integer, due_at double precision, expires_at double precision, first_key text, start_key text, replaces text)
    LANGUAGE sql IMMUTABLE
    BEGIN ATOMIC
 SELECT (t ->> 0),
     (t ->> 1),
     (t ->> 2),
     (t ->> 3),
     (t ->> 4),
     ((t ->> 5))::double precision AS float8,
     ((t ->> 6))::double precision AS float8,
     ((t -> 7))::integer AS int4,
     (t ->> 8),
     (t ->> 9),
     ((t -> 10))::integer AS int4,
     ((t ->> 11))::double precision AS float8,
     ((t ->> 12))::double precision AS float8,
     (t ->> 13),
     (t ->> 14),
     (t ->> 15);
END;


--
-- Name: texts(jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.texts(list jsonb) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    RETURN ARRAY(SELECT jsonb_array_elements_text(list));
END $$;


--
-- Name: trim_commits(); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.trim_commits() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    saw pg_snapshot;
BEGIN
    SELECT trim_saw INTO saw FROM callboard
    WHERE clock_timestamp() NOT BETWEEN trimmed_at AND trimmed_at + interval '10 s'
    FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        -- A transaction of the future is one of another server, from which this log was restored.
        DELETE FROM commits
        WHERE pg_visible_in_snapshot(xid, saw) OR xid >= pg_snapshot_xmax(pg_current_snapshot());
        UPDATE callboard
        SET trims = trims + 1, trimmed_at = clock_timestamp(), trim_saw = pg_current_snapshot();
    END IF;
END $$;


--
-- Name: work(double precision, jsonb, bigint); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.work(moment double precision, names jsonb, most bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $$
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


--
-- Name: callboard; Type: TABLE; Schema: pinned_log; Owner: -
--

CREATE TABLE pinned_log.callboard (
    format integer NOT NULL,
    secret bytea NOT NULL,
    trims bigint DEFAULT 0 NOT NULL,
    trimmed_at timestamp with time zone DEFAULT now() NOT NULL,
    trim_saw pg_snapshot DEFAULT pg_current_snapshot() NOT NULL
);


--
-- Name: cursors; Type: TABLE; Schema: pinned_log; Owner: -
--

CREATE TABLE pinned_log.cursors (
    id text GENERATED ALWAYS AS (pinned_log.short(name)) STORED NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    value text NOT NULL
);


--
-- Name: events; Type: TABLE; Schema: pinned_log; Owner: -
--

CREATE TABLE pinned_log.events (
    "position" bigint NOT NULL,
    task text NOT NULL COLLATE pg_catalog."C",
    seq integer NOT NULL,
    at double precision NOT NULL,
    by text NOT NULL,
    kind text NOT NULL,
    data text NOT NULL,
    checksum bigint
);


--
-- Name: events_position_seq; Type: SEQUENCE; Schema: pinned_log; Owner: -
--

ALTER TABLE pinned_log.events ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pinned_log.events_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: holders; Type: TABLE; Schema: pinned_log; Owner: -
--

CREATE TABLE pinned_log.holders (
    id text NOT NULL COLLATE pg_catalog."C",
    epoch bigint NOT NULL,
    lease interval NOT NULL,
    renewed_at timestamp with time zone NOT NULL,
    steady_since timestamp with time zone NOT NULL
);


--
-- Name: queued; Type: TABLE; Schema: pinned_log; Owner: -
--

CREATE TABLE pinned_log.queued (
    task text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    priority bigint NOT NULL,
    group_name text NOT NULL COLLATE pg_catalog."C",
    admitted integer NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');


--
-- Name: tasks; Type: TABLE; Schema: pinned_log; Owner: -
--

CREATE TABLE pinned_log.tasks (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    parent text COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    seq integer NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    holder text COLLATE pg_catalog."C",
    cancelling integer NOT NULL,
    due_at double precision,
    expires_at double precision,
    first_key text COLLATE pg_catalog."C",
    start_key text COLLATE pg_catalog."C",
    replaces text COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02');


--
-- Data for Name: callboard; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.callboard VALUES (2, '\xa73721b8b130613227f58ae78cb11ca106f7c936e305f383c419089724188697', 5, '2026-12-30 06:31:01.848431+00', '1267:1267:');


--
-- Data for Name: commits; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.commits VALUES ('1208', '9642-a54a28fd0192', '{663d40cd8a1020406ca4fdd10ab2a57c2718c0a634445}', '[1,3)');
INSERT INTO pinned_log.commits VALUES ('1209', '9642-a54a28fd0192', '{663d40cd8a1020406ca4fdd10ab2a57c2718c0a634445}', '[3,4)');
INSERT INTO pinned_log.commits VALUES ('1211', '9642-a54a28fd0192', '{663d40cd95f2986e1173a6108074280e8d8f06323909a}', '[4,6)');
INSERT INTO pinned_log.commits VALUES ('1212', '9642-a54a28fd0192', '{663d40cd95f2986e1173a6108074280e8d8f06323909a}', '[6,7)');
INSERT INTO pinned_log.commits VALUES ('1214', '9642-a54a28fd0192', '{663d40cd97e3b075762e279b805316c60f2fe7c291dce}', '[7,9)');
INSERT INTO pinned_log.commits VALUES ('1215', '9642-a54a28fd0192', '{663d40cd97e3b075762e279b805316c60f2fe7c291dce}', '[9,10)');
INSERT INTO pinned_log.commits VALUES ('1216', '9642-a54a28fd0192', '{663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb}', '[10,12)');
INSERT INTO pinned_log.commits VALUES ('1217', '9642-a54a28fd0192', '{663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb}', '[12,13)');
INSERT INTO pinned_log.commits VALUES ('1218', '9642-a54a28fd0192', '{663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb}', '[13,14)');
INSERT INTO pinned_log.commits VALUES ('1219', '9642-a54a28fd0192', '{663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb}', '[14,15)');
INSERT INTO pinned_log.commits VALUES ('1220', '9642-a54a28fd0192', '{663d40cda05a16646e0c5b7182959322a4695bddd4d9c}', '[15,17)');
INSERT INTO pinned_log.commits VALUES ('1221', '9642-a54a28fd0192', '{663d40cda05a16646e0c5b7182959322a4695bddd4d9c}', '[17,18)');
INSERT INTO pinned_log.commits VALUES ('1222', '9642-a54a28fd0192', '{663d40cda05a16646e0c5b7182959322a4695bddd4d9c}', '[18,19)');
INSERT INTO pinned_log.commits VALUES ('1223', '9642-a54a28fd0192', '{663d40cda05a16646e0c5b7182959322a4695bddd4d9c}', '[19,20)');
INSERT INTO pinned_log.commits VALUES ('1224', '9642-a54a28fd0192', '{663d40cda05a16646e0c5b7182959322a4695bddd4d9c}', '[20,21)');
INSERT INTO pinned_log.commits VALUES ('1225', '9642-a54a28fd0192', '{663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e}', '[21,23)');
INSERT INTO pinned_log.commits VALUES ('1226', '9642-a54a28fd0192', '{663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e}', '[23,24)');
INSERT INTO pinned_log.commits VALUES ('1227', '9642-a54a28fd0192', '{663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e}', '[24,25)');
INSERT INTO pinned_log.commits VALUES ('1228', '9642-a54a28fd0192', '{663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e}', '[25,26)');
INSERT INTO pinned_log.commits VALUES ('1229', '9642-a54a28fd0192', '{663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e}', '[26,28)');
INSERT INTO pinned_log.commits VALUES ('1230', '9642-a54a28fd0192', '{663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e}', '[28,29)');
INSERT INTO pinned_log.commits VALUES ('1231', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[29,31)');
INSERT INTO pinned_log.commits VALUES ('1232', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[31,32)');
INSERT INTO pinned_log.commits VALUES ('1235', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[32,34)');
INSERT INTO pinned_log.commits VALUES ('1238', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[34,37)');
INSERT INTO pinned_log.commits VALUES ('1241', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[37,38)');
INSERT INTO pinned_log.commits VALUES ('1244', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[38,40)');
INSERT INTO pinned_log.commits VALUES ('1246', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[40,41)');
INSERT INTO pinned_log.commits VALUES ('1247', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[41,42)');
INSERT INTO pinned_log.commits VALUES ('1249', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[42,43)');
INSERT INTO pinned_log.commits VALUES ('1250', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[43,44)');
INSERT INTO pinned_log.commits VALUES ('1251', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[44,45)');
INSERT INTO pinned_log.commits VALUES ('1252', '9642-a54a28fd0192', '{663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9}', '[45,46)');
INSERT INTO pinned_log.commits VALUES ('1253', '9642-a54a28fd0192', '{663d40ce98caaf408e088913cba081a430f8bfce21bdf}', '[46,48)');
INSERT INTO pinned_log.commits VALUES ('1254', '9642-a54a28fd0192', '{663d40ce98caaf408e088913cba081a430f8bfce21bdf}', '[48,49)');
INSERT INTO pinned_log.commits VALUES ('1255', '9642-a54a28fd0192', '{663d40ce98caaf408e088913cba081a430f8bfce21bdf}', '[49,50)');
INSERT INTO pinned_log.commits VALUES ('1256', '9642-a54a28fd0192', '{663d40ce98caaf408e088913cba081a430f8bfce21bdf}', '[50,51)');
INSERT INTO pinned_log.commits VALUES ('1257', '9642-a54a28fd0192', '{663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570}', '[51,53)');
INSERT INTO pinned_log.commits VALUES ('1258', '9642-a54a28fd0192', '{663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570}', '[53,54)');
INSERT INTO pinned_log.commits VALUES ('1259', '9642-a54a28fd0192', '{663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570}', '[54,55)');
INSERT INTO pinned_log.commits VALUES ('1260', '9642-a54a28fd0192', '{663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570}', '[55,56)');
INSERT INTO pinned_log.commits VALUES ('1271', '9642-a54a28fd0192', '{663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570}', '[56,57)');
INSERT INTO pinned_log.commits VALUES ('1272', '9642-a54a28fd0192', '{663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570}', '[57,58)');
INSERT INTO pinned_log.commits VALUES ('1273', '9642-a54a28fd0192', '{663d40cf992d42982456ca8bf5676ed0b554df5de383b}', '[58,60)');
INSERT INTO pinned_log.commits VALUES ('1274', '9642-a54a28fd0192', '{663d40cf992d42982456ca8bf5676ed0b554df5de383b}', '[60,61)');
INSERT INTO pinned_log.commits VALUES ('1275', '9642-a54a28fd0192', '{663d40cf992d42982456ca8bf5676ed0b554df5de383b}', '[61,62)');
INSERT INTO pinned_log.commits VALUES ('1276', '9642-a54a28fd0192', '{663d40cf992d42982456ca8bf5676ed0b554df5de383b}', '[62,63)');
INSERT INTO pinned_log.commits VALUES ('1277', '9642-a54a28fd0192', '{663d40cf992d42982456ca8bf5676ed0b554df5de383b}', '[63,64)');
INSERT INTO pinned_log.commits VALUES ('1279', '9642-a54a28fd0192', '{663d40cf992d42982456ca8bf5676ed0b554df5de383b}', '[64,65)');
INSERT INTO pinned_log.commits VALUES ('1280', '9642-a54a28fd0192', '{663d40cf992d42982456ca8bf5676ed0b554df5de383b}', '[65,66)');
INSERT INTO pinned_log.commits VALUES ('1281', '9642-a54a28fd0192', '{663d40cf992d42982456ca8bf5676ed0b554df5de383b}', '[66,67)');
INSERT INTO pinned_log.commits VALUES ('1283', '9642-a54a28fd0192', '{663d40cf992d42982456ca8bf5676ed0b554df5de383b}', '[67,68)');
INSERT INTO pinned_log.commits VALUES ('1285', '9642-a54a28fd0192', '{663d40cfa2cc38f961662ee0fee41cf939923e24470e2}', '[68,70)');
INSERT INTO pinned_log.commits VALUES ('1286', '9642-a54a28fd0192', '{663d40cfa2cc38f961662ee0fee41cf939923e24470e2}', '[70,73)');
INSERT INTO pinned_log.commits VALUES ('1287', '9642-a54a28fd0192', '{663d40cfa2cc38f961662ee0fee41cf939923e24470e2}', '[73,74)');
INSERT INTO pinned_log.commits VALUES ('1288', '9642-a54a28fd0192', '{663d40cfa2cc38f961662ee0fee41cf939923e24470e2}', '[74,75)');
INSERT INTO pinned_log.commits VALUES ('1289', '9642-a54a28fd0192', '{663d40cfa2cc38f961662ee0fee41cf939923e24470e2}', '[75,76)');
INSERT INTO pinned_log.commits VALUES ('1290', '9642-a54a28fd0192', '{663d40cfa2cc38f961662ee0fee41cf939923e24470e2}', '[76,77)');
INSERT INTO pinned_log.commits VALUES ('1291', '9642-a54a28fd0192', '{663d40cfa2cc38f961662ee0fee41cf939923e24470e2}', '[77,78)');
INSERT INTO pinned_log.commits VALUES ('1292', '9642-a54a28fd0192', '{663d40cfa2cc38f961662ee0fee41cf939923e24470e2}', '[78,79)');
INSERT INTO pinned_log.commits VALUES ('1293', '9642-a54a28fd0192', '{663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9}', '[79,81)');
INSERT INTO pinned_log.commits VALUES ('1294', '9642-a54a28fd0192', '{663d40cfad79facf55270c3ad8be8637c85c3e00542f0}', '[81,83)');
INSERT INTO pinned_log.commits VALUES ('1295', '9642-a54a28fd0192', '{663d40cfad79facf55270c3ad8be8637c85c3e00542f0}', '[83,84)');
INSERT INTO pinned_log.commits VALUES ('1296', '9642-a54a28fd0192', '{663d40cfae7aa212b8dd26b94f3d4e34bfb2040332ffb,663d40cfad79facf55270c3ad8be8637c85c3e00542f0}', '[84,87)');
INSERT INTO pinned_log.commits VALUES ('1299', '9642-a54a28fd0192', '{663d40cfae7aa212b8dd26b94f3d4e34bfb2040332ffb}', '[87,88)');
INSERT INTO pinned_log.commits VALUES ('1300', '9642-a54a28fd0192', '{663d40cfae7aa212b8dd26b94f3d4e34bfb2040332ffb}', '[88,89)');
INSERT INTO pinned_log.commits VALUES ('1301', '9642-a54a28fd0192', '{663d40cfb15ac043a46f3b1ec8addb4f2694cfb398570}', '[89,91)');
INSERT INTO pinned_log.commits VALUES ('1302', '9642-a54a28fd0192', '{663d40cfb1b81efc79e97da3cc16fd11d19e1224b0db6}', '[91,93)');
INSERT INTO pinned_log.commits VALUES ('1303', '9642-a54a28fd0192', '{663d40cfb1b81efc79e97da3cc16fd11d19e1224b0db6}', '[93,94)');
INSERT INTO pinned_log.commits VALUES ('1304', '9642-a54a28fd0192', '{663d40cfb1b81efc79e97da3cc16fd11d19e1224b0db6}', '[94,95)');
INSERT INTO pinned_log.commits VALUES ('1306', '9642-a54a28fd0192', '{663d40cfb31a8a6f0febeb2cfdf5f2a4c6b5985c02a46}', '[95,97)');
INSERT INTO pinned_log.commits VALUES ('1307', '9642-a54a28fd0192', '{663d40cfb31a8a6f0febeb2cfdf5f2a4c6b5985c02a46}', '[97,98)');
INSERT INTO pinned_log.commits VALUES ('1308', '9642-a54a28fd0192', '{663d40cfb31a8a6f0febeb2cfdf5f2a4c6b5985c02a46}', '[98,99)');
INSERT INTO pinned_log.commits VALUES ('1309', '9642-a54a28fd0192', '{663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a}', '[99,101)');
INSERT INTO pinned_log.commits VALUES ('1310', '9642-a54a28fd0192', '{663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a}', '[101,102)');
INSERT INTO pinned_log.commits VALUES ('1311', '9642-a54a28fd0192', '{663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a}', '[102,103)');
INSERT INTO pinned_log.commits VALUES ('1313', '9642-a54a28fd0192', '{663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a}', '[103,104)');
INSERT INTO pinned_log.commits VALUES ('1314', '9642-a54a28fd0192', '{663d40cfbcb513d8f4919dc73cf80daa092c6ee2a5830}', '[104,106)');
INSERT INTO pinned_log.commits VALUES ('1315', '9642-a54a28fd0192', '{663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a}', '[106,107)');
INSERT INTO pinned_log.commits VALUES ('1316', '9642-a54a28fd0192', '{663d40cfbcb513d8f4919dc73cf80daa092c6ee2a5830}', '[107,108)');
INSERT INTO pinned_log.commits VALUES ('1317', '9642-a54a28fd0192', '{663d40cfbcb513d8f4919dc73cf80daa092c6ee2a5830}', '[108,109)');
INSERT INTO pinned_log.commits VALUES ('1318', '9642-a54a28fd0192', '{663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a}', '[109,110)');
INSERT INTO pinned_log.commits VALUES ('1320', '9642-a54a28fd0192', '{663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a}', '[110,111)');
INSERT INTO pinned_log.commits VALUES ('1321', '9642-a54a28fd0192', '{663d40cfc142af92d397b6c85744c518b00e1a831eec2}', '[111,113)');
INSERT INTO pinned_log.commits VALUES ('1322', '9642-a54a28fd0192', '{663d40cfc142af92d397b6c85744c518b00e1a831eec2}', '[113,114)');
INSERT INTO pinned_log.commits VALUES ('1323', '9642-a54a28fd0192', '{663d40cfc142af92d397b6c85744c518b00e1a831eec2}', '[114,115)');
INSERT INTO pinned_log.commits VALUES ('1324', '9642-a54a28fd0192', '{663d40cfc142af92d397b6c85744c518b00e1a831eec2}', '[115,116)');
INSERT INTO pinned_log.commits VALUES ('1325', '9642-a54a28fd0192', '{663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1}', '[116,118)');
INSERT INTO pinned_log.commits VALUES ('1326', '9642-a54a28fd0192', '{663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1}', '[118,119)');
INSERT INTO pinned_log.commits VALUES ('1327', '9642-a54a28fd0192', '{663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1}', '[119,120)');
INSERT INTO pinned_log.commits VALUES ('1328', '9642-a54a28fd0192', '{663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1}', '[120,121)');
INSERT INTO pinned_log.commits VALUES ('1329', '9642-a54a28fd0192', '{663d40cfcac20470454d83de2754fcf75bd9b8a2066cc}', '[121,122)');
INSERT INTO pinned_log.commits VALUES ('1331', '9642-a54a28fd0192', '{663d40cfcac20470454d83de2754fcf75bd9b8a2066cc}', '[122,124)');
INSERT INTO pinned_log.commits VALUES ('1332', '9642-a54a28fd0192', '{663d40cfcac20470454d83de2754fcf75bd9b8a2066cc}', '[124,125)');
INSERT INTO pinned_log.commits VALUES ('1333', '9642-a54a28fd0192', '{663d40cfd009ad10367c04498901f1009a600851fe431}', '[125,126)');
INSERT INTO pinned_log.commits VALUES ('1335', '9642-a54a28fd0192', '{663d40cfd15a47eef8ff0a446de5296e73bab9c150d98}', '[126,127)');
INSERT INTO pinned_log.commits VALUES ('1336', '9642-a54a28fd0192', '{663d40cfd24be958ab30f79a33c8f2320a21c8c7b24c9}', '[127,128)');
INSERT INTO pinned_log.commits VALUES ('1338', '9642-a54a28fd0192', '{663d40cfd33b69384c319e4aed2303a8762ed9129dfbf}', '[128,130)');
INSERT INTO pinned_log.commits VALUES ('1339', '9642-a54a28fd0192', '{663d40cfd33b69384c319e4aed2303a8762ed9129dfbf}', '[130,131)');
INSERT INTO pinned_log.commits VALUES ('1341', '9642-a54a28fd0192', '{663d40cfd33b69384c319e4aed2303a8762ed9129dfbf}', '[131,133)');
INSERT INTO pinned_log.commits VALUES ('1342', '9642-a54a28fd0192', '{663d40cfd33b69384c319e4aed2303a8762ed9129dfbf}', '[133,135)');
INSERT INTO pinned_log.commits VALUES ('1343', '9642-a54a28fd0192', '{663d40cfd86dfcabb6ade6bdce34820505fa510859924}', '[135,137)');
INSERT INTO pinned_log.commits VALUES ('1344', '9642-a54a28fd0192', '{663d40cfd86dfcabb6ade6bdce34820505fa510859924}', '[137,139)');
INSERT INTO pinned_log.commits VALUES ('1345', '9642-a54a28fd0192', '{663d40cfd86dfcabb6ade6bdce34820505fa510859924}', '[139,140)');
INSERT INTO pinned_log.commits VALUES ('1346', '9642-a54a28fd0192', '{663d40cfd86dfcabb6ade6bdce34820505fa510859924}', '[140,141)');
INSERT INTO pinned_log.commits VALUES ('1347', '9642-a54a28fd0192', '{663d40cfd86dfcabb6ade6bdce34820505fa510859924}', '[141,143)');
INSERT INTO pinned_log.commits VALUES ('1348', '9642-a54a28fd0192', '{663d40cfdf749bb44569eaabf1f5aeab5b407b672b250}', '[143,145)');
INSERT INTO pinned_log.commits VALUES ('1349', '9642-a54a28fd0192', '{663d40cfdf749bb44569eaabf1f5aeab5b407b672b250}', '[145,146)');
INSERT INTO pinned_log.commits VALUES ('1351', '9642-a54a28fd0192', '{663d40cfdf749bb44569eaabf1f5aeab5b407b672b250}', '[146,147)');
INSERT INTO pinned_log.commits VALUES ('1352', '9642-a54a28fd0192', '{663d40cfdf749bb44569eaabf1f5aeab5b407b672b250}', '[147,148)');
INSERT INTO pinned_log.commits VALUES ('1353', '9642-a54a28fd0192', '{663d40cfdf749bb44569eaabf1f5aeab5b407b672b250}', '[148,149)');
INSERT INTO pinned_log.commits VALUES ('1354', '9642-a54a28fd0192', '{663d40cfdf749bb44569eaabf1f5aeab5b407b672b250}', '[149,150)');
INSERT INTO pinned_log.commits VALUES ('1355', '9642-a54a28fd0192', '{663d40cfe7932dd05a50a8336a0afa79b99950d3437e9}', '[150,152)');
INSERT INTO pinned_log.commits VALUES ('1356', '9642-a54a28fd0192', '{663d40cfe7932dd05a50a8336a0afa79b99950d3437e9}', '[152,153)');
INSERT INTO pinned_log.commits VALUES ('1357', '9642-a54a28fd0192', '{663d40cfe7932dd05a50a8336a0afa79b99950d3437e9}', '[153,154)');
INSERT INTO pinned_log.commits VALUES ('1359', '9642-a54a28fd0192', '{663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb}', '[154,156)');
INSERT INTO pinned_log.commits VALUES ('1360', '9642-a54a28fd0192', '{663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb}', '[156,157)');
INSERT INTO pinned_log.commits VALUES ('1361', '9642-a54a28fd0192', '{663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb}', '[157,158)');
INSERT INTO pinned_log.commits VALUES ('1362', '9642-a54a28fd0192', '{663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb}', '[158,159)');
INSERT INTO pinned_log.commits VALUES ('1363', '9642-a54a28fd0192', '{663d40cff1903a6fed8109be4676e254a58359e54c8b8}', '[159,160)');
INSERT INTO pinned_log.commits VALUES ('1365', '9642-a54a28fd0192', '{663d40cff24d8fd66bd52585abffad78946de0ea2703a}', '[160,162)');
INSERT INTO pinned_log.commits VALUES ('1366', '9642-a54a28fd0192', '{663d40cff24d8fd66bd52585abffad78946de0ea2703a}', '[162,163)');


--
-- Data for Name: cursors; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.cursors VALUES (DEFAULT, 'queues:declared', 1, '{"unload":["dock"]}');
INSERT INTO pinned_log.cursors VALUES (DEFAULT, 'schedule:stocktake', 2, '{"handler":"stocktake","cron":"* * * * *","timezone":"UTC","since":1798612260.0,"next":1798612320.0,"last":1798612260.0,"task":"663d40cd8a1020406ca4fdd10ab2a57c2718c0a634445"}');
INSERT INTO pinned_log.cursors VALUES (DEFAULT, 'queue:dock', 1, '{}');


--
-- Data for Name: events; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (1, '663d40cd8a1020406ca4fdd10ab2a57c2718c0a634445', 1, 1798612260.0051153, 'board', 'created', '{"kind":"created","name":"stocktake","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"holder":"9642-a54a28fd0192"}', 618763604);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (2, '663d40cd8a1020406ca4fdd10ab2a57c2718c0a634445', 2, 1798612260.0051153, 'board', 'started', '{"kind":"started","attempt":1}', 4102617152);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (3, '663d40cd8a1020406ca4fdd10ab2a57c2718c0a634445', 3, 1798612260.0112965, 'handler', 'completed', '{"kind":"completed","result":"counted"}', 4203812410);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (4, '663d40cd95f2986e1173a6108074280e8d8f06323909a', 1, 1798612260.0530972, 'operator', 'created', '{"kind":"created","name":"mid_step","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"mid_step","holder":"9642-a54a28fd0192"}', 3307476514);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (5, '663d40cd95f2986e1173a6108074280e8d8f06323909a', 2, 1798612260.0530972, 'operator', 'started', '{"kind":"started","attempt":1}', 94058020);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (6, '663d40cd95f2986e1173a6108074280e8d8f06323909a', 3, 1798612260.0572565, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"pick","result":"pick","began_at":1798612260.057097}', 1234030637);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (7, '663d40cd97e3b075762e279b805316c60f2fe7c291dce', 1, 1798612260.0609295, 'operator', 'created', '{"kind":"created","name":"mid_once","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"mid_once","holder":"9642-a54a28fd0192"}', 117048222);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (8, '663d40cd97e3b075762e279b805316c60f2fe7c291dce', 2, 1798612260.0609295, 'operator', 'started', '{"kind":"started","attempt":1}', 3843228766);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (9, '663d40cd97e3b075762e279b805316c60f2fe7c291dce', 3, 1798612260.0633817, 'handler', 'step_begun', '{"kind":"step_begun","name":"pay"}', 552007507);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (10, '663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb', 1, 1798612260.0781405, 'operator', 'created', '{"kind":"created","name":"asleep","arguments":{"seconds":1576800000.0},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"hibernating","holder":"9642-a54a28fd0192"}', 716629744);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (11, '663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb', 2, 1798612260.0781405, 'operator', 'started', '{"kind":"started","attempt":1}', 220463754);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (12, '663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb', 3, 1798612260.081386, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"before","result":"before","began_at":1798612260.0812469}', 2582282850);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (13, '663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb', 4, 1798612260.08298, 'handler', 'status_set', '{"kind":"status_set","message":"resting"}', 1631193888);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (14, '663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb', 5, 1798612260.0843985, 'handler', 'sleep_begun', '{"kind":"sleep_begun","name":"rest","until":3375412260.0843983}', 3725779070);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (15, '663d40cda05a16646e0c5b7182959322a4695bddd4d9c', 1, 1798612260.095606, 'client', 'created', '{"kind":"created","name":"asking","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"owner":"ann","key":"asking","holder":"9642-a54a28fd0192"}', 139022259);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (16, '663d40cda05a16646e0c5b7182959322a4695bddd4d9c', 2, 1798612260.095606, 'client', 'started', '{"kind":"started","attempt":1}', 2344229577);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (17, '663d40cda05a16646e0c5b7182959322a4695bddd4d9c', 3, 1798612260.0986698, 'handler', 'asked', '{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"How many?","requestedSchema":{"type":"object","properties":{"value":{"type":"integer"}},"required":["value"]}}}},"message":"How many?","after":""}', 3141497363);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (18, '663d40cda05a16646e0c5b7182959322a4695bddd4d9c', 4, 1798612260.161645, 'operator', 'answered', '{"kind":"answered","responses":{"q1":{"action":"accept","content":{"value":4}}}}', 1463695249);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (19, '663d40cda05a16646e0c5b7182959322a4695bddd4d9c', 5, 1798612260.1647744, 'handler', 'asked', '{"kind":"asked","requests":{"left":{"method":"elicitation/create","params":{"mode":"form","message":"Left?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}},"right":{"method":"elicitation/create","params":{"mode":"form","message":"Right?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}}}', 1386066346);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (20, '663d40cda05a16646e0c5b7182959322a4695bddd4d9c', 6, 1798612260.1678467, 'operator', 'answered', '{"kind":"answered","responses":{"left":{"action":"accept","content":{"value":false}}}}', 4048140169);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (21, '663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e', 1, 1798612260.1702013, 'operator', 'created', '{"kind":"created","name":"listening","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"listening","holder":"9642-a54a28fd0192"}', 2381403491);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (22, '663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e', 2, 1798612260.1702013, 'operator', 'started', '{"kind":"started","attempt":1}', 2990315709);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (23, '663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e', 3, 1798612260.172222, 'handler', 'waiting', '{"kind":"waiting","call":"message:note#1","message":"Waiting for the message ''note''."}', 2525866188);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (24, '663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e', 4, 1798612260.173688, 'the yard', 'sent', '{"kind":"sent","name":"note","value":1,"key":"note 1"}', 3141618319);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (25, '663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e', 5, 1798612260.1753204, 'handler', 'received', '{"kind":"received","call":"message:note#1","name":"note"}', 3263074673);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (26, '663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e', 6, 1798612260.1772313, 'the yard', 'sent', '{"kind":"sent","name":"note","value":2,"key":"note 2"}', 4275677357);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (27, '663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e', 7, 1798612260.1772313, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 3138756382);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (28, '663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e', 8, 1798612260.1792796, 'the yard', 'sent', '{"kind":"sent","name":"note","value":3,"key":"note 3"}', 3724913309);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (29, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 1, 1798612260.1825285, 'operator', 'created', '{"kind":"created","name":"gave_up","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"gave_up","holder":"9642-a54a28fd0192"}', 2022058553);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (30, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 2, 1798612260.1825285, 'operator', 'started', '{"kind":"started","attempt":1}', 1784344363);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (31, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 3, 1798612260.18507, 'handler', 'waiting', '{"kind":"waiting","call":"message:late#1","message":"Waiting for the message ''late''."}', 3453879907);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (32, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 4, 1798612260.3867416, 'handler', 'gave_up', '{"kind":"gave_up","call":"message:late#1","waited":0.20108483199999228,"after":0}', 3225838878);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (33, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 5, 1798612260.3867416, 'handler', 'asked', '{"kind":"asked","requests":{"anyone":{"method":"elicitation/create","params":{"mode":"form","message":"Anyone?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Anyone?"}', 2014909016);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (34, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 6, 1798612260.5879595, 'handler', 'withdrawn', '{"kind":"withdrawn","keys":["anyone"],"reason":"given_up"}', 7021991);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (35, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 7, 1798612260.5879595, 'handler', 'gave_up', '{"kind":"gave_up","call":"question:anyone","waited":0.4027449579999711,"after":0}', 1178930125);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (36, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 8, 1798612260.5879595, 'handler', 'sleep_begun', '{"kind":"sleep_begun","name":"long","until":1798615860.5879595}', 1518856475);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (37, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 9, 1798612260.78841, 'handler', 'gave_up', '{"kind":"gave_up","call":"sleep:long","waited":0.6032232950000207,"after":0}', 305638487);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (38, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 10, 1798612260.9890563, 'handler', 'gave_up', '{"kind":"gave_up","call":"step:slow","waited":0.8039527959999759,"after":0}', 47758914);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (39, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 11, 1798612260.9890563, 'handler', 'waiting', '{"kind":"waiting","call":"message:never#1","message":"Waiting for the message ''never''.","deadline":1798612261.038859}', 3815772448);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (40, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 12, 1798612261.0394902, 'handler', 'received', '{"kind":"received","call":"message:never#1","name":"never","deadline":1798612261.038859,"missed":true}', 2247209158);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (41, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 13, 1798612261.0419056, 'handler', 'asked', '{"kind":"asked","requests":{"there":{"method":"elicitation/create","params":{"mode":"form","message":"Still there?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Still there?","deadline":1798612261.0919056}', 3304626581);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (42, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 14, 1798612261.0945477, 'board', 'withdrawn', '{"kind":"withdrawn","keys":["there"],"reason":"timeout"}', 490696128);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (43, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 15, 1798612261.0976133, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"move on","result":"move on","began_at":1798612261.0974598}', 198924816);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (44, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 16, 1798612261.099267, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 1850112911);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (45, '663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 17, 1798612261.110054, 'operator', 'sent', '{"kind":"sent","name":"late","value":"too late"}', 600424799);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (46, '663d40ce98caaf408e088913cba081a430f8bfce21bdf', 1, 1798612261.1132016, 'operator', 'created', '{"kind":"created","name":"fallback","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"fallback","holder":"9642-a54a28fd0192"}', 2198257402);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (47, '663d40ce98caaf408e088913cba081a430f8bfce21bdf', 2, 1798612261.1132016, 'operator', 'started', '{"kind":"started","attempt":1}', 1839529883);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (48, '663d40ce98caaf408e088913cba081a430f8bfce21bdf', 3, 1798612261.1157203, 'handler', 'step_failed', '{"kind":"step_failed","name":"own stock","error":{"type":"tests.format.depot.OutOfStock","message":"(''own stock'', 3)","classes":["tests.format.depot:OutOfStock","builtins:Exception"],"args":[{"json":"own stock"},{"json":3}]},"began_at":1798612261.1153774}', 543956543);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (49, '663d40ce98caaf408e088913cba081a430f8bfce21bdf', 4, 1798612261.117547, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"supplier","result":"supplier","began_at":1798612261.117452}', 3236518269);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (50, '663d40ce98caaf408e088913cba081a430f8bfce21bdf', 5, 1798612261.1187415, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 4083550054);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (51, '663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570', 1, 1798612261.1305456, 'operator', 'created', '{"kind":"created","name":"second_attempt","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"retries":3,"key":"second_attempt","holder":"9642-a54a28fd0192"}', 361188633);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (52, '663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570', 2, 1798612261.1305456, 'operator', 'started', '{"kind":"started","attempt":1}', 701316668);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (53, '663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570', 3, 1798612261.1336, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"weigh","result":"weigh","began_at":1798612261.1334565}', 443433193);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (54, '663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570', 4, 1798612261.1361198, 'handler', 'step_failed', '{"kind":"step_failed","name":"stamp","error":{"type":"tests.format.depot.OutOfStock","message":"(''stamp'', 3)","classes":["tests.format.depot:OutOfStock","builtins:Exception"],"args":[{"json":"stamp"},{"json":3}]},"began_at":1798612261.1358407}', 2994386032);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (55, '663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570', 5, 1798612261.1395655, 'handler', 'attempt_failed', '{"kind":"attempt_failed","traceback":"Traceback (most recent call last):\ntests.format.depot.OutOfStock: (''stamp'', 3)\n","not_before":1798612262.1395655,"forgets":["step:stamp"]}', 3295975923);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (56, '663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570', 6, 1798612262.1407416, 'board', 'started', '{"kind":"started","attempt":2}', 81344716);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (57, '663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570', 7, 1798612262.1470127, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 1578328955);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (58, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 1, 1798612262.1633387, 'operator', 'created', '{"kind":"created","name":"unwinding","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":3153600000.0,"key":"unwinding","holder":"9642-a54a28fd0192","unwind":true}', 2235716577);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (59, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 2, 1798612262.1633387, 'operator', 'started', '{"kind":"started","attempt":1}', 2240932832);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (60, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 3, 1798612262.1657834, 'handler', 'step_begun', '{"kind":"step_begun","name":"reserve","once":false}', 2397207573);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (61, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 4, 1798612262.1678765, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"reserve","result":"reserve","began_at":1798612262.1657372}', 2493644794);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (62, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 5, 1798612262.170236, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 2970169940);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (63, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 6, 1798612262.1815095, 'operator', 'cancel_requested', '{"kind":"cancel_requested","deadline":4952212262.181509,"grace":3153600000.0}', 2244291923);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (64, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 7, 1798612262.1851113, 'handler', 'unwound', '{"kind":"unwound","calls":["message:go#1"]}', 2505837323);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (65, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 8, 1798612262.1888149, 'handler', 'step_begun', '{"kind":"step_begun","name":"release","once":false}', 3222993228);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (66, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 9, 1798612262.1908822, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"release","result":"release","began_at":1798612262.188727}', 40682867);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (67, '663d40cf992d42982456ca8bf5676ed0b554df5de383b', 10, 1798612262.1927502, 'handler', 'step_begun', '{"kind":"step_begun","name":"apologise","once":false}', 1130634107);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (68, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 1, 1798612262.2027514, 'operator', 'created', '{"kind":"created","name":"branches","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"branches","holder":"9642-a54a28fd0192"}', 50327383);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (69, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 2, 1798612262.2027514, 'operator', 'started', '{"kind":"started","attempt":1}', 1439067328);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (70, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 3, 1798612262.2061462, 'handler', 'waiting', '{"kind":"waiting","call":"message:a#1","message":"Waiting for the message ''a''."}', 1772751680);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (71, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 4, 1798612262.2061462, 'handler', 'waiting', '{"kind":"waiting","call":"message:b#1","message":"Waiting for the message ''b''."}', 3738334888);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (72, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 5, 1798612262.2061462, 'handler', 'waiting', '{"kind":"waiting","call":"message:c#1","message":"Waiting for the message ''c''."}', 1132284233);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (73, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 6, 1798612262.2080238, 'operator', 'sent', '{"kind":"sent","name":"c","value":""}', 2623230709);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (74, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 7, 1798612262.2094603, 'handler', 'received', '{"kind":"received","call":"message:c#1","name":"c"}', 870437094);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (75, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 8, 1798612262.2115636, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"c","result":"c","began_at":1798612262.2114432}', 2037150290);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (76, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 9, 1798612262.2239606, 'operator', 'sent', '{"kind":"sent","name":"a","value":""}', 3640298013);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (77, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 10, 1798612262.225559, 'handler', 'received', '{"kind":"received","call":"message:a#1","name":"a"}', 2269567597);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (78, '663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 11, 1798612262.2278903, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"a","result":"a","began_at":1798612262.2277725}', 2554024801);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (79, '663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9', 1, 1798612262.242868, 'operator', 'created', '{"kind":"created","name":"keyed_parent","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"keyed_parent","holder":"9642-a54a28fd0192"}', 2486467252);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (80, '663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9', 2, 1798612262.242868, 'operator', 'started', '{"kind":"started","attempt":1}', 1224505774);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (81, '663d40cfad79facf55270c3ad8be8637c85c3e00542f0', 1, 1798612262.246566, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"lid","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9","key":"lid","holder":"9642-a54a28fd0192"}', 1772906154);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (82, '663d40cfad79facf55270c3ad8be8637c85c3e00542f0', 2, 1798612262.246566, 'parent', 'started', '{"kind":"started","attempt":1}', 1269245395);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (83, '663d40cfad79facf55270c3ad8be8637c85c3e00542f0', 3, 1798612262.2500381, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"lid","began_at":1798612262.2499108}', 2518133261);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (84, '663d40cfae7aa212b8dd26b94f3d4e34bfb2040332ffb', 1, 1798612262.2523966, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"box","waits":true},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9","key":"box","holder":"9642-a54a28fd0192"}', 4006370508);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (85, '663d40cfae7aa212b8dd26b94f3d4e34bfb2040332ffb', 2, 1798612262.2523966, 'parent', 'started', '{"kind":"started","attempt":1}', 2074962980);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (86, '663d40cfad79facf55270c3ad8be8637c85c3e00542f0', 4, 1798612262.2523966, 'handler', 'completed', '{"kind":"completed","result":["lid",false]}', 2612443308);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (87, '663d40cfae7aa212b8dd26b94f3d4e34bfb2040332ffb', 3, 1798612262.2558942, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"box","began_at":1798612262.255627}', 2831772017);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (88, '663d40cfae7aa212b8dd26b94f3d4e34bfb2040332ffb', 4, 1798612262.2584147, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 703112532);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (89, '663d40cfb15ac043a46f3b1ec8addb4f2694cfb398570', 1, 1798612262.262321, 'operator', 'created', '{"kind":"created","name":"unkeyed_parent","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"unkeyed_parent","holder":"9642-a54a28fd0192"}', 606055291);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (90, '663d40cfb15ac043a46f3b1ec8addb4f2694cfb398570', 2, 1798612262.262321, 'operator', 'started', '{"kind":"started","attempt":1}', 1538645507);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (91, '663d40cfb1b81efc79e97da3cc16fd11d19e1224b0db6', 1, 1798612262.2638326, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"nut","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d40cfb15ac043a46f3b1ec8addb4f2694cfb398570","holder":"9642-a54a28fd0192"}', 2600225722);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (92, '663d40cfb1b81efc79e97da3cc16fd11d19e1224b0db6', 2, 1798612262.2638326, 'parent', 'started', '{"kind":"started","attempt":1}', 3424407510);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (93, '663d40cfb1b81efc79e97da3cc16fd11d19e1224b0db6', 3, 1798612262.2658896, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"nut","began_at":1798612262.2658036}', 4261484176);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (94, '663d40cfb1b81efc79e97da3cc16fd11d19e1224b0db6', 4, 1798612262.2677867, 'handler', 'completed', '{"kind":"completed","result":["nut",false]}', 25791303);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (95, '663d40cfb31a8a6f0febeb2cfdf5f2a4c6b5985c02a46', 1, 1798612262.2709093, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"bolt","waits":true},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d40cfb15ac043a46f3b1ec8addb4f2694cfb398570","holder":"9642-a54a28fd0192"}', 2917454793);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (96, '663d40cfb31a8a6f0febeb2cfdf5f2a4c6b5985c02a46', 2, 1798612262.2709093, 'parent', 'started', '{"kind":"started","attempt":1}', 2293918753);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (97, '663d40cfb31a8a6f0febeb2cfdf5f2a4c6b5985c02a46', 3, 1798612262.2735112, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"bolt","began_at":1798612262.273422}', 1916281963);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (98, '663d40cfb31a8a6f0febeb2cfdf5f2a4c6b5985c02a46', 4, 1798612262.274924, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 2060392346);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (99, '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', 1, 1798612262.2841954, 'operator', 'created', '{"kind":"created","name":"retried","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"retried","holder":"9642-a54a28fd0192"}', 524334673);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (100, '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', 2, 1798612262.2841954, 'operator', 'started', '{"kind":"started","attempt":1}', 1321365628);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (101, '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', 3, 1798612262.2874672, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"quote","result":"quote","began_at":1798612262.2872725}', 1590340884);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (102, '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', 4, 1798612262.290321, 'handler', 'asked', '{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"Agreed?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Agreed?","after":"step:quote"}', 3678877837);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (103, '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', 5, 1798612262.3047986, 'operator', 'answered', '{"kind":"answered","responses":{"q1":{"action":"accept","content":{"value":true}}}}', 3913752526);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (104, '663d40cfbcb513d8f4919dc73cf80daa092c6ee2a5830', 1, 1798612262.3089175, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"hinge","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a","key":"hinge","holder":"9642-a54a28fd0192"}', 3308726872);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (105, '663d40cfbcb513d8f4919dc73cf80daa092c6ee2a5830', 2, 1798612262.3089175, 'parent', 'started', '{"kind":"started","attempt":1}', 368566809);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (106, '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', 6, 1798612262.311404, 'operator', 'sent', '{"kind":"sent","name":"terms","value":"net 30"}', 2523069416);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (107, '663d40cfbcb513d8f4919dc73cf80daa092c6ee2a5830', 3, 1798612262.313043, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"hinge","began_at":1798612262.3117259}', 3754987305);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (108, '663d40cfbcb513d8f4919dc73cf80daa092c6ee2a5830', 4, 1798612262.3143713, 'handler', 'completed', '{"kind":"completed","result":["hinge",false]}', 3792961113);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (109, '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', 7, 1798612262.3167903, 'handler', 'received', '{"kind":"received","call":"message:terms#1","name":"terms"}', 1400933546);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (110, '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', 8, 1798612262.3210182, 'handler', 'failed', '{"kind":"failed","error":{"code":-32603,"message":"The task failed with an unexpected error."},"traceback":"Traceback (most recent call last):\nConnectionError: the carrier is away\n"}', 1381492318);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (111, '663d40cfc142af92d397b6c85744c518b00e1a831eec2', 1, 1798612262.3274477, 'operator', 'created', '{"kind":"created","name":"retried","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"retried","holder":"9642-a54a28fd0192","replaces":"663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a","lineage":{"663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a":4952212262.321018},"first":"663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a"}', 3427600257);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (112, '663d40cfc142af92d397b6c85744c518b00e1a831eec2', 2, 1798612262.3274477, 'operator', 'inherited', '{"kind":"inherited","events":[{"at":1798612262.2874672,"by":"handler","event":{"kind":"step_recorded","name":"quote","result":"quote","began_at":1798612262.2872725}},{"at":1798612262.290321,"by":"handler","event":{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"Agreed?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Agreed?","after":"step:quote"}},{"at":1798612262.3047986,"by":"operator","event":{"kind":"answered","responses":{"q1":{"action":"accept","content":{"value":true}}}}},{"at":1798612262.311404,"by":"operator","event":{"kind":"sent","name":"terms","value":"net 30"}}]}', 3547935559);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (113, '663d40cfc142af92d397b6c85744c518b00e1a831eec2', 3, 1798612262.3297293, 'board', 'started', '{"kind":"started","attempt":1}', 3457647351);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (114, '663d40cfc142af92d397b6c85744c518b00e1a831eec2', 4, 1798612262.3348129, 'handler', 'received', '{"kind":"received","call":"message:terms#1","name":"terms"}', 2249759896);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (115, '663d40cfc142af92d397b6c85744c518b00e1a831eec2', 5, 1798612262.3388443, 'handler', 'failed', '{"kind":"failed","error":{"code":-32603,"message":"The task failed with an unexpected error."},"traceback":"Traceback (most recent call last):\nConnectionError: the carrier is away\n"}', 2386946961);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (116, '663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1', 1, 1798612262.3461738, 'operator', 'created', '{"kind":"created","name":"retried","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"retried","holder":"9642-a54a28fd0192","replaces":"663d40cfc142af92d397b6c85744c518b00e1a831eec2","lineage":{"663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a":4952212262.321018,"663d40cfc142af92d397b6c85744c518b00e1a831eec2":4952212262.338844},"first":"663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a"}', 2719413196);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (117, '663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1', 2, 1798612262.3461738, 'operator', 'inherited', '{"kind":"inherited","events":[{"at":1798612262.2874672,"by":"handler","event":{"kind":"step_recorded","name":"quote","result":"quote","began_at":1798612262.2872725}},{"at":1798612262.290321,"by":"handler","event":{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"Agreed?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Agreed?","after":"step:quote"}},{"at":1798612262.3047986,"by":"operator","event":{"kind":"answered","responses":{"q1":{"action":"accept","content":{"value":true}}}}},{"at":1798612262.311404,"by":"operator","event":{"kind":"sent","name":"terms","value":"net 30"}}]}', 2385442062);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (118, '663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1', 3, 1798612262.3497434, 'board', 'started', '{"kind":"started","attempt":1}', 2014482360);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (119, '663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1', 4, 1798612262.3563585, 'handler', 'received', '{"kind":"received","call":"message:terms#1","name":"terms"}', 632654120);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (120, '663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1', 5, 1798612262.3609579, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 3400224224);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (121, '663d40cfcac20470454d83de2754fcf75bd9b8a2066cc', 1, 1798612262.3663845, 'operator', 'created', '{"kind":"created","name":"unload","arguments":{"lorry":"first","waits":true},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"first lorry","queue":"dock"}', 3488077206);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (122, '663d40cfcac20470454d83de2754fcf75bd9b8a2066cc', 2, 1798612262.3742628, 'board', 'admitted', '{"kind":"admitted","holder":"9642-a54a28fd0192"}', 1542118794);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (123, '663d40cfcac20470454d83de2754fcf75bd9b8a2066cc', 3, 1798612262.3742628, 'board', 'started', '{"kind":"started","attempt":1}', 1955609962);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (124, '663d40cfcac20470454d83de2754fcf75bd9b8a2066cc', 4, 1798612262.3777695, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 4179244721);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (125, '663d40cfd009ad10367c04498901f1009a600851fe431', 1, 1798612262.3880153, 'operator', 'created', '{"kind":"created","name":"unload","arguments":{"lorry":"slow","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"slow lorry","queue":"dock"}', 303101784);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (126, '663d40cfd15a47eef8ff0a446de5296e73bab9c150d98', 1, 1798612262.3934045, 'operator', 'created', '{"kind":"created","name":"unload","arguments":{"lorry":"urgent","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"urgent lorry","queue":"dock","priority":5}', 1126642959);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (127, '663d40cfd24be958ab30f79a33c8f2320a21c8c7b24c9', 1, 1798612262.3973596, 'operator', 'created', '{"kind":"created","name":"delayed","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"far off","at":3375412262.395987}', 2601094151);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (128, '663d40cfd33b69384c319e4aed2303a8762ed9129dfbf', 1, 1798612262.4011383, 'operator', 'created', '{"kind":"created","name":"emitting","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"emitting","holder":"9642-a54a28fd0192"}', 1877838171);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (129, '663d40cfd33b69384c319e4aed2303a8762ed9129dfbf', 2, 1798612262.4011383, 'operator', 'started', '{"kind":"started","attempt":1}', 2661662177);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (130, '663d40cfd33b69384c319e4aed2303a8762ed9129dfbf', 3, 1798612262.4045122, 'handler', 'emitted', '{"kind":"emitted","first":1,"values":["one"],"attempt":1}', 612965142);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (131, '663d40cfd33b69384c319e4aed2303a8762ed9129dfbf', 4, 1798612262.40777, 'handler', 'emitted', '{"kind":"emitted","first":2,"values":[{"in":"step"}],"attempt":1,"step":"inside"}', 2817070191);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (132, '663d40cfd33b69384c319e4aed2303a8762ed9129dfbf', 5, 1798612262.40777, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"inside","result":null,"began_at":1798612262.4047682}', 2227050613);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (133, '663d40cfd33b69384c319e4aed2303a8762ed9129dfbf', 6, 1798612262.4099565, 'handler', 'emitted', '{"kind":"emitted","first":3,"values":["two"],"attempt":1}', 3770548628);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (134, '663d40cfd33b69384c319e4aed2303a8762ed9129dfbf', 7, 1798612262.4099565, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 3759391216);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (135, '663d40cfd86dfcabb6ade6bdce34820505fa510859924', 1, 1798612262.4224396, 'operator', 'created', '{"kind":"created","name":"rounds","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"key":"rounds","holder":"9642-a54a28fd0192"}', 886699981);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (136, '663d40cfd86dfcabb6ade6bdce34820505fa510859924', 2, 1798612262.4224396, 'operator', 'started', '{"kind":"started","attempt":1}', 204933088);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (137, '663d40cfd86dfcabb6ade6bdce34820505fa510859924', 3, 1798612262.425046, 'handler', 'asked', '{"kind":"asked","requests":{"first":{"method":"elicitation/create","params":{"mode":"form","message":"The first?","requestedSchema":{"type":"object","properties":{"value":{"type":"string"}},"required":["value"]}}}}}', 2702588530);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (138, '663d40cfd86dfcabb6ade6bdce34820505fa510859924', 4, 1798612262.425046, 'handler', 'suspended', '{"kind":"suspended","memo":null}', 33716636);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (139, '663d40cfd86dfcabb6ade6bdce34820505fa510859924', 5, 1798612262.4410725, 'operator', 'answered', '{"kind":"answered","responses":{"first":{"action":"accept","content":{"value":"one"}}}}', 2237666824);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (140, '663d40cfd86dfcabb6ade6bdce34820505fa510859924', 6, 1798612262.4431875, 'board', 'started', '{"kind":"started","attempt":2}', 3673467750);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (141, '663d40cfd86dfcabb6ade6bdce34820505fa510859924', 7, 1798612262.447358, 'handler', 'asked', '{"kind":"asked","requests":{"second":{"method":"elicitation/create","params":{"mode":"form","message":"The second?","requestedSchema":{"type":"object","properties":{"value":{"type":"string"}},"required":["value"]}}}}}', 3747564997);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (142, '663d40cfd86dfcabb6ade6bdce34820505fa510859924', 8, 1798612262.447358, 'handler', 'suspended', '{"kind":"suspended","memo":null}', 2715492147);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (143, '663d40cfdf749bb44569eaabf1f5aeab5b407b672b250', 1, 1798612262.451238, 'operator', 'created', '{"kind":"created","name":"secrets","arguments":{"token":"hush-argument"},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"secrets","holder":"9642-a54a28fd0192","types":{"secrets":[["token"]]}}', 3801081239);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (144, '663d40cfdf749bb44569eaabf1f5aeab5b407b672b250', 2, 1798612262.451238, 'operator', 'started', '{"kind":"started","attempt":1}', 1974444161);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (145, '663d40cfdf749bb44569eaabf1f5aeab5b407b672b250', 3, 1798612262.4552023, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"log in","result":{"user":"log in","password":"hush-step"},"began_at":1798612262.4545276,"types":{"secrets":[["password"]]}}', 3612995843);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (146, '663d40cfdf749bb44569eaabf1f5aeab5b407b672b250', 4, 1798612262.4586146, 'operator', 'sent', '{"kind":"sent","name":"pin","value":"hush-message","types":{"secrets":[[]]}}', 697064750);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (147, '663d40cfdf749bb44569eaabf1f5aeab5b407b672b250', 5, 1798612262.4611866, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"pack","result":{"label":"pack","packed":"2020-02-29"},"began_at":1798612262.4600995}', 2991286279);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (148, '663d40cfdf749bb44569eaabf1f5aeab5b407b672b250', 6, 1798612262.4639328, 'handler', 'received', '{"kind":"received","call":"message:pin#1","name":"pin"}', 3104083843);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (149, '663d40cfdf749bb44569eaabf1f5aeab5b407b672b250', 7, 1798612262.4670002, 'handler', 'waiting', '{"kind":"waiting","call":"message:go#1","message":"Waiting for the message ''go''."}', 572195969);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (150, '663d40cfe7932dd05a50a8336a0afa79b99950d3437e9', 1, 1798612262.4844697, 'client', 'created', '{"kind":"created","name":"ship","arguments":{"item":"tea"},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"holder":"9642-a54a28fd0192","accepts":["form","url"],"origin":{"method":"tools/call","version":"2026-07-28","capabilities":{"elicitation":{"form":{},"url":{}},"extensions":{"io.modelcontextprotocol/tasks":{}}}}}', 1942691868);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (151, '663d40cfe7932dd05a50a8336a0afa79b99950d3437e9', 2, 1798612262.4844697, 'client', 'started', '{"kind":"started","attempt":1}', 4181476234);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (152, '663d40cfe7932dd05a50a8336a0afa79b99950d3437e9', 3, 1798612262.4890728, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"label","result":"label tea","began_at":1798612262.4889395}', 1821074681);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (153, '663d40cfe7932dd05a50a8336a0afa79b99950d3437e9', 4, 1798612262.492899, 'handler', 'asked', '{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"How many boxes?","requestedSchema":{"properties":{"boxes":{"title":"Boxes","type":"integer"}},"required":["boxes"],"title":"Size","type":"object"}}}},"message":"How many boxes?","after":"step:label"}', 1937434622);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (154, '663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb', 1, 1798612262.5056694, 'operator', 'created', '{"kind":"created","name":"asleep","arguments":{"seconds":5},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"asleep","holder":"9642-a54a28fd0192"}', 3932211575);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (155, '663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb', 2, 1798612262.5056694, 'operator', 'started', '{"kind":"started","attempt":1}', 3286564314);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (156, '663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb', 3, 1798612262.5091553, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"before","result":"before","began_at":1798612262.5089095}', 1724434660);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (157, '663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb', 4, 1798612262.511592, 'handler', 'status_set', '{"kind":"status_set","message":"resting"}', 459097278);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (158, '663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb', 5, 1798612262.5132642, 'handler', 'sleep_begun', '{"kind":"sleep_begun","name":"rest","until":1798612267.5132642}', 143992674);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (159, '663d40cff1903a6fed8109be4676e254a58359e54c8b8', 1, 1798612262.52532, 'operator', 'created', '{"kind":"created","name":"delayed","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"delayed","at":1798612267.524505}', 2021281559);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (160, '663d40cff24d8fd66bd52585abffad78946de0ea2703a', 1, 1798612262.5285313, 'operator', 'created', '{"kind":"created","name":"between_tries","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"between_tries","holder":"9642-a54a28fd0192"}', 3952595973);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (161, '663d40cff24d8fd66bd52585abffad78946de0ea2703a', 2, 1798612262.5285313, 'operator', 'started', '{"kind":"started","attempt":1}', 4153149929);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (162, '663d40cff24d8fd66bd52585abffad78946de0ea2703a', 3, 1798612262.5315697, 'handler', 'step_failed', '{"kind":"step_failed","name":"book","error":{"type":"tests.format.depot.OutOfStock","message":"(''book'', 3)","classes":["tests.format.depot:OutOfStock","builtins:Exception"],"args":[{"json":"book"},{"json":3}]},"began_at":1798612262.5312672,"retry_at":1798612263.531341}', 3065964747);


--
-- Data for Name: holders; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.holders VALUES ('9642-a54a28fd0192', 0, '00:00:01', '2026-12-30 06:31:02.494246+00', '2026-12-30 06:30:11.243968+00');


--
-- Data for Name: queued; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.queued VALUES ('663d40cfcac20470454d83de2754fcf75bd9b8a2066cc', 'dock', 'unload', 0, '', 1);
INSERT INTO pinned_log.queued VALUES ('663d40cfd009ad10367c04498901f1009a600851fe431', 'dock', 'unload', 0, '', 0);
INSERT INTO pinned_log.queued VALUES ('663d40cfd15a47eef8ff0a446de5296e73bab9c150d98', 'dock', 'unload', 5, '', 0);


--
-- Data for Name: tasks; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.tasks VALUES ('663d40cd8a1020406ca4fdd10ab2a57c2718c0a634445', 'stocktake', NULL, NULL, NULL, 1798612260.0051153, 1798612260.0112965, 3, 'completed', '9642-a54a28fd0192', 0, NULL, 4952212260.011296, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cd95f2986e1173a6108074280e8d8f06323909a', 'mid_step', NULL, NULL, '[null,"mid_step",null,"mid_step"]', 1798612260.0530972, 1798612260.0572565, 3, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"mid_step",null,"mid_step"]', 'mid_step', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cd97e3b075762e279b805316c60f2fe7c291dce', 'mid_once', NULL, NULL, '[null,"mid_once",null,"mid_once"]', 1798612260.0609295, 1798612260.0633817, 3, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"mid_once",null,"mid_once"]', 'mid_once', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cd9c1474e217bf26bef45e8ba0a8839990fdafb', 'asleep', NULL, NULL, '[null,"asleep",null,"hibernating"]', 1798612260.0781405, 1798612260.0843985, 5, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"asleep",null,"hibernating"]', 'hibernating', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cda05a16646e0c5b7182959322a4695bddd4d9c', 'asking', 'ann', NULL, '["ann","asking",null,"asking"]', 1798612260.095606, 1798612260.1678467, 6, 'input_required', '9642-a54a28fd0192', 0, NULL, NULL, '["ann","asking",null,"asking"]', 'asking', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cdb290f172816587b07e3304c1e5e0e4e57ff5e', 'listening', NULL, NULL, '[null,"listening",null,"listening"]', 1798612260.1702013, 1798612260.1792796, 8, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"listening",null,"listening"]', 'listening', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cdb594308e7e43d0f6e5b13a4e55e576b6ccef9', 'gave_up', NULL, NULL, '[null,"gave_up",null,"gave_up"]', 1798612260.1825285, 1798612261.110054, 17, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"gave_up",null,"gave_up"]', 'gave_up', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40ce98caaf408e088913cba081a430f8bfce21bdf', 'fallback', NULL, NULL, '[null,"fallback",null,"fallback"]', 1798612261.1132016, 1798612261.1187415, 5, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"fallback",null,"fallback"]', 'fallback', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40ce9d0635a3994b2a5a891b3d17cfa3c04da0570', 'second_attempt', NULL, NULL, '[null,"second_attempt",null,"second_attempt"]', 1798612261.1305456, 1798612262.1470127, 7, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"second_attempt",null,"second_attempt"]', 'second_attempt', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cf992d42982456ca8bf5676ed0b554df5de383b', 'unwinding', NULL, NULL, '[null,"unwinding",null,"unwinding"]', 1798612262.1633387, 1798612262.1927502, 10, 'working', '9642-a54a28fd0192', 1, 4952212262.181509, NULL, '[null,"unwinding",null,"unwinding"]', 'unwinding', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfa2cc38f961662ee0fee41cf939923e24470e2', 'branches', NULL, NULL, '[null,"branches",null,"branches"]', 1798612262.2027514, 1798612262.2278903, 11, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"branches",null,"branches"]', 'branches', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9', 'keyed_parent', NULL, NULL, '[null,"keyed_parent",null,"keyed_parent"]', 1798612262.242868, 1798612262.242868, 2, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"keyed_parent",null,"keyed_parent"]', 'keyed_parent', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfad79facf55270c3ad8be8637c85c3e00542f0', 'part', NULL, '663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9', '[null,"part","663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9","lid"]', 1798612262.246566, 1798612262.2523966, 4, 'completed', '9642-a54a28fd0192', 0, NULL, 4952212262.252397, '[null,"part","663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9","lid"]', 'lid', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfae7aa212b8dd26b94f3d4e34bfb2040332ffb', 'part', NULL, '663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9', '[null,"part","663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9","box"]', 1798612262.2523966, 1798612262.2584147, 4, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"part","663d40cfac96e0b4da22bc4490822b06d6a1eecd87ad9","box"]', 'box', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfb15ac043a46f3b1ec8addb4f2694cfb398570', 'unkeyed_parent', NULL, NULL, '[null,"unkeyed_parent",null,"unkeyed_parent"]', 1798612262.262321, 1798612262.262321, 2, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"unkeyed_parent",null,"unkeyed_parent"]', 'unkeyed_parent', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfb1b81efc79e97da3cc16fd11d19e1224b0db6', 'part', NULL, '663d40cfb15ac043a46f3b1ec8addb4f2694cfb398570', NULL, 1798612262.2638326, 1798612262.2677867, 4, 'completed', '9642-a54a28fd0192', 0, NULL, 4952212262.267787, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfb31a8a6f0febeb2cfdf5f2a4c6b5985c02a46', 'part', NULL, '663d40cfb15ac043a46f3b1ec8addb4f2694cfb398570', NULL, 1798612262.2709093, 1798612262.274924, 4, 'working', '9642-a54a28fd0192', 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfbcb513d8f4919dc73cf80daa092c6ee2a5830', 'part', NULL, '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', '[null,"part","663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a","hinge"]', 1798612262.3089175, 1798612262.3143713, 4, 'completed', '9642-a54a28fd0192', 0, NULL, 4952212262.314371, '[null,"part","663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a","hinge"]', 'hinge', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a', 'retried', NULL, NULL, '[null,"retried",null,"retried"]', 1798612262.2841954, 1798612262.3210182, 8, 'failed', '9642-a54a28fd0192', 0, NULL, 4952212262.321018, '[null,"retried",null,"retried"]', 'retried', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfc142af92d397b6c85744c518b00e1a831eec2', 'retried', NULL, NULL, '[null,"retried",null,"retried","663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a"]', 1798612262.3274477, 1798612262.3388443, 5, 'failed', '9642-a54a28fd0192', 0, NULL, 4952212262.338844, '[null,"retried",null,"retried"]', 'retried', '663d40cfb6a63a4c2d1a8a073ff578eee064198dcb21a');
INSERT INTO pinned_log.tasks VALUES ('663d40cfc5d4c026419bea07c024034a52c4a9fbb2bf1', 'retried', NULL, NULL, '[null,"retried",null,"retried","663d40cfc142af92d397b6c85744c518b00e1a831eec2"]', 1798612262.3461738, 1798612262.3609579, 5, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"retried",null,"retried"]', 'retried', '663d40cfc142af92d397b6c85744c518b00e1a831eec2');
INSERT INTO pinned_log.tasks VALUES ('663d40cfcac20470454d83de2754fcf75bd9b8a2066cc', 'unload', NULL, NULL, '[null,"unload",null,"first lorry"]', 1798612262.3663845, 1798612262.3777695, 4, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"unload",null,"first lorry"]', 'first lorry', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfd009ad10367c04498901f1009a600851fe431', 'unload', NULL, NULL, '[null,"unload",null,"slow lorry"]', 1798612262.3880153, 1798612262.3880153, 1, 'working', '', 0, NULL, NULL, '[null,"unload",null,"slow lorry"]', 'slow lorry', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfd15a47eef8ff0a446de5296e73bab9c150d98', 'unload', NULL, NULL, '[null,"unload",null,"urgent lorry"]', 1798612262.3934045, 1798612262.3934045, 1, 'working', '', 0, NULL, NULL, '[null,"unload",null,"urgent lorry"]', 'urgent lorry', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfd24be958ab30f79a33c8f2320a21c8c7b24c9', 'delayed', NULL, NULL, '[null,"delayed",null,"far off"]', 1798612262.3973596, 1798612262.3973596, 1, 'working', '', 0, 3375412262.395987, NULL, '[null,"delayed",null,"far off"]', 'far off', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfd33b69384c319e4aed2303a8762ed9129dfbf', 'emitting', NULL, NULL, '[null,"emitting",null,"emitting"]', 1798612262.4011383, 1798612262.4099565, 7, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"emitting",null,"emitting"]', 'emitting', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfd86dfcabb6ade6bdce34820505fa510859924', 'rounds', NULL, NULL, '[null,"rounds",null,"rounds"]', 1798612262.4224396, 1798612262.447358, 8, 'input_required', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"rounds",null,"rounds"]', 'rounds', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfdf749bb44569eaabf1f5aeab5b407b672b250', 'secrets', NULL, NULL, '[null,"secrets",null,"secrets"]', 1798612262.451238, 1798612262.4670002, 7, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"secrets",null,"secrets"]', 'secrets', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfe7932dd05a50a8336a0afa79b99950d3437e9', 'ship', NULL, NULL, NULL, 1798612262.4844697, 1798612262.492899, 4, 'input_required', '9642-a54a28fd0192', 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cfecc1b191b004f7fe96b4d529992f9b492b6fb', 'asleep', NULL, NULL, '[null,"asleep",null,"asleep"]', 1798612262.5056694, 1798612262.5132642, 5, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"asleep",null,"asleep"]', 'asleep', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cff1903a6fed8109be4676e254a58359e54c8b8', 'delayed', NULL, NULL, '[null,"delayed",null,"delayed"]', 1798612262.52532, 1798612262.52532, 1, 'working', '', 0, 1798612267.524505, NULL, '[null,"delayed",null,"delayed"]', 'delayed', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d40cff24d8fd66bd52585abffad78946de0ea2703a', 'between_tries', NULL, NULL, '[null,"between_tries",null,"between_tries"]', 1798612262.5285313, 1798612262.5315697, 3, 'working', '9642-a54a28fd0192', 0, NULL, NULL, '[null,"between_tries",null,"between_tries"]', 'between_tries', NULL);


--
-- Name: events_position_seq; Type: SEQUENCE SET; Schema: pinned_log; Owner: -
--

SELECT pg_catalog.setval('pinned_log.events_position_seq', 162, true);


--
-- Name: callboard callboard_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.callboard
    ADD CONSTRAINT callboard_pkey PRIMARY KEY (format);


--
-- Name: commits commits_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.commits
    ADD CONSTRAINT commits_pkey PRIMARY KEY (xid, holder);


--
-- Name: cursors cursors_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (id);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (task, seq);


--
-- Name: events events_position_key; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.events
    ADD CONSTRAINT events_position_key UNIQUE ("position");


--
-- Name: holders holders_id_epoch_key; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.holders
    ADD CONSTRAINT holders_id_epoch_key UNIQUE (id, epoch);


--
-- Name: holders holders_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.holders
    ADD CONSTRAINT holders_pkey PRIMARY KEY (id);


--
-- Name: queued queued_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.queued
    ADD CONSTRAINT queued_pkey PRIMARY KEY (task);


--
-- Name: tasks tasks_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);


--
-- Name: queued_admitted; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX queued_admitted ON pinned_log.queued USING btree (pinned_log.short(queue)) WHERE (admitted = 1);


--
-- Name: queued_in_line; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX queued_in_line ON pinned_log.queued USING btree (pinned_log.short(queue), pinned_log.short(name), priority, pinned_log.short(group_name), task) WHERE (admitted = 0);


--
-- Name: tasks_children; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_children ON pinned_log.tasks USING btree (parent, id) WHERE (parent IS NOT NULL);


--
-- Name: tasks_due; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_due ON pinned_log.tasks USING btree (due_at, id) WHERE (due_at IS NOT NULL);


--
-- Name: tasks_expiring; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_expiring ON pinned_log.tasks USING btree (expires_at) WHERE (expires_at IS NOT NULL);


--
-- Name: tasks_failed; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_failed ON pinned_log.tasks USING btree (updated_at) WHERE (status = 'failed'::text);


--
-- Name: tasks_keyed; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE UNIQUE INDEX tasks_keyed ON pinned_log.tasks USING btree (pinned_log.short(first_key), pinned_log.short(key)) WHERE (key IS NOT NULL);


--
-- Name: tasks_live; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_live ON pinned_log.tasks USING btree (holder, id) WHERE (expires_at IS NULL);


--
-- Name: tasks_live_children; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_live_children ON pinned_log.tasks USING btree (parent) WHERE ((parent IS NOT NULL) AND (expires_at IS NULL) AND (cancelling = 0));


--
-- Name: tasks_owned; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_owned ON pinned_log.tasks USING btree (pinned_log.short(owner), id) WHERE (owner IS NOT NULL);


--
-- Name: tasks_replacing; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_replacing ON pinned_log.tasks USING btree (replaces) WHERE (replaces IS NOT NULL);


--
-- Name: tasks_start_keys; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_start_keys ON pinned_log.tasks USING btree (pinned_log.short(start_key), id) WHERE (start_key IS NOT NULL);


--
-- Name: events events_are_never_updated; Type: TRIGGER; Schema: pinned_log; Owner: -
--

CREATE TRIGGER events_are_never_updated BEFORE UPDATE ON pinned_log.events FOR EACH STATEMENT EXECUTE FUNCTION pinned_log.refuse('events are append-only');


--
-- Name: events events_go_only_with_their_task; Type: TRIGGER; Schema: pinned_log; Owner: -
--

CREATE TRIGGER events_go_only_with_their_task AFTER DELETE ON pinned_log.events REFERENCING OLD TABLE AS gone FOR EACH STATEMENT EXECUTE FUNCTION pinned_log.refuse_part_of_a_task();


--
-- PostgreSQL database dump complete
--

\unrestrict PQuleUkDCAi28NqtUlfmr8CfzFkm4iMmmQ7Se0dgjf0RDPBAnhy1lPNt8KgrIT6

