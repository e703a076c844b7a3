-- Starts in a transaction of the application's. None of these needs a lease.

CREATE FUNCTION this_database() RETURNS json :planned AS $$
BEGIN
    RETURN json_build_array(extract(epoch FROM pg_postmaster_start_time()), current_database());
END $$;

-- Taken alone by the application, and shared by boards, which only try.
CREATE FUNCTION lock_of_key(name text, owner text, key text) RETURNS bigint LANGUAGE sql STABLE
RETURN hashtextextended(json_build_array(current_schema, name, owner, key)::text, 0);

CREATE FUNCTION key_is_free(name text, owner text, key text) RETURNS json :planned AS $$
BEGIN
    RETURN to_json(pg_try_advisory_xact_lock_shared(lock_of_key(name, owner, key)));
END $$;

-- The server's table of locks is small, and everyone's queries fail once it is full.
CREATE FUNCTION hold_key(name text, owner text, key text) RETURNS json :planned AS $$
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

-- Returns the transaction's id. With a snapshot that is older than a task with the same key, the
-- insert raises a serialization failure, which applications know to try again.
CREATE FUNCTION create_in_transaction(
    known jsonb, indexed jsonb, in_queue jsonb, records jsonb, outlined jsonb
) RETURNS json :planned AS $$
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

CREATE FUNCTION ended_among(xids jsonb) RETURNS SETOF json :planned STABLE AS $$
BEGIN
    RETURN QUERY SELECT to_json(xid) FROM unnest(texts(xids)) xid
    WHERE pg_visible_in_snapshot(xid::xid8, pg_current_snapshot());
END $$;
