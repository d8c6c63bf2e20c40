"""The work behind scripts/freeze. It is written as a test for the fixtures, and no test run collects it."""

import json
import os
import secrets
import shutil
import subprocess

from harness.process import BINARY, REPOSITORY, environment, eventually, run
from harness.reports import verify_bundle
from harness.retention import TERMS, keep_for
from harness.rules import FORCED_PUSH, LEAK, alerts, force_push, publish, tool_call
from harness.whole_life import NO_WAITING
from harness.wire import SHIM

# Programs whose paths say nothing of the machine.
PERL = ["timeout", "600", "/usr/bin/perl", "-e"]
AGENT = [*PERL, "system @ARGV", *SHIM]
HOOK_EACH = '$cs = shift; for (@ARGV) { open H, "|-", $cs, "hook", "claude-code"; print H; close H }'


def deploy(workstation):
    wire = workstation.wire(AGENT)
    wire.send(wire.deployment())
    workstation.approve_next()
    assert wire.result().ok
    wire.close()
    eventually(lambda: workstation.status()["sessions"] in (0, []), "the session to end")


def report(workstation, *lines):
    """Each line's start and end, from one client."""
    calls = [{**json.loads(tool_call(line)), "cwd": "/"} for line in lines]
    events = [
        json.dumps({**it, "hook_event_name": at}) for it in calls for at in ("PreToolUse", "PostToolUse")
    ]
    env = environment(workstation.env | {"HOME": "/nonexistent"})
    subprocess.run([*PERL, HOOK_EACH, BINARY, *events], env=env, capture_output=True, check=True)


def test_freeze(deployment, new_workstation, destination):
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
    # Routine reads expire among records that stay.
    reader = new_workstation(server, owner="eli")
    report(reader, "ls", "touch notes", "cat README.md")
    reader.wait_until_shipped()
    reader.gateway.stop()
    for period in ("1ms", "99y"):
        server.run("compliance", "retention", "set", "--keep", "100y", "--keep-routine", period, *TERMS)
        server.run("compliance", "retention", "run")
    job = {"COUNTERSIGN_ENROLLMENT_TOKEN": server.enrollment_token()}
    run("run", "--ephemeral", "--name", "job-1", "--home", deployment.folder / "job", "--", "true", env=job)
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
    # Steps, rules, an open and a closed alert, and a request through the broker.
    report(workstation, "ls", *LEAK, FORCED_PUSH)
    raised = alerts(workstation)
    api.post(f"/v1/alerts/{raised[0]['id']}/close", {"resolution": "expected", "reason": "a drill"})
    publish(workstation, force_push())
    report(workstation, f"{FORCED_PUSH} next")
    binding = ("--bearer", "--url", f"{destination.url}/billing", "--broker")
    workstation.run("credential", "add", "billing", *binding, stdin=f"sk-{secrets.token_hex(12)}")
    workstation.run("allow", "/usr/bin/curl", "--for=1d")
    workstation.run("run", "--", "/usr/bin/curl", "-sS", f"{destination.url}/billing")
    assert len(alerts(workstation)) > 1
    expected = {
        # A link names the server's port, which is another in each test.
        "alerts": [{key: it[key] for key in it if key != "url"} for it in api.items("/v1/alerts")],
        "rules": server.api("admin").get("/v1/rules"),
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
    # And one that only the spool has.
    report(workstation, "rm -r build")
    expected["unshipped_actions"] = 2

    with workstation.journal() as journal:
        journal.execute("pragma wal_checkpoint(truncate)")
    # A gateway makes these afresh, and the vault is named after its account.
    remade = ("*.sock", "*.lock", "*.reserve", "*-wal", "*-shm", "broker", "vault-*")
    shutil.copytree(workstation.home, frozen / "home", ignore=shutil.ignore_patterns(*remade))
    shutil.copy(workstation.home / f"vault-{os.geteuid()}", frozen / "vault")
    shutil.copy(deployment.back_up(), frozen / "database.dump")
    shutil.copytree(deployment.folder / "mirror", frozen / "mirror")
    for file in (workstation.passphrase_file, server.trust_file(), deployment.folder / "acme.bundle"):
        shutil.copy(file, frozen)
    (frozen / "root.key").write_text(f"{root_key.read_text().split()[0]}\n")
    (frozen / "expected.json").write_text(f"{json.dumps(expected, indent=1)}\n")
