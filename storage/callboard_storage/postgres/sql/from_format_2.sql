-- Changes the tables that were there. The missing parts and the functions are made afterwards.

DO $$
DECLARE
    old regprocedure;
BEGIN
    FOR old IN
        SELECT oid FROM pg_proc WHERE pronamespace = quote_ident(current_schema)::regnamespace
        AND proname IN (
            'commit_durably', 'hint', 'listen_if_direct', 'trim_commits', 'renew', 'take_lease',
            'give_up_lease', 'is_alive', 'texts', 'load', 'find', 'page', 'count_live',
            'commits_since', 'changes', 'work', 'held_by', 'children_to_cancel', 'read_cursor',
            'admitted', 'in_line', 'settle', 'task_row', 'append', 'remove', 'prune',
            'remove_ended', 'reindex'
        )
    LOOP
        EXECUTE format('DROP FUNCTION %s', old);
    END LOOP;
END $$;

DROP INDEX IF EXISTS tasks_keyed, tasks_start_keys, tasks_replacing;
ALTER TABLE tasks RENAME first_key TO key_parent;
UPDATE tasks SET key = start_key, key_parent = :key_parent WHERE key IS NOT NULL;
ALTER TABLE tasks DROP start_key;
ALTER TABLE cursors ALTER id DROP EXPRESSION;
ALTER TABLE holders ADD writes bigint NOT NULL DEFAULT 0;
