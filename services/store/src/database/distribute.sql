-- All of a tenant's rows go to one worker, so that a statement that says `tenant = $1` of each table runs there whole.
SET LOCAL citus.multi_shard_modify_mode = 'sequential';

DO $$
DECLARE
    name regclass;
BEGIN
    -- The coordinator reaches its workers as the role that runs a statement. This gives it no password.
    IF NOT (SELECT rolcanlogin FROM pg_roles WHERE rolname = 'countersign_service') THEN
        ALTER ROLE countersign_service LOGIN;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = 'logs'::regclass) THEN
        PERFORM create_reference_table('tenants');
        PERFORM create_distributed_table('logs', 'tenant', colocate_with => 'none');
        -- Apart, and joined with nothing: an unlogged table would keep a tenant from moving while it ingests.
        PERFORM create_distributed_table('approval_requests', 'tenant', colocate_with => 'none');
    END IF;
    FOR name IN SELECT polrelid FROM pg_policy
        WHERE polname = 'one_tenant' AND pg_table_is_visible(polrelid)
          AND polrelid NOT IN (SELECT logicalrelid FROM pg_dist_partition)
    LOOP
        PERFORM create_distributed_table(name, 'tenant', colocate_with => 'logs');
        -- The coordinator would otherwise keep a copy of the rows, which no deletion reaches.
        PERFORM truncate_local_data_after_distributing_table(name);
    END LOOP;
    PERFORM create_distributed_function('subtree_reach(bigint)');
END $$;
