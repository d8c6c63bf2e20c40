"""The command behind scripts/faults."""

import argparse
import json
import secrets
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from faults import checks
from faults.kinds import KINDS
from faults.machine import FAKETIME, keep_mounts_private
from faults.rig import Rig, Violation
from faults.schedule import strike

SHOWN_PROBLEMS = 20


def main() -> int:
    parser = argparse.ArgumentParser(
        "scripts/faults", description="Strikes a deployment with faults, then checks it."
    )
    parser.add_argument(
        "--faults", type=int, default=100, metavar="N", help="how many must take effect (100)"
    )
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(1_000_000), help="a random one if not given"
    )
    parser.add_argument("--only", nargs="+", choices=KINDS, metavar="KIND", help=f"of {', '.join(KINDS)}")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    options = parser.parse_args()
    if not FAKETIME:
        parser.error("libfaketime is missing; install Debian's package of that name")
    try:
        keep_mounts_private()
    except OSError as error:
        parser.error(f"{error}; run this as root")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="faults-"))
    folder.chmod(0o711)
    print(f"Seed {options.seed}. The logs are in {folder}, and stay there if the run fails.", file=sys.stderr)
    try:
        report = run(folder, options.seed, options.faults, options.only or list(KINDS))
    except Violation as violation:
        print(f"FAILED: {violation}", file=sys.stderr)
        return 1
    print(json.dumps(report) if options.json else describe(report))
    if report["problems"]:
        return 1
    shutil.rmtree(folder)
    return 0


def run(folder: Path, seed: int, faults: int, kinds: list[str]) -> dict[str, Any]:
    began = time.monotonic()

    def show(struck: int, what: str) -> None:
        print(f"{time.monotonic() - began:6.0f} s  {struck:>4}/{faults}  {what}", file=sys.stderr)

    with ExitStack() as cleanup:
        rig = Rig(folder, cleanup, own_disks=True)
        score = strike(rig, seed, faults, kinds, show)
        show(score.struck.total(), "checking")
        problems = checks.problems(rig)
        return {
            "seed": seed,
            "faults": {kind: score.struck[kind] for kind in kinds if score.struck[kind]},
            "without_effect": score.missed.total(),
            "requests": len(rig.tally.requests),
            "reports": 2 * sum(len(it.agents.reported) for it in rig.hosts),
            "interrupted": len(rig.api.items("/v1/actions", category="interrupted")),
            "outage_findings": sum(map(checks.is_outage, rig.api.items("/v1/findings"))),
            "acknowledged": sum(it.acknowledged for it in rig.tally.shipped.values()),
            "seconds": round(time.monotonic() - began),
            "problems": problems,
        }


def describe(report: dict[str, Any]) -> str:
    problems = report["problems"]
    return "\n".join(
        [
            *(f"{count:>7}  {kind}" for kind, count in report["faults"].items()),
            f"{sum(report['faults'].values()):>7}  faults in {report['seconds']} s, seed {report['seed']}",
            f"{report['without_effect']:>7}  more had no effect",
            f"{report['requests']:>7}  requests at the destination",
            f"{report['reports']:>7}  reports of hooks",
            f"{report['interrupted']:>7}  attempts interrupted",
            f"{report['outage_findings']:>7}  findings that a verification had no database",
            f"{report['acknowledged']:>7}  records acknowledged",
            *problems[:SHOWN_PROBLEMS],
            f"FAILED with {len(problems)} problems." if problems else "Every check passed.",
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
