"""A long log as release 0.1.0 stored it, whose migration stops at a chosen leaf."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.process import REPOSITORY
from harness.stored_log import stored_batches

DUMP = REPOSITORY / "tests/frozen/0.1.0/database.dump"
LENGTHEN = """
insert into leaves select tenant, index + n * size, chain, first_sequence + n * 1000,
    last_sequence + n * 1000, time_ms, leaf, subtrees
    from leaves, (select max(index) + 1 as size from leaves) s, generate_series(1, 200) n;
insert into batches select tenant, leaf + n * size, pack, kept
    from batches, (select max(leaf) + 1 as size from batches) s, generate_series(1, 200) n;
create function pause() returns boolean language sql as 'select pg_advisory_xact_lock_shared(1) is not null';
create policy pause on batches as restrictive using (case when leaf < {} then true else pause() end);
"""
OLD = """
select index, first_sequence, time_ms, l.leaf, coalesce(pack, '')
from leaves l left join batches b on b.leaf = index order by index
"""


def lengthen(database: Any, pause_at_leaf: int) -> list[Any]:
    """Gives the batches that the log then has. The leaf is below 10,000."""
    database.execute(LENGTHEN.format(pause_at_leaf))
    return list(database.execute(OLD).fetchall())


@contextmanager
def pausing(database: Any) -> Iterator[None]:
    """Holds the lock that a paused statement waits for."""
    database.execute("select pg_advisory_lock(1)")
    yield
    database.execute("select pg_advisory_unlock(1)")


def is_paused(database: Any) -> bool:
    return bool(database.execute("select from pg_locks where locktype = 'advisory' and not granted").rowcount)


def migrated(database: Any) -> list[Any]:
    """In the form that `lengthen` gives."""
    return [tuple(vars(batch).values()) for batch in stored_batches(database)]
