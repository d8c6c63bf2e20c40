"""A person decides, in a terminal or ahead of time, and an agent cannot do it for them."""

import os
import sys
from contextlib import closing

import pytest

from harness.agent import DEPLOYMENT, SDK_AGENTS, build_program
from harness.process import BINARY, CONTRACTS, eventually
from harness.terminal import Terminal

_, SCRIPT = SDK_AGENTS["python"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="copies an executable, or uses notify-send")


def is_asked_about(workstation, agent):
    agent.begin()
    workstation.run("deny", workstation.next_request()["id"])
    return agent.result().error["error"] == "authorization_denied"


def add_call_contract(workstation, tmp_path):
    """`promote` is `start_deployment`, asking for each call."""
    contract = (CONTRACTS / "start_deployment.toml").read_text().replace('= "session"', '= "call"')
    (tmp_path / "promote.toml").write_text(contract.replace("start_deployment", "promote"))
    workstation.run("contract", "add", tmp_path / "promote.toml")


def test_each_kind_of_approval_covers_what_it_says_until_revoked(workstation, destination, tmp_path):
    add_call_contract(workstation, tmp_path)
    agent = workstation.agent()

    def approve(tool, kind):
        agent.begin(tool)
        request = workstation.next_request()
        assert (request["kind"], request["values"]) == (kind, DEPLOYMENT)
        workstation.run("approve", request["id"])
        assert agent.result().ok
        return request["id"]

    session = approve("start_deployment", "session")
    assert agent.deploy(project="another").ok
    assert [it["id"] for it in workstation.run("grants", "--json").json()] == [session]
    workstation.run("revoke", session)
    assert is_asked_about(workstation, agent)

    standing = workstation.run("allow", SCRIPT.name, "--for", "1h", "--json").json()["id"]
    assert workstation.agent().deploy().ok
    first, second = approve("promote", "call"), approve("promote", "call")
    assert "no such request" in workstation.run("approve", first, status=1).stderr
    workstation.run("lock")
    assert "locked" in agent.deploy().error["message"]
    assert standing in workstation.run("unlock").stdout
    workstation.run("revoke", standing)
    assert is_asked_about(workstation, agent)

    assert len(destination.requests) == 5
    ran = [it["authorization"] for it in workstation.forensic_actions() if "status_code" in it["result"]]
    assert [(it["mode"], it["authorization_id"]) for it in ran] == [
        ("session", session),
        ("session", session),
        ("standing", standing),
        ("call", first),
        ("call", second),
    ]


def test_an_undecided_call_is_told_so_and_never_runs(workstation, destination, tmp_path):
    add_call_contract(workstation, tmp_path)
    workstation.gateway.stop()
    assert "15m" in workstation.run("gateway", "--approval-wait", "1h", status=2).stderr
    workstation.env["COUNTERSIGN_APPROVAL_WAIT"] = "50ms"
    workstation.up()
    agent = workstation.agent()

    assert agent.call("promote", DEPLOYMENT).error["error"] == "approval_pending"
    assert workstation.approvals() == []
    assert agent.deploy(project="given-up").error["error"] == "approval_pending"
    workstation.approve_next()
    assert agent.deploy().ok

    assert [request.path for request in destination.requests] == ["/v1/projects/storefront/deployments"]
    assert [it["authorization"]["decision"] for it in workstation.actions()] == ["pending"] * 2 + ["approved"]


def test_a_cancelled_call_never_runs_and_others_go_on_while_it_waits(workstation, destination, tmp_path):
    add_call_contract(workstation, tmp_path)
    agent, other = workstation.agent(), workstation.agent()
    assert other.deploy(approve=True).ok

    with agent.cancelling("promote"):
        request = workstation.next_request()
        assert other.deploy().ok
    eventually(lambda: workstation.approvals() == [], "the request to close")
    assert "no such request" in workstation.run("approve", request["id"], status=1).stderr

    with agent.cancelling():
        request = workstation.next_request()
    eventually(lambda: len(workstation.actions()) == 4, "the cancellation to be recorded")
    workstation.run("approve", request["id"])
    assert agent.deploy().ok

    assert len(destination.requests) == 3
    categories = sorted(it["result"]["category"] for it in workstation.actions())
    assert categories == ["authorization_denied"] * 2 + ["completed"] * 3


def test_the_live_view_takes_the_passphrase_once_and_then_one_key_each(workstation, destination, tmp_path):
    contract = (CONTRACTS / "start_deployment.toml").read_text().replace('= "session"', '= "call"')
    with_note = contract.replace("[input]", '[input]\nnote = { type = "string", maxLength = 99 }')
    (tmp_path / "noted.toml").write_text(with_note.replace("body = {", 'body = { note = "{note}",'))
    workstation.run("contract", "add", tmp_path / "noted.toml")
    workstation.run("lock")
    hostile = {**DEPLOYMENT, "note": "a\x1b[2J\r\n\x9b\u202eb"}

    with closing(Terminal("approvals", env={"COUNTERSIGN_HOME": str(workstation.home)})) as terminal:
        terminal.read_until("passphrase: ")
        terminal.type(workstation.passphrase + "\n")
        assert "unlocked" in terminal.read_until("Waiting for requests")
        terminal.type("yyy")  # before there is anything to see

        agent = workstation.agent()
        agent.begin(arguments=hostile)
        card = terminal.read_until("y: approve")
        assert r'note = "a\u001b[2J\r\n\u{9b}\u{202e}b"' in card
        for fact in (SCRIPT.name, f"pid {agent.process.pid}", "signer", "parent", "127.0.0.1", "storefront"):
            assert fact in card
        terminal.type("n")
        assert agent.result().error["error"] == "authorization_denied"

        agent.begin(arguments=hostile)
        terminal.read_until("y: approve")
        terminal.type("y")
        assert agent.result().ok

        agent.begin(arguments=hostile)
        terminal.read_until("y: approve")
        agent.process.kill()
        terminal.read_until("Withdrawn")
        terminal.type("yq")
        assert terminal.status() == 0
        assert terminal.echoes()
        for unseen in ("\x1b", "\x9b", "\u202e", workstation.passphrase):
            assert unseen.encode() not in terminal.screen

    assert len(destination.requests) == 1
    decisions = [item["authorization"]["decision"] for item in workstation.actions()]
    assert decisions[:2] == ["denied", "approved"]


def test_the_live_view_lists_what_it_unlocks_and_says_when_the_gateway_stops(workstation):
    grant = workstation.run("allow", SCRIPT, "--interpreter", sys.executable, "--for", "1h", "--json").json()
    workstation.run("lock")
    with closing(Terminal("approvals", env=workstation.env)) as terminal:
        assert grant["id"] in terminal.read_until("Waiting for requests")
        workstation.gateway.stop()
        terminal.read_until("no gateway is running")
        assert (terminal.status(), terminal.echoes()) == (1, True)


@on_linux
def test_a_standing_approval_is_for_one_program_and_lasts_until_revoked(workstation, destination, tmp_path):
    real, impostor = (build_program(tmp_path / it / "coder", it.encode()) for it in ("real", "impostor"))
    grant = workstation.run("allow", real, "--for", "30d", "--json").json()
    assert (grant["contracts"], grant["effects"]) == (["start_deployment"], ["write"])

    workstation.gateway.stop()
    workstation.up()
    agent = workstation.agent(real)
    assert agent.deploy().ok
    assert is_asked_about(workstation, workstation.agent(impostor))
    assert "several" in workstation.run("allow", "coder", "--for", "1h", status=2).stderr

    workstation.run("revoke", grant["id"])
    assert is_asked_about(workstation, agent)
    workstation.gateway.stop()
    assert workstation.run("grants", "--json").json() == []
    workstation.up()

    assert len(destination.requests) == 1
    authority = workstation.forensic_actions()[0]["authorization"]
    assert (authority["mode"], authority["authorization_id"]) == ("standing", grant["id"])


def test_a_script_is_allowed_with_its_interpreter_and_never_the_interpreter_alone(workstation, tmp_path):
    assert "interpreter" in workstation.run("allow", sys.executable, "--for", "1h", status=2).stderr
    (tmp_path / "other.py").write_text("print()\n")
    assert "--interpreter" in workstation.run("allow", tmp_path / "other.py", "--for", "1h", status=2).stderr
    workstation.run("allow", tmp_path / "other.py", "--interpreter", sys.executable, "--for", "1h")
    agent = workstation.agent()
    assert is_asked_about(workstation, agent)

    assert "365d" in workstation.run("allow", SCRIPT.name, "--for", "366d", status=2).stderr
    workstation.run("allow", SCRIPT.name, "--for", "1h")
    assert agent.deploy().ok


@pytest.mark.full_set_up
def test_an_agent_that_approves_itself_or_edits_the_state_folder_gains_nothing(
    workstation, new_workstation, destination, tmp_path
):
    # With a passphrase file, the manual promises nothing.
    workstation.passphrase_file.unlink()
    agent, accomplice = workstation.agent(), workstation.agent()
    agent.begin()
    request = workstation.next_request()
    (tmp_path / "guess").write_text("password")
    guessing = f"COUNTERSIGN_PASSPHRASE_FILE={tmp_path}/guess"
    for command in (f"approve {request['id']}", f"allow {SCRIPT} --for 1d"):
        for setting, status in (("", 2), (guessing, 1)):
            tried = accomplice.shell(f"{setting} {BINARY} {command}")
            assert (tried["status"], "passphrase" in tried["said"]) == (status, True)

    # A vault whose passphrase the agent knows, and which allows it everything.
    forged = new_workstation(workstation.server)
    forged.run("allow", SCRIPT, "--interpreter", sys.executable, "--for", "1d")
    assert accomplice.shell(f'cp {forged.home}/vault-* "$COUNTERSIGN_HOME"')["status"] == 0
    knowing = f"COUNTERSIGN_PASSPHRASE_FILE={forged.passphrase_file}"
    for command in ("unlock", f"approve {request['id']}"):
        assert "wrong passphrase" in accomplice.shell(f"{knowing} {BINARY} {command}")["said"]
    assert accomplice.shell(f'grep -rqF {workstation.secret} "$COUNTERSIGN_HOME"')["status"] == 1
    assert workstation.next_request()["id"] == request["id"]

    workstation.gateway.stop()
    workstation.passphrase_file.write_text(workstation.passphrase)
    assert "altered" in workstation.run("gateway", status=1).stderr
    assert destination.requests == []


@on_linux
def test_a_notification_names_the_program_and_action_but_no_value(workstation, tmp_path):
    shown, notifier = tmp_path / "shown", tmp_path / "notify-send"
    notifier.write_text(f'#!/bin/sh\necho "$@" >> {shown}\n')
    notifier.chmod(0o755)
    workstation.gateway.stop()
    workstation.env |= {"COUNTERSIGN_NOTIFY": "on", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    workstation.up()

    agent = workstation.agent(build_program(tmp_path / "<b>coder", b""))
    agent.begin()
    text = eventually(lambda: shown.exists() and shown.read_text(), "a notification")
    assert "_b_coder asks for start_deployment" in text
    assert "storefront" not in text
