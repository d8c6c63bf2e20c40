"""The kinds of fault. Each is in force for its `with` block, and gives whether it was seen to take effect."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from random import Random

from faults.agents import AGENTS
from faults.machine import Clock
from faults.relay import Direction, Fate, Relay
from faults.rig import Rig, within
from faults.upkeep import kill_during_compaction, kill_during_migration
from harness.process import Daemon

Fault = Callable[[Rig, Random], AbstractContextManager[bool]]

EFFECT_SECONDS = 20
COMMITTED = b"C\0\0\0\x0bCOMMIT\0"  # PostgreSQL's CommandComplete
NO_SPACE = "No space left on device"
HOUR, DAY = 3600, 86_400
# Past a certificate's backdating, its renewal, its expiry, and the limits for silence and for pruning.
CLOCK_ERRORS = [0, *(sign * span for span in (600, 13 * HOUR, 2 * DAY, 40 * DAY) for sign in (1, -1))]
CLOCK_TOLERANCE_SECONDS = 120


@contextmanager
def kill_gateway(rig: Rig, random: Random) -> Iterator[bool]:
    yield _kill(random.choice(rig.hosts).workstation.gateway, random)


@contextmanager
def pause_gateway(rig: Rig, random: Random) -> Iterator[bool]:
    workstation = random.choice(rig.hosts).workstation
    with workstation.paused():
        took_effect = within(EFFECT_SECONDS, lambda: not workstation.has_empty_spool())
        time.sleep(random.uniform(0, 1))
    yield took_effect


@contextmanager
def kill_server(rig: Rig, random: Random) -> Iterator[bool]:
    yield _kill(rig.server, random)


@contextmanager
def kill_postgres(rig: Rig, random: Random) -> Iterator[bool]:
    time.sleep(random.uniform(0, 0.3))
    yield rig.postgres.kill()


def _kill(daemon: Daemon, random: Random) -> bool:
    time.sleep(random.uniform(0, 0.3))
    if not daemon.process or daemon.process.poll() is not None:
        return False
    return daemon.stop(signal.SIGKILL) == -signal.SIGKILL


@contextmanager
def cut(link: Relay, _: Random) -> Iterator[bool]:
    yield _forces_a_new_connection(link, link.cut)


@contextmanager
def half_close(link: Relay, random: Random) -> Iterator[bool]:
    directions: list[Direction] = ["request", "reply"]
    yield _forces_a_new_connection(link, lambda: link.half_close(random.choice(directions)))


def _forces_a_new_connection(link: Relay, strike: Callable[[], int]) -> bool:
    opened = link.opened
    return strike() > 0 and within(EFFECT_SECONDS, lambda: link.opened > opened)


@contextmanager
def stall(link: Relay, random: Random) -> Iterator[bool]:
    """What was held back arrives late, or is lost with its connection."""
    withheld = link.withheld_bytes
    with link.stalled():
        time.sleep(random.uniform(0.1, 1))
        yield within(EFFECT_SECONDS, lambda: link.withheld_bytes > withheld)
        if random.random() < 0.5:
            link.cut()


@contextmanager
def stall_for_good(link: Relay, _: Random) -> Iterator[bool]:
    """Only a timeout ends this one. The short stall first lets it catch a request that is under way."""
    withheld = link.withheld_bytes
    with link.stalled():
        took_effect = within(EFFECT_SECONDS, lambda: link.withheld_bytes > withheld)
        link.abandon()
    yield took_effect


@contextmanager
def lose_commit_reply(rig: Rig, random: Random) -> Iterator[bool]:
    """Several in a row, since the commits of batches, checkpoints and checks all pass here."""
    left = random.randint(1, 4)

    def judge(reply: bytes) -> Fate:
        nonlocal left
        if left and COMMITTED in reply:
            left -= 1
            return "cut"
        return "pass"

    with rig.database_link.judging_replies(judge):
        took_effect = within(EFFECT_SECONDS, lambda: not left)
    yield took_effect


@contextmanager
def lose_acknowledgement(rig: Rig, _: Random) -> Iterator[bool]:
    def has_stored_more_than_was_heard() -> bool:
        stored = rig.stored()
        return any(
            stored[it.workstation.name] > it.shipped.note_acknowledged(it.workstation) for it in rig.hosts
        )

    with rig.audit_link.judging_replies(lambda _: "drop"):
        yield within(EFFECT_SECONDS, has_stored_more_than_was_heard)
        rig.audit_link.cut()


@contextmanager
def fill_gateway_disk(rig: Rig, random: Random) -> Iterator[bool]:
    host = random.choice(rig.hosts)
    earlier = len(host.agents.errors)
    with rig.disks[host.workstation.home].full(random.randrange(64 << 10)):
        with rig.hurrying():
            took_effect = within(
                EFFECT_SECONDS, lambda: any("disk" in it for it in host.agents.errors[earlier:])
            )
        yield took_effect


@contextmanager
def fill_postgres_disk(rig: Rig, random: Random) -> Iterator[bool]:
    earlier = rig.postgres.output().count(NO_SPACE)
    with rig.disks[rig.postgres.data.parent].full(random.randrange(64 << 10)):
        with rig.hurrying():
            took_effect = within(EFFECT_SECONDS, lambda: rig.postgres.output().count(NO_SPACE) > earlier)
        yield took_effect


@contextmanager
def jump_gateway_clock(rig: Rig, random: Random) -> Iterator[bool]:
    """A clock stays wrong until its next jump."""
    host = random.choice(rig.hosts)
    _jump(host.clock, random)
    # Each agent may have had one call under way.
    later = len(host.agents.told) + AGENTS

    def has_stamped_a_call() -> bool:
        calls = [rig.tally.requests[it] for it in host.agents.told[later : later + 1]]
        items = [it for call in calls for it in rig.api.items("/v1/actions", call=call)]
        return any(_shows(host.clock, it["occurred_at"]) for it in items)

    yield within(EFFECT_SECONDS, has_stamped_a_call)


@contextmanager
def jump_server_clock(rig: Rig, random: Random) -> Iterator[bool]:
    _jump(rig.server_clock, random)
    rig.sign_in()
    rig.wait_until_shipping()
    yield _shows(rig.server_clock, rig.api.post("/v1/enrollments", {"expires_in": "1s"})["expires_at"])


def _jump(clock: Clock, random: Random) -> None:
    clock.set(random.choice([it for it in CLOCK_ERRORS if it != clock.seconds_ahead]))


def _shows(clock: Clock, stamp: str) -> bool:
    error = datetime.fromisoformat(stamp).timestamp() - time.time()
    return abs(error - clock.seconds_ahead) < CLOCK_TOLERANCE_SECONDS


def _on_each_link(fault: Callable[[Relay, Random], AbstractContextManager[bool]]) -> dict[str, Fault]:
    return {
        f"{fault.__name__}_audit_link": lambda rig, random: fault(rig.audit_link, random),
        f"{fault.__name__}_database_link": lambda rig, random: fault(rig.database_link, random),
    }


def _named(*faults: Fault) -> dict[str, Fault]:
    return {fault.__name__: fault for fault in faults}


KILLS = _named(kill_gateway, kill_server, kill_postgres)
QUICK = {
    **KILLS,
    **_on_each_link(cut),
    **_on_each_link(stall),
    **_on_each_link(half_close),
    **_named(pause_gateway, lose_commit_reply, lose_acknowledgement),
    **_named(fill_gateway_disk, fill_postgres_disk, jump_gateway_clock, jump_server_clock),
}
SLOW = _on_each_link(stall_for_good) | _named(kill_during_compaction, kill_during_migration)
KINDS = QUICK | SLOW
