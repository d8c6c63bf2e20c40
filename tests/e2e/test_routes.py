"""Every route of the OpenAPI document, as every role, as another tenant, and with no token."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from harness.destination import Destination
from harness.process import CONTRACTS, eventually
from harness.reports import mismatch_finding
from harness.rules import LEAK, alerts, work
from harness.server import ROLES, Api
from harness.workstation import Workstation

ANYONE = None
SEE_EVENTS = {"operator", "analyst", "investigator"}
SEE_PEOPLE = {"investigator", "compliance", "admin"}
CHECK = {"analyst", "investigator", "compliance", "admin"}

# Written from the roles' descriptions, not from the code. A route that is missing here fails the test.
ALLOWED = {
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /v1/actions": SEE_EVENTS,
    "GET /v1/actions/{id}": SEE_EVENTS,
    "GET /v1/sessions": SEE_EVENTS,
    "GET /v1/sessions/{id}": SEE_EVENTS,
    "GET /v1/sessions/{id}/decisions": SEE_EVENTS,
    "GET /v1/conversations": SEE_EVENTS,
    "GET /v1/conversations/{id}": SEE_EVENTS,
    "GET /v1/alerts": {"analyst", "investigator"},
    "GET /v1/alerts/{id}": {"analyst", "investigator"},
    "POST /v1/alerts/{id}/close": {"analyst", "investigator"},
    "POST /v1/findings/{id}/acknowledge": {"investigator"},
    "POST /v1/personal-data": {"compliance"},
    "GET /v1/personal-data": set(ROLES),
    "POST /v1/personal-data/{id}/file": set(ROLES),
    "GET /v1/stats": SEE_EVENTS | {"compliance"},
    "GET /v1/forensic/actions": {"investigator"},
    "GET /v1/forensic/actions/{id}": {"investigator"},
    "GET /v1/forensic/sessions": {"investigator"},
    "GET /v1/forensic/sessions/{id}": {"investigator"},
    "POST /v1/blocks": {"investigator"},
    "GET /v1/blocks": {"investigator"},
    "GET /v1/blocks/{id}": {"investigator"},
    "GET /v1/blocks/{id}/unacknowledged": {"investigator"},
    "POST /v1/blocks/{id}/lift": {"investigator"},
    "POST /v1/rules": {"admin", "analyst", "investigator"},
    "GET /v1/rules": set(ROLES),
    "GET /v1/rules/versions": set(ROLES),
    "GET /v1/rules/versions/{id}": set(ROLES),
    "POST /v1/contracts": {"admin"},
    "GET /v1/contracts": {"admin"},
    "POST /v1/contracts/{id}/withdraw": {"admin"},
    "POST /v1/hosts/{id}/labels": {"admin"},
    "GET /v1/approvals": {"approver"},
    "POST /v1/approvals/{id}": {"approver"},
    "GET /v1/feed": SEE_EVENTS,
    "GET /v1/forensic/feed": {"investigator"},
    "GET /v1/collectors": CHECK,
    "GET /v1/webhooks": {"admin"},
    "POST /v1/webhooks": {"admin"},
    "POST /v1/webhooks/{id}/test": {"admin"},
    "POST /v1/webhooks/{id}/remove": {"admin"},
    "GET /v1/history": {"investigator", "compliance", "admin"},
    "POST /v1/enrollments": {"admin"},
    "GET /v1/enrollments": {"admin"},
    "POST /v1/enrollments/{id}/withdraw": {"admin"},
    "GET /v1/hosts": CHECK,
    "GET /v1/hosts/{id}": CHECK,
    "GET /v1/inventory/agents": CHECK,
    "GET /v1/inventory/servers": CHECK,
    "POST /v1/hosts/{id}/revoke": {"admin"},
    "GET /v1/hosts/{id}/accounts": SEE_PEOPLE,
    "POST /v1/hosts/{id}/accounts": {"admin"},
    "GET /v1/people": SEE_PEOPLE,
    "GET /v1/people/{id}": SEE_PEOPLE,
    "POST /v1/people": {"admin"},
    "POST /v1/people/{id}/roles": {"admin"},
    "POST /v1/people/{id}/subject": {"admin"},
    "POST /v1/people/{id}/disable": {"admin"},
    "POST /v1/people/{id}/enable": {"admin"},
    "POST /v1/people/{id}/remove": {"admin"},
    "GET /v1/groups": SEE_PEOPLE,
    "POST /v1/groups": {"admin"},
    "GET /v1/tokens": {"admin"},
    "POST /v1/tokens": {"admin"},
    "POST /v1/tokens/{id}/revoke": {"admin"},
    "POST /v1/sign-ins": ANYONE,
    "POST /v1/sign-ins/finish": ANYONE,
    "POST /v1/sign-ins/browser": ANYONE,
    "POST /v1/sign-ins/browser/finish": ANYONE,
    "GET /v1/me": set(ROLES),
    "GET /v1/me/actions": set(ROLES),
    "POST /v1/me/accounts": set(ROLES),
    "POST /v1/me/enrollments": set(ROLES),
    "POST /v1/me/sign-out": set(ROLES),
    "GET /v1/checkpoint": CHECK,
    "GET /v1/trust": CHECK,
    "POST /v1/verifications": CHECK,
    "GET /v1/verifications/{id}": CHECK,
    "GET /v1/findings": CHECK,
    "POST /v1/index/rebuilds": {"admin"},
    "POST /v1/generations": {"admin"},
    "POST /v1/exports": {"investigator", "compliance"},
    "GET /v1/retention": {"compliance"},
    "GET /v1/retention/policies": {"compliance"},
    "POST /v1/retention/policies": {"compliance"},
    "POST /v1/retention/policies/{id}/cancel": {"compliance"},
    "GET /v1/retention/runs": {"compliance"},
    "POST /v1/retention/runs": {"compliance"},
    "GET /v1/retention/runs/{id}": {"compliance"},
    "GET /v1/holds": {"compliance"},
    "POST /v1/holds": {"compliance"},
    "GET /v1/holds/{id}": {"compliance"},
    "POST /v1/holds/{id}/release": {"compliance"},
    "GET /v1/erasures": {"compliance"},
    "POST /v1/erasures": {"compliance"},
    "GET /v1/erasures/{id}": {"compliance"},
    "POST /v1/erasures/{id}/cancel": {"compliance"},
}

# What a route needs to get past its parser.
BODIES: dict[str, dict[str, object]] = {
    "POST /v1/retention/policies": {"keep": "13mo", "requirement": "a test", "owner": "dana"},
    "POST /v1/holds": {"reason": "a test"},
    "POST /v1/alerts/{id}/close": {"resolution": "expected"},
    "POST /v1/findings/{id}/acknowledge": {"reason": "a test"},
    "POST /v1/personal-data": {"person": "operator", "reason": "a test"},
    "POST /v1/erasures": {"person": "nobody", "reason": "a test"},
    "POST /v1/hosts/{id}/accounts": {"account": "guest"},
    "POST /v1/people": {"name": "newcomer"},
    "POST /v1/people/{id}/roles": {"roles": ["analyst"]},
    "POST /v1/groups": {"name": "security", "roles": ["analyst"]},
    "POST /v1/tokens": {"name": "siem", "roles": ["analyst"]},
    "POST /v1/me/accounts": {
        "host": "0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44",
        "account": "a",
        "signature": "00",
    },
    "POST /v1/rules": {"rules": []},
    "POST /v1/contracts": {"text": (CONTRACTS / "start_deployment.toml").read_text()},
    "POST /v1/blocks": {"credential": "unused"},
    "POST /v1/approvals/{id}": {"decision": "deny"},
    "POST /v1/generations": {"reason": "a test"},
}
# The route admits more roles, for other requests than this test's.
NARROWER = {
    "POST /v1/rules": {"admin"},
    "POST /v1/personal-data/{id}/file": {"operator", "investigator"},
}
QUERIES: dict[str, dict[str, object]] = {
    "GET /v1/me/actions": {
        "from_host": "0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44",
        "from_account": "a",
        "signature": "00",
    },
    "POST /v1/verifications": {"wait": "true"},
}


def make_one_of_everything(server, workstation):
    """An id in acme for each path that comes before an `{id}`."""
    workstation.wait_until_shipped()
    compliance, terms = server.api("compliance"), {"requirement": "a test", "owner": "dana"}
    compliance.post("/v1/retention/policies", {"keep": "1ms", **terms})
    compliance.post("/v1/retention/runs", wait="true")
    policy = compliance.post("/v1/retention/policies", {"keep": "12mo", **terms})
    assert workstation.agent().deploy(approve=True).ok
    [action] = workstation.actions()
    session = action["actor"]["process_session"]
    workstation.require_second_person()
    workstation.agent().begin()
    [call] = eventually(lambda: server.api("approver").items("/v1/approvals"), "a waiting call")
    other = str(BODIES["POST /v1/contracts"]["text"]).replace('"start_deployment"', '"other"')
    work(workstation, *LEAK)
    [alert] = alerts(workstation)
    return {
        "/v1/alerts": alert["id"],
        "/v1/conversations": alert["actor"]["conversation"],
        "/v1/findings": mismatch_finding(server)["id"],
        "/v1/personal-data": compliance.post("/v1/personal-data", BODIES["POST /v1/personal-data"])["id"],
        "/v1/rules/versions": server.api("admin").post("/v1/rules", {"rules": []})["version"],
        "/v1/contracts": server.api("admin").post("/v1/contracts", {"text": other, "host_labels": "none"})[
            "name"
        ],
        "/v1/approvals": call["id"],
        "/v1/blocks": server.api("investigator").post("/v1/blocks", {"credential": "retired"})["id"],
        "/v1/actions": action["id"],
        "/v1/forensic/actions": action["id"],
        "/v1/sessions": session,
        "/v1/forensic/sessions": session,
        "/v1/hosts": action["actor"]["host_id"],
        "/v1/enrollments": server.api("admin").post("/v1/enrollments")["id"],
        "/v1/people": server.api("admin").post("/v1/people", {"name": "dana"})["id"],
        "/v1/tokens": server.api("admin").post("/v1/tokens", BODIES["POST /v1/tokens"])["id"],
        "/v1/webhooks": server.api("admin").post("/v1/webhooks", BODIES["POST /v1/webhooks"])["id"],
        "/v1/verifications": server.verify()["id"],
        "/v1/retention/policies": policy["id"],
        "/v1/retention/runs": compliance.items("/v1/retention/runs")[0]["id"],
        "/v1/holds": compliance.post("/v1/holds", BODIES["POST /v1/holds"])["id"],
        "/v1/erasures": compliance.post("/v1/erasures", BODIES["POST /v1/erasures"])["id"],
    }


@pytest.fixture(scope="module")
def filled(tmp_path_factory, cluster_template):
    """A server of its own, since these tests revoke and delete."""
    with (
        closing(cluster_template.server(tmp_path_factory.mktemp("server"))) as server,
        closing(Destination()) as destination,
    ):
        server.up()
        server.stop()
        with server.config_file.open("a") as config:
            config.write(f'[[webhook_destinations]]\nurl = "{destination.url}"\n')
        BODIES["POST /v1/webhooks"] = {"url": destination.url}
        server.up()
        with closing(Workstation(tmp_path_factory.mktemp("w"), server, "acme")) as workstation:
            workstation.set_up(destination.url, owner="operator")
            yield server, make_one_of_everything(server, workstation)


def test_every_route_admits_its_roles_and_its_tenant_only(filled):
    server, ids = filled
    document = Api(server.description["url"], None).get("/openapi.json")
    operations = {
        f"{method.upper()} {path}": operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    assert operations.keys() == ALLOWED.keys()

    # Reads go first, before anything is revoked; and the history before a stranger's own guesses are in it.
    def turn(route):
        return not route.startswith("GET"), route != "GET /v1/history", route.endswith("/remove")

    for route in sorted(operations, key=turn):
        method, path = route.split()
        allowed = ALLOWED[route]
        assert set(operations[route].get("x-roles", [])) == (allowed or set()), route
        before_id, has_id, _ = path.partition("/{id}")
        path = path.replace("{id}", str(ids[before_id])) if has_id else path

        def call(api, method=method, path=path, route=route):
            return api.request(method, path, BODIES.get(route), **QUERIES.get(route, {}))

        anonymous = call(Api(server.description["url"], None)).status
        if allowed is ANYONE:
            assert anonymous < 500, route
            continue
        assert anonymous == 401, route
        for role in ROLES:
            stranger = call(server.api(role, "globex", reason="a test"))
            member = call(server.api(role, reason="a test"))
            if role in allowed - NARROWER.get(route, allowed):
                assert {member.status, stranger.status} <= {403, 404}, (route, role)
                continue
            if role not in allowed:
                assert (member.status, stranger.status) == (403, 403), (route, role)
                continue
            assert member.status in (200, 201, 202, 409), (route, role, member)
            if has_id:
                assert stranger.status == 404, (route, role, stranger)
            seen = json.dumps(stranger.body)
            assert not [it for it in ids.values() if len(str(it)) > 30 and it in seen], (route, role)


def test_row_level_security_alone_hides_other_tenants(filled):
    server, _ = filled
    with server.database() as database:
        columns = "select table_name, bool_or(column_name = 'tenant') from information_schema.columns"
        tables = dict(database.execute(f"{columns} where table_schema = 'public' group by 1").fetchall())
        assert {name for name in tables if not tables[name]} == {"keyring", "tenants", "_sqlx_migrations"}
        numbers = dict(database.execute("select name, number from tenants").fetchall())
        hidden = set()
        for table in filter(tables.get, tables):
            unfiltered = f"select distinct tenant from {table}"
            held = {row[0] for row in database.execute(unfiltered)}
            with database.transaction():
                database.execute("set local role countersign_service")
                database.execute(f"set local countersign.tenant = {numbers['globex']}")
                assert database.execute("select row_security_active(%s)", [table]).fetchone() == (True,)
                assert {row[0] for row in database.execute(unfiltered)} == held - {numbers["acme"]}, table
            hidden |= {table} if numbers["acme"] in held else set()
    assert hidden >= {"runs", "chain_leaves", "attempts", "sessions", "actors", "hosts"}


@pytest.mark.drill
def test_schemathesis_finds_no_server_error_and_nothing_outside_the_schema(filled, tmp_path):
    server, _ = filled
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command: list[str | Path] = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.description['url']}/openapi.json"),
        *("--header", f"Authorization: Bearer {server.token_with_every_role()}", "--checks", checks),
        *("--phases", "fuzzing", "--max-examples", "15", "--seed", "1", "--generation-database", "none"),
        *("--suppress-health-check", "all", "--warnings", "off"),
    ]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout[-6000:] + finished.stderr
