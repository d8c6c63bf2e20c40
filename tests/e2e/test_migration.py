"""The migration of a 0.1.0 log into runs. test_frozen.py has the rest of that release's data."""

from harness.process import REPOSITORY, Daemon
from harness.stored_log import stored_batches

LENGTHEN = """
insert into leaves select tenant, index + n * size, chain, first_sequence + n * 1000,
    last_sequence + n * 1000, time_ms, leaf, subtrees
    from leaves, (select max(index) + 1 as size from leaves) s, generate_series(1, 200) n;
insert into batches select tenant, leaf + n * size, pack, kept
    from batches, (select max(leaf) + 1 as size from batches) s, generate_series(1, 200) n;
create function pause() returns boolean language sql as 'select pg_advisory_xact_lock_shared(1) is not null';
create policy pause on batches as restrictive using (case when leaf < 9000 then true else pause() end);
"""
OLD = """
select index, first_sequence, time_ms, l.leaf, coalesce(pack, '')
from leaves l left join batches b on b.leaf = index order by index
"""


def test_a_migration_that_is_killed_goes_on_from_there_and_no_server_starts_meanwhile(deployment):
    deployment.restore(REPOSITORY / "tests/frozen/0.1.0/database.dump")
    server = deployment.replica()
    migration = Daemon(["migrate", "--config", server.config_file], server.dir / "migrate.log", server.env)
    with server.database() as database:

        def number(sql):
            return database.execute(sql).fetchone()[0]

        database.execute(LENGTHEN)
        expected = database.execute(OLD).fetchall()
        database.execute("select pg_advisory_lock(1)")
        migration.start(lambda: number("select count(*) from pg_locks where not granted"))
        migration.kill()
        database.execute("select pg_advisory_unlock(1)")
        assert 0 < len(stored_batches(database)) < len(expected)
        assert "run `countersign migrate`" in server.operate("server", status=1).stderr

        server.operate("migrate")
        assert [tuple(vars(batch).values()) for batch in stored_batches(database)] == expected
        assert number("select sum(cardinality(indexes)) from chain_leaves") == len(expected)
        assert number("select to_regclass('old_leaves') is null")
