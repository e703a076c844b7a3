-- `events`, `outlines`, `rounds`, `tasks`, `queued` and `cursors` are as in a SQLite log.
-- The rest serves live boards.

CREATE TABLE callboard (
    format integer PRIMARY KEY,
    secret bytea NOT NULL,
    trims bigint NOT NULL DEFAULT 0,  -- of `commits`. Each removes what the one before could see
    trimmed_at timestamptz NOT NULL DEFAULT now(),
    trim_saw pg_snapshot NOT NULL DEFAULT pg_current_snapshot()
);

-- What an index holds of a text, since a long one does not fit a B-tree entry.
CREATE OR REPLACE FUNCTION short(text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN length($1) <= 100 THEN $1
    ELSE left($1, 100) || encode(sha256(decode(replace($1, E'\\', E'\\\\'), 'escape')), 'hex') END;

-- The same for a text that may be null, since to an index no two nulls are equal.
CREATE OR REPLACE FUNCTION nullable(text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce('=' || short($1), '');

-- `data` is text, since jsonb refuses \u0000 and reorders keys. Positions become visible out of
-- order, so nothing follows the log by them: see `commits`.
CREATE TABLE events (
    position bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    task text COLLATE "C" NOT NULL,
    seq integer NOT NULL,
    at float8 NOT NULL,
    by text NOT NULL,
    kind text NOT NULL,
    data text NOT NULL,
    checksum bigint,
    PRIMARY KEY (task, seq)
);

CREATE TABLE outlines (
    task text COLLATE "C" NOT NULL,
    seq integer NOT NULL,
    data text NOT NULL,
    checksum bigint NOT NULL,
    PRIMARY KEY (task, seq)
);

CREATE TABLE rounds (
    task text COLLATE "C" NOT NULL,
    seq integer NOT NULL,
    at float8 NOT NULL,
    expires_at float8,
    PRIMARY KEY (task, seq)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX rounds_in_time ON rounds (task, at);
CREATE INDEX rounds_expiring ON rounds (expires_at);

CREATE TABLE tasks (
    id text COLLATE "C" PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    owner text COLLATE "C",
    parent text COLLATE "C",
    key text COLLATE "C",
    created_at float8 NOT NULL,
    updated_at float8 NOT NULL,
    seq integer NOT NULL,
    status text COLLATE "C" NOT NULL,
    holder text COLLATE "C",
    cancelling integer NOT NULL,
    due_at float8,
    expires_at float8,
    key_parent text COLLATE "C",
    replaces text COLLATE "C"
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX tasks_live ON tasks (holder, id) WHERE expires_at IS NULL;
CREATE INDEX tasks_due ON tasks (due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX tasks_expiring ON tasks (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX tasks_owned ON tasks (short(owner), id) WHERE owner IS NOT NULL;
CREATE INDEX tasks_children ON tasks (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX tasks_live_children ON tasks (parent)
    WHERE parent IS NOT NULL AND expires_at IS NULL AND cancelling = 0;
CREATE UNIQUE INDEX tasks_keyed
    ON tasks (short(key), short(name), nullable(owner), nullable(key_parent), nullable(replaces))
    WHERE key IS NOT NULL;
CREATE INDEX tasks_start_keys ON tasks (short(key), id) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX tasks_replacing ON tasks (replaces, nullable(key_parent))
    WHERE replaces IS NOT NULL;
CREATE INDEX tasks_failed ON tasks (updated_at) WHERE status = 'failed';

CREATE TABLE queued (
    task text COLLATE "C" PRIMARY KEY,
    queue text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    priority bigint NOT NULL,
    group_name text COLLATE "C" NOT NULL,
    admitted integer NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX queued_in_line ON queued (short(queue), short(name), priority, short(group_name), task)
    WHERE admitted = 0;
-- The same rows. The condition is spelled otherwise, or the planner would take one index for the other.
CREATE INDEX queued_by_group ON queued (short(queue), short(name), short(group_name), priority)
    WHERE NOT admitted::boolean;
CREATE INDEX queued_admitted ON queued (short(queue)) WHERE admitted = 1;

CREATE TABLE cursors (
    id text COLLATE "C" PRIMARY KEY,  -- short(name). Version 18 publishes no generated key
    name text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    value text NOT NULL
);

-- A holder is alive while it has a row. Every write locks that row FOR KEY SHARE, which lets
-- renewals pass, and keeps out both deleting it and changing `epoch`, which is in a key for that.
CREATE TABLE holders (
    id text COLLATE "C" PRIMARY KEY,
    epoch bigint NOT NULL,  -- a write that was sent in an earlier one is refused
    lease interval NOT NULL,
    renewed_at timestamptz NOT NULL,
    steady_since timestamptz NOT NULL,  -- its last gap in renewing
    writes bigint NOT NULL DEFAULT 0,  -- fewer than the holder was told of: commits have been lost
    UNIQUE (id, epoch)
);

-- The writes of the last few seconds. A reader finds those that its last snapshot could not see.
CREATE TABLE commits (
    xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    holder text COLLATE "C" NOT NULL,
    tasks text[] COLLATE "C" NOT NULL,
    positions int8range,
    PRIMARY KEY (xid, holder)
);
ALTER TABLE commits ALTER tasks SET STORAGE EXTERNAL;  -- random ids are not worth compressing

CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE '%', TG_ARGV[0];
END $$;

CREATE TRIGGER events_are_never_updated BEFORE UPDATE ON events
EXECUTE FUNCTION refuse('events are append-only');

CREATE OR REPLACE FUNCTION refuse_part_of_a_task() RETURNS trigger :planned AS $$
BEGIN
    IF EXISTS (
        SELECT FROM gone, LATERAL (SELECT FROM tasks WHERE id = gone.task LIMIT 1) kept
        WHERE (SELECT seq FROM rounds WHERE task = gone.task AND seq > gone.seq LIMIT 1) IS NULL
    ) THEN
        RAISE 'events are deleted only with their whole task or round';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER events_go_only_with_their_task AFTER DELETE ON events REFERENCING OLD TABLE AS gone
EXECUTE FUNCTION refuse_part_of_a_task();
