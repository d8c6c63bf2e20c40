"""A bundle verifier written from docs/format.md, whose rule numbers the comments give.

python3 verifier.py BUNDLE --trust FILE

It needs the package `cryptography`. It exits 0 if the bundle verifies, 1 if not, and 2 if a file
cannot be used.

It stops at the first fault, takes no earlier checkpoint, and of messages' schemas checks only steps.
Of what fails nothing, it reports the counts, but not witnessed ages or overdue records.
"""

import re
import sys
import tomllib
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# So that it also runs as a file, from any folder.
sys.path.append(str(Path(__file__).resolve().parents[1]))

from independent import wire
from independent.deletion import Retention
from independent.rules import Rules
from independent.steps import Step, steps_of
from independent.wire import Checkpoint, Fork, Leaf, Reader, Refused, Tip, require, sha256, signed, u64

SERVICE, JOBS = bytes(16), (1).to_bytes(16)
PRESENT, WITHHELD, REMOVED, REMOVED_ROUTINE = range(4)


@dataclass
class Chain:
    host: bytes
    key: bytes
    tip: Tip
    fork: Fork | None = None
    time: int = 0  # of its previous head, or else of its declaration
    position: int = -1  # of its previous head
    last_in_range: Leaf | None = None
    rejected: dict[int, int] = field(default_factory=dict)  # the certificate's position, by sequence
    losses: list[tuple[int, Tip, int, int]] = field(default_factory=list)  # first, after, seam, certificate

    def move_to(self, leaf: Leaf) -> None:
        self.tip, self.position, self.time = leaf.tip, leaf.position, leaf.time


def split_vkey(vkey: str) -> tuple[str, bytes]:
    name, _, material = vkey.split("+", 2)
    return name, wire.unbase64(material)[1:]


def count_entries(pack: Reader) -> int:
    count = 0
    while pack.rest:
        is_present = pack.take(5)[0] == PRESENT
        pack.take(pack.number(2) if is_present else 32)
        count += 1
    return count


class Verifier:
    """Raises `Refused`, or fills in `entries`, `gone`, `held`, `disclosed`, `steps` and `rules`."""

    def __init__(self, bundle: bytes, trust_file: str) -> None:
        self.trust = tomllib.loads(trust_file)
        self.tenant = UUID(self.trust["tenant"]).bytes
        self.chains: dict[bytes, Chain] = {}
        self.revoked: dict[bytes, int] = {}
        self.generation, self.seam = 1, -1
        self.marks: dict[int, bytes] = {}
        self.keys: dict[int, bytes] = {}
        self.entries = Counter[int]()
        self.gone = Counter[str]()  # rejected, erased or expired
        self.held = 0
        self.retention = Retention(self.trust.get("waiting_period", "0s"))
        self.times: dict[int, int] = {}  # of the leaves shown in the range, by position
        self.disclosed: dict[tuple[UUID, int], bytes] = {}
        self.steps: dict[tuple[UUID, int], list[Step]] = {}
        self.rules = Rules()
        for own in (SERVICE, JOBS):
            self.declare(own, own, split_vkey(self.trust["log"])[1], 0)
        self.job_link = self.chains[JOBS].tip.link

        self.frames = wire.frames(bundle)
        (first, header), (second, note) = next(self.frames, (0, b"")), next(self.frames, (0, b""))
        require((first, len(header), second) == (wire.HEADER, 33, wire.CHECKPOINT))
        it = Reader(header)
        require(it.take(16) == self.tenant, "other_log")
        self.range, self.proofs_only = range(it.number(8), it.number(8)), it.flag()
        try:
            self.checkpoint = self.open(note.decode())
        except ValueError as error:
            raise Refused("unreadable") from error
        require(self.range, "empty")
        require(self.range.stop <= self.checkpoint.size)
        self.walk_range(self.walk_service_chain())
        require(next(self.frames, None) is None)
        self.check_expiries()
        self.check_history()

    def open(self, note: str) -> Checkpoint:  # rule 2
        shape = re.fullmatch(r"((\S+)/([1-9]\d*)\n(0|[1-9]\d*)\n(\S+)\n)(?:\n((?:— \S+ \S+\n)*))?", note)
        if not shape:
            raise Refused("unreadable")
        text, name, generation, size, root, lines = shape.groups("")
        origin, log_key = split_vkey(self.trust["log"])
        require(name == origin.rpartition("/")[0], "other_log")
        signatures = [(line.split()[1], wire.unbase64(line.split()[2])) for line in lines.splitlines()]

        def signed_by(name: str, key: bytes, key_type: int) -> bool:
            key_id = sha256(name.encode(), b"\n", bytes([key_type]), key)[:4]
            own = [it[4:] for signer, it in signatures if signer == name and it[:4] == key_id]
            for it in own:
                prefix, stamp = "", 0
                if key_type == 4:
                    prefix, stamp = f"cosignature/v1\ntime {int.from_bytes(it[:8])}\n", 8
                require(signed(key, it[stamp:], (prefix + text).encode()), "signature_forged")
            return bool(own)

        require(signed_by(f"{name}/{generation}", log_key, 1), "other_key" if signatures else "unsigned")
        cosigned = sum(signed_by(*split_vkey(it), 4) for it in self.trust.get("witnesses", []))
        listed = len(self.trust.get("witnesses", []))
        require(cosigned >= self.trust.get("quorum", min(listed // 2 + 1, listed)), "quorum_not_met")
        return Checkpoint(int(generation), int(size), wire.unbase64(root))

    def walk(self, *, of_range: bool) -> Iterator[tuple[Leaf, bytes | None]]:  # rules 1 and 3
        edge: list[tuple[int, bytes]] = []
        position = time = 0

        def root() -> bytes:
            folded = edge[-1][1] if edge else sha256()
            for _, left in reversed(edge[:-1]):
                folded = sha256(b"\x01", left, folded)
            return folded

        for kind, payload in self.frames:
            it = Reader(payload)
            require(kind != wire.GAP, "leaves_missing")
            require(not self.keys or kind in (wire.KEY, wire.BATCH))
            if kind == wire.END_OF_WALK and not payload:
                require((position, root()) == self.checkpoint[1:], "root_differs")
                return
            if kind == wire.MARK and of_range and not payload:
                self.marks[position] = root()
                continue
            if kind == wire.KEY and len(payload) == 40:
                self.keys[int.from_bytes(payload[:8])] = payload[8:]
                continue
            if kind == wire.SUBTREE and len(payload) == 33:
                count, node = 2 ** payload[0], payload[1:]
                require(position % count == 0)
                outside = position + count <= self.range.start or position >= self.range.stop
                require(outside or not of_range or self.range.start == 0, "incomplete")  # rule 17
            else:
                require(kind in (wire.LEAF, wire.BATCH))
                encoded = it.take(it.number(2)) if kind == wire.BATCH else payload
                leaf, count, node = Leaf(encoded, position), 1, sha256(b"\0", encoded)
                require(leaf.time >= time, "time_reversed")
                time = leaf.time
                yield leaf, it.rest if kind == wire.BATCH else None
            position += count
            while edge and edge[-1][0] == count:
                count, node = 2 * count, sha256(b"\x01", edge.pop()[1], node)
            edge.append((count, node))
        raise Refused("incomplete")

    def walk_service_chain(self) -> set[int]:
        shown = set()
        for leaf, pack in self.walk(of_range=False):
            require(leaf.chain <= JOBS and pack is not None)
            shown.add(leaf.position)
            if leaf.chain == JOBS:  # rule 22
                require(pack and not self.keys)
                before = leaf.tip.sequence - count_entries(Reader(pack or b""))
                self.chains[JOBS].tip = Tip(max(before, self.chains[JOBS].tip.sequence), self.job_link)
            for sequence, (_, record) in self.follow(leaf, pack or b"").items():
                if key := self.keys.pop(sequence, None):
                    self.rules.disclose(sequence, self.decrypt(leaf, sequence, key, record))
                if record[:1] == b"\x02":
                    self.learn(record[1:], sequence, leaf)
            require(not self.keys, "disclosure_false")
        require(all(map(self.retention.is_rewritten, self.retention.misdated)), "notice_misdated")
        return shown

    def walk_range(self, service_leaves: set[int]) -> None:
        next_position = previous_time = 0
        for leaf, pack in self.walk(of_range=True):
            if leaf.position in self.range:
                self.times[leaf.position] = leaf.time
                if leaf.position > max(next_position, self.range.start):  # rule 17
                    self.retention.require_expired(None, previous_time, leaf.time)
            next_position, previous_time = leaf.position + 1, leaf.time

            if leaf.position not in self.range:
                require(leaf.position < self.range.start and pack is None)
                if leaf.chain > JOBS:
                    self.authenticate(leaf).move_to(leaf)
            elif not pack and not self.keys and self.is_of_expired_job(leaf):
                continue
            elif leaf.chain <= JOBS:
                require(not pack and not self.keys)
                require(leaf.position in service_leaves, "records_missing")  # rule 9
            else:
                entries = self.follow(leaf, pack or b"")
                self.chains[leaf.chain].last_in_range = leaf
                self.entries.update(kind for kind, _ in entries.values())
                if self.retention.is_held(leaf, self.chains[SERVICE].time):
                    self.held += sum(kind < REMOVED for kind, _ in entries.values())
                while self.keys:
                    sequence, key = self.keys.popitem()
                    self.disclose(leaf, sequence, key, entries.get(sequence, (REMOVED, b""))[1])
        require(next_position == self.range.stop, "incomplete")

    def is_of_expired_job(self, leaf: Leaf) -> bool:  # rule 23
        is_undeclared = leaf.chain == JOBS or leaf.chain not in self.chains
        return is_undeclared and any(
            it.reach(leaf.host, leaf.time) > leaf.time for it in self.retention.expiries
        )

    def declare(self, chain: bytes, host: bytes, key: bytes, time: int, fork: Fork | None = None) -> None:
        require(chain not in self.chains, "record_invalid")
        genesis = Tip(0, sha256(b"countersign/v1/genesis\0", self.tenant, host))
        self.chains[chain] = Chain(host, key, fork.common if fork else genesis, fork, time)

    def learn(self, notice: bytes, sequence: int, leaf: Leaf) -> None:  # rule 8
        def host_chain(chain: bytes) -> Chain:
            require(chain > JOBS and chain in self.chains, "record_invalid")
            return self.chains[chain]

        parts, position = wire.fields(notice), leaf.position
        kinds = [(kind, wire.fields(it)) for kind, it in parts.items() if kind != 1]
        require(leaf.chain == SERVICE or [kind for kind, _ in kinds] in ([3], [4]), "record_invalid")
        match kinds:
            case [(2, _)]:
                pass
            case [(3, it)]:
                self.declare(it[1], it[1], it[2], leaf.time)
            case [(4, it)]:
                self.revoked.setdefault(it[1], position)
            case [(5, it)] if host_chain(it[3]).host == it[1]:
                fork = Fork(it[3], Tip(it.get(4, 0), it[5]))
                self.declare(it[2], it[1], host_chain(it[3]).key, leaf.time, fork)
            case [(6, it)]:
                rejected, sequences = host_chain(it[1]).rejected, Reader(it.get(2, b""))
                while sequences.rest:
                    rejected.setdefault(sequences.varint(), position)
            case [(7, it)] if it[1] > self.generation:
                self.generation, self.seam = it[1], position
                self.retention.restores.append(range(it.get(2, 0), position))
            case [(8, it)] if self.seam >= 0:
                host_chain(it[1]).losses.append((it[2], Tip(it[3], it[4]), self.seam, position))
            case [(9, _)]:
                self.retention.learn(parts[9], parts.get(1, 0), leaf, self.chains.keys() - {SERVICE, JOBS})
            case [(10, it)]:
                self.rules.publish(it.get(1, 0), it.get(2, 0), sequence)
            case _:
                raise Refused("record_invalid")

    def authenticate(self, leaf: Leaf) -> Chain:  # rule 4
        require(leaf.chain in self.chains, "chain_unknown")
        chain = self.chains[leaf.chain]
        require((leaf.tenant, leaf.host, leaf.fork) == (self.tenant, chain.host, chain.fork), "chain_unknown")
        require(signed(chain.key, leaf.signature, b"countersign/v1/head\0" + leaf.body), "head_forged")
        require(leaf.position <= self.revoked.get(leaf.host, leaf.position), "host_revoked")
        return chain

    def follow(self, leaf: Leaf, pack: bytes) -> dict[int, tuple[int, bytes]]:  # rules 6 and 18
        chain = self.authenticate(leaf)
        skipped = leaf.tip.sequence - chain.tip.sequence
        if not pack and leaf.chain > JOBS and skipped > 0 and self.retention.reaches_past(leaf.time):
            self.retention.require_expired(leaf.host, chain.time, leaf.time)
            self.gone["expired"] += skipped
            chain.move_to(leaf)
            return {}
        try:
            entries = self.link(leaf, chain.tip, Reader(pack))
        except Refused:
            excused = [
                after
                for first, after, seam, certificate in chain.losses
                if first == chain.tip.sequence + 1 and chain.position < seam and certificate < leaf.position
            ]
            if not excused:
                raise
            entries = self.link(leaf, excused[-1], Reader(pack))
        chain.move_to(leaf)
        return entries

    def link(self, leaf: Leaf, tip: Tip, pack: Reader) -> dict[int, tuple[int, bytes]]:  # rules 5, 7 and 10
        entries = {}
        forks = [it.fork.common for it in self.chains.values() if it.fork and it.fork.parent == leaf.chain]
        while pack.rest:
            require(tip.sequence < leaf.tip.sequence, "records_surplus")
            kind, hint, sequence = pack.number(1), pack.take(4), tip.sequence + 1
            record = pack.take(pack.number(2)) if kind == PRESENT else b""
            digest = sha256(b"countersign/v1/record\0", record) if kind == PRESENT else pack.take(32)
            if kind == REMOVED_ROUTINE or record[:1] == b"\x03":
                digest = sha256(b"countersign/v1/routine\0", digest)
            tip = Tip(sequence, sha256(b"countersign/v1/link\0", tip.link, u64(sequence), digest))
            require(kind <= REMOVED_ROUTINE and hint == tip.link[:4], "record_differs")
            allowed = [True, self.proofs_only and leaf.chain > JOBS, *[leaf.chain > JOBS] * 2]
            require(allowed[kind], "record_uncertified")
            require(all(it == tip for it in forks if it.sequence == sequence), "fork_false")
            entries[sequence] = kind, record
        require(tip.sequence >= leaf.tip.sequence, "records_missing")
        require(tip == leaf.tip, "records_rewritten")
        for sequence in (sequence for sequence, (kind, _) in entries.items() if kind == REMOVED):
            rejected = self.chains[leaf.chain].rejected.get(sequence, leaf.position) < leaf.position
            self.gone["rejected" if rejected else self.retention.account_for(leaf, sequence)] += 1
        for _ in (kind for kind, _ in entries.values() if kind == REMOVED_ROUTINE):
            self.retention.require_routine_expired(leaf)
            self.gone["expired"] += 1
        return entries

    def decrypt(self, leaf: Leaf, sequence: int, key: bytes, record: bytes) -> bytes:  # rule 12
        commitment = sha256(b"countersign/v1/key-commitment\0", key)
        require(record[:1] in (b"\x01", b"\x03") and record[53:85] == commitment, "disclosure_false")
        aad = self.tenant + leaf.host + u64(sequence) + record[:85]
        try:
            return AESGCM(key).decrypt(bytes(12), record[85:], aad)
        except InvalidTag as error:
            raise Refused("disclosure_false") from error

    def disclose(self, leaf: Leaf, sequence: int, key: bytes, record: bytes) -> None:
        event = self.decrypt(leaf, sequence, key, record)
        self.disclosed[UUID(bytes=leaf.chain), sequence] = event
        self.steps[UUID(bytes=leaf.chain), sequence] = steps_of(event)

    def check_expiries(self) -> None:  # rules 16, 17 and 20
        retention, has_subtrees = self.retention, len(self.times) < len(self.range)
        for it in retention.expiries:
            if it.size - 1 in self.range and not retention.is_rewritten(it.position):
                require(it.size - 1 in self.times, "incomplete")
                require(self.times[it.size - 1] < it.before, "beyond_certificate")
        ends = [(it, "deleted_under_hold") for it in retention.held_ends]
        ends += [(it, "records_missing") for it in retention.expired_ends.values()]
        for end, reason in ends:
            if has_subtrees and end.position in self.range and not retention.is_rewritten(end.position):
                require(self.chains[end.chain].tip.sequence >= end.sequence, reason)

    def check_history(self) -> None:  # rules 9, 10 and 11
        require(self.checkpoint.generation == self.generation, "generation_undeclared")
        for chain in self.chains.values():
            if not (head := chain.last_in_range):
                continue
            fork, common = chain.fork, chain.tip.sequence
            while fork and self.range.start == 0 and self.seam < 0:
                parent, common = self.chains[fork.parent], min(common, fork.common.sequence)
                require(parent.tip.sequence >= common, "records_missing")
                fork = parent.fork
            if seen := head.seen:
                require(seen.generation <= self.generation and seen.size <= head.position, "behind_host")
                require(seen.size in self.marks or seen.size < self.retention.expired_size(), "incomplete")
                require(self.marks.get(seen.size, seen.root) == seen.root, "differs_from_host")


def main() -> int:
    parser = ArgumentParser(description="Verifies a Countersign bundle, with no code of the product's.")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--trust", type=Path, required=True, metavar="FILE")
    arguments = parser.parse_args()
    try:
        bundle, trust_file = arguments.bundle.read_bytes(), arguments.trust.read_text("utf-8-sig")
        trust = tomllib.loads(trust_file)
        UUID(trust["tenant"]), split_vkey(trust["log"])
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")
    except (KeyError, ValueError, Refused):
        parser.error("--trust is not a trust file")
    try:
        proved = Verifier(bundle, trust_file)
    except Refused as refusal:
        print(f"FAILED: {refusal}")
        return 1
    print(f"Verified: {len(proved.range)} of the log's {proved.checkpoint.size} leaves.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
