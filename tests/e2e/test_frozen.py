"""What each release stored opens, whole, in this one."""

import json
import os
import shutil

import pytest

from harness.process import REPOSITORY, eventually, run
from harness.reports import clean_reports, findings

FROZEN = REPOSITORY / "tests/frozen"
pytestmark = pytest.mark.parametrize("frozen", sorted(FROZEN.iterdir()), ids=lambda it: it.name)


def as_then(now, then):
    """Without the fields that later releases have added."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return now


def assert_unchanged(frozen, **found):
    expected = json.loads((frozen / "expected.json").read_text())
    assert {key: as_then(it, expected[key]) for key, it in found.items()} == {
        key: expected[key] for key in found
    }


def test_the_bundle_verifies(frozen):
    report = run("verify", frozen / "acme.bundle", "--trust", frozen / "acme.trust.toml", "--json").json()
    assert all(report["retention"][fate] > 0 for fate in ("kept", "expired", "erased", "held"))
    assert_unchanged(frozen, bundle=report)


def test_the_dump_journal_and_vault_open_and_go_on_together(frozen, deployment, new_workstation):
    shutil.copytree(frozen / "mirror", deployment.folder / "mirror")
    for name in ("root.key", "acme.trust.toml"):
        shutil.copy(frozen / name, deployment.folder)
    deployment.restore(frozen / "database.dump")
    server = deployment.replica()
    server.operate("migrate")
    server.up()
    deployment.tokens["acme"] = server.token_with_every_role()
    api, keys = server.forensic(), server.operate("key", "show", "--json").json()
    assert_unchanged(frozen, actions=api.items("/v1/actions"), holds=api.items("/v1/holds"), keys=keys)
    expected = json.loads((frozen / "expected.json").read_text())
    if "rules" in expected:
        # This test's own token is a new administrator.
        alerts = api.items("/v1/alerts")[-len(expected["alerts"]) :]
        assert_unchanged(frozen, alerts=alerts, rules=server.api("admin").get("/v1/rules"))
    count = len(api.items("/v1/forensic/actions")) + expected.get("unshipped_actions", 1)

    workstation = new_workstation(server, ready=False)
    shutil.copytree(frozen / "home", workstation.home)
    shutil.copy(frozen / "vault", workstation.home / f"vault-{os.geteuid()}")
    workstation.passphrase_file.write_text((frozen / "passphrase").read_text())
    enrollment = workstation.home / "enrollment.json"
    enrollment.write_text(
        json.dumps({**json.loads(enrollment.read_text()), "server": server.ingest_address()})
    )
    assert_unchanged(frozen, journal=workstation.run("verify", "--json").json())
    workstation.up()
    credentials, contracts = (
        workstation.run(it, "list", "--json").json() for it in ("credential", "contract")
    )
    assert_unchanged(frozen, credentials=credentials, contracts=contracts)

    eventually(lambda: len(api.items("/v1/forensic/actions")) == count, "the unshipped actions")
    clean_reports(server)
    assert findings(server, open="true") == []
