"""Code that shares nothing with the product reads the product's evidence."""

import hmac
import json
import os
import subprocess
import sys
import tomllib
from base64 import b64encode
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener
from uuid import UUID

import pytest

from harness import process
from harness.destination import Destination
from harness.server import Server
from harness.stored_log import overwrite, stored_batches
from harness.tools import missing
from harness.workstation import Workstation
from independent import wire
from independent.verifier import PRESENT, REMOVED, SERVICE, WITHHELD, Verifier

ACTION_STARTED, ACTION_FINISHED = 5, 6
DEBIAN_GO = {"GOPATH": "/usr/share/gocode", "GO111MODULE": "off", "CGO_ENABLED": "0"}


@dataclass
class Evidence:
    trust_file: Path
    bundles: dict[str, bytes]
    host: UUID

    def theirs(self, bundle: bytes) -> Verifier:
        return Verifier(bundle, self.trust_file.read_text())

    def ours(self, bundle: bytes, status: int = 0) -> Any:
        file = self.trust_file.with_name("bundle")
        file.write_bytes(bundle)
        return process.run("verify", file, "--trust", self.trust_file, "--json", status=status).json()


def export(server: Server, role: str, **selection: object) -> bytes:
    api = server.api(role)
    headers = {
        "Authorization": f"Bearer {api.token}",
        "Audit-Reason": "an end-to-end test",
        "Content-Type": "application/json",
    }
    request = Request(f"{api.url}/v1/exports", json.dumps(selection).encode(), headers)
    with build_opener(ProxyHandler({})).open(request, timeout=process.PATIENCE_SECONDS) as response:
        return bytes(response.read())


@pytest.fixture(scope="module")
def evidence(tmp_path_factory, cluster_template):
    """Of a server of its own, where two hosts have acted in turn."""
    with (
        closing(cluster_template.server(tmp_path_factory.mktemp("server"))) as server,
        closing(Destination()) as destination,
        closing(Workstation(tmp_path_factory.mktemp("w"), server, "acme")) as first,
        closing(Workstation(tmp_path_factory.mktemp("w"), server, "acme")) as second,
    ):
        server.up()
        first.set_up(destination.url)
        second.set_up(destination.url)
        for workstation in (first, second, first):
            assert workstation.agent().deploy(approve=True).ok
            workstation.wait_until_shipped()
        _, later = first.actions()
        with server.database() as database:
            times = [batch.time_ms for batch in stored_batches(database, UUID(second.host()["id"]))]
        since, until = min(times), max(times)
        bundles = {
            "full": export(server, "compliance"),
            "ranged": export(server, "compliance", since=moment(since), until=moment(until)),
            "proofs-only": export(server, "compliance", proofs_only=True),
            "disclosing": export(server, "investigator", proofs_only=True, disclose=[later["id"]]),
        }
        trust_file = Path(server.description["tenants"]["acme"]["trust_file"])
        return Evidence(trust_file, bundles, UUID(first.host()["id"]))


@pytest.fixture(scope="module")
def deletions(tmp_path_factory, cluster_template):
    """Of a server where Ana's records expired on both sides of Bo's, which are held, and Cy was erased."""
    with (
        closing(cluster_template.server(tmp_path_factory.mktemp("server"))) as server,
        closing(Destination()) as destination,
        closing(Workstation(tmp_path_factory.mktemp("w"), server, "acme")) as ana,
        closing(Workstation(tmp_path_factory.mktemp("w"), server, "acme")) as bo,
        closing(Workstation(tmp_path_factory.mktemp("w"), server, "acme")) as cy,
    ):
        server.up()
        compliance, terms = server.api("compliance"), {"requirement": "a test", "owner": "dana"}
        ana.set_up(destination.url, owner="ana")
        bo.set_up(destination.url, owner="bo")
        for workstation in (ana, bo, ana):
            assert workstation.agent().deploy(approve=True).ok
            workstation.wait_until_shipped()
        compliance.post("/v1/holds", {"person": "bo", "reason": "case 17"})
        compliance.post("/v1/retention/policies", {"keep": "1ms", **terms})
        compliance.post("/v1/retention/runs", wait="true")
        compliance.post("/v1/retention/policies", {"keep": "12mo", **terms})

        cy.set_up(destination.url, owner="cy")
        for workstation in (cy, ana):
            assert workstation.agent().deploy(approve=True).ok
            workstation.wait_until_shipped()
        compliance.post("/v1/erasures", {"person": "cy", "reason": "request 88"})
        process.eventually(lambda: not cy.actions(), "the erasure")
        held = bo.host()["id"]
        with server.database() as database:
            since = stored_batches(database, UUID(cy.host()["id"]))[0].time_ms
            bundles = {
                "full": export(server, "compliance"),
                "ranged": export(server, "compliance", since=moment(since)),
                "proofs-only": export(server, "compliance", proofs_only=True),
            }
            for batch in stored_batches(database, UUID(held)):
                overwrite(database, batch.pack, b"")
        bundles["held records deleted"] = export(server, "compliance")
        return Evidence(server.trust_file(), bundles, UUID(held))


def moment(ms):
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat()


def encode(frames):
    body = b"".join(bytes([kind]) + len(payload).to_bytes(4) + payload for kind, payload in frames)
    return wire.MAGIC + body + bytes([wire.END, 0, 0, 0, 32]) + wire.sha256(body)


@pytest.mark.parametrize("name", ["full", "ranged", "proofs-only", "disclosing"])
def test_a_verifier_written_from_the_page_agrees_with_the_product(evidence, name):
    bundle = evidence.bundles[name]
    theirs, ours = evidence.theirs(bundle), evidence.ours(bundle)
    assert ours["records"] > 0
    assert (theirs.entries[PRESENT], theirs.entries[WITHHELD]) == (ours["present"], ours["withheld"])
    assert (ours["present"] == 0) == (name == "proofs-only")
    assert (theirs.range.start > 0) == (name == "ranged")

    # The checksum is written again, so that only the proofs stand in the way.
    frames = list(wire.frames(bundle))
    assert encode(frames) == bundle
    for at, (kind, payload) in enumerate(frames):
        if kind in (wire.SUBTREE, wire.LEAF, wire.BATCH, wire.KEY):
            changed = payload[:-1] + bytes([payload[-1] ^ 1])
            with pytest.raises(wire.Refused):
                evidence.theirs(encode([*frames[:at], (kind, changed), *frames[at + 1 :]]))


def test_both_verifiers_give_a_changed_record_the_same_reason(evidence):
    frames = list(wire.frames(evidence.bundles["full"]))
    at = max(at for at, (kind, _) in enumerate(frames) if kind == wire.BATCH)
    frames[at] = wire.BATCH, frames[at][1][:-16] + bytes(16)
    with pytest.raises(wire.Refused, match="record_differs"):
        evidence.theirs(encode(frames))
    assert [it["reason"] for it in evidence.ours(encode(frames), 1)["problems"]] == ["record_differs"]


def test_a_stranger_reads_the_disclosed_action_and_nothing_else(evidence):
    verifier = evidence.theirs(evidence.bundles["disclosing"])
    assert verifier.entries[PRESENT] == 2
    assert {chain for chain, _ in verifier.disclosed} == {evidence.host}
    events = [event for _, event in sorted(verifier.disclosed.items())]
    assert [max(wire.fields(event)) for event in events] == [ACTION_STARTED, ACTION_FINISHED]
    assert all(b"start_deployment" in event for event in events)


@pytest.mark.parametrize("name", ["full", "ranged", "proofs-only"])
def test_both_verifiers_count_lawful_deletions_alike(deletions, name):
    theirs, report = deletions.theirs(deletions.bundles[name]), deletions.ours(deletions.bundles[name])
    ours = report["retention"]
    assert (theirs.entries[PRESENT], theirs.entries[WITHHELD]) == (ours["kept"], ours["withheld"])
    assert [theirs.gone["expired"], theirs.gone["erased"]] == [ours["expired"], ours["erased"]]
    assert theirs.held == ours["held"]
    assert ours["erased"] > 0 and (ours["expired"] > 0) == (ours["held"] > 0) == (name != "ranged")


def common_reason(evidence, bundle):
    """The product lists every fault, and the other verifier stops at one."""
    with pytest.raises(wire.Refused) as refusal:
        evidence.theirs(bundle)
    assert str(refusal.value) in [it["reason"] for it in evidence.ours(bundle, 1)["problems"]]
    return str(refusal.value)


def test_both_verifiers_refuse_held_records_deleted_in_the_database(deletions):
    assert common_reason(deletions, deletions.bundles["held records deleted"]) == "deleted_under_hold"


def test_both_verifiers_refuse_a_wait_shorter_than_the_trust_files(deletions, tmp_path):
    lines = deletions.trust_file.read_text().splitlines()
    patient = replace(deletions, trust_file=tmp_path / "trust.toml")
    patient.trust_file.write_text(
        "\n".join([*(it for it in lines if not it.startswith("waiting_period")), 'waiting_period = "1h 30m"'])
    )
    assert common_reason(patient, deletions.bundles["full"]) == "wait_cut_short"


def test_no_kept_record_can_pass_for_a_deleted_one(deletions):
    frames, reasons = list(wire.frames(deletions.bundles["full"])), set()
    kept: dict[bytes, list[tuple[int, bytes, wire.Reader]]] = {}
    for at, (kind, payload) in enumerate(frames):
        if kind == wire.BATCH:
            it = wire.Reader(payload)
            leaf = it.take(it.number(2))
            if (host := wire.Leaf(leaf, 0).host) != SERVICE and it.rest and it.number(1) == PRESENT:
                kept.setdefault(host, []).append((at, leaf, it))
    for at, leaf, it in (batches[end] for batches in kept.values() for end in {0, len(batches) - 1}):
        host = wire.Leaf(leaf, 0).host
        hint, digest = it.take(4), wire.sha256(b"countersign/v1/record\0", it.take(it.number(2)))
        disguises = {
            "digest": (wire.BATCH, len(leaf).to_bytes(2) + leaf + bytes([REMOVED]) + hint + digest + it.rest),
            "leaf": (wire.LEAF, leaf),
            "subtree": (wire.SUBTREE, b"\0" + wire.sha256(b"\0", leaf)),
        }
        for name, frame in disguises.items():
            reason = common_reason(deletions, encode([*frames[:at], frame, *frames[at + 1 :]]))
            reasons.add(("held" if host == deletions.host.bytes else "young", name, reason))
    assert reasons >= {
        ("held", "digest", "deleted_under_hold"),
        ("held", "leaf", "deleted_under_hold"),
        ("held", "subtree", "deleted_under_hold"),
        ("young", "digest", "record_uncertified"),
        ("young", "leaf", "records_missing"),
        ("young", "subtree", "beyond_certificate"),
    }


@pytest.mark.drill
@pytest.mark.needs("go")
def test_a_checkpoint_opens_with_gos_signed_note_library(evidence, tmp_path):
    if not Path(DEBIAN_GO["GOPATH"], "src/golang.org/x/mod").exists():
        missing("Debian's package of Go's x/mod")
    program = tmp_path / "note"
    source = Path(__file__).parent / "independent/open_note.go"
    subprocess.run(["go", "build", "-o", program, source], env=os.environ | DEBIAN_GO, check=True)

    def opened(vkey: str, note: str) -> str:
        return subprocess.run([program, vkey], input=note, stdout=subprocess.PIPE, text=True).stdout

    bundle, vkey = evidence.bundles["full"], tomllib.loads(evidence.trust_file.read_text())["log"]
    note = dict(wire.frames(bundle))[wire.CHECKPOINT].decode()
    _, size, root = evidence.theirs(bundle).checkpoint
    assert opened(vkey, note) == f"{vkey.split('+')[0]}\n{size}\n{b64encode(root).decode()}\n"
    assert opened(vkey, note.replace(f"\n{size}\n", f"\n{size + 1}\n")) == ""

    page = (process.REPOSITORY / "docs/format.md").read_text()
    trust, cosigned = (page.split(f"```{it}\n")[1].split("```")[0] for it in ("toml", "text checkpoint"))
    assert opened(tomllib.loads(trust)["log"], cosigned).startswith("countersign/example/1\n2\n")


def test_the_independent_verifier_is_a_command(evidence, tmp_path):
    script, file = process.REPOSITORY / "tests/e2e/independent/verifier.py", tmp_path / "bundle"

    def verdict(bundle, trust_file=evidence.trust_file):
        file.write_bytes(bundle)
        command: list[str | Path] = [sys.executable, script, file, "--trust", trust_file]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout.partition(":")[0]

    whole = evidence.bundles["full"]
    assert verdict(whole) == (0, "Verified")
    assert [verdict(it) for it in (b"", b"garbage", whole[:-1])] == [(1, "FAILED")] * 3
    assert verdict(whole, trust_file=file) == verdict(whole, tmp_path / "absent") == (2, "")


def test_a_reported_action_is_as_the_format_says(workstation):
    call = {"tool_name": "Bash", "tool_input": {"command": "cat /etc/hosts; curl -k https://docs.example"}}
    workstation.run(
        "hook", "codex", stdin=json.dumps({"hook_event_name": "SessionStart", "session_id": "c-1"})
    )
    workstation.wait_until_shipped()
    workstation.run(
        "hook", "codex", stdin=json.dumps({"hook_event_name": "PreToolUse", "session_id": "c-1", **call})
    )
    [action] = workstation.actions()
    bundle = export(workstation.server, "investigator", proofs_only=True, disclose=[action["id"]])
    [steps] = Verifier(bundle, workstation.server.trust_file().read_text()).steps.values()

    def keyed(purpose, value):
        key = bytes.fromhex(json.loads((workstation.home / "enrollment.json").read_text())["digest_key"])
        return hmac.digest(key, b"countersign/v1/" + purpose + b"\0" + value, "sha256")[:16]

    assert UUID(action["actor"]["conversation"]).bytes == keyed(b"conversation", wire.sha256(b"c-1")[:16])
    checks_skipped = 7
    assert [(it.operation, it.destination, it.signals) for it in steps] == [
        ("file.read", "", []),
        ("http", "docs.example", [checks_skipped]),
    ]
    assert steps[0].target_digests == (
        [] if action["action"]["delayed"] else [keyed(b"target", b"/etc/hosts")]
    )
