"""A forgotten passphrase costs the vault, and nothing of the record."""

import os
from contextlib import closing

import pytest

from harness.evidence import assert_each_record_arrived_once
from harness.process import CONTRACTS
from harness.terminal import Terminal

pytestmark = pytest.mark.full_set_up


def vault(workstation):
    return workstation.home / f"vault-{os.geteuid()}"


def test_a_running_gateway_forgets_secrets_and_approvals_and_keeps_its_chain(workstation, destination):
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok
    workstation.run("allow", "true", "--for=1h")
    assert len(workstation.run("grants", "--json").json()) == 2
    before = workstation.records()

    workstation.passphrase_file.write_text("a new passphrase")
    workstation.run("vault", "reset", "--yes")
    assert not agent.deploy().ok and len(destination.requests) == 1
    assert workstation.run("grants", "--json").json() == []
    assert workstation.run("credential", "list", "--json").json() == []

    workstation.run("unlock")
    workstation.run(
        "credential", "add", "deploy-production", "--bearer", "--url", destination.url, stdin="new"
    )
    workstation.run("contract", "add", CONTRACTS / "start_deployment.toml")
    assert agent.deploy(approve=True).ok
    assert workstation.changes()[-4:] == ["vault_reset", "vault_unlocked", "credential_set", "contract_set"]
    assert before.items() <= workstation.records().items()

    workstation.passphrase_file.write_text(workstation.passphrase)
    assert "wrong passphrase" in workstation.run("unlock", status=1).stderr
    assert_each_record_arrived_once(workstation)
    workstation.run("verify")

    [old] = workstation.home.glob("vault-*.before-*")
    old.rename(vault(workstation))
    assert len(workstation.run("credential", "list", "--json").json()) == 1
    assert workstation.run("grants", "--json").json() == []


def test_the_record_shows_a_vault_that_is_made_in_place_of_a_lost_one(workstation):
    workstation.gateway.stop()
    os.remove(vault(workstation))
    workstation.up()
    assert "vault_created" in workstation.changes()[-3:]


def test_a_vault_that_keeps_the_gateway_from_starting_can_be_reset(workstation):
    workstation.gateway.stop()
    vault(workstation).write_text("damaged")
    workstation.run("gateway", status=1)
    workstation.run("vault", "reset", "--yes")
    workstation.up()
    assert workstation.changes()[-4:] == ["stopped", "vault_reset", "started", "vault_unlocked"]


def test_nothing_changes_until_it_is_confirmed_and_a_passphrase_is_chosen(workstation):
    before = (vault(workstation).read_bytes(), workstation.records())
    assert "--yes" in workstation.run("vault", "reset", status=2).stderr

    def answer(status, *dialogue):
        with closing(Terminal("vault", "reset", env={"COUNTERSIGN_HOME": str(workstation.home)})) as terminal:
            for question, line in zip(("to go on: ", "the vault: ", "Once more: "), dialogue, strict=False):
                terminal.read_until(question)
                terminal.type(f"{line}\n")
            assert terminal.status() == status

    answer(1, "y")
    answer(2, "reset", "one", "another")
    assert (vault(workstation).read_bytes(), workstation.records()) == before
    answer(0, "reset", "typed twice", "typed twice")
    workstation.passphrase_file.write_text("typed twice")
    workstation.run("unlock")


def test_an_old_copy_of_the_vault_revives_no_approval(workstation):
    workstation.run("allow", "true", "--for=1h")
    [grant] = workstation.run("grants", "--json").json()
    copy = vault(workstation).read_bytes()
    workstation.run("revoke", grant["id"])
    workstation.gateway.stop()
    vault(workstation).write_bytes(copy)

    workstation.up()
    assert workstation.run("grants", "--json").json() == []
    assert workstation.changes().count("vault_replaced") == 1
    assert len(workstation.run("credential", "list", "--json").json()) == 1

    workstation.run("allow", "true", "--for=1h")
    workstation.gateway.stop()
    workstation.up()
    assert len(workstation.run("grants", "--json").json()) == 1
