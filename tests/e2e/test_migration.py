"""The migration of a 0.1.0 log into runs. test_frozen.py has the rest of that release's data."""

from harness.first_release import DUMP, is_paused, lengthen, migrated, pausing
from harness.process import Daemon


def test_a_migration_that_is_killed_goes_on_from_there_and_no_server_starts_meanwhile(deployment):
    deployment.restore(DUMP)
    server = deployment.replica()
    migration = Daemon(["migrate", "--config", server.config_file], server.dir / "migrate.log", server.env)
    with server.database() as database:

        def number(sql):
            return database.execute(sql).fetchone()[0]

        expected = lengthen(database, pause_at_leaf=9000)
        with pausing(database):
            migration.start(lambda: is_paused(database))
            migration.kill()
        assert 0 < len(migrated(database)) < len(expected)
        assert "run `countersign migrate`" in server.operate("server", status=1).stderr

        server.operate("migrate")
        assert migrated(database) == expected
        assert number("select sum(cardinality(indexes)) from chain_leaves") == len(expected)
        assert number("select to_regclass('old_leaves') is null")
