"""Each claim of docs/monitoring.md."""

import getpass
import json
import re
import secrets
import subprocess
from contextlib import closing

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.agent import DEPLOYMENT
from harness.destination import Destination, Reply
from harness.process import REPOSITORY, eventually
from harness.reports import findings
from harness.retention import finished_work, keep_for
from harness.server import Api
from harness.tools import output_of, tool
from harness.whole_life import NO_WAITING

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
RULES = REPOSITORY / "helm/alerts.yaml"


@pytest.fixture
def collector():
    with closing(Destination()) as collector:
        collector.respond = lambda _: Reply(200, b"")
        yield collector


def received(collector, signal, message):
    return [message.FromString(it.body) for it in collector.requests if it.path == f"/v1/{signal}"]


def call_in_a_trace(workstation, marker):
    wire = workstation.wire()
    call = wire.deployment({**DEPLOYMENT, "project": marker})
    context = {
        "traceparent": f"00-{TRACE}-{PARENT}-01",
        "tracestate": f"a={marker}",
        "baggage": f"b={marker}",
    }
    call["params"]["_meta"] |= context
    wire.send(call)
    workstation.approve_next()
    assert wire.result().ok
    wire.send(wire.request("tools/call", name=marker, arguments={}))
    wire.receive()


def test_one_trace_from_call_to_request_and_nothing_private(
    deployment, new_workstation, destination, collector
):
    marker, person = f"m-{secrets.token_hex(12)}", f"p-{secrets.token_hex(12)}"
    exporting = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "COUNTERSIGN_LOG_FORMAT": "json"}
    deployment.env |= exporting
    server = deployment.start()
    workstation = new_workstation(server, ready=False)
    workstation.env |= exporting
    workstation.set_up(destination.url, owner=person)
    call_in_a_trace(workstation, marker)
    assert len(workstation.actions()) == 2
    for path in (f"/v1/actions?person={person}", f"/v1/people/{person}", f"/{marker}"):
        server.api("admin").request("GET", path)
    scraped = server.scrape()
    assert workstation.gateway.stop() == server.stop() == 0

    exports = received(collector, "traces", ExportTraceServiceRequest)
    spans = [
        span for it in exports for of in it.resource_spans for scope in of.scope_spans for span in scope.spans
    ]
    request, call = (it for it in spans if it.trace_id.hex() == TRACE)
    assert (call.name, call.parent_span_id.hex()) == ("tools/call start_deployment", PARENT)
    named = {it.key: it.value.string_value for it in call.attributes}
    assert (named["mcp.method.name"], named["gen_ai.tool.name"]) == ("tools/call", "start_deployment")
    assert (request.name, request.parent_span_id) == ("POST /v1/projects/{project}/deployments", call.span_id)
    [headers] = [it.headers for it in destination.requests]
    assert headers["traceparent"] == f"00-{TRACE}-{request.span_id.hex()}-01"
    assert not {"tracestate", "baggage"} & headers.keys()
    assert {"tools/call unknown_tool", "GET /v1/actions", "commit batches"} <= {it.name for it in spans}

    metrics = str(received(collector, "metrics", ExportMetricsServiceRequest))
    assert "countersign.gateway.attempts" in metrics and "countersign.ingest.records" in metrics
    logs = [json.loads(line) for it in (server, workstation.gateway) for line in it.output().splitlines()]
    assert logs and all({"timestamp", "level", "message"} <= it.keys() for it in logs)
    told = f"{exports} {metrics} {scraped} {logs}"
    private = (
        marker,
        person,
        "dana",
        workstation.name,
        workstation.secret,
        deployment.tokens["acme"],
        "dep_0001",
    )
    assert [it for it in private if it in told] == []
    assert not re.search(rf"\b{getpass.getuser()}\b", told)


def test_with_no_exporter_no_trace_context_leaves(workstation, destination):
    call_in_a_trace(workstation, "shop")
    assert "traceparent" not in destination.requests[0].headers


@pytest.mark.drill
def test_the_gauges_that_alerts_watch_rise(deployment, new_workstation):
    deployment.env |= {**NO_WAITING, "COUNTERSIGN__METRICS__READ_EVERY": "100ms"}
    deployment.env["COUNTERSIGN__RETENTION__CHECK_EVERY"] = "1h"
    server = deployment.start()
    workstation, records = finished_work(new_workstation(server))
    assert server.metric("countersign_ingest_records_total") == records.all
    scraped = server.scrape()
    subprocess.run([tool("promtool"), "check", "metrics"], input=scraped, text=True, check=True)
    assert [
        it for it in re.findall(r"countersign_\w+", RULES.read_text()) if f"\n{it}{{" not in scraped
    ] == []

    def rises(name, change):
        eventually(lambda: server.metric(f"countersign_{name}") == 0, f"{name} to be zero")
        change()
        eventually(lambda: server.metric(f"countersign_{name}") > 0, f"{name} to rise")

    with server.database() as database:
        rises("retention_overdue", lambda: keep_for(server, "1ms"))
        database.execute("delete from attempts")
        rises("findings_open", server.verify)
        database.execute("revoke update on logs from countersign_service")
        database.execute(
            "grant update (size, frontier, time_ms, mirrored_sequence) on logs to countersign_service"
        )
        rises("checkpoint_age_seconds", server.enrollment_token)
        database.execute(
            "grant update on logs to countersign_service; revoke insert on runs from countersign_service"
        )
        rises("ingest_failures_total", workstation.up)
        rises(
            "log_halted", lambda: database.execute("update logs set halted_generation = 1, halted_size = 999")
        )
        rises(
            "standing_stale", lambda: database.execute("revoke select on findings from countersign_service")
        )


def test_metrics_are_served_only_on_a_port_of_their_own(server, deployment):
    replica = deployment.start()
    for url in (server.description["url"], replica.url):
        assert Api(url, None).request("GET", "/metrics").status == 404
    assert "http_server_request_duration_seconds" in replica.scrape()


def test_a_verification_that_cannot_run_is_counted_and_becomes_a_finding(deployment):
    deployment.env["COUNTERSIGN__INTEGRITY__VERIFY_NEW_EVERY"] = "100ms"
    deployment.env["COUNTERSIGN__INTEGRITY__VERIFY_ALL_EVERY"] = "200ms"
    server = deployment.start()
    with server.database() as database:
        name = database.info.dbname
        database.execute(f"revoke temporary on database {name} from public")
        eventually(lambda: findings(server, open="true") == ["verification_failed"], "a finding")
        assert server.metric("countersign_verification_failures_total") >= 3
        database.execute(f"grant temporary on database {name} to public")
    eventually(lambda: findings(server, open="true") == [], "the finding to close")


def test_a_failure_while_no_pass_is_due_is_no_finding_once_it_is_over(deployment):
    deployment.env["COUNTERSIGN__INTEGRITY__VERIFY_NEW_EVERY"] = "100ms"
    server = deployment.start()
    with server.database() as database:
        database.execute("revoke select on logs from countersign_service")
        eventually(lambda: len(database.execute("select from findings").fetchall()) == 2, "both findings")
        database.execute("grant select on logs to countersign_service")
    eventually(lambda: findings(server, open="false") == ["verification_failed"] * 2, "both to close")


@pytest.mark.drill
def test_each_alert_fires_when_it_should_and_not_before():
    output_of(tool("promtool"), "check", "rules", RULES)
    output_of(tool("promtool"), "test", "rules", REPOSITORY / "tests/alerts.test.yaml")
