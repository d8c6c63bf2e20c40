"""Agents that keep working while something is done to the servers, and what must hold afterwards."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from threading import Event
from typing import Any

from harness.agent import Agent
from harness.deployment import Replica
from harness.evidence import assert_each_record_arrived_once
from harness.process import eventually
from harness.reports import clean_reports, findings
from harness.stored_log import stored_batches
from harness.workstation import Workstation

PAUSE_SECONDS = 0.05


class Work:
    def __init__(self, workstations: Sequence[Workstation]) -> None:
        self.workstations = workstations
        self.calls = dict.fromkeys(workstations, 0)
        self.is_over = Event()

    def goes_on(self) -> None:
        """Returns once calls that are yet to be made have been acknowledged, for each workstation."""
        for workstation in self.workstations:
            later = max(workstation.records()) + 4
            eventually(partial(_has_shipped, workstation, later), "new records to be acknowledged")

    def _keep_calling(self, workstation: Workstation, agent: Agent) -> None:
        while not self.is_over.wait(PAUSE_SECONDS):
            assert agent.deploy(approve=self.calls[workstation] == 0).ok
            self.calls[workstation] += 1


@contextmanager
def steady_work(*workstations: Workstation) -> Iterator[Work]:
    """Afterwards every call has succeeded, and stands in the record once, which verifies."""
    work, earlier = Work(workstations), [len(it.actions()) for it in workstations]
    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(work._keep_calling, it, it.agent()) for it in workstations]
        try:
            work.goes_on()
            yield work
            work.goes_on()
        finally:
            work.is_over.set()
    for workstation, before, caller in zip(workstations, earlier, callers, strict=True):
        caller.result()
        assert len(workstation.actions()) == before + work.calls[workstation]
        assert_each_record_arrived_once(workstation)
        clean_reports(workstation.server, workstation.tenant)
        assert findings(workstation.server, workstation.tenant) == []


def acknowledged(workstation: Workstation) -> int:
    with workstation.journal() as journal:
        return int(journal.execute("select acknowledged from state").fetchone()[0])


def assert_in_the_log(server: Replica, checkpoints: Sequence[Any]) -> None:
    """Each is of the first generation of the only tenant's log, as that now stands."""
    with server.database() as database:
        leaves = [batch.leaf for batch in stored_batches(database)]
    for size, root, origin in {(it["size"], it["root"], it["origin"]) for it in checkpoints}:
        assert size <= len(leaves) and root == _merkle_root(leaves[:size]).hex() and origin.endswith("/1")


def _has_shipped(workstation: Workstation, sequence: int) -> bool:
    return acknowledged(workstation) >= sequence


def _merkle_root(leaves: list[bytes]) -> bytes:
    """RFC 6962, section 2.1."""
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0]).digest()
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + _merkle_root(leaves[:half]) + _merkle_root(leaves[half:])).digest()
