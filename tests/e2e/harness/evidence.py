"""Checks on what was kept: that nothing is missing from it, and that nothing else got in."""

import json
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote
from uuid import UUID

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.stored_log import stored_batches
from harness.workstation import Workstation
from independent import wire

PRESENT = 0
ENTRY_HEADER_BYTES = 7  # kind, four check bytes, length
SEALED_HEADER_BYTES = 85


@dataclass
class StoredRecord:
    """A record in the server's database, with the index of its leaf."""

    sequence: int
    record: bytes
    leaf: int


def stored_records(workstation: Workstation, fork: str | None = None) -> list[StoredRecord]:
    chain = UUID(fork or workstation.host()["id"])
    with workstation.server.database() as database:
        batches = stored_batches(database, chain)
    return [
        StoredRecord(sequence, record, batch.index)
        for batch in batches
        for sequence, record in enumerate(_entries(batch.pack), batch.first_sequence)
    ]


def assert_each_record_arrived_once(workstation: Workstation) -> None:
    """Stops the gateway, so that the journal stands still, and compares it with the database."""
    workstation.wait_until_shipped()
    written = len(workstation.records())
    assert workstation.gateway.stop() == 0
    stored = [(it.sequence, it.record) for it in stored_records(workstation)]
    # What the gateway wrote as it stopped may wait for its next start.
    assert stored == list(workstation.records().items())[: max(written, len(stored))]
    assert workstation.run("verify", "--json").json()["ok"]
    assert workstation.server.verify(workstation.tenant)["ok"]


def places_holding(marker: str, workstation: Workstation, **more: bytes) -> set[str]:
    """Where `marker` stands, raw or encoded, in all that the product printed, stored or answered."""
    if marker in (workstation.secret, workstation.passphrase):
        assert not workstation.has_copied_vault, "no command was given this; mark the test `full_set_up`"
    spellings = set(_spellings(marker.encode()))
    places = [*_places(workstation), *more.items()]
    return {name for name, content in places if any(it in content for it in spellings)}


def opened_records(workstation: Workstation) -> list[bytes]:
    """The plaintext of its actions' records, as a stranger reads them from an investigator's bundle."""
    server, bundle = workstation.server, workstation.folder / "disclosing.bundle"
    chosen = [word for action in workstation.actions() for word in ("--disclose", action["id"])]
    options = ["--out", str(bundle), "--reason", "an end-to-end test", *chosen]
    server.run("investigator", "export", *options, tenant=workstation.tenant)
    keys, opened = {}, []
    for kind, payload in wire.frames(bundle.read_bytes()):
        frame = wire.Reader(payload)
        if kind == wire.KEY:
            sequence = frame.number(8)
            keys[sequence] = frame.rest
        elif kind == wire.BATCH and keys:  # a batch follows the keys of its records
            leaf = wire.Leaf(frame.take(frame.number(2)), 0)
            records = list(_entries(frame.rest))
            for sequence, key in keys.items():
                record = records[sequence - leaf.tip.sequence - 1]
                bound = leaf.tenant + leaf.host + wire.u64(sequence) + record[:SEALED_HEADER_BYTES]
                opened.append(AESGCM(key).decrypt(bytes(12), record[SEALED_HEADER_BYTES:], bound))
            keys = {}
    return opened


def _entries(pack: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(pack):
        assert pack[end] == PRESENT
        start = end + ENTRY_HEADER_BYTES
        end = start + int.from_bytes(pack[start - 2 : start], "big")
        yield pack[start:end]


def _places(workstation: Workstation) -> Iterator[tuple[str, bytes]]:
    server = workstation.server
    sessions = server.api("analyst", workstation.tenant).items("/v1/sessions")
    yield "API", json.dumps([workstation.actions(), workstation.forensic_actions(), sessions]).encode()
    yield "tool results", "".join(line for agent in workstation.agents for line in agent.received).encode()
    yield "command output", "".join(workstation.printed).encode()
    yield "database", server.dump()
    files = [
        *workstation.home.rglob("*"),
        *workstation.folder.glob("*.log"),
        server.log,
        *server.dir.iterdir(),
    ]
    yield from ((file.name, file.read_bytes()) for file in files if file.is_file())


def _spellings(marker: bytes) -> Iterator[bytes]:
    yield from (marker, marker.hex().encode(), quote(marker, safe="").encode())
    yield str(list(marker))[1:-1].encode()  # as Rust debug-prints bytes
    # Inside longer base64, a value reads in one of three ways, by its offset.
    for start in range(3):
        whole_groups = marker[start : start + (len(marker) - start) // 3 * 3]
        yield from (b64encode(whole_groups), urlsafe_b64encode(whole_groups))
