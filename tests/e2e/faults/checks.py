"""What must hold after a run. Each check gives its problems, and asks only the API and the CLI."""

from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from faults.rig import Rig, within
from faults.tally import Tally
from harness import process
from harness.feed import Reader
from harness.reporting import reports_not_there_once

VERIFICATION_SECONDS = 1800


def problems(rig: Rig) -> list[str]:
    rig.settle()
    actions = rig.api.items("/v1/actions", limit=1000)
    told = [it for host in rig.hosts for it in host.agents.told]
    reported, events = [it for host in rig.hosts for it in host.agents.reported], feed(rig)
    return [
        *reports_not_there_once(reported, actions, events),
        *unrecorded_requests(rig.tally, told, actions),
        *records_not_there_once(rig.tally, events),
        *broken_journals(rig),
        *failed_verification(rig),
        *broken_bundle(rig, export(rig)),
        *findings(rig),
        *hangs_and_panics(rig),
    ]


def unrecorded_requests(tally: Tally, told: list[str], actions: list[Any]) -> Iterator[str]:
    """Each has an attempt with the destination's answer or, if no agent got that either, an uncertain one."""
    attempts = defaultdict(list)
    for it in actions:
        attempts[it["action"]["call_id"]].append(it["result"])
    requests_of, answered = Counter(tally.requests.values()), set(told)
    for deployment, call in tally.requests.items():
        if len(attempts[call]) != 1 or requests_of[call] != 1:
            yield f"call {call} made {requests_of[call]} requests, and has {len(attempts[call])} attempts"
            continue
        [result] = attempts[call]
        has_answer = result.get("fields", {}).get("deployment_id") == deployment
        if not has_answer and (deployment in answered or not result["uncertain"]):
            yield f"call {call} started {deployment}, and its record says {result}"


def records_not_there_once(tally: Tally, events: list[Any]) -> Iterator[str]:
    stored = defaultdict(list)
    for it in events:
        stored[it["actor"]["host"], it["integrity"]["sequence"]].append(
            b64decode(it["integrity"]["sealed_record"])
        )
    for host, shipped in tally.shipped.items():
        for sequence in range(1, shipped.acknowledged + 1):
            copies = stored[host, sequence]
            if len(copies) != 1:
                yield f"record {sequence} of {host} was acknowledged, and is there {len(copies)} times"
            elif copies[0] != shipped.records.get(sequence, copies[0]):
                yield f"record {sequence} of {host} is not what its gateway wrote"


def broken_journals(rig: Rig) -> Iterator[str]:
    for host in rig.hosts:
        verified = process.attempt("verify", env=host.workstation.env)
        if verified.status:
            yield f"the journal of {host.workstation.name} does not verify: {verified}"


def failed_verification(rig: Rig) -> Iterator[str]:
    path = f"/v1/verifications/{rig.api.post('/v1/verifications')['id']}"
    within(VERIFICATION_SECONDS, lambda: rig.api.get(path)["state"] != "running")
    if not (report := rig.api.get(path)).get("ok"):
        yield f"the server's verification failed: {report.get('problems', report)}"


def broken_bundle(rig: Rig, bundle: Path) -> Iterator[str]:
    """Under the trust file and the checkpoint from before the first fault."""
    earlier = ("--trust", rig.server.trust_file(), "--checkpoint", rig.first_checkpoint)
    verified = process.attempt("verify", bundle, *earlier, "--json")
    if verified.status:
        yield f"the bundle does not verify: {verified}"
        return
    ends = {chain["host"]: chain["last_sequence"] for chain in verified.json()["chains"]}
    for host in rig.api.items("/v1/hosts"):
        if ends.get(host["id"], 0) < rig.tally.shipped[host["name"]].acknowledged:
            yield f"the bundle lacks acknowledged records of {host['name']}"


def findings(rig: Rig) -> Iterator[str]:
    """Nobody tampered, so even a resolved finding is false. Only the outages were real, and they are over."""
    within(VERIFICATION_SECONDS, lambda: not any(map(is_outage, rig.api.items("/v1/findings", open="true"))))
    for it in rig.api.items("/v1/findings"):
        if not (is_outage(it) and "resolved_at" in it):
            yield f"there is a finding: {it['kind']}: {it['detail']}"


def is_outage(finding: Any) -> bool:
    """Whether it says that a verification found no database, as happens when faults hit that in a row."""
    is_failure = finding["kind"] == "verification_failed"
    return is_failure and "cannot reach its storage" in finding["evidence"]["cause"]


def hangs_and_panics(rig: Rig) -> Iterator[str]:
    for host in rig.hosts:
        if host.agents.hangs:
            yield f"{host.agents.hangs} calls on {host.workstation.name} were never answered"
    for daemon in (rig.server, *(host.workstation.gateway for host in rig.hosts)):
        if "panicked at" in daemon.output():
            yield f"there is a panic in {daemon.log}"


def feed(rig: Rig) -> list[Any]:
    return Reader(rig.api, "/v1/forensic/feed", limit=1000).catch_up()


def export(rig: Rig) -> Path:
    bundle = rig.folder / "after.bundle"
    rig.server.run("compliance", "export", "--out", bundle)
    return bundle
