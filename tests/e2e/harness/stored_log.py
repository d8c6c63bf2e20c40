"""Reads and changes the server's table `runs`, as docs/database.md describes it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from uuid import UUID

IS_WHOLE_LEAF = 0x80


@dataclass
class StoredBatch:
    index: int
    first_sequence: int
    time_ms: int
    leaf: bytes
    pack: bytes


def stored_batches(database: Any, chain: UUID | None = None) -> list[StoredBatch]:
    """Those of one chain, or else all of the only tenant's, in the log's order."""
    runs = database.execute(
        "select tenant_id, heads, head_ends, packs, pack_ends,"
        " indexes, chains, first_sequences, last_sequences, times"
        " from runs where coalesce(%s = any(chains), true) order by last_index",
        [chain],
    )
    batches = []
    for tenant, heads, head_ends, packs, pack_ends, *columns in runs:
        for head, pack, index, its_chain, first, last, time in zip(
            _parts(heads, head_ends), _parts(packs, pack_ends), *columns, strict=True
        ):
            known = b"\1" + time.to_bytes(8) + b"\1" + tenant + its_chain.bytes * 2 + last.to_bytes(8)
            rest = head[1 + 32 * (head[0] & ~IS_WHOLE_LEAF) :]
            if chain in (None, its_chain):
                batches.append(
                    StoredBatch(index, first, time, rest if head[0] & IS_WHOLE_LEAF else known + rest, pack)
                )
    return batches


def overwrite(database: Any, old: bytes, new: bytes) -> None:
    """Puts other bytes in the place of a record or a whole pack. They may be more or fewer."""
    with database.transaction():
        # The server may be joining runs.
        database.execute("update logs set size = size")
        changed = database.execute(
            "update runs set packs = overlay(packs placing %(new)s from start for length(%(old)s)),"
            " pack_ends = array(select e + (e >= start)::int * %(more)s from unnest(pack_ends) e)"
            " from (select tenant, last_index, position(%(old)s in packs) as start from runs) found"
            " where (runs.tenant, runs.last_index) = (found.tenant, found.last_index) and start > 0",
            {"old": old, "new": new, "more": len(new) - len(old)},
        )
        assert changed.rowcount == 1


def _parts(whole: bytes, ends: list[int]) -> list[bytes]:
    return [whole[start:end] for start, end in pairwise([0, *ends])]
