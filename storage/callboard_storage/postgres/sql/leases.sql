-- Who is alive, and the hints between them. The log's channel is named as its schema is.

CREATE FUNCTION commit_durably() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        SET LOCAL synchronous_commit = on;
    END IF;
END $$;

-- Before every call. A pooler keeps its clients when its server is demoted, and a standby's reads
-- may be stale.
CREATE PROCEDURE refuse_on_a_standby() LANGUAGE plpgsql AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'the server has become a standby';
    END IF;
END $$;

-- An empty `sender` says that a holder has died.
CREATE FUNCTION hint(sender text) RETURNS SETOF json :planned AS $$
BEGIN
    PERFORM pg_notify(current_schema, sender);
END $$;

-- A pooler gives its clients process ids of its own making, and would lend our session to others.
CREATE FUNCTION listen_if_direct(pid bigint) RETURNS SETOF json :planned AS $$
BEGIN
    IF pid = pg_backend_pid() THEN
        EXECUTE format('LISTEN %I', current_schema);
    END IF;
END $$;

CREATE FUNCTION trim_commits() RETURNS void :planned AS $$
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

-- Returns nothing to a holder that is dead, or that was `told` of more writes than this server has.
-- It fences the others whose lease has run out, if this one was renewing all that time: otherwise it
-- may be the database that was away.
CREATE FUNCTION renew(me text, told bigint) RETURNS SETOF json :planned AS $$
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

-- Nothing is appended without a lease, so this keeps out a release with another format. Release 1.1
-- names none.
CREATE FUNCTION take_lease(me text, seconds float8, known integer DEFAULT 2)
RETURNS SETOF json :planned AS $$
BEGIN
    IF known <> (SELECT format FROM callboard) THEN
        RAISE 'a newer Callboard has upgraded it. Upgrade this process too';
    END IF;
    INSERT INTO holders
    VALUES (me, 0, make_interval(secs => seconds), clock_timestamp(), clock_timestamp());
    RETURN QUERY SELECT renew(me, 0);
END $$;

CREATE FUNCTION give_up_lease(me text) RETURNS SETOF json :planned AS $$
BEGIN
    PERFORM commit_durably();
    DELETE FROM holders WHERE id = me;
    PERFORM hint('');
END $$;

CREATE FUNCTION is_alive(holder text) RETURNS json :planned STABLE AS $$
BEGIN
    RETURN to_json(EXISTS (SELECT FROM holders WHERE id = holder));
END $$;
