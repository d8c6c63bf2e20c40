"""Kills in the middle of the work that rewrites stored records. Each waits for it, so they are slow."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

import psycopg

from faults.rig import Rig, Violation, within
from harness.deployment import Deployment
from harness.first_release import DUMP, is_paused, lengthen, migrated, pausing
from harness.postgres import OWNER
from harness.process import Daemon

# Compaction comes every ten seconds, once a block of the log is full.
COMPACTION_SECONDS = 40
# By then the short runs have been deleted and the long ones written, and nothing is committed.
PAUSE_COMPACTION = """
create or replace function pause() returns trigger language plpgsql
    as 'begin perform pg_advisory_xact_lock_shared(1); return new; end';
create or replace trigger pause before update on logs
    for each row when (new.compacted_size > old.compacted_size) execute function pause()
"""


@contextmanager
def kill_during_compaction(rig: Rig, random: Random) -> Iterator[bool]:
    with psycopg.connect(rig.postgres.url(rig.postgres.port), autocommit=True) as database:
        database.execute(PAUSE_COMPACTION)
        database.execute("select pg_advisory_lock(1)")
        with rig.hurrying():
            took_effect = within(COMPACTION_SECONDS, lambda: is_paused(database))
        if random.random() < 0.5:
            rig.postgres.kill()
        else:
            rig.server.stop(signal.SIGKILL)
    yield took_effect


@contextmanager
def kill_during_migration(rig: Rig, random: Random) -> Iterator[bool]:
    """It migrates a second database, beside the one that takes the records."""
    folder = rig.folder / f"migration-{random.getrandbits(32)}"
    folder.mkdir()
    with rig.postgres.connect() as cluster:
        cluster.execute("drop database if exists earlier with (force)")
        cluster.execute(f"create database earlier owner {OWNER}")
    earlier = Deployment(folder, rig.postgres.url(rig.postgres.port).replace(f"/{OWNER}?", "/earlier?"))
    earlier.restore(DUMP)
    server = earlier.replica()
    migration = Daemon(["migrate", "--config", server.config_file], folder / "migrate.log")
    with server.database() as database:
        expected = lengthen(database, pause_at_leaf=random.randrange(1, 9000))
        with pausing(database):
            migration.start(lambda: is_paused(database))
            took_effect = migration.stop(signal.SIGKILL) == -signal.SIGKILL
    if random.random() < 0.5:
        rig.postgres.kill()
        rig.recover()
    server.operate("migrate")
    with server.database() as database:
        if migrated(database) != expected:
            raise Violation("a migration that was killed has changed the log")
    yield took_effect
