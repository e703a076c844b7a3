--
-- PostgreSQL database dump
--

\restrict 1YS5bsftu1NikOGDBwpwedalyRyt8dE0vWdI9Gc4pABse29NlkTOcNbYrYtPCz3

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

CREATE FUNCTION pinned_log.admitted(text) RETURNS SETOF json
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
    BEGIN RETURN QUERY SELECT json_build_array(c0, c1) FROM (SELECT group_name, count(*) FROM queued 
    WHERE admitted = 1 AND short(queue) = short($1) GROUP BY group_name) found (c0, c1); END $_$;


--
-- Name: append(text, bigint, bigint, jsonb, jsonb, jsonb, jsonb, jsonb, jsonb, jsonb, jsonb, jsonb, integer); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.append(me text, sent_in bigint, told bigint, moves jsonb, under jsonb, new jsonb, copies jsonb, changed jsonb, in_queues jsonb, records jsonb, outlined jsonb, continued jsonb, task_count integer) RETURNS SETOF json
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

CREATE FUNCTION pinned_log.children_to_cancel(text) RETURNS SETOF json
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
    BEGIN RETURN QUERY SELECT json_build_array(c0) FROM (SELECT id FROM tasks AS child 
    WHERE parent BETWEEN coalesce($1, '') AND coalesce($1, '~')
    AND parent IS NOT NULL AND expires_at IS NULL AND cancelling = 0
    AND (SELECT cancelling = 1 FROM tasks WHERE id = child.parent)) found (c0); END $_$;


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
-- Name: count_live(text, bigint); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.count_live(text, bigint) RETURNS SETOF json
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
    BEGIN RETURN QUERY SELECT json_build_array(c0, c1, c2) FROM (SELECT count(*),
    count(*) FILTER (WHERE owner = $1 OR coalesce(owner, $1) IS NULL), (
        SELECT count(*) FROM (SELECT 1 FROM tasks  WHERE expires_at IS NULL AND holder = '' LIMIT $2) AS waiting
    ) FROM (
        SELECT owner FROM tasks  WHERE expires_at IS NULL AND holder IS NULL
        UNION ALL SELECT owner FROM tasks  WHERE expires_at IS NULL AND holder > '' LIMIT $2
    ) AS active) found (c0, c1, c2); END $_$;


--
-- Name: create_in_transaction(jsonb, jsonb, jsonb, jsonb, jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.create_in_transaction(known jsonb, indexed jsonb, in_queue jsonb, records jsonb, outlined jsonb) RETURNS json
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
    new text := indexed ->> 0;
BEGIN
    IF known::integer <> (SELECT format FROM callboard) THEN
        RAISE 'a newer Callboard has upgraded the log. Upgrade this process too';
    END IF;
    INSERT INTO tasks SELECT * FROM task_row(indexed) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'another start has taken this key';
    END IF;
    INSERT INTO queued SELECT new, q ->> 1, q ->> 2, (q -> 3)::bigint, q ->> 4, (q -> 5)::integer
    FROM jsonb_array_elements(in_queue) q WHERE q <> 'null';
    INSERT INTO outlines SELECT new, (o -> 1)::integer, o ->> 2, (o -> 3)::bigint
    FROM jsonb_array_elements(outlined) o;
    WITH added AS (
        INSERT INTO events (task, seq, at, by, kind, data, checksum)
        SELECT new, (e -> 1)::integer, (e -> 2)::float8, e ->> 3, e ->> 4, e ->> 5, (e -> 6)::bigint
        FROM jsonb_array_elements(records) e RETURNING position
    )
    INSERT INTO commits (holder, tasks, positions)  -- under its own id, so every board hears of it
    SELECT new, ARRAY[new], int8range(min(position), max(position), '[]') FROM added;
    RETURN to_json(pg_current_xact_id()::text);
END $$;


--
-- Name: ended_among(jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.ended_among(xids jsonb) RETURNS SETOF json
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
    RETURN QUERY SELECT to_json(xid) FROM unnest(texts(xids)) xid
    WHERE pg_visible_in_snapshot(xid::xid8, pg_current_snapshot());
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

CREATE FUNCTION pinned_log.held_by(text) RETURNS SETOF json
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
    BEGIN RETURN QUERY SELECT json_build_array(c0) FROM (SELECT id FROM tasks  WHERE expires_at IS NULL AND holder = $1) found (c0); END $_$;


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
-- Name: hold_key(text, text, text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.hold_key(name text, owner text, key text) RETURNS json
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
    held integer := coalesce(nullif(current_setting('callboard.keys', true), ''), '0');
BEGIN
    IF held >= 1000 THEN
        RAISE program_limit_exceeded
        USING MESSAGE = 'Callboard takes at most 1,000 starts with a key in one transaction';
    END IF;
    PERFORM set_config('callboard.keys', (held + 1)::text, true);
    PERFORM pg_advisory_xact_lock(lock_of_key(name, owner, key));
    RETURN 'null';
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
-- Name: is_as_found(text, text, text, text, text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.is_as_found(its_owner text, handler text, its_parent text, its_key text, replaced text) RETURNS boolean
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


--
-- Name: key_is_free(text, text, text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.key_is_free(name text, owner text, key text) RETURNS json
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
    RETURN to_json(pg_try_advisory_xact_lock_shared(lock_of_key(name, owner, key)));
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


--
-- Name: lock_of_key(text, text, text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.lock_of_key(name text, owner text, key text) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN hashtextextended((json_build_array(CURRENT_SCHEMA, name, owner, key))::text, (0)::bigint);


--
-- Name: newest_with_key(text, text, text, text, text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.newest_with_key(text, text, text, text, text) RETURNS SETOF json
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
    BEGIN RETURN QUERY SELECT json_build_array(c0) FROM (SELECT id FROM tasks AS task 
    WHERE key IS NOT NULL AND short(key) = short($4) AND short(name) = short($2) AND nullable(owner) = nullable($1)
    AND nullable(key_parent) = nullable($3) AND (
        SELECT id FROM tasks 
        WHERE replaces = task.id AND nullable(key_parent) = nullable($3)
    ) IS NULL ORDER BY nullable(replaces) DESC LIMIT 1) found (c0); END $_$;


--
-- Name: short(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.short(text) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN (length($1) <= 100) THEN $1 ELSE ("left"($1, 100) || encode(sha256(decode(replace($1, '\'::text, '\\'::text), 'escape'::text)), 'hex'::text)) END;


--
-- Name: nullable(text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.nullable(text) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN COALESCE(('='::text || pinned_log.short($1)), ''::text);


--
-- Name: page(text, text, text, text, text, boolean, jsonb, bigint); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.page(text, text, text, text, text, boolean, jsonb, bigint) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pinned_log', 'pg_temp'
    SET plan_cache_mode TO 'force_custom_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET extra_float_digits TO '1'
    AS $_$
    BEGIN RETURN QUERY SELECT json_build_array(c0) FROM (SELECT id FROM tasks WHERE id > $1  AND ($6 IS NULL OR owner IS NULL) AND ($2 IS NULL OR owner IS NOT NULL AND short(owner) = short($2)) AND ($7 IS NULL OR status = ANY (ARRAY(SELECT jsonb_array_elements_text($7)))) AND ($3 IS NULL OR name = $3) AND ($4 IS NULL OR key IS NOT NULL AND short(key) = short($4)) AND ($5 IS NULL OR parent = $5) ORDER BY id LIMIT $8) found (c0); END $_$;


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
-- Name: rebuild_index(text, integer, jsonb, jsonb, jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.rebuild_index(of_task text, newest integer, indexed jsonb, in_queue jsonb, continued jsonb) RETURNS json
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
-- Name: refuse_on_a_standby(); Type: PROCEDURE; Schema: pinned_log; Owner: -
--

CREATE PROCEDURE pinned_log.refuse_on_a_standby()
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'the server has become a standby';
    END IF;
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
    IF EXISTS (
        SELECT FROM gone, LATERAL (SELECT FROM tasks WHERE id = gone.task LIMIT 1) kept
        WHERE (SELECT seq FROM rounds WHERE task = gone.task AND seq > gone.seq LIMIT 1) IS NULL
    ) THEN
        RAISE 'events are deleted only with their whole task or round';
    END IF;
    RETURN NULL;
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
        DELETE FROM outlines WHERE task = ANY (ended);
        DELETE FROM rounds WHERE task = ANY (ended);
        INSERT INTO commits (holder, tasks) VALUES (me, ended);
    END IF;
    RETURN cardinality(ended);
END $$;


--
-- Name: remove_expired(text, double precision, integer); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.remove_expired(me text, moment double precision, room integer) RETURNS json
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
    trimmed integer := trim_rounds(moment, room / 6 + 1);
BEGIN
    FOR expired IN
        SELECT id, seq FROM tasks child WHERE expires_at <= moment AND NOT (
        (SELECT expires_at IS NULL FROM tasks WHERE id = child.parent) IS TRUE AND NOT (
        EXISTS (
            SELECT 1 FROM rounds WHERE task = child.parent AND at > child.updated_at
            AND at <= moment - (child.expires_at - child.updated_at)
        )
        OR (
            SELECT seq > 1 AND at > child.updated_at FROM events WHERE task = child.parent
            ORDER BY seq LIMIT 1
        ) IS TRUE
    )
        OR (
            child.status <> 'completed'
            OR child.parent IS NOT NULL AND child.key IS NOT NULL AND NOT (
        EXISTS (
            SELECT 1 FROM rounds WHERE task = child.parent AND at > child.updated_at
            AND at <= moment - (child.expires_at - child.updated_at)
        )
        OR (
            SELECT seq > 1 AND at > child.updated_at FROM events WHERE task = child.parent
            ORDER BY seq LIMIT 1
        ) IS TRUE
    )
        ) AND EXISTS (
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
    RETURN to_json(trimmed + remove(me, batch));
END $$;


--
-- Name: remove_listed(jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.remove_listed(ids jsonb) RETURNS json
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
-- Name: renew(text, bigint); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.renew(me text, told bigint) RETURNS SETOF json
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
    WHERE id = me AND writes >= told RETURNING steady_since INTO steady;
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
    RETURN NEXT json_build_array(
        extract(epoch FROM clock_timestamp()), extract(epoch FROM shortest),
        extract(epoch FROM pg_postmaster_start_time())
    );
END $$;


--
-- Name: replacing(text, text, text, text, text); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.replacing(text, text, text, text, text) RETURNS SETOF json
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
    BEGIN RETURN QUERY SELECT json_build_array(c0) FROM (SELECT id FROM tasks 
    WHERE replaces = $5 AND nullable(key) = nullable($4) AND short(name) = short($2) AND nullable(owner) = nullable($1)
    AND nullable(key_parent) = nullable($3)) found (c0); END $_$;


--
-- Name: settle(text, bigint, bigint); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.settle(me text, next_epoch bigint, told bigint) RETURNS SETOF json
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
    RETURN QUERY UPDATE holders SET epoch = greatest(epoch, next_epoch), writes = told + 1
    WHERE id = me AND writes >= told RETURNING to_json(epoch);
END $$;


--
-- Name: take_lease(text, double precision, integer); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.take_lease(me text, seconds double precision, known integer DEFAULT 2) RETURNS SETOF json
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
    IF known <> (SELECT format FROM callboard) THEN
        RAISE 'a newer Callboard has upgraded it. Upgrade this process too';
    END IF;
    INSERT INTO holders
    VALUES (me, 0, make_interval(secs => seconds), clock_timestamp(), clock_timestamp());
    RETURN QUERY SELECT renew(me, 0);
END $$;


--
-- Name: task_row(jsonb); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.task_row(t jsonb) RETURNS TABLE(id text, name text, owner text, parent text, key text, created_at double precision, updated_at double precision, seq integer, status text, holder text, cancelling integer, due_at double precision, expires_at double precision, key_parent text, replaces text)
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
     (t ->> 14);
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
-- Name: this_database(); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.this_database() RETURNS json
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
    RETURN json_build_array(extract(epoch FROM pg_postmaster_start_time()), current_database());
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
-- Name: trim_rounds(double precision, integer); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.trim_rounds(moment double precision, most integer) RETURNS integer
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


--
-- Name: work(double precision, jsonb, bigint); Type: FUNCTION; Schema: pinned_log; Owner: -
--

CREATE FUNCTION pinned_log.work(double precision, jsonb, bigint) RETURNS SETOF json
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
    BEGIN RETURN QUERY SELECT json_build_array(c0, c1, c2) FROM (WITH RECURSIVE seen (holder) AS (
        SELECT (SELECT holder FROM tasks  WHERE expires_at IS NULL AND holder > '' ORDER BY holder LIMIT 1)
        UNION ALL
        SELECT (SELECT holder FROM tasks  WHERE expires_at IS NULL AND holder > seen.holder ORDER BY holder LIMIT 1)
        FROM seen WHERE holder IS NOT NULL
    )
    SELECT 'holders', 0, holder FROM seen WHERE holder IS NOT NULL
    UNION ALL SELECT 'unheld', 0, id FROM (
        SELECT id FROM tasks  WHERE expires_at IS NULL AND holder IS NULL AND name = ANY (ARRAY(SELECT jsonb_array_elements_text($2))) ORDER BY holder, id LIMIT $3
    ) AS unheld
    UNION ALL SELECT 'due', due_at, id FROM (
        SELECT due_at, id FROM tasks WHERE due_at <= $1 ORDER BY due_at, id LIMIT $3
    ) AS due
    UNION ALL SELECT 'next', due_at, id FROM (
        SELECT due_at, id FROM tasks WHERE due_at > $1 ORDER BY due_at LIMIT 1
    ) AS next) found (c0, c1, c2); END $_$;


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
    id text NOT NULL COLLATE pg_catalog."C",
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
    steady_since timestamp with time zone NOT NULL,
    writes bigint DEFAULT 0 NOT NULL
);


--
-- Name: outlines; Type: TABLE; Schema: pinned_log; Owner: -
--

CREATE TABLE pinned_log.outlines (
    task text NOT NULL COLLATE pg_catalog."C",
    seq integer NOT NULL,
    data text NOT NULL,
    checksum bigint NOT NULL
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
-- Name: rounds; Type: TABLE; Schema: pinned_log; Owner: -
--

CREATE TABLE pinned_log.rounds (
    task text NOT NULL COLLATE pg_catalog."C",
    seq integer NOT NULL,
    at double precision NOT NULL,
    expires_at double precision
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
    key_parent text COLLATE pg_catalog."C",
    replaces text COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02');


--
-- Data for Name: callboard; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.callboard VALUES (3, '\xff1dadb09a9fd328def2ba65569867e0991536c4c359e8a27ba7b4c61361e216', 1, '2026-12-30 11:21:56.632158+00', '816:816:');


--
-- Data for Name: commits; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.commits VALUES ('850', '10170-856d4faa8cb2', '{663d81d8b2b116cbc5f632404461fc289d4538a3168e1}', '[1,3)');
INSERT INTO pinned_log.commits VALUES ('851', '10170-856d4faa8cb2', '{663d81d8b2b116cbc5f632404461fc289d4538a3168e1}', '[3,4)');
INSERT INTO pinned_log.commits VALUES ('852', '10170-856d4faa8cb2', '{663d81d8bf111c7c25bf97b1a612d7c3b5b2b695e09ba}', '[4,6)');
INSERT INTO pinned_log.commits VALUES ('853', '10170-856d4faa8cb2', '{663d81d8bf111c7c25bf97b1a612d7c3b5b2b695e09ba}', '[6,7)');
INSERT INTO pinned_log.commits VALUES ('854', '10170-856d4faa8cb2', '{663d81d8cb6757b77d173bb8b3edb294a7eed7508d2d9}', '[7,9)');
INSERT INTO pinned_log.commits VALUES ('855', '10170-856d4faa8cb2', '{663d81d8cb6757b77d173bb8b3edb294a7eed7508d2d9}', '[9,10)');
INSERT INTO pinned_log.commits VALUES ('857', '10170-856d4faa8cb2', '{663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079}', '[10,12)');
INSERT INTO pinned_log.commits VALUES ('858', '10170-856d4faa8cb2', '{663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079}', '[12,13)');
INSERT INTO pinned_log.commits VALUES ('860', '10170-856d4faa8cb2', '{663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079}', '[13,14)');
INSERT INTO pinned_log.commits VALUES ('861', '10170-856d4faa8cb2', '{663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079}', '[14,15)');
INSERT INTO pinned_log.commits VALUES ('862', '10170-856d4faa8cb2', '{663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e}', '[15,17)');
INSERT INTO pinned_log.commits VALUES ('863', '10170-856d4faa8cb2', '{663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e}', '[17,18)');
INSERT INTO pinned_log.commits VALUES ('864', '10170-856d4faa8cb2', '{663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e}', '[18,19)');
INSERT INTO pinned_log.commits VALUES ('865', '10170-856d4faa8cb2', '{663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e}', '[19,20)');
INSERT INTO pinned_log.commits VALUES ('866', '10170-856d4faa8cb2', '{663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e}', '[20,21)');
INSERT INTO pinned_log.commits VALUES ('867', '10170-856d4faa8cb2', '{663d81d906c2d2ee38f51ade265e2d842817b641bb097}', '[21,23)');
INSERT INTO pinned_log.commits VALUES ('868', '10170-856d4faa8cb2', '{663d81d906c2d2ee38f51ade265e2d842817b641bb097}', '[23,24)');
INSERT INTO pinned_log.commits VALUES ('869', '10170-856d4faa8cb2', '{663d81d906c2d2ee38f51ade265e2d842817b641bb097}', '[24,25)');
INSERT INTO pinned_log.commits VALUES ('870', '10170-856d4faa8cb2', '{663d81d906c2d2ee38f51ade265e2d842817b641bb097}', '[25,26)');
INSERT INTO pinned_log.commits VALUES ('872', '10170-856d4faa8cb2', '{663d81d906c2d2ee38f51ade265e2d842817b641bb097}', '[26,28)');
INSERT INTO pinned_log.commits VALUES ('874', '10170-856d4faa8cb2', '{663d81d906c2d2ee38f51ade265e2d842817b641bb097}', '[28,29)');
INSERT INTO pinned_log.commits VALUES ('875', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[29,31)');
INSERT INTO pinned_log.commits VALUES ('876', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[31,32)');
INSERT INTO pinned_log.commits VALUES ('879', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[32,34)');
INSERT INTO pinned_log.commits VALUES ('882', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[34,37)');
INSERT INTO pinned_log.commits VALUES ('885', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[37,38)');
INSERT INTO pinned_log.commits VALUES ('886', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[38,39)');
INSERT INTO pinned_log.commits VALUES ('888', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[39,41)');
INSERT INTO pinned_log.commits VALUES ('890', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[41,42)');
INSERT INTO pinned_log.commits VALUES ('891', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[42,43)');
INSERT INTO pinned_log.commits VALUES ('892', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[43,44)');
INSERT INTO pinned_log.commits VALUES ('893', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[44,46)');
INSERT INTO pinned_log.commits VALUES ('894', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[46,47)');
INSERT INTO pinned_log.commits VALUES ('895', '10170-856d4faa8cb2', '{663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba}', '[47,48)');
INSERT INTO pinned_log.commits VALUES ('896', '10170-856d4faa8cb2', '{663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b}', '[48,50)');
INSERT INTO pinned_log.commits VALUES ('897', '10170-856d4faa8cb2', '{663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b}', '[50,51)');
INSERT INTO pinned_log.commits VALUES ('898', '10170-856d4faa8cb2', '{663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b}', '[51,53)');
INSERT INTO pinned_log.commits VALUES ('900', '10170-856d4faa8cb2', '{663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b}', '[53,54)');
INSERT INTO pinned_log.commits VALUES ('902', '10170-856d4faa8cb2', '{663d81da1b7914d9775811aa73795bff6fba7cb193d44}', '[54,56)');
INSERT INTO pinned_log.commits VALUES ('903', '10170-856d4faa8cb2', '{663d81da1b7914d9775811aa73795bff6fba7cb193d44}', '[56,57)');
INSERT INTO pinned_log.commits VALUES ('904', '10170-856d4faa8cb2', '{663d81da1b7914d9775811aa73795bff6fba7cb193d44}', '[57,58)');
INSERT INTO pinned_log.commits VALUES ('905', '10170-856d4faa8cb2', '{663d81da1b7914d9775811aa73795bff6fba7cb193d44}', '[58,59)');
INSERT INTO pinned_log.commits VALUES ('914', '10170-856d4faa8cb2', '{663d81da1b7914d9775811aa73795bff6fba7cb193d44}', '[59,60)');
INSERT INTO pinned_log.commits VALUES ('915', '10170-856d4faa8cb2', '{663d81da1b7914d9775811aa73795bff6fba7cb193d44}', '[60,61)');
INSERT INTO pinned_log.commits VALUES ('916', '10170-856d4faa8cb2', '{663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510}', '[61,63)');
INSERT INTO pinned_log.commits VALUES ('917', '10170-856d4faa8cb2', '{663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510}', '[63,64)');
INSERT INTO pinned_log.commits VALUES ('918', '10170-856d4faa8cb2', '{663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510}', '[64,65)');
INSERT INTO pinned_log.commits VALUES ('919', '10170-856d4faa8cb2', '{663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510}', '[65,66)');
INSERT INTO pinned_log.commits VALUES ('920', '10170-856d4faa8cb2', '{663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510}', '[66,67)');
INSERT INTO pinned_log.commits VALUES ('922', '10170-856d4faa8cb2', '{663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510}', '[67,68)');
INSERT INTO pinned_log.commits VALUES ('925', '10170-856d4faa8cb2', '{663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510}', '[68,69)');
INSERT INTO pinned_log.commits VALUES ('927', '10170-856d4faa8cb2', '{663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510}', '[69,70)');
INSERT INTO pinned_log.commits VALUES ('929', '10170-856d4faa8cb2', '{663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510}', '[70,71)');
INSERT INTO pinned_log.commits VALUES ('932', '10170-856d4faa8cb2', '{663d81db21ba91f1a3e14e3453077f23a277398813e04}', '[71,73)');
INSERT INTO pinned_log.commits VALUES ('933', '10170-856d4faa8cb2', '{663d81db21ba91f1a3e14e3453077f23a277398813e04}', '[73,76)');
INSERT INTO pinned_log.commits VALUES ('934', '10170-856d4faa8cb2', '{663d81db21ba91f1a3e14e3453077f23a277398813e04}', '[76,77)');
INSERT INTO pinned_log.commits VALUES ('935', '10170-856d4faa8cb2', '{663d81db21ba91f1a3e14e3453077f23a277398813e04}', '[77,78)');
INSERT INTO pinned_log.commits VALUES ('936', '10170-856d4faa8cb2', '{663d81db21ba91f1a3e14e3453077f23a277398813e04}', '[78,79)');
INSERT INTO pinned_log.commits VALUES ('937', '10170-856d4faa8cb2', '{663d81db21ba91f1a3e14e3453077f23a277398813e04}', '[79,80)');
INSERT INTO pinned_log.commits VALUES ('938', '10170-856d4faa8cb2', '{663d81db21ba91f1a3e14e3453077f23a277398813e04}', '[80,81)');
INSERT INTO pinned_log.commits VALUES ('939', '10170-856d4faa8cb2', '{663d81db21ba91f1a3e14e3453077f23a277398813e04}', '[81,82)');
INSERT INTO pinned_log.commits VALUES ('940', '10170-856d4faa8cb2', '{663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459}', '[82,84)');
INSERT INTO pinned_log.commits VALUES ('941', '10170-856d4faa8cb2', '{663d81db3f425f759a5819cb10826a72d56c2097b962b}', '[84,86)');
INSERT INTO pinned_log.commits VALUES ('942', '10170-856d4faa8cb2', '{663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459}', '[86,87)');
INSERT INTO pinned_log.commits VALUES ('943', '10170-856d4faa8cb2', '{663d81db40d623e277edc9d8e75117bef46b42f4f3e47,663d81db3f425f759a5819cb10826a72d56c2097b962b}', '[87,90)');
INSERT INTO pinned_log.commits VALUES ('944', '10170-856d4faa8cb2', '{663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459,663d81db3f425f759a5819cb10826a72d56c2097b962b}', '[90,92)');
INSERT INTO pinned_log.commits VALUES ('945', '10170-856d4faa8cb2', '{663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459,663d81db40d623e277edc9d8e75117bef46b42f4f3e47}', '[92,94)');
INSERT INTO pinned_log.commits VALUES ('947', '10170-856d4faa8cb2', '{663d81db40d623e277edc9d8e75117bef46b42f4f3e47}', '[94,95)');
INSERT INTO pinned_log.commits VALUES ('949', '10170-856d4faa8cb2', '{663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521}', '[95,97)');
INSERT INTO pinned_log.commits VALUES ('951', '10170-856d4faa8cb2', '{663d81db4f1f98893f2c139c832789a7845725b3fdd8f}', '[97,99)');
INSERT INTO pinned_log.commits VALUES ('952', '10170-856d4faa8cb2', '{663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521}', '[99,100)');
INSERT INTO pinned_log.commits VALUES ('953', '10170-856d4faa8cb2', '{663d81db4f1f98893f2c139c832789a7845725b3fdd8f}', '[100,101)');
INSERT INTO pinned_log.commits VALUES ('954', '10170-856d4faa8cb2', '{663d81db4f1f98893f2c139c832789a7845725b3fdd8f}', '[101,102)');
INSERT INTO pinned_log.commits VALUES ('955', '10170-856d4faa8cb2', '{663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521}', '[102,103)');
INSERT INTO pinned_log.commits VALUES ('957', '10170-856d4faa8cb2', '{663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51,663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459}', '[103,106)');
INSERT INTO pinned_log.commits VALUES ('958', '10170-856d4faa8cb2', '{663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521}', '[106,107)');
INSERT INTO pinned_log.commits VALUES ('959', '10170-856d4faa8cb2', '{663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51}', '[107,108)');
INSERT INTO pinned_log.commits VALUES ('960', '10170-856d4faa8cb2', '{663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51}', '[108,109)');
INSERT INTO pinned_log.commits VALUES ('961', '10170-856d4faa8cb2', '{663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753}', '[109,111)');
INSERT INTO pinned_log.commits VALUES ('962', '10170-856d4faa8cb2', '{663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753}', '[111,112)');
INSERT INTO pinned_log.commits VALUES ('963', '10170-856d4faa8cb2', '{663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753}', '[112,113)');
INSERT INTO pinned_log.commits VALUES ('965', '10170-856d4faa8cb2', '{663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521}', '[113,114)');
INSERT INTO pinned_log.commits VALUES ('967', '10170-856d4faa8cb2', '{663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753}', '[114,115)');
INSERT INTO pinned_log.commits VALUES ('968', '10170-856d4faa8cb2', '{663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa}', '[115,117)');
INSERT INTO pinned_log.commits VALUES ('969', '10170-856d4faa8cb2', '{663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753}', '[117,119)');
INSERT INTO pinned_log.commits VALUES ('970', '10170-856d4faa8cb2', '{663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa}', '[119,120)');
INSERT INTO pinned_log.commits VALUES ('971', '10170-856d4faa8cb2', '{663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa}', '[120,121)');
INSERT INTO pinned_log.commits VALUES ('973', '10170-856d4faa8cb2', '{663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753}', '[121,123)');
INSERT INTO pinned_log.commits VALUES ('974', '10170-856d4faa8cb2', '{663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753}', '[123,124)');
INSERT INTO pinned_log.commits VALUES ('975', '10170-856d4faa8cb2', '{663d81db9a8f361289c951d5aa5bfc3f725803a597512}', '[124,126)');
INSERT INTO pinned_log.commits VALUES ('976', '10170-856d4faa8cb2', '{663d81db9a8f361289c951d5aa5bfc3f725803a597512}', '[126,127)');
INSERT INTO pinned_log.commits VALUES ('977', '10170-856d4faa8cb2', '{663d81db9a8f361289c951d5aa5bfc3f725803a597512}', '[127,128)');
INSERT INTO pinned_log.commits VALUES ('978', '10170-856d4faa8cb2', '{663d81db9a8f361289c951d5aa5bfc3f725803a597512}', '[128,129)');
INSERT INTO pinned_log.commits VALUES ('979', '10170-856d4faa8cb2', '{663d81dba32125ab455a0ab525e3b183031a708b1e4ac}', '[129,131)');
INSERT INTO pinned_log.commits VALUES ('980', '10170-856d4faa8cb2', '{663d81dba32125ab455a0ab525e3b183031a708b1e4ac}', '[131,132)');
INSERT INTO pinned_log.commits VALUES ('981', '10170-856d4faa8cb2', '{663d81dba32125ab455a0ab525e3b183031a708b1e4ac}', '[132,133)');
INSERT INTO pinned_log.commits VALUES ('982', '10170-856d4faa8cb2', '{663d81dba32125ab455a0ab525e3b183031a708b1e4ac}', '[133,134)');
INSERT INTO pinned_log.commits VALUES ('983', '10170-856d4faa8cb2', '{663d81dbb297aededb5d660b4419d17a737c08e54356a}', '[134,135)');
INSERT INTO pinned_log.commits VALUES ('987', '10170-856d4faa8cb2', '{663d81dbb297aededb5d660b4419d17a737c08e54356a}', '[135,137)');
INSERT INTO pinned_log.commits VALUES ('988', '10170-856d4faa8cb2', '{663d81dbb297aededb5d660b4419d17a737c08e54356a}', '[137,138)');
INSERT INTO pinned_log.commits VALUES ('989', '10170-856d4faa8cb2', '{663d81dbc30db24ab8cd7ba2b2f2d02653f28a2113ab7}', '[138,139)');
INSERT INTO pinned_log.commits VALUES ('991', '10170-856d4faa8cb2', '{663d81dbc542d1a20ef535bc4620a2d78d1fd13d2b248}', '[139,140)');
INSERT INTO pinned_log.commits VALUES ('993', '10170-856d4faa8cb2', '{663d81dbc885acf2a783831f1d12cbf8aafc1c256064e}', '[140,141)');
INSERT INTO pinned_log.commits VALUES ('995', '10170-856d4faa8cb2', '{663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2}', '[141,143)');
INSERT INTO pinned_log.commits VALUES ('996', '10170-856d4faa8cb2', '{663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2}', '[143,144)');
INSERT INTO pinned_log.commits VALUES ('997', '10170-856d4faa8cb2', '{663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2}', '[144,146)');
INSERT INTO pinned_log.commits VALUES ('998', '10170-856d4faa8cb2', '{663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2}', '[146,148)');
INSERT INTO pinned_log.commits VALUES ('999', '10170-856d4faa8cb2', '{663d81dbd158d11047f35c3bd48d2a3b823d6971985d7}', '[148,150)');
INSERT INTO pinned_log.commits VALUES ('1000', '10170-856d4faa8cb2', '{663d81dbd158d11047f35c3bd48d2a3b823d6971985d7}', '[150,152)');
INSERT INTO pinned_log.commits VALUES ('1001', '10170-856d4faa8cb2', '{663d81dbd158d11047f35c3bd48d2a3b823d6971985d7}', '[152,153)');
INSERT INTO pinned_log.commits VALUES ('1002', '10170-856d4faa8cb2', '{663d81dbd158d11047f35c3bd48d2a3b823d6971985d7}', '[153,154)');
INSERT INTO pinned_log.commits VALUES ('1003', '10170-856d4faa8cb2', '{663d81dbd158d11047f35c3bd48d2a3b823d6971985d7}', '[154,156)');
INSERT INTO pinned_log.commits VALUES ('1004', '10170-856d4faa8cb2', '{663d81dbde61286f814f0e4d9e27474285745386c8cf8}', '[156,158)');
INSERT INTO pinned_log.commits VALUES ('1005', '10170-856d4faa8cb2', '{663d81dbde61286f814f0e4d9e27474285745386c8cf8}', '[158,159)');
INSERT INTO pinned_log.commits VALUES ('1006', '10170-856d4faa8cb2', '{663d81dbde61286f814f0e4d9e27474285745386c8cf8}', '[159,160)');
INSERT INTO pinned_log.commits VALUES ('1007', '10170-856d4faa8cb2', '{663d81dbde61286f814f0e4d9e27474285745386c8cf8}', '[160,161)');
INSERT INTO pinned_log.commits VALUES ('1008', '10170-856d4faa8cb2', '{663d81dbde61286f814f0e4d9e27474285745386c8cf8}', '[161,162)');
INSERT INTO pinned_log.commits VALUES ('1009', '10170-856d4faa8cb2', '{663d81dbde61286f814f0e4d9e27474285745386c8cf8}', '[162,163)');
INSERT INTO pinned_log.commits VALUES ('1012', '10170-856d4faa8cb2', '{663d81dbf010c79557e57ca3ebab2be7a79bf97c506bd}', '[163,165)');
INSERT INTO pinned_log.commits VALUES ('1013', '10170-856d4faa8cb2', '{663d81dbf010c79557e57ca3ebab2be7a79bf97c506bd}', '[165,166)');
INSERT INTO pinned_log.commits VALUES ('1014', '10170-856d4faa8cb2', '{663d81dbf010c79557e57ca3ebab2be7a79bf97c506bd}', '[166,167)');
INSERT INTO pinned_log.commits VALUES ('1015', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[167,169)');
INSERT INTO pinned_log.commits VALUES ('1016', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[169,170)');
INSERT INTO pinned_log.commits VALUES ('1017', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[170,172)');
INSERT INTO pinned_log.commits VALUES ('1018', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[172,173)');
INSERT INTO pinned_log.commits VALUES ('1019', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[173,174)');
INSERT INTO pinned_log.commits VALUES ('1020', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[174,175)');
INSERT INTO pinned_log.commits VALUES ('1021', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[175,176)');
INSERT INTO pinned_log.commits VALUES ('1022', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[176,177)');
INSERT INTO pinned_log.commits VALUES ('1023', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[177,178)');
INSERT INTO pinned_log.commits VALUES ('1024', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[178,179)');
INSERT INTO pinned_log.commits VALUES ('1025', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[179,180)');
INSERT INTO pinned_log.commits VALUES ('1026', '10170-856d4faa8cb2', '{663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5}', '[180,181)');
INSERT INTO pinned_log.commits VALUES ('1027', '10170-856d4faa8cb2', '{663d81dc1334cf004189d843d16bfb366b3942701f6d0}', '[181,183)');
INSERT INTO pinned_log.commits VALUES ('1028', '10170-856d4faa8cb2', '{663d81dc1334cf004189d843d16bfb366b3942701f6d0}', '[183,184)');
INSERT INTO pinned_log.commits VALUES ('1029', '10170-856d4faa8cb2', '{663d81dc1334cf004189d843d16bfb366b3942701f6d0}', '[184,185)');
INSERT INTO pinned_log.commits VALUES ('1030', '10170-856d4faa8cb2', '{663d81dc1334cf004189d843d16bfb366b3942701f6d0}', '[185,186)');
INSERT INTO pinned_log.commits VALUES ('1033', '10170-856d4faa8cb2', '{663d81dc1e67796ac577d21a49b402dcae7fe9db6374a}', '[186,187)');
INSERT INTO pinned_log.commits VALUES ('1035', '10170-856d4faa8cb2', '{663d81dc1f682f691fced4d552951bedd1432ed56e182}', '[187,189)');
INSERT INTO pinned_log.commits VALUES ('1036', '10170-856d4faa8cb2', '{663d81dc1f682f691fced4d552951bedd1432ed56e182}', '[189,190)');


--
-- Data for Name: cursors; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.cursors VALUES ('queues:declared', 'queues:declared', 1, '{"unload":["dock"]}');
INSERT INTO pinned_log.cursors VALUES ('schedule:stocktake', 'schedule:stocktake', 2, '{"handler":"stocktake","cron":"* * * * *","timezone":"UTC","since":1798629720.0,"next":1798629780.0,"last":1798629720.0,"task":"663d81d8b2b116cbc5f632404461fc289d4538a3168e1","paused":false,"steered":null,"spec":{"kind":"created","name":"stocktake","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"format":3}}');
INSERT INTO pinned_log.cursors VALUES ('queue:dock', 'queue:dock', 1, '{"turns":{"0":""},"concurrency":1}');


--
-- Data for Name: events; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (1, '663d81d8b2b116cbc5f632404461fc289d4538a3168e1', 1, 1798629720.0100555, 'board', 'created', '{"kind":"created","name":"stocktake","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"holder":"10170-856d4faa8cb2","format":3}', 1053423375);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (2, '663d81d8b2b116cbc5f632404461fc289d4538a3168e1', 2, 1798629720.0100555, 'board', 'started', '{"kind":"started","attempt":1}', 1217583713);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (3, '663d81d8b2b116cbc5f632404461fc289d4538a3168e1', 3, 1798629720.0325162, 'handler', 'completed', '{"kind":"completed","result":"counted"}', 1078297025);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (4, '663d81d8bf111c7c25bf97b1a612d7c3b5b2b695e09ba', 1, 1798629720.0604331, 'operator', 'created', '{"kind":"created","name":"mid_step","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"mid_step","holder":"10170-856d4faa8cb2","format":3}', 4141872385);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (5, '663d81d8bf111c7c25bf97b1a612d7c3b5b2b695e09ba', 2, 1798629720.0604331, 'operator', 'started', '{"kind":"started","attempt":1}', 4092724868);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (6, '663d81d8bf111c7c25bf97b1a612d7c3b5b2b695e09ba', 3, 1798629720.0930526, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"pick","result":"pick","began_at":1798629720.0926244}', 2997366915);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (7, '663d81d8cb6757b77d173bb8b3edb294a7eed7508d2d9', 1, 1798629720.1109633, 'operator', 'created', '{"kind":"created","name":"mid_once","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"mid_once","holder":"10170-856d4faa8cb2","format":3}', 301562977);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (8, '663d81d8cb6757b77d173bb8b3edb294a7eed7508d2d9', 2, 1798629720.1109633, 'operator', 'started', '{"kind":"started","attempt":1}', 3624169402);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (9, '663d81d8cb6757b77d173bb8b3edb294a7eed7508d2d9', 3, 1798629720.1328385, 'handler', 'step_begun', '{"kind":"step_begun","name":"pay"}', 3496811268);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (10, '663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079', 1, 1798629720.1713765, 'operator', 'created', '{"kind":"created","name":"asleep","arguments":{"seconds":1576800000.0},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"hibernating","holder":"10170-856d4faa8cb2","format":3}', 877085085);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (11, '663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079', 2, 1798629720.1713765, 'operator', 'started', '{"kind":"started","attempt":1}', 3320181586);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (12, '663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079', 3, 1798629720.1878242, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"before","result":"before","began_at":1798629720.1868045}', 2076038284);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (13, '663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079', 4, 1798629720.1986704, 'handler', 'status_set', '{"kind":"status_set","message":"resting"}', 2541812708);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (14, '663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079', 5, 1798629720.2106688, 'handler', 'sleep_begun', '{"kind":"sleep_begun","name":"rest","until":3375429720.210511}', 1838293623);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (15, '663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e', 1, 1798629720.2467785, 'client', 'created', '{"kind":"created","name":"asking","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"owner":"ann","key":"asking","holder":"10170-856d4faa8cb2","format":3}', 2612353475);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (16, '663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e', 2, 1798629720.2467785, 'client', 'started', '{"kind":"started","attempt":1}', 212080425);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (17, '663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e', 3, 1798629720.2668762, 'handler', 'asked', '{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"How many?","requestedSchema":{"type":"object","properties":{"value":{"type":"integer"}},"required":["value"]}}}},"message":"How many?","after":""}', 3214423511);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (18, '663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e', 4, 1798629720.3328152, 'operator', 'answered', '{"kind":"answered","responses":{"q1":{"action":"accept","content":{"value":4}}}}', 1410683283);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (19, '663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e', 5, 1798629720.343601, 'handler', 'asked', '{"kind":"asked","requests":{"left":{"method":"elicitation/create","params":{"mode":"form","message":"Left?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}},"right":{"method":"elicitation/create","params":{"mode":"form","message":"Right?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}}}', 200244216);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (20, '663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e', 6, 1798629720.3495314, 'operator', 'answered', '{"kind":"answered","responses":{"left":{"action":"accept","content":{"value":false}}}}', 4192499439);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (21, '663d81d906c2d2ee38f51ade265e2d842817b641bb097', 1, 1798629720.3540576, 'operator', 'created', '{"kind":"created","name":"listening","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"listening","holder":"10170-856d4faa8cb2","format":3}', 1930142159);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (22, '663d81d906c2d2ee38f51ade265e2d842817b641bb097', 2, 1798629720.3540576, 'operator', 'started', '{"kind":"started","attempt":1}', 2985167547);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (23, '663d81d906c2d2ee38f51ade265e2d842817b641bb097', 3, 1798629720.3591666, 'handler', 'waiting', '{"kind":"waiting","call":["message",["note"],1],"message":"Waiting for the message ''note''."}', 486471697);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (24, '663d81d906c2d2ee38f51ade265e2d842817b641bb097', 4, 1798629720.3639078, 'the yard', 'sent', '{"kind":"sent","name":"note","value":1,"key":"note 1"}', 1910167080);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (25, '663d81d906c2d2ee38f51ade265e2d842817b641bb097', 5, 1798629720.380095, 'handler', 'received', '{"kind":"received","call":["message",["note"],1],"name":"note"}', 1286220209);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (26, '663d81d906c2d2ee38f51ade265e2d842817b641bb097', 6, 1798629720.3888412, 'the yard', 'sent', '{"kind":"sent","name":"note","value":2,"key":"note 2"}', 806796633);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (27, '663d81d906c2d2ee38f51ade265e2d842817b641bb097', 7, 1798629720.3888412, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 1370870936);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (28, '663d81d906c2d2ee38f51ade265e2d842817b641bb097', 8, 1798629720.404979, 'the yard', 'sent', '{"kind":"sent","name":"note","value":3,"key":"note 3"}', 3033246123);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (29, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 1, 1798629720.4338949, 'operator', 'created', '{"kind":"created","name":"gave_up","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"gave_up","holder":"10170-856d4faa8cb2","format":3}', 4258358569);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (30, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 2, 1798629720.4338949, 'operator', 'started', '{"kind":"started","attempt":1}', 3987946964);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (31, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 3, 1798629720.4431944, 'handler', 'waiting', '{"kind":"waiting","call":["message",["late"],1],"message":"Waiting for the message ''late''."}', 1353715999);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (32, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 4, 1798629720.645327, 'handler', 'gave_up', '{"kind":"gave_up","call":["message",["late"],1],"waited":0.20162344300115365,"after":0}', 4067979928);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (33, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 5, 1798629720.645327, 'handler', 'asked', '{"kind":"asked","requests":{"anyone":{"method":"elicitation/create","params":{"mode":"form","message":"Anyone?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Anyone?"}', 3116753648);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (34, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 6, 1798629720.8457618, 'handler', 'withdrawn', '{"kind":"withdrawn","keys":["anyone"],"reason":"given_up"}', 2112184565);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (35, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 7, 1798629720.8457618, 'handler', 'gave_up', '{"kind":"gave_up","call":["question",["anyone"],0],"waited":0.40264522500001476,"after":0}', 3178677449);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (36, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 8, 1798629720.8457618, 'handler', 'sleep_begun', '{"kind":"sleep_begun","name":"long","until":1798633320.8456037}', 3727064683);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (37, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 9, 1798629721.0465455, 'handler', 'gave_up', '{"kind":"gave_up","call":["sleep",["long"],0],"waited":0.6035031370010984,"after":0}', 2256319735);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (38, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 10, 1798629721.0687091, 'handler', 'step_begun', '{"kind":"step_begun","name":"slow","once":false}', 2239966009);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (39, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 11, 1798629721.247409, 'handler', 'gave_up', '{"kind":"gave_up","call":["step",["slow"],0],"waited":0.8041969849982706,"after":0}', 3037283335);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (40, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 12, 1798629721.247409, 'handler', 'waiting', '{"kind":"waiting","call":["message",["never"],1],"message":"Waiting for the message ''never''.","deadline":1798629721.2972567}', 108490016);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (41, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 13, 1798629721.298594, 'handler', 'received', '{"kind":"received","call":["message",["never"],1],"name":"never","deadline":1798629721.2972567,"missed":true}', 2103066316);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (42, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 14, 1798629721.3042505, 'handler', 'asked', '{"kind":"asked","requests":{"there":{"method":"elicitation/create","params":{"mode":"form","message":"Still there?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Still there?","deadline":1798629721.3542504}', 1994684768);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (43, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 15, 1798629721.3571682, 'board', 'withdrawn', '{"kind":"withdrawn","keys":["there"],"reason":"timeout"}', 301337287);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (44, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 16, 1798629721.3698602, 'handler', 'kept', '{"kind":"kept","calls":[["message",["late"],1],["question",["anyone"],0],["sleep",["long"],0],["step",["slow"],0],["message",["never"],1],["question",["there"],0]],"by":["step",["move on"],0]}', 3672283538);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (45, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 17, 1798629721.3698602, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"move on","result":"move on","began_at":1798629721.3697042}', 3013215449);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (46, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 18, 1798629721.380965, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 3825646969);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (47, '663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 19, 1798629721.4136226, 'operator', 'sent', '{"kind":"sent","name":"late","value":"too late"}', 3932666162);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (48, '663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b', 1, 1798629721.428714, 'operator', 'created', '{"kind":"created","name":"fallback","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"fallback","holder":"10170-856d4faa8cb2","format":3}', 2709534868);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (49, '663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b', 2, 1798629721.428714, 'operator', 'started', '{"kind":"started","attempt":1}', 2354402816);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (50, '663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b', 3, 1798629721.4394946, 'handler', 'step_failed', '{"kind":"step_failed","name":"own stock","error":{"type":"tests.format.depot.OutOfStock","message":"(''own stock'', 3)","classes":["tests.format.depot:OutOfStock","builtins:Exception"],"args":[{"json":"own stock"},{"json":3}],"traceback":"Traceback (most recent call last):\ntests.format.depot.OutOfStock: (''own stock'', 3)\n"},"began_at":1798629721.4368365,"earlier":0}', 3680428603);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (51, '663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b', 4, 1798629721.4488847, 'handler', 'kept', '{"kind":"kept","calls":[["step",["own stock"],0]],"by":["step",["supplier"],0]}', 849544357);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (52, '663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b', 5, 1798629721.4488847, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"supplier","result":"supplier","began_at":1798629721.4487143}', 2945062568);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (53, '663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b', 6, 1798629721.4692695, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 3285194168);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (54, '663d81da1b7914d9775811aa73795bff6fba7cb193d44', 1, 1798629721.487752, 'operator', 'created', '{"kind":"created","name":"second_attempt","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"retries":3,"key":"second_attempt","holder":"10170-856d4faa8cb2","format":3}', 1487201696);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (55, '663d81da1b7914d9775811aa73795bff6fba7cb193d44', 2, 1798629721.487752, 'operator', 'started', '{"kind":"started","attempt":1}', 4245367277);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (56, '663d81da1b7914d9775811aa73795bff6fba7cb193d44', 3, 1798629721.503622, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"weigh","result":"weigh","began_at":1798629721.5034766}', 544790702);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (57, '663d81da1b7914d9775811aa73795bff6fba7cb193d44', 4, 1798629721.5082066, 'handler', 'step_failed', '{"kind":"step_failed","name":"stamp","error":{"type":"tests.format.depot.OutOfStock","message":"(''stamp'', 3)","classes":["tests.format.depot:OutOfStock","builtins:Exception"],"args":[{"json":"stamp"},{"json":3}],"traceback":"Traceback (most recent call last):\ntests.format.depot.OutOfStock: (''stamp'', 3)\n"},"began_at":1798629721.5076377,"earlier":0}', 1881042234);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (58, '663d81da1b7914d9775811aa73795bff6fba7cb193d44', 5, 1798629721.5155559, 'handler', 'attempt_failed', '{"kind":"attempt_failed","traceback":"Traceback (most recent call last):\ntests.format.depot.OutOfStock: (''stamp'', 3)\n","not_before":1798629722.4135509,"forgets":[["step",["stamp"],0]]}', 1883809236);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (59, '663d81da1b7914d9775811aa73795bff6fba7cb193d44', 6, 1798629722.4155815, 'board', 'started', '{"kind":"started","attempt":2}', 938898394);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (60, '663d81da1b7914d9775811aa73795bff6fba7cb193d44', 7, 1798629722.4309082, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 3017334158);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (61, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 1, 1798629722.4704583, 'operator', 'created', '{"kind":"created","name":"unwinding","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":3153600000.0,"key":"unwinding","holder":"10170-856d4faa8cb2","unwind":true,"format":3}', 4037561266);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (62, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 2, 1798629722.4704583, 'operator', 'started', '{"kind":"started","attempt":1}', 1405553661);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (63, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 3, 1798629722.4897063, 'handler', 'step_begun', '{"kind":"step_begun","name":"reserve","once":false}', 2549159614);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (64, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 4, 1798629722.4965346, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"reserve","result":"reserve","began_at":1798629722.4896412}', 1335459008);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (65, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 5, 1798629722.4995296, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 1447745089);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (66, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 6, 1798629722.5069578, 'operator', 'cancel_requested', '{"kind":"cancel_requested","deadline":4952229722.506958,"grace":3153600000.0}', 3090881799);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (67, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 7, 1798629722.5132935, 'handler', 'unwound', '{"kind":"unwound","calls":[["message",["go"],1]]}', 124676743);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (68, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 8, 1798629722.5216153, 'handler', 'step_begun', '{"kind":"step_begun","name":"release","once":false}', 1446842911);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (69, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 9, 1798629722.5276248, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"release","result":"release","began_at":1798629722.521538}', 551132356);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (70, '663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 10, 1798629722.5365937, 'handler', 'step_begun', '{"kind":"step_begun","name":"apologise","once":false}', 3910045048);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (71, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 1, 1798629722.56163, 'operator', 'created', '{"kind":"created","name":"branches","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"branches","holder":"10170-856d4faa8cb2","format":3}', 2489599125);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (72, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 2, 1798629722.56163, 'operator', 'started', '{"kind":"started","attempt":1}', 690455063);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (73, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 3, 1798629722.565996, 'handler', 'waiting', '{"kind":"waiting","call":["message",["a"],1],"message":"Waiting for the message ''a''."}', 2157095108);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (74, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 4, 1798629722.565996, 'handler', 'waiting', '{"kind":"waiting","call":["message",["b"],1],"message":"Waiting for the message ''b''."}', 932730897);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (75, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 5, 1798629722.565996, 'handler', 'waiting', '{"kind":"waiting","call":["message",["c"],1],"message":"Waiting for the message ''c''."}', 2174843696);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (76, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 6, 1798629722.581519, 'operator', 'sent', '{"kind":"sent","name":"c","value":""}', 786415152);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (77, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 7, 1798629722.5849621, 'handler', 'received', '{"kind":"received","call":["message",["c"],1],"name":"c"}', 1253228712);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (78, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 8, 1798629722.5937757, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"c","result":"c","began_at":1798629722.5936437}', 39164288);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (79, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 9, 1798629722.6164308, 'operator', 'sent', '{"kind":"sent","name":"a","value":""}', 944612997);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (80, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 10, 1798629722.6246972, 'handler', 'received', '{"kind":"received","call":["message",["a"],1],"name":"a"}', 2419713691);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (81, '663d81db21ba91f1a3e14e3453077f23a277398813e04', 11, 1798629722.652153, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"a","result":"a","began_at":1798629722.6520402}', 1110805546);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (82, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', 1, 1798629722.672709, 'operator', 'created', '{"kind":"created","name":"keyed_parent","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"keyed_parent","holder":"10170-856d4faa8cb2","format":3}', 2088828392);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (83, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', 2, 1798629722.672709, 'operator', 'started', '{"kind":"started","attempt":1}', 783166359);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (84, '663d81db3f425f759a5819cb10826a72d56c2097b962b', 1, 1798629722.6826212, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"lid","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459","key":"lid","holder":"10170-856d4faa8cb2","format":3}', 2789384801);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (85, '663d81db3f425f759a5819cb10826a72d56c2097b962b', 2, 1798629722.6826212, 'parent', 'started', '{"kind":"started","attempt":1}', 1342137775);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (86, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', 3, 1798629722.6884804, 'handler', 'child_started', '{"kind":"child_started","call":["child",["part 49921270c502e249fbc6c900"],1],"handler":"part","task":"663d81db3f425f759a5819cb10826a72d56c2097b962b","keyed":true}', 3572236351);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (87, '663d81db40d623e277edc9d8e75117bef46b42f4f3e47', 1, 1798629722.696273, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"box","waits":true},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459","key":"box","holder":"10170-856d4faa8cb2","format":3}', 1715917709);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (88, '663d81db40d623e277edc9d8e75117bef46b42f4f3e47', 2, 1798629722.696273, 'parent', 'started', '{"kind":"started","attempt":1}', 4151741132);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (89, '663d81db3f425f759a5819cb10826a72d56c2097b962b', 3, 1798629722.696273, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"lid","began_at":1798629722.6889791}', 3054515324);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (90, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', 4, 1798629722.7055633, 'handler', 'child_started', '{"kind":"child_started","call":["child",["part 9041114bc21c9be9daea8060"],1],"handler":"part","task":"663d81db40d623e277edc9d8e75117bef46b42f4f3e47","keyed":true}', 3742741235);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (91, '663d81db3f425f759a5819cb10826a72d56c2097b962b', 4, 1798629722.7055633, 'handler', 'completed', '{"kind":"completed","result":["lid",false]}', 3024620443);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (92, '663d81db40d623e277edc9d8e75117bef46b42f4f3e47', 3, 1798629722.7129235, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"box","began_at":1798629722.7059593}', 2260325299);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (93, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', 5, 1798629722.7129235, 'handler', 'joined', '{"kind":"joined","call":["task",["663d81db3f425f759a5819cb10826a72d56c2097b962b"],1]}', 4217154894);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (94, '663d81db40d623e277edc9d8e75117bef46b42f4f3e47', 4, 1798629722.7227314, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 1551885010);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (95, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', 1, 1798629722.7386732, 'operator', 'created', '{"kind":"created","name":"unkeyed_parent","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"unkeyed_parent","holder":"10170-856d4faa8cb2","format":3}', 3815674134);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (96, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', 2, 1798629722.7386732, 'operator', 'started', '{"kind":"started","attempt":1}', 2304017928);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (97, '663d81db4f1f98893f2c139c832789a7845725b3fdd8f', 1, 1798629722.7475116, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"nut","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521","key":"start 2ec321373e231d8da7580606","holder":"10170-856d4faa8cb2","format":3,"unkeyed":true}', 1898886198);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (98, '663d81db4f1f98893f2c139c832789a7845725b3fdd8f', 2, 1798629722.7475116, 'parent', 'started', '{"kind":"started","attempt":1}', 389070867);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (99, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', 3, 1798629722.756308, 'handler', 'child_started', '{"kind":"child_started","call":["child",["part 31c9472f43839c815d8c660b"],1],"handler":"part","task":"663d81db4f1f98893f2c139c832789a7845725b3fdd8f"}', 515144873);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (100, '663d81db4f1f98893f2c139c832789a7845725b3fdd8f', 3, 1798629722.7614045, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"nut","began_at":1798629722.756638}', 953488081);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (101, '663d81db4f1f98893f2c139c832789a7845725b3fdd8f', 4, 1798629722.7800581, 'handler', 'completed', '{"kind":"completed","result":["nut",false]}', 732044934);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (102, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', 4, 1798629722.8126264, 'handler', 'joined', '{"kind":"joined","call":["task",["663d81db4f1f98893f2c139c832789a7845725b3fdd8f"],1]}', 2845529096);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (158, '663d81dbde61286f814f0e4d9e27474285745386c8cf8', 3, 1798629723.3418632, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"log in","result":{"user":"log in","password":"hush-step"},"began_at":1798629723.3415594,"types":{"secrets":[["password"]]}}', 2705516287);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (103, '663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51', 1, 1798629722.8325706, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"bolt","waits":true},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521","key":"start 7200beb715237b5810b19d98","holder":"10170-856d4faa8cb2","format":3,"unkeyed":true}', 1299693223);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (104, '663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51', 2, 1798629722.8325706, 'parent', 'started', '{"kind":"started","attempt":1}', 1309369213);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (105, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', 6, 1798629722.8325706, 'handler', 'waiting', '{"kind":"waiting","call":["task",["663d81db40d623e277edc9d8e75117bef46b42f4f3e47"],1],"message":"Waiting for the task 663d81db40d623e277edc9d8e75117bef46b42f4f3e47 (part)."}', 731324468);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (106, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', 5, 1798629722.8482242, 'handler', 'child_started', '{"kind":"child_started","call":["child",["part 0728585e0ca83ba07d7bf662"],1],"handler":"part","task":"663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51"}', 1588685800);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (107, '663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51', 3, 1798629722.8742113, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"bolt","began_at":1798629722.8484547}', 731159147);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (108, '663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51', 4, 1798629722.8918743, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 1627815938);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (109, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 1, 1798629722.910813, 'operator', 'created', '{"kind":"created","name":"retried","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"retried","holder":"10170-856d4faa8cb2","format":3}', 2329837520);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (110, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 2, 1798629722.910813, 'operator', 'started', '{"kind":"started","attempt":1}', 3822820237);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (111, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 3, 1798629722.9197984, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"quote","result":"quote","began_at":1798629722.9195945}', 583056996);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (112, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 4, 1798629722.930603, 'handler', 'asked', '{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"Agreed?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Agreed?","after":"step:quote"}', 3223650350);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (113, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', 6, 1798629722.9485052, 'handler', 'waiting', '{"kind":"waiting","call":["task",["663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51"],1],"message":"Waiting for the task 663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51 (part)."}', 908548986);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (114, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 5, 1798629722.9698212, 'operator', 'answered', '{"kind":"answered","responses":{"q1":{"action":"accept","content":{"value":true}}}}', 3316208007);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (115, '663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa', 1, 1798629722.9778702, 'parent', 'created', '{"kind":"created","name":"part","arguments":{"name":"hinge","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"parent":"663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753","key":"hinge","holder":"10170-856d4faa8cb2","format":3}', 870667012);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (116, '663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa', 2, 1798629722.9778702, 'parent', 'started', '{"kind":"started","attempt":1}', 303478989);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (117, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 6, 1798629722.987457, 'operator', 'sent', '{"kind":"sent","name":"terms","value":"net 30"}', 2887756471);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (118, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 7, 1798629722.987457, 'handler', 'child_started', '{"kind":"child_started","call":["child",["part 4226e0849d5620b6ad8569cd"],1],"handler":"part","task":"663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa","keyed":true}', 3981356338);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (119, '663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa', 3, 1798629722.9960427, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"make","result":"hinge","began_at":1798629722.9888685}', 1435478759);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (120, '663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa', 4, 1798629723.0132563, 'handler', 'completed', '{"kind":"completed","result":["hinge",false]}', 4223835942);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (121, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 8, 1798629723.0224333, 'handler', 'joined', '{"kind":"joined","call":["task",["663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa"],1]}', 862633246);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (122, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 9, 1798629723.0224333, 'handler', 'received', '{"kind":"received","call":["message",["terms"],1],"name":"terms"}', 582229698);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (123, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 10, 1798629723.0392458, 'handler', 'failed', '{"kind":"failed","error":{"code":-32603,"message":"The task failed with an unexpected error."},"traceback":"Traceback (most recent call last):\nConnectionError: the carrier is away\n"}', 3035697639);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (124, '663d81db9a8f361289c951d5aa5bfc3f725803a597512', 1, 1798629723.0564995, 'operator', 'created', '{"kind":"created","name":"retried","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"retried","holder":"10170-856d4faa8cb2","replaces":"663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753","lineage":{"663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753":4952229723.039246},"first":"663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753","format":3,"began_at":1798629722.910813}', 2260141110);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (125, '663d81db9a8f361289c951d5aa5bfc3f725803a597512', 2, 1798629723.0564995, 'operator', 'inherited', '{"kind":"inherited","events":[{"at":1798629722.9197984,"by":"handler","event":{"kind":"step_recorded","name":"quote","result":"quote","began_at":1798629722.9195945}},{"at":1798629722.930603,"by":"handler","event":{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"Agreed?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Agreed?","after":"step:quote"}},{"at":1798629722.9698212,"by":"operator","event":{"kind":"answered","responses":{"q1":{"action":"accept","content":{"value":true}}}}},{"at":1798629722.987457,"by":"operator","event":{"kind":"sent","name":"terms","value":"net 30"}},{"at":1798629723.0224333,"by":"handler","event":{"kind":"joined","call":["task",["663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa"],1]}},{"at":1798629723.0224333,"by":"handler","event":{"kind":"received","call":["message",["terms"],1],"name":"terms"}}]}', 3465952825);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (126, '663d81db9a8f361289c951d5aa5bfc3f725803a597512', 3, 1798629723.0639699, 'board', 'started', '{"kind":"started","attempt":1}', 4054529729);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (127, '663d81db9a8f361289c951d5aa5bfc3f725803a597512', 4, 1798629723.0709386, 'handler', 'child_started', '{"kind":"child_started","call":["child",["part 4226e0849d5620b6ad8569cd"],1],"handler":"part","task":"663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa","keyed":true}', 2126044881);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (128, '663d81db9a8f361289c951d5aa5bfc3f725803a597512', 5, 1798629723.0780914, 'handler', 'failed', '{"kind":"failed","error":{"code":-32603,"message":"The task failed with an unexpected error."},"traceback":"Traceback (most recent call last):\nConnectionError: the carrier is away\n"}', 3291870781);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (159, '663d81dbde61286f814f0e4d9e27474285745386c8cf8', 4, 1798629723.3502088, 'operator', 'sent', '{"kind":"sent","name":"pin","value":"hush-message","types":{"shape":{"class":"pydantic.types:SecretStr"},"secrets":[[]]}}', 3070558914);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (129, '663d81dba32125ab455a0ab525e3b183031a708b1e4ac', 1, 1798629723.0915947, 'operator', 'created', '{"kind":"created","name":"retried","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"retried","holder":"10170-856d4faa8cb2","replaces":"663d81db9a8f361289c951d5aa5bfc3f725803a597512","lineage":{"663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753":4952229723.039246,"663d81db9a8f361289c951d5aa5bfc3f725803a597512":4952229723.078092},"first":"663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753","format":3,"began_at":1798629722.910813}', 3040976477);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (130, '663d81dba32125ab455a0ab525e3b183031a708b1e4ac', 2, 1798629723.0915947, 'operator', 'inherited', '{"kind":"inherited","events":[{"at":1798629722.9197984,"by":"handler","event":{"kind":"step_recorded","name":"quote","result":"quote","began_at":1798629722.9195945}},{"at":1798629722.930603,"by":"handler","event":{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"Agreed?","requestedSchema":{"type":"object","properties":{"value":{"type":"boolean"}},"required":["value"]}}}},"message":"Agreed?","after":"step:quote"}},{"at":1798629722.9698212,"by":"operator","event":{"kind":"answered","responses":{"q1":{"action":"accept","content":{"value":true}}}}},{"at":1798629722.987457,"by":"operator","event":{"kind":"sent","name":"terms","value":"net 30"}},{"at":1798629723.0224333,"by":"handler","event":{"kind":"joined","call":["task",["663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa"],1]}},{"at":1798629723.0224333,"by":"handler","event":{"kind":"received","call":["message",["terms"],1],"name":"terms"}}]}', 1216875742);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (131, '663d81dba32125ab455a0ab525e3b183031a708b1e4ac', 3, 1798629723.0967607, 'board', 'started', '{"kind":"started","attempt":1}', 3570879382);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (132, '663d81dba32125ab455a0ab525e3b183031a708b1e4ac', 4, 1798629723.1082156, 'handler', 'child_started', '{"kind":"child_started","call":["child",["part 4226e0849d5620b6ad8569cd"],1],"handler":"part","task":"663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa","keyed":true}', 1113740365);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (133, '663d81dba32125ab455a0ab525e3b183031a708b1e4ac', 5, 1798629723.1201024, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 2375186642);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (134, '663d81dbb297aededb5d660b4419d17a737c08e54356a', 1, 1798629723.1549618, 'operator', 'created', '{"kind":"created","name":"unload","arguments":{"lorry":"first","waits":true},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"first lorry","queue":"dock","format":3}', 1210309063);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (135, '663d81dbb297aededb5d660b4419d17a737c08e54356a', 2, 1798629723.1915329, 'board', 'admitted', '{"kind":"admitted","holder":"10170-856d4faa8cb2"}', 3225970929);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (136, '663d81dbb297aededb5d660b4419d17a737c08e54356a', 3, 1798629723.1915329, 'board', 'started', '{"kind":"started","attempt":1}', 4212910700);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (137, '663d81dbb297aededb5d660b4419d17a737c08e54356a', 4, 1798629723.194958, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 3041986095);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (138, '663d81dbc30db24ab8cd7ba2b2f2d02653f28a2113ab7', 1, 1798629723.222439, 'operator', 'created', '{"kind":"created","name":"unload","arguments":{"lorry":"slow","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"slow lorry","queue":"dock","format":3}', 481876015);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (139, '663d81dbc542d1a20ef535bc4620a2d78d1fd13d2b248', 1, 1798629723.2314782, 'operator', 'created', '{"kind":"created","name":"unload","arguments":{"lorry":"urgent","waits":false},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"urgent lorry","queue":"dock","priority":5,"format":3}', 3304154970);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (140, '663d81dbc885acf2a783831f1d12cbf8aafc1c256064e', 1, 1798629723.2448046, 'operator', 'created', '{"kind":"created","name":"delayed","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"far off","at":3375429723.2391806,"format":3}', 1005436528);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (141, '663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2', 1, 1798629723.249958, 'operator', 'created', '{"kind":"created","name":"emitting","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"emitting","holder":"10170-856d4faa8cb2","format":3}', 3247060298);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (142, '663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2', 2, 1798629723.249958, 'operator', 'started', '{"kind":"started","attempt":1}', 2575113502);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (143, '663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2', 3, 1798629723.2613647, 'handler', 'emitted', '{"kind":"emitted","first":1,"values":["one"],"attempt":1}', 424486547);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (144, '663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2', 4, 1798629723.2655752, 'handler', 'emitted', '{"kind":"emitted","first":2,"values":[{"in":"step"}],"attempt":1,"step":"inside"}', 1346372291);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (145, '663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2', 5, 1798629723.2655752, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"inside","result":null,"began_at":1798629723.2617586}', 955588653);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (146, '663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2', 6, 1798629723.2680788, 'handler', 'emitted', '{"kind":"emitted","first":3,"values":["two"],"attempt":1}', 3834887212);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (147, '663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2', 7, 1798629723.2680788, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 2820490075);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (148, '663d81dbd158d11047f35c3bd48d2a3b823d6971985d7', 1, 1798629723.281003, 'operator', 'created', '{"kind":"created","name":"rounds","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"key":"rounds","holder":"10170-856d4faa8cb2","format":3}', 3833083200);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (149, '663d81dbd158d11047f35c3bd48d2a3b823d6971985d7', 2, 1798629723.281003, 'operator', 'started', '{"kind":"started","attempt":1}', 3843013500);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (150, '663d81dbd158d11047f35c3bd48d2a3b823d6971985d7', 3, 1798629723.2887983, 'handler', 'asked', '{"kind":"asked","requests":{"first":{"method":"elicitation/create","params":{"mode":"form","message":"The first?","requestedSchema":{"type":"object","properties":{"value":{"type":"string"}},"required":["value"]}}}}}', 2828705558);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (151, '663d81dbd158d11047f35c3bd48d2a3b823d6971985d7', 4, 1798629723.2887983, 'handler', 'suspended', '{"kind":"suspended","memo":null}', 2273962507);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (152, '663d81dbd158d11047f35c3bd48d2a3b823d6971985d7', 5, 1798629723.307213, 'operator', 'answered', '{"kind":"answered","responses":{"first":{"action":"accept","content":{"value":"one"}}}}', 2215535472);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (153, '663d81dbd158d11047f35c3bd48d2a3b823d6971985d7', 6, 1798629723.316386, 'board', 'started', '{"kind":"started","attempt":2}', 4155066602);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (154, '663d81dbd158d11047f35c3bd48d2a3b823d6971985d7', 7, 1798629723.325434, 'handler', 'asked', '{"kind":"asked","requests":{"second":{"method":"elicitation/create","params":{"mode":"form","message":"The second?","requestedSchema":{"type":"object","properties":{"value":{"type":"string"}},"required":["value"]}}}}}', 4034476717);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (155, '663d81dbd158d11047f35c3bd48d2a3b823d6971985d7', 8, 1798629723.325434, 'handler', 'suspended', '{"kind":"suspended","memo":null}', 268229601);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (156, '663d81dbde61286f814f0e4d9e27474285745386c8cf8', 1, 1798629723.3343506, 'operator', 'created', '{"kind":"created","name":"secrets","arguments":{"token":"hush-argument"},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"secrets","holder":"10170-856d4faa8cb2","types":{"secrets":[["token"]]},"format":3}', 1494998445);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (157, '663d81dbde61286f814f0e4d9e27474285745386c8cf8', 2, 1798629723.3343506, 'operator', 'started', '{"kind":"started","attempt":1}', 1683601773);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (160, '663d81dbde61286f814f0e4d9e27474285745386c8cf8', 5, 1798629723.35691, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"pack","result":{"label":"pack","packed":"2020-02-29"},"began_at":1798629723.3506029}', 550935151);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (161, '663d81dbde61286f814f0e4d9e27474285745386c8cf8', 6, 1798629723.3629634, 'handler', 'received', '{"kind":"received","call":["message",["pin"],1],"name":"pin","secrets":{"pin":[""]}}', 2189292489);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (162, '663d81dbde61286f814f0e4d9e27474285745386c8cf8', 7, 1798629723.3719354, 'handler', 'waiting', '{"kind":"waiting","call":["message",["go"],1],"message":"Waiting for the message ''go''."}', 783660183);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (163, '663d81dbf010c79557e57ca3ebab2be7a79bf97c506bd', 1, 1798629723.4068692, 'client', 'created', '{"kind":"created","name":"ship","arguments":{"item":"tea"},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"holder":"10170-856d4faa8cb2","accepts":["form","url"],"origin":{"method":"tools/call","version":"2026-07-28","capabilities":{"elicitation":{"form":{},"url":{}},"extensions":{"io.modelcontextprotocol/tasks":{}}},"protocol":"mcp","server":"depot"},"format":3}', 2285011193);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (164, '663d81dbf010c79557e57ca3ebab2be7a79bf97c506bd', 2, 1798629723.4068692, 'client', 'started', '{"kind":"started","attempt":1}', 246244077);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (165, '663d81dbf010c79557e57ca3ebab2be7a79bf97c506bd', 3, 1798629723.4254577, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"label","result":"label tea","began_at":1798629723.4253347}', 1214618246);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (166, '663d81dbf010c79557e57ca3ebab2be7a79bf97c506bd', 4, 1798629723.4465847, 'handler', 'asked', '{"kind":"asked","requests":{"q1":{"method":"elicitation/create","params":{"mode":"form","message":"How many boxes?","requestedSchema":{"properties":{"boxes":{"title":"Boxes","type":"integer"}},"required":["boxes"],"title":"Size","type":"object"}}}},"message":"How many boxes?","after":"step:label"}', 206455865);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (167, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 1, 1798629723.4659111, 'operator', 'created', '{"kind":"created","name":"tenancy","arguments":{"month":1},"timeout":null,"ttl":604800.0,"grace":30.0,"resume":true,"key":"tenancy","holder":"10170-856d4faa8cb2","idle":604800.0,"format":3}', 152734040);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (168, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 2, 1798629723.4659111, 'operator', 'started', '{"kind":"started","attempt":1}', 1100311644);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (169, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 3, 1798629723.4727666, 'handler', 'published', '{"kind":"published","call":["publish",["07c01fa87e6893bc19d2373c04b7b500"],1],"value":{"month":1}}', 3172508022);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (170, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 4, 1798629723.4842749, 'operator', 'sent', '{"kind":"sent","name":"rent","value":"first"}', 2768334648);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (171, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 5, 1798629723.4842749, 'handler', 'patched', '{"kind":"patched","name":"notice","applies":true}', 2625562898);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (172, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 6, 1798629723.4919767, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"bill","result":"bill 1","began_at":1798629723.4918191,"inside":["collect"]}', 899635011);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (173, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 7, 1798629723.5023358, 'handler', 'received', '{"kind":"received","call":["message",["collect","rent"],1],"name":"rent"}', 3300158871);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (174, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 8, 1798629723.5129187, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"collect","result":["bill 1","first"],"began_at":1798629723.491577}', 179540933);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (175, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 9, 1798629723.517081, 'handler', 'continued', '{"kind":"continued","spec":{"kind":"created","name":"tenancy","arguments":{"month":2},"timeout":null,"ttl":604800.0,"grace":30.0,"resume":true,"key":"tenancy","holder":"10170-856d4faa8cb2","first":"663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5@1","idle":604800.0,"format":3,"round":1,"started_with":[{"month":1},null],"published":{"month":1}},"created_at":1798629723.4659111,"attempt":1}', 662695864);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (176, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 10, 1798629723.52473, 'board', 'started', '{"kind":"started","attempt":2}', 1341744386);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (177, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 11, 1798629723.529296, 'handler', 'published', '{"kind":"published","call":["publish",["f2a82461fef83903c9ff997e258da295"],1],"value":{"month":2}}', 680736469);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (178, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 12, 1798629723.5318022, 'handler', 'patched', '{"kind":"patched","name":"notice","applies":true}', 1438756287);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (179, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 13, 1798629723.538186, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"bill","result":"bill 2","began_at":1798629723.5381122,"inside":["collect"]}', 2448693754);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (180, '663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 14, 1798629723.5411973, 'handler', 'waiting', '{"kind":"waiting","call":["message",["collect","rent"],1],"message":"Waiting for the message ''rent''."}', 1711790556);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (181, '663d81dc1334cf004189d843d16bfb366b3942701f6d0', 1, 1798629723.5512545, 'operator', 'created', '{"kind":"created","name":"asleep","arguments":{"seconds":5},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"asleep","holder":"10170-856d4faa8cb2","format":3}', 733054501);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (182, '663d81dc1334cf004189d843d16bfb366b3942701f6d0', 2, 1798629723.5512545, 'operator', 'started', '{"kind":"started","attempt":1}', 1593019348);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (183, '663d81dc1334cf004189d843d16bfb366b3942701f6d0', 3, 1798629723.5583808, 'handler', 'step_recorded', '{"kind":"step_recorded","name":"before","result":"before","began_at":1798629723.558238}', 82668089);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (184, '663d81dc1334cf004189d843d16bfb366b3942701f6d0', 4, 1798629723.5738585, 'handler', 'status_set', '{"kind":"status_set","message":"resting"}', 1607705645);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (185, '663d81dc1334cf004189d843d16bfb366b3942701f6d0', 5, 1798629723.5791862, 'handler', 'sleep_begun', '{"kind":"sleep_begun","name":"rest","until":1798629728.579013}', 4027020239);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (186, '663d81dc1e67796ac577d21a49b402dcae7fe9db6374a', 1, 1798629723.5965817, 'operator', 'created', '{"kind":"created","name":"delayed","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"delayed","at":1798629728.591803,"format":3}', 3891197451);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (187, '663d81dc1f682f691fced4d552951bedd1432ed56e182', 1, 1798629723.6006672, 'operator', 'created', '{"kind":"created","name":"between_tries","arguments":{},"timeout":null,"ttl":3153600000.0,"grace":30.0,"resume":true,"key":"between_tries","holder":"10170-856d4faa8cb2","format":3}', 596885184);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (188, '663d81dc1f682f691fced4d552951bedd1432ed56e182', 2, 1798629723.6006672, 'operator', 'started', '{"kind":"started","attempt":1}', 3655954453);
INSERT INTO pinned_log.events OVERRIDING SYSTEM VALUE VALUES (189, '663d81dc1f682f691fced4d552951bedd1432ed56e182', 3, 1798629723.6206253, 'handler', 'step_failed', '{"kind":"step_failed","name":"book","error":{"type":"tests.format.depot.OutOfStock","message":"(''book'', 3)","classes":["tests.format.depot:OutOfStock","builtins:Exception"],"args":[{"json":"book"},{"json":3}],"traceback":"Traceback (most recent call last):\ntests.format.depot.OutOfStock: (''book'', 3)\n"},"began_at":1798629723.620026,"retry_at":1798629724.5624542,"earlier":0}', 3951916507);


--
-- Data for Name: holders; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.holders VALUES ('10170-856d4faa8cb2', 0, '00:00:01', '2026-12-30 11:22:03.592227+00', '2026-12-30 11:21:47.372237+00', 142);


--
-- Data for Name: outlines; Type: TABLE DATA; Schema: pinned_log; Owner: -
--



--
-- Data for Name: queued; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.queued VALUES ('663d81dbb297aededb5d660b4419d17a737c08e54356a', 'dock', 'unload', 0, '', 1);
INSERT INTO pinned_log.queued VALUES ('663d81dbc30db24ab8cd7ba2b2f2d02653f28a2113ab7', 'dock', 'unload', 0, '', 0);
INSERT INTO pinned_log.queued VALUES ('663d81dbc542d1a20ef535bc4620a2d78d1fd13d2b248', 'dock', 'unload', 5, '', 0);


--
-- Data for Name: rounds; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.rounds VALUES ('663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 9, 1798629723.517081, 1799234523.517081);


--
-- Data for Name: tasks; Type: TABLE DATA; Schema: pinned_log; Owner: -
--

INSERT INTO pinned_log.tasks VALUES ('663d81d8b2b116cbc5f632404461fc289d4538a3168e1', 'stocktake', NULL, NULL, NULL, 1798629720.0100555, 1798629720.0325162, 3, 'completed', '10170-856d4faa8cb2', 0, NULL, 4952229720.0325165, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81d8bf111c7c25bf97b1a612d7c3b5b2b695e09ba', 'mid_step', NULL, NULL, 'mid_step', 1798629720.0604331, 1798629720.0930526, 3, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81d8cb6757b77d173bb8b3edb294a7eed7508d2d9', 'mid_once', NULL, NULL, 'mid_once', 1798629720.1109633, 1798629720.1328385, 3, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81d8da2935336182a9f149cb02fd7ad4dfd2b9079', 'asleep', NULL, NULL, 'hibernating', 1798629720.1713765, 1798629720.2106688, 5, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81d8ec8c39348bcd8ba7c908fe4fca9ba6d52916e', 'asking', 'ann', NULL, 'asking', 1798629720.2467785, 1798629720.3495314, 6, 'input_required', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81d906c2d2ee38f51ade265e2d842817b641bb097', 'listening', NULL, NULL, 'listening', 1798629720.3540576, 1798629720.404979, 8, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81d91a4121e06e53d9e5c15feeefeb8a1b21230ba', 'gave_up', NULL, NULL, 'gave_up', 1798629720.4338949, 1798629721.4136226, 19, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81da0d225f9464a6a9bd9c2795e985c8925b0fb5b', 'fallback', NULL, NULL, 'fallback', 1798629721.428714, 1798629721.4692695, 6, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81da1b7914d9775811aa73795bff6fba7cb193d44', 'second_attempt', NULL, NULL, 'second_attempt', 1798629721.487752, 1798629722.4309082, 7, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db0b7223efcc9b5e60f8de0627d8586cd7ce510', 'unwinding', NULL, NULL, 'unwinding', 1798629722.4704583, 1798629722.5365937, 10, 'working', '10170-856d4faa8cb2', 1, 4952229722.506958, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db21ba91f1a3e14e3453077f23a277398813e04', 'branches', NULL, NULL, 'branches', 1798629722.56163, 1798629722.652153, 11, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db3f425f759a5819cb10826a72d56c2097b962b', 'part', NULL, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', 'lid', 1798629722.6826212, 1798629722.7055633, 4, 'completed', '10170-856d4faa8cb2', 0, NULL, 4952229722.705564, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db40d623e277edc9d8e75117bef46b42f4f3e47', 'part', NULL, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', 'box', 1798629722.696273, 1798629722.7227314, 4, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, '663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db4f1f98893f2c139c832789a7845725b3fdd8f', 'part', NULL, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', 'start 2ec321373e231d8da7580606', 1798629722.7475116, 1798629722.7800581, 4, 'completed', '10170-856d4faa8cb2', 0, NULL, 4952229722.780058, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db3cd8eda6bbdb094d686aceca4edd8bfb95459', 'keyed_parent', NULL, NULL, 'keyed_parent', 1798629722.672709, 1798629722.8325706, 6, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db5f3e8cfd30934417138eafe3eaf9c95ecec51', 'part', NULL, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', 'start 7200beb715237b5810b19d98', 1798629722.8325706, 1798629722.8918743, 4, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, '663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db4cf3c5a794062ca66bca3abbe701bbc1c3521', 'unkeyed_parent', NULL, NULL, 'unkeyed_parent', 1798629722.7386732, 1798629722.9485052, 6, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db875bf21addf4b5bfd39f6fb726f05a16a3aaa', 'part', NULL, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 'hinge', 1798629722.9778702, 1798629723.0132563, 4, 'completed', '10170-856d4faa8cb2', 0, NULL, 4952229723.013256, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753', 'retried', NULL, NULL, 'retried', 1798629722.910813, 1798629723.0392458, 10, 'failed', '10170-856d4faa8cb2', 0, NULL, 4952229723.039246, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81db9a8f361289c951d5aa5bfc3f725803a597512', 'retried', NULL, NULL, 'retried', 1798629723.0564995, 1798629723.0780914, 5, 'failed', '10170-856d4faa8cb2', 0, NULL, 4952229723.078092, NULL, '663d81db76f9f66d17cfa85db5ebdb1dec5d9fbfa5753');
INSERT INTO pinned_log.tasks VALUES ('663d81dba32125ab455a0ab525e3b183031a708b1e4ac', 'retried', NULL, NULL, 'retried', 1798629723.0915947, 1798629723.1201024, 5, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, '663d81db9a8f361289c951d5aa5bfc3f725803a597512');
INSERT INTO pinned_log.tasks VALUES ('663d81dbb297aededb5d660b4419d17a737c08e54356a', 'unload', NULL, NULL, 'first lorry', 1798629723.1549618, 1798629723.194958, 4, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dbc30db24ab8cd7ba2b2f2d02653f28a2113ab7', 'unload', NULL, NULL, 'slow lorry', 1798629723.222439, 1798629723.222439, 1, 'working', '', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dbc542d1a20ef535bc4620a2d78d1fd13d2b248', 'unload', NULL, NULL, 'urgent lorry', 1798629723.2314782, 1798629723.2314782, 1, 'working', '', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dbc885acf2a783831f1d12cbf8aafc1c256064e', 'delayed', NULL, NULL, 'far off', 1798629723.2448046, 1798629723.2448046, 1, 'working', '', 0, 3375429723.2391806, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dbc9b3fc26dc86ed1617690467cf01fec3643f2', 'emitting', NULL, NULL, 'emitting', 1798629723.249958, 1798629723.2680788, 7, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dbd158d11047f35c3bd48d2a3b823d6971985d7', 'rounds', NULL, NULL, 'rounds', 1798629723.281003, 1798629723.325434, 8, 'input_required', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dbde61286f814f0e4d9e27474285745386c8cf8', 'secrets', NULL, NULL, 'secrets', 1798629723.3343506, 1798629723.3719354, 7, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dbf010c79557e57ca3ebab2be7a79bf97c506bd', 'ship', NULL, NULL, NULL, 1798629723.4068692, 1798629723.4465847, 4, 'input_required', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dbfe803988ba2ca38cd090d7f4f9eca00e1a7b5', 'tenancy', NULL, NULL, 'tenancy', 1798629723.4659111, 1798629723.5411973, 14, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dc1334cf004189d843d16bfb366b3942701f6d0', 'asleep', NULL, NULL, 'asleep', 1798629723.5512545, 1798629723.5791862, 5, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dc1e67796ac577d21a49b402dcae7fe9db6374a', 'delayed', NULL, NULL, 'delayed', 1798629723.5965817, 1798629723.5965817, 1, 'working', '', 0, 1798629728.591803, NULL, NULL, NULL);
INSERT INTO pinned_log.tasks VALUES ('663d81dc1f682f691fced4d552951bedd1432ed56e182', 'between_tries', NULL, NULL, 'between_tries', 1798629723.6006672, 1798629723.6206253, 3, 'working', '10170-856d4faa8cb2', 0, NULL, NULL, NULL, NULL);


--
-- Name: events_position_seq; Type: SEQUENCE SET; Schema: pinned_log; Owner: -
--

SELECT pg_catalog.setval('pinned_log.events_position_seq', 189, true);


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
-- Name: outlines outlines_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.outlines
    ADD CONSTRAINT outlines_pkey PRIMARY KEY (task, seq);


--
-- Name: queued queued_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.queued
    ADD CONSTRAINT queued_pkey PRIMARY KEY (task);


--
-- Name: rounds rounds_pkey; Type: CONSTRAINT; Schema: pinned_log; Owner: -
--

ALTER TABLE ONLY pinned_log.rounds
    ADD CONSTRAINT rounds_pkey PRIMARY KEY (task, seq);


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
-- Name: queued_by_group; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX queued_by_group ON pinned_log.queued USING btree (pinned_log.short(queue), pinned_log.short(name), pinned_log.short(group_name), priority) WHERE (NOT (admitted)::boolean);


--
-- Name: queued_in_line; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX queued_in_line ON pinned_log.queued USING btree (pinned_log.short(queue), pinned_log.short(name), priority, pinned_log.short(group_name), task) WHERE (admitted = 0);


--
-- Name: rounds_expiring; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX rounds_expiring ON pinned_log.rounds USING btree (expires_at);


--
-- Name: rounds_in_time; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX rounds_in_time ON pinned_log.rounds USING btree (task, at);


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

CREATE UNIQUE INDEX tasks_keyed ON pinned_log.tasks USING btree (pinned_log.short(key), pinned_log.short(name), pinned_log.nullable(owner), pinned_log.nullable(key_parent), pinned_log.nullable(replaces)) WHERE (key IS NOT NULL);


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

CREATE UNIQUE INDEX tasks_replacing ON pinned_log.tasks USING btree (replaces, pinned_log.nullable(key_parent)) WHERE (replaces IS NOT NULL);


--
-- Name: tasks_start_keys; Type: INDEX; Schema: pinned_log; Owner: -
--

CREATE INDEX tasks_start_keys ON pinned_log.tasks USING btree (pinned_log.short(key), id) WHERE (key IS NOT NULL);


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

\unrestrict 1YS5bsftu1NikOGDBwpwedalyRyt8dE0vWdI9Gc4pABse29NlkTOcNbYrYtPCz3

