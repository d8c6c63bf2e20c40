"""OTLP export and webhooks, checked with OpenTelemetry's own messages and the Standard Webhooks library."""

import json
from threading import Event

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from harness.destination import Reply
from harness.evidence import stored_records
from harness.feed import Reader, ids
from harness.outlet import allowing, start
from harness.process import PATIENCE_SECONDS, eventually
from harness.stored_log import overwrite

API_KEY = "Bearer collector-key-7f3a"


def otlp(outlet):
    return (
        f'[[otlp]]\nname = "siem"\ntenant = "acme"\nurl = "{outlet.url}/v1/logs"\n'
        f'headers = {{ authorization = "{API_KEY}" }}\n'
    )


def log_records(requests):
    """The parser refuses an unknown field or a wrong type."""
    parsed = [json_format.Parse(request.body, ExportLogsServiceRequest()) for request in requests]
    return [record for it in parsed for record in it.resource_logs[0].scope_logs[0].log_records]


def attributes(record):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in record.attributes}


def collector(server):
    [only] = server.run("analyst", "collectors", "--json").json()
    return only


def assert_exported_once(workstation, outlet):
    workstation.wait_until_shipped()
    eventually(lambda: "behind_since" not in collector(workstation.server), "the export to catch up")
    events = Reader(workstation.server.api("analyst")).catch_up()
    assert [attributes(it)["log.record.uid"] for it in log_records(outlet.taken)] == ids(events)
    return events


def test_two_replicas_export_each_event_once_and_resume_after_an_outage(deployment, new_workstation, outlet):
    server = start(deployment, otlp(outlet), replicas=2)
    server.create_tenant("globex")
    workstation, neighbour = new_workstation(server), new_workstation(server, "globex")
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok
    events = assert_exported_once(workstation, outlet)

    record = log_records(outlet.taken)[-1]
    assert (record.event_name, record.body.string_value) == (
        "countersign.action_finished",
        events[-1]["sentence"],
    )
    expected = {
        "host.name": workstation.name,
        "gen_ai.tool.name": "start_deployment",
        "http.response.status_code": 201,
        "countersign.action.assurance": "enforced",
        "countersign.result.uncertain": False,
    }
    assert expected.items() <= attributes(record).items()
    assert {(it.path, it.headers["authorization"]) for it in outlet.taken} == {("/v1/logs", API_KEY)}

    outlet.refuse = lambda _: Reply(401)
    assert agent.deploy().ok
    assert "401" in eventually(lambda: collector(server).get("error"), "the failure to show")
    assert "behind_since" in collector(server)
    for replica in deployment.replicas:
        replica.stop()
    assert agent.deploy().ok
    outlet.refuse = lambda _: None
    server.up()
    assert len(assert_exported_once(workstation, outlet)) == len(events) + 4
    assert "error" not in collector(server)

    sent = b"".join(it.body for it in outlet.requests).decode()
    assert neighbour.name not in sent and "digest" not in sent
    [export] = server.api("admin").items("/v1/history", kind="otlp.export")
    assert export["facts"]["subject"] == f"siem at {outlet.url}"
    assert API_KEY not in server.output() and API_KEY.encode() not in server.dump()


def test_a_collector_that_hangs_limits_or_rejects_holds_up_nothing(deployment, new_workstation, outlet):
    released = Event()

    def hang(_):
        released.wait(PATIENCE_SECONDS)
        return Reply(503)

    outlet.refuse = hang
    server = start(deployment, otlp(outlet))
    workstation = new_workstation(server)
    eventually(lambda: outlet.requests, "the first export")
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok
    assert len(workstation.actions()) == 1

    server.kill()
    outlet.refuse = lambda request: Reply(413) if len(log_records([request])) > 2 else None
    released.set()
    with server.database() as database:
        database.execute(
            "update delivery_targets set due_ms = due_ms - 30000"
        )  # the dead server's turn runs out
    server.up()
    assert_exported_once(workstation, outlet)

    outlet.answer = {"partialSuccess": {"rejectedLogRecords": "1", "errorMessage": "too old"}}
    assert not agent.deploy(project=7).ok
    assert_exported_once(workstation, outlet)
    assert collector(server)["rejected"] == 1


def test_a_collector_may_take_protobuf_or_be_splunk(deployment, new_workstation, outlet):
    as_format = {
        name: otlp(outlet).replace('"siem"', f'"{name}"').replace("v1/logs", name) + f'format = "{name}"\n'
        for name in ("json", "protobuf", "splunk_hec")
    }
    server = start(deployment, "".join(as_format.values()))
    workstation = new_workstation(server)
    assert workstation.agent().deploy(approve=True).ok
    workstation.wait_until_shipped()
    api = server.api("analyst")
    eventually(lambda: not any("behind_since" in it for it in api.items("/v1/collectors")), "the exports")
    taken = {name: [it for it in outlet.taken if it.path == f"/{name}"] for name in as_format}

    assert {it.headers["content-type"] for it in taken["protobuf"]} == {"application/x-protobuf"}
    binary = [ExportLogsServiceRequest.FromString(it.body) for it in taken["protobuf"]]
    records = [record for it in binary for record in it.resource_logs[0].scope_logs[0].log_records]
    assert records == log_records(taken["json"]) != []
    lines = [json.loads(line) for it in taken["splunk_hec"] for line in it.body.splitlines()]
    assert [it["event"] for it in lines] == Reader(api).catch_up()
    assert {(it["host"], it["sourcetype"]) for it in lines} == {(workstation.name, "countersign:event")}


def raise_a_finding(workstation):
    workstation.wait_until_shipped()
    it = stored_records(workstation)[0]
    with workstation.server.database() as database:
        overwrite(database, it.record, it.record[::-1])
    assert not workstation.server.verify()["ok"]


def test_each_finding_reaches_a_webhook_signed_and_after_an_outage(deployment, new_workstation, outlet):
    server = start(deployment, allowing(outlet))
    admin, path = server.api("admin"), "/hooks/T0KEN-in-the-path"
    made = server.run("admin", "webhooks", "add", outlet.url + path, "--name", "on-call", "--json").json()
    receiver = Webhook(made["secret"])
    assert server.run("admin", "webhooks", "test", made["id"]).stdout == "Delivered.\n"
    trial = outlet.taken.pop()
    assert (trial.path, receiver.verify(trial.body, trial.headers)["type"]) == (path, "webhook.test")

    outlet.refuse = lambda _: Reply(503)
    assert "503" in server.run("admin", "webhooks", "test", made["id"], status=1).stderr
    outlet.requests.clear()
    raise_a_finding(new_workstation(server))
    eventually(lambda: "503" in server.run("admin", "webhooks").stdout, "the failure to show")
    server.stop()
    outlet.refuse = lambda _: None
    server.up()
    server.verify()  # finds the same again, which is no news
    eventually(lambda: admin.items("/v1/webhooks")[0]["waiting"] == 0, "the findings to be taken")

    findings = admin.items("/v1/findings")
    messages = [receiver.verify(it.body, it.headers) for it in outlet.taken]
    assert "broken_chain" in [it["kind"] for it in findings]
    assert sorted((it["data"] for it in messages), key=str) == sorted(findings, key=str)
    assert {(it["type"], it["tenant"]["name"]) for it in messages} == {("finding.raised", "acme")}
    assert len({it.headers["webhook-id"] for it in outlet.requests}) == len(findings) < len(outlet.requests)
    other = Webhook(admin.post("/v1/webhooks", {"url": f"{outlet.url}/hooks/other"})["secret"])
    with pytest.raises(WebhookVerificationError):
        other.verify(trial.body, trial.headers)

    history = admin.items("/v1/history")
    shown = json.dumps([history, admin.items("/v1/webhooks")]) + server.output()
    assert [it["by"] for it in history if it["kind"] == "webhook_added"] == ["dana"] * 2
    for secret in ("T0KEN", made["secret"].removeprefix("whsec_")):
        assert secret not in shown and secret.encode() not in server.dump()


def test_a_webhook_goes_only_where_the_operator_allows(deployment, outlet, destination):
    server = start(deployment, allowing(outlet))
    server.create_tenant("globex")
    admin, allowed = server.api("admin"), f"{outlet.url}/hooks/a"
    for url in (f"{destination.url}/hooks/a", f"{outlet.url}/admin", f"{outlet.url}/hooks/../admin"):
        refusal = admin.request("POST", "/v1/webhooks", {"url": url})
        assert (refusal.status, "webhook_destinations" in refusal.body["detail"]) == (403, True)
    assert server.api("admin", "globex").request("POST", "/v1/webhooks", {"url": allowed}).status == 403
    trial = f"/v1/webhooks/{admin.post('/v1/webhooks', {'url': allowed})['id']}/test"

    outlet.refuse = lambda _: Reply(307, headers={"location": destination.url})
    assert "307" in admin.post(trial)["error"]
    server.stop()
    server.config_file.write_text(server.config_file.read_text().replace("/hooks/", "/elsewhere/"))
    server.up()
    assert "not allowed" in admin.post(trial)["error"]
    assert (len(outlet.requests), destination.requests) == (1, [])


def test_a_restore_is_announced_and_undoes_no_change_to_webhooks(deployment, outlet):
    server = start(deployment, allowing(outlet))
    admin = server.api("admin")
    kept, removed = (
        admin.post("/v1/webhooks", {"url": f"{outlet.url}/hooks/{it}"}) for it in ("kept", "old")
    )
    dump = deployment.back_up()
    server.run("admin", "webhooks", "remove", removed["id"])
    added = admin.post("/v1/webhooks", {"url": f"{outlet.url}/hooks/new"})
    server.stop()
    deployment.restore(dump)
    server.up()

    [told] = eventually(lambda: [it for it in outlet.taken if it.path == "/hooks/kept"], "the announcement")
    assert Webhook(kept["secret"]).verify(told.body, told.headers)["data"]["kind"] == "rollback"
    server.run("admin", "generation", "start", "--reason", "a drill")
    assert set(ids(admin.items("/v1/webhooks"))) == {kept["id"], added["id"]}
    assert admin.post(f"/v1/webhooks/{added['id']}/test")["delivered"]
    [told] = [it for it in outlet.taken if it.path == "/hooks/new"]
    assert Webhook(added["secret"]).verify(told.body, told.headers)["type"] == "webhook.test"


def test_a_mistake_in_the_configuration_is_named_and_its_value_is_not(deployment, outlet):
    server = deployment.replica()
    base = server.config_file.read_text()
    for tables, cause in {
        otlp(outlet) * 2: "already has one of that name",
        otlp(outlet).replace("http://", "http://dana:collector-key@"): "no user name",
        otlp(outlet).replace("{ authorization = ", "").replace(" }", ""): "`headers` must be a table",
        allowing(outlet).replace("http://", ""): "https:// or http://",
    }.items():
        server.config_file.write_text(f"{base}\n{tables}")
        refusal = server.operate("migrate", status=2).stderr
        assert cause in refusal and "collector-key" not in refusal


def test_a_collectors_headers_may_come_from_a_file_that_changes(deployment, new_workstation, outlet):
    file = deployment.folder / "siem.headers"
    file.write_text("\ufeffAuthorization: Bearer old\r\n\r\n")
    outlet.refuse = lambda request: request.headers["authorization"] != API_KEY and Reply(401)
    deployment.env["COUNTERSIGN__METRICS__READ_EVERY"] = "100ms"
    server = start(deployment, otlp(outlet).split("headers")[0] + 'headers_file = "siem.headers"\n')
    workstation = new_workstation(server)
    eventually(lambda: server.metric("countersign_delivery_failing") == 1, "the alert's gauge")
    assert server.metric("countersign_delivery_lag_seconds") > 0
    file.write_text(f"authorization:{API_KEY}")
    assert_exported_once(workstation, outlet)
    eventually(lambda: server.metric("countersign_delivery_failing") == 0, "the gauge to fall")
