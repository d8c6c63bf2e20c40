"""The work behind scripts/freeze. It is written as a test for the fixtures, and no test run collects it."""

import json
import os
import secrets
import shutil

from harness.process import REPOSITORY, eventually, run
from harness.reports import verify_bundle
from harness.retention import keep_for
from harness.whole_life import NO_WAITING
from harness.wire import SHIM

# Programs whose paths say nothing of the machine.
AGENT = ["timeout", "600", "/usr/bin/perl", "-e", "system @ARGV", *SHIM]


def deploy(workstation):
    wire = workstation.wire(AGENT)
    wire.send(wire.deployment())
    workstation.approve_next()
    assert wire.result().ok
    wire.close()
    eventually(lambda: workstation.status()["sessions"] in (0, []), "the session to end")


def test_freeze(deployment, new_workstation):
    frozen = REPOSITORY / "tests/frozen" / run("--version").stdout.split()[1]
    assert not frozen.exists(), "that release is frozen already"
    deployment.env |= NO_WAITING
    server = deployment.start()
    api = server.forensic()

    def work_of(owner):
        workstation = new_workstation(server, owner=owner)
        deploy(workstation)
        workstation.wait_until_shipped()
        workstation.gateway.stop()
        return workstation

    # Records that expired, are held and were erased, under keys that have all been rotated.
    work_of("ana"), work_of("bo")
    api.post("/v1/holds", {"person": "bo", "reason": "case 17"})
    keep_for(server, "1ms")
    server.run("compliance", "retention", "run")
    keep_for(server, "100y")
    work_of("cy")
    server.run("compliance", "erase", "request", "--person", "cy", "--reason", "request 88")
    workstation, root_key = work_of("dana"), deployment.folder / "root.key"
    root_key.write_text(f"{secrets.token_hex(32)}\n{root_key.read_text()}")
    for key in (["root"], ["ca"], ["sealing", "acme"]):
        server.operate("key", "rotate", *key)
    server.stop()
    server.up()
    workstation.up()
    workstation.wait_until_shipped()
    workstation.run("allow", "/usr/bin/true", "--for=1d")
    deploy(workstation)
    workstation.wait_until_shipped()
    expected = {
        "actions": api.items("/v1/actions"),
        "holds": api.items("/v1/holds"),
        "bundle": verify_bundle(server, "--json").json(),
        "keys": server.operate("key", "show", "--json").json(),
        "credentials": workstation.run("credential", "list", "--json").json(),
        "contracts": workstation.run("contract", "list", "--json").json(),
    }
    server.stop()
    # One more action, which only the journal has.
    deploy(workstation)
    workstation.gateway.stop()
    expected["journal"] = workstation.run("verify", "--json").json()

    (frozen / "home").mkdir(parents=True)
    for name in ("enrollment.json", "blocks.signed"):
        shutil.copy(workstation.home / name, frozen / "home")
    with workstation.journal() as journal:
        journal.execute("pragma wal_checkpoint(truncate)")
    shutil.copy(workstation.home / "journal.db", frozen / "home")
    shutil.copy(workstation.home / f"vault-{os.geteuid()}", frozen / "vault")
    shutil.copy(deployment.back_up(), frozen / "database.dump")
    shutil.copytree(deployment.folder / "mirror", frozen / "mirror")
    for file in (workstation.passphrase_file, server.trust_file(), deployment.folder / "acme.bundle"):
        shutil.copy(file, frozen)
    (frozen / "root.key").write_text(f"{root_key.read_text().split()[0]}\n")
    (frozen / "expected.json").write_text(f"{json.dumps(expected, indent=1)}\n")
