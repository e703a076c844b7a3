-- After an upgrade: each role may do to the new tables what it may to `events`, whose owner may be
-- another role than the one that upgrades.

DO $$
DECLARE
    held record;
BEGIN
    FOR held IN
        SELECT privilege_type,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS who
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = 'events'::regclass
    LOOP
        EXECUTE format('GRANT %s ON outlines, rounds TO %s', held.privilege_type, held.who);
    END LOOP;
END $$;
