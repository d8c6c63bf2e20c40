"""Alerts, from an agent's hooks to a webhook in each format."""

import json
from pathlib import Path

from standardwebhooks.webhooks import Webhook

from harness import ocsf
from harness.console import MARKUP
from harness.destination import Reply
from harness.outlet import allowing, start
from harness.process import eventually
from harness.rules import FORCED_PUSH, LEAK, alerts, work
from harness.server import Api

ORDINARY_DAY = (Path(__file__).parent / "fixtures/ordinary_day.txt").read_text().splitlines()


def subscribe(server, outlet, path, **terms):
    return server.api("admin").post("/v1/webhooks", {"url": f"{outlet.url}/hooks/{path}", **terms})


def taken_by_path(server, outlet):
    api = server.api("admin")
    eventually(lambda: not any(it["waiting"] for it in api.items("/v1/webhooks")), "all to be taken")
    paths = {it.path for it in outlet.taken}
    return {path.split("/")[-1]: [it for it in outlet.taken if it.path == path] for path in paths}


def test_an_ordinary_week_raises_at_most_three_alerts(own_server, new_workstation):
    workstation = new_workstation(own_server)
    for day in range(5):
        work(workstation, *ORDINARY_DAY, conversation=f"day {day}")
    assert len(workstation.actions()) == 5 * len(ORDINARY_DAY)
    assert [it["sentence"] for it in alerts(workstation)] == []


def test_a_bad_afternoon_reaches_each_webhook_that_asked_for_it(deployment, new_workstation, outlet):
    server = start(deployment, allowing(outlet), replicas=2)
    workstation = new_workstation(server, ready=False)
    workstation.name = f"<!channel> *{MARKUP}"
    workstation.set_up(outlet.url)
    everything = subscribe(server, outlet, "all", kinds=["alert", "finding"])
    subscribe(server, outlet, "findings")
    grave = {"kinds": ["alert"], "severity": "high"}
    subscribe(server, outlet, "slack", format="slack", **grave)
    subscribe(server, outlet, "ocsf", format="ocsf", **grave)
    subscribe(server, outlet, "splunk", format="splunk_hec", token="hec-7f3a", **grave)

    work(workstation, *LEAK, *LEAK, FORCED_PUSH)
    pushed, leaked = sorted(alerts(workstation), key=lambda it: it["rule"])
    assert (leaked["rule"], leaked["severity"], leaked["count"]) == ("sent-after-credential-read", "high", 2)
    taken = taken_by_path(server, outlet)
    assert {path: len(it) for path, it in taken.items()} == {"all": 2, "slack": 1, "ocsf": 1, "splunk": 1}

    messages = [Webhook(everything["secret"]).verify(it.body, it.headers) for it in taken["all"]]
    assert {(it["type"], it["data"]["id"]) for it in messages} == {
        ("alert.raised", it["id"]) for it in (pushed, leaked)
    }
    *plain, link = (block["text"] for block in json.loads(taken["slack"][0].body)["blocks"])
    assert link["text"] == f"<{leaked['url']}|Open in Countersign>"
    assert {it["type"] for it in plain} == {"plain_text"}
    assert "&lt;!channel&gt;" in plain[1]["text"] and not any("<" in it["text"] for it in plain)
    [splunk] = taken["splunk"]
    assert splunk.headers["authorization"] == "Splunk hec-7f3a"
    assert json.loads(splunk.body)["event"]["data"]["id"] == leaked["id"]
    detection = json.loads(taken["ocsf"][0].body)
    ocsf.validate(detection)
    assert (detection["class_uid"], detection["severity"]) == (2004, "High")

    action = workstation.forensic_actions()[1]
    hidden = [action["actor"]["executable_digest"], '"pid"', "notes.txt", ".aws"]
    sent = b"".join(it.body for it in outlet.requests).decode()
    assert [it for it in hidden if it in sent] == []
    shown = json.dumps([server.api("admin").items(f"/v1/{it}") for it in ("history", "webhooks")])
    assert "hec-7f3a" not in shown and b"hec-7f3a" not in server.dump()


def test_an_administrator_alone_cannot_subscribe_to_alerts(deployment, outlet):
    server = start(deployment, allowing(outlet))
    token = server.operate("tenant", "token", "acme", "--person", "lee", "--role", "admin", "--json").json()
    admin = Api(server.url, token["token"])
    refusal = admin.request("POST", "/v1/webhooks", {"url": f"{outlet.url}/hooks/a", "kinds": ["alert"]})
    assert (refusal.status, "analyst or investigator" in refusal.body["detail"]) == (403, True)
    assert admin.items("/v1/webhooks") == []
    add = ["webhooks", "add", f"{outlet.url}/hooks/a", "--kinds", "alert", "--severity", "high", "--json"]
    assert {"kinds": ["alert"], "severity": "high"}.items() <= server.run("admin", *add).json().items()


def test_a_410_ends_the_retries_and_people_are_told(deployment, new_workstation, outlet):
    server = start(deployment, allowing(outlet))
    subscribe(server, outlet, "gone", kinds=["alert"])
    outlet.refuse = lambda _: Reply(410)
    work(new_workstation(server), *LEAK, FORCED_PUSH)
    admin = server.api("admin")
    [finding] = eventually(lambda: admin.items("/v1/findings"), "a finding")
    assert (finding["kind"], len(outlet.requests), admin.items("/v1/webhooks")) == ("undelivered", 1, [])


def test_the_commands_list_show_and_close(server, workstation):
    work(workstation, *LEAK)
    [alert] = alerts(workstation)
    conversation = alert["actor"]["conversation"]
    assert alert["id"] in server.run("analyst", "alerts", "--conversation", conversation).stdout
    assert alert["sentence"] in server.run("analyst", "alerts", alert["id"]).stdout
    assert conversation in server.run("analyst", "conversations", "--host", workstation.name).stdout
    [action] = server.run("analyst", "actions", "--alert", alert["id"], "--json").json()
    assert action["action"]["destination"] == "paste.example.com"

    close = ["alerts", "close", alert["id"], "--resolution", "false-match", "--reason", alert["id"]]
    assert "as false_match, by analyst" in server.run("analyst", *close).stdout
    assert alerts(workstation, state="open") == []
    history = server.api("admin").items("/v1/history", kind="alert_closed")
    assert [it["by"] for it in history if it.get("reason") == alert["id"]] == ["analyst"]


def test_ocsf_has_the_class_the_boundary_and_a_fitting_severity(server, workstation):
    work(workstation, "ls", FORCED_PUSH, *LEAK)
    api, (alert, _) = server.api("analyst"), alerts(workstation)
    for version in ocsf.PUBLISHED:
        query = {"format": "ocsf", "ocsf_version": version}
        events = api.get("/v1/feed", host=workstation.name, kind="action_finished", **query)["items"]
        detections = api.items("/v1/alerts", conversation=alert["actor"]["conversation"], **query)
        for event in events + detections:
            ocsf.validate(event)
        assert [it["severity"] for it in events] == ["Informational", "Medium", "Low", "High"]
        push = events[1]
        assert (push["api"]["operation"], push["dst_endpoint"]["hostname"]) == ("git.push", "git.example.com")
        assert [it["name"] for it in push["resources"]] == ["acme/shop"]
        assert len(detections) == 2
    newest = api.get("/v1/feed", host=workstation.name, kind="action", format="ocsf", ocsf_version="1.9.0")
    assert {it["ai_agent"]["name"] for it in newest["items"]} == {"claude-code"}
