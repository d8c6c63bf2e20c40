"""What the retention notices allow, by the section "Deletion" of docs/format.md."""

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import inf
from operator import gt
from typing import Any

from independent import wire
from independent.wire import Leaf, Refused, require

EPOCH, MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
LIST_FIELD = {3: 3, 4: 1, 6: 4, 7: 1, 10: 3}  # by the kind of notice


@dataclass
class Policy:
    keep_months: int
    keep_ms: int
    effective: float  # infinite once cancelled
    routine: "Policy | None" = None

    def cutoffs(self, time: int) -> tuple[int, int]:
        """That of all records, and that of routine ones."""
        return self.cutoff(time), max(self.cutoff(time), (self.routine or self).cutoff(time))

    def cutoff(self, time: int) -> int:
        moment = EPOCH + time * MILLISECOND
        year, month = divmod(moment.year * 12 + moment.month - 1 - self.keep_months, 12)
        if year < 1970:
            return 0
        day = min(moment.day, calendar.monthrange(year, month + 1)[1])
        return max(0, (moment.replace(year, month + 1, day) - EPOCH) // MILLISECOND - self.keep_ms)


@dataclass
class Hold:
    id: bytes
    hosts: list[bytes] | None  # None for all
    times: range

    def is_on(self, host: bytes | None) -> bool:
        return self.hosts is None or host in self.hosts

    def covers(self, leaf: Leaf) -> bool:
        return self.is_on(leaf.host) and leaf.time in self.times


@dataclass
class Expiry:
    position: int
    before: int
    size: int
    binding: list[Hold]

    def reach(self, host: bytes | None, moment: int) -> int:
        """The first moment, from this one on, that this certificate does not let expire."""
        holds = [it.times for it in self.binding if it.is_on(host) and it.times and it.times.stop > moment]
        return max(moment, min([self.before, *(it.start for it in holds)]))


@dataclass
class Erased:
    chain: bytes
    ranges: list[range]
    binding: list[Hold]


@dataclass
class ChainEnd:
    position: int
    chain: bytes
    sequence: int


class Retention:
    def __init__(self, waiting_period: str) -> None:
        parts = re.findall(r"(\d+) *(ms|[smhd])", waiting_period)
        self.least_wait = sum(int(number) * UNIT_MS[unit] for number, unit in parts)
        self.policies: list[Policy] = []
        self.holds: list[Hold] = []
        self.hold_ends: dict[bytes, float] = {}
        self.erasures: dict[bytes, float] = {}  # when each takes effect; infinite once cancelled
        self.expiries: list[Expiry] = []
        self.routine_expiries: list[Expiry] = []
        self.erased: list[Erased] = []
        self.held_ends: list[ChainEnd] = []
        self.expired_ends: dict[bytes, ChainEnd] = {}
        self.misdated: list[int] = []
        self.restores: list[range] = []

    def learn(self, message: bytes, at: int, leaf: Leaf, chains: set[bytes]) -> None:  # rules 14 to 16
        if at != leaf.time:
            self.misdated.append(leaf.position)
        kinds = wire.fields(message)
        require(len(kinds) == 1, "record_invalid")
        [(kind, encoded)] = kinds.items()
        it = wire.fields(encoded, LIST_FIELD.get(kind, 0))
        subject: Any = it.get(1)
        match kind:
            case 1 if subject == len(self.policies) + 1:
                policy = Policy(it.get(2, 0), it.get(3, 0), at + it.get(4, 0))
                if it.get(5) or it.get(6):
                    policy.routine = Policy(it.get(5, 0), it.get(6, 0), policy.effective)
                if (version := self.in_force(at)) and any(
                    map(gt, policy.cutoffs(at), self.policies[version - 1].cutoffs(at))
                ):
                    self.waited(it.get(4, 0))
                self.policies.append(policy)
            case 2 if 0 < it.get(1, 0) <= len(self.policies) and at < self.policies[subject - 1].effective:
                self.policies[subject - 1].effective = inf
            case 3:
                hosts = None if it.get(2) else it.get(3, [])
                self.holds.append(Hold(subject, hosts, range(it.get(4, 0), it.get(5, 0))))
                self.hold_ends.setdefault(subject, inf)
            case 4 | 7:
                ends = [ChainEnd(leaf.position, *pair(end, b"")) for end in it.get(1, [])]
                require(all(end.chain in chains for end in ends), "record_invalid")
                if kind == 4:
                    self.held_ends += ends
                else:
                    self.expired_ends |= {end.chain: end for end in ends}
            case 5 if self.hold_ends.get(subject) == inf:
                self.hold_ends[subject] = at + self.waited(it.get(2, 0))
            case 6 if 0 < it.get(1, 0) <= len(self.policies):
                lawful = subject == self.in_force(at) and it.get(2, 0) <= self.cutoff(subject, at)
                require(lawful, "deleted_too_young")
                self.expiries.append(Expiry(leaf.position, it.get(2, 0), it.get(3, 0), self.binding(at)))
            case 8 if subject not in self.erasures:
                self.erasures[subject] = at + self.waited(it.get(2, 0))
            case 9 if at < self.erasures.get(subject, 0):
                self.erasures[subject] = inf
            case 10 if subject in self.erasures and it.get(2) in chains:
                require(self.erasures[subject] <= at, "wait_cut_short")
                ranges = [range(first, last + 1) for first, last in (pair(one, 0) for one in it.get(3, []))]
                self.erased.append(Erased(it[2], ranges, self.binding(at)))
            case 11 if 0 < it.get(1, 0) <= len(self.policies):
                routine = self.policies[subject - 1].routine
                require(
                    subject == self.in_force(at) and routine and it.get(2, 0) <= routine.cutoff(at),
                    "deleted_too_young",
                )
                self.routine_expiries.append(Expiry(leaf.position, it.get(2, 0), 0, self.binding(at)))
            case _:
                raise Refused("record_invalid")

    def waited(self, wait: int) -> int:
        require(wait >= self.least_wait, "wait_cut_short")
        return wait

    def in_force(self, time: int) -> int:
        return max(
            (version for version, it in enumerate(self.policies, 1) if it.effective <= time), default=0
        )

    def cutoff(self, version: int, time: int) -> int:
        return self.policies[version - 1].cutoff(time)

    def binding(self, time: int) -> list[Hold]:
        return [it for it in self.holds if time < self.hold_ends[it.id]]

    def is_held(self, leaf: Leaf, time: int) -> bool:
        return any(it.covers(leaf) for it in self.binding(time))

    def is_rewritten(self, position: int) -> bool:  # rule 20
        return any(position in it for it in self.restores)

    def expired_size(self) -> int:
        return max((min(it.size, it.position) for it in self.expiries), default=0)

    def reaches_past(self, time: int) -> bool:
        return any(time < it.before for it in self.expiries)

    def require_expired(self, host: bytes | None, first: int, last: int) -> None:
        """Every moment from `first` through `last` may expire. `None` is any host that no hold names."""
        require(self.expiries, "deletion_uncertified")
        require(self.reaches_past(last), "beyond_certificate")
        while first <= last:
            reach = max(it.reach(host, first) for it in self.expiries)
            require(reach > first, "deleted_under_hold")
            first = reach

    def require_routine_expired(self, leaf: Leaf) -> None:  # rule 21
        require(any(leaf.time < it.before for it in self.routine_expiries), "record_uncertified")
        require(
            any(it.reach(leaf.host, leaf.time) > leaf.time for it in self.routine_expiries),
            "deleted_under_hold",
        )

    def account_for(self, leaf: Leaf, sequence: int) -> str:  # rule 19
        """Why a removed entry is gone."""
        for it in self.erased:
            if it.chain == leaf.chain and any(sequence in one for one in it.ranges):
                require(not any(hold.covers(leaf) for hold in it.binding), "deleted_under_hold")
                return "erased"
        require(self.reaches_past(leaf.time), "record_uncertified")
        self.require_expired(leaf.host, leaf.time, leaf.time)
        return "expired"


def pair(message: bytes, default: Any) -> tuple[Any, int]:
    it = wire.fields(message)
    return it.get(1, default), it.get(2, 0)
