"""Every page of the console, as every role, as another tenant, signed out, and from another site."""

import re
from contextlib import closing
from urllib.parse import quote

import pytest

from harness.console import Client
from harness.destination import Destination
from harness.process import REPOSITORY, eventually
from harness.reports import mismatch_finding
from harness.retention import configure
from harness.rules import LEAK, alerts, work
from harness.server import ROLES
from harness.workstation import Workstation

SEE_EVENTS = {"operator", "analyst", "investigator"}
CHECK = {"analyst", "investigator", "compliance", "admin"}
EXPORT = {"investigator", "compliance"}
OVERSEE = {"investigator", "compliance", "admin"}

# Written from the roles' descriptions, not from the code. A page that is missing here fails the test.
ALLOWED = {
    "GET /actions": SEE_EVENTS,
    "GET /actions/{id}": SEE_EVENTS,
    "GET /sessions": SEE_EVENTS,
    "GET /sessions/{id}": SEE_EVENTS,
    "GET /conversations": SEE_EVENTS,
    "GET /conversations/{id}": SEE_EVENTS,
    "GET /overview": {"analyst", "investigator"},
    "GET /alerts": {"analyst", "investigator"},
    "GET /alerts/{id}": {"analyst", "investigator"},
    "GET /personal-data": set(ROLES),
    "GET /counts": SEE_EVENTS | {"compliance"},
    "GET /hosts": CHECK,
    "GET /hosts/{id}": CHECK,
    "GET /inventory": CHECK,
    "GET /findings": CHECK,
    "GET /verifications/{id}": CHECK,
    "GET /history": OVERSEE,
    "GET /blocks": {"investigator"},
    "GET /blocks/{id}": {"investigator"},
    "GET /approvals": {"approver"},
    "GET /people": OVERSEE,
    "GET /people/{id}": OVERSEE,
    "GET /retention": {"compliance"},
    "GET /certificates": {"compliance"},
    "GET /holds": {"compliance"},
    "GET /erasures": {"compliance"},
    "GET /exports": EXPORT,
    "GET /exports/trust": EXPORT,
    "GET /rules": set(ROLES),
    "GET /rules/new": {"admin", "analyst", "investigator"},
    "GET /rules/versions": set(ROLES),
    "GET /rules/versions/{id}": set(ROLES),
    "POST /rules/versions/{id}/publish": {"admin"},
    "POST /rules": {"admin"},
    "POST /rules/remove": {"admin"},
    "POST /hosts/{id}/labels": {"admin"},
    "POST /retention": {"compliance"},
    "POST /retention/{id}/cancel": {"compliance"},
    "POST /certificates": {"compliance"},
    "POST /holds": {"compliance"},
    "POST /holds/{id}/release": {"compliance"},
    "POST /erasures": {"compliance"},
    "POST /erasures/{id}/cancel": {"compliance"},
    "POST /exports": EXPORT,
    "POST /actions": SEE_EVENTS,
    "POST /investigation": {"investigator"},
    "POST /investigation/end": {"investigator"},
    "POST /verifications": CHECK,
    "POST /approvals/{id}": {"approver"},
    "POST /blocks": {"investigator"},
    "POST /blocks/{id}/lift": {"investigator"},
    "POST /hosts": {"admin"},
    "GET /hosts/tokens": {"admin"},
    "POST /hosts/tokens/{id}/withdraw": {"admin"},
    "POST /hosts/{id}/revoke": {"admin"},
    "POST /alerts/{id}/close": {"analyst", "investigator"},
    "POST /findings/{id}/acknowledge": {"investigator"},
    "POST /findings/rebuild": {"admin"},
    "POST /personal-data": {"compliance"},
    "POST /personal-data/{id}/file": set(ROLES),
    "POST /people": {"admin"},
    "POST /people/{id}/subject": {"admin"},
    "POST /people/{id}/accounts": {"admin"},
    "POST /people/{id}/roles": {"admin"},
    "POST /people/{id}/disable": {"admin"},
    "POST /people/{id}/enable": {"admin"},
    "POST /people/{id}/remove": {"admin"},
}

# What a form needs to get past its parser.
FORMS = {
    "POST /retention": {"keep": "30d", "requirement": "a test", "owner": "dana"},
    "POST /rules": {"name": "a", "draft": "name=a&then=alert&when.signals=forced"},
    "POST /rules/remove": {"name": "a", "draft": "name=a"},
    "POST /holds": {"reason": "a test"},
    "POST /alerts/{id}/close": {"resolution": "expected"},
    "POST /findings/{id}/acknowledge": {"reason": "a test"},
    "POST /personal-data": {"person": "operator", "reason": "a test"},
    "POST /people": {"name": "newcomer"},
    "POST /erasures": {"person": "nobody", "reason": "a test"},
    "POST /investigation": {"reason": "a test"},
    "POST /blocks": {"credential": "unused"},
    "POST /approvals/{id}": {"decision": "deny"},
    "POST /people/{id}/roles": {"seen": "[]"},
}


def make_one_of_everything(server, workstation):
    """An id in acme for each path that comes before an `{id}`."""
    assert workstation.agent().deploy(approve=True).ok
    [action] = workstation.actions()
    compliance = server.api("compliance")
    work(workstation, *LEAK)
    [alert] = alerts(workstation)
    FORMS["POST /people/{id}/accounts"] = {"host": workstation.name, "account": "guest"}
    ids = {
        "/alerts": alert["id"],
        "/conversations": alert["actor"]["conversation"],
        "/findings": mismatch_finding(server)["id"],
        "/personal-data": compliance.post("/v1/personal-data", FORMS["POST /personal-data"])["id"],
        "/retention": str(compliance.post("/v1/retention/policies", FORMS["POST /retention"])["id"]),
        "/holds": compliance.post("/v1/holds", FORMS["POST /holds"])["id"],
        "/erasures": compliance.post("/v1/erasures", FORMS["POST /erasures"])["id"],
        "/actions": action["id"],
        "/sessions": action["actor"]["process_session"],
        "/hosts": action["actor"]["host_id"],
        "/hosts/tokens": server.api("admin").post("/v1/enrollments")["id"],
        "/verifications": server.verify()["id"],
    }
    ids["/blocks"] = server.api("investigator").post("/v1/blocks", {"credential": "other"})["id"]
    ids["/rules/versions"] = str(server.api("admin").post("/v1/rules", {"rules": []})["version"])
    ids["/people"] = server.api("admin").post("/v1/people", {"name": "a person+ü"})["id"]
    workstation.require_second_person()
    workstation.agent().begin()
    ids["/approvals"] = eventually(lambda: server.api("approver").items("/v1/approvals"), "a call")[0]["id"]
    return ids


@pytest.fixture(scope="module")
def filled(tmp_path_factory, cluster_template):
    """A server of its own, since these tests revoke and disable."""
    with (
        closing(cluster_template.server(tmp_path_factory.mktemp("server"))) as server,
        closing(Destination()) as destination,
    ):
        server.up()
        configure(server, waiting_period="1d")
        with closing(Workstation(tmp_path_factory.mktemp("w"), server, "acme")) as workstation:
            workstation.set_up(destination.url, owner="operator")
            yield server, make_one_of_everything(server, workstation)


def address(route, ids):
    path = route.split()[1]
    return path.replace("{id}", quote(ids[path.partition("/{id}")[0]])) if "{id}" in path else path


def test_no_page_is_left_out():
    pages = (REPOSITORY / "services/server/src/console/pages").glob("**/*.rs")
    registered = {route for file in pages for route in re.findall(r'\.add\(\s*"([^"]+)"', file.read_text())}
    assert registered == ALLOWED.keys()


def test_no_form_works_without_its_key_or_from_another_site(filled):
    server, ids = filled
    before = server.api("admin").items("/v1/history")
    another_key = Client.signed_in(server.api("admin", "globex")).form_key()
    for route in [*(it for it in ALLOWED if it.startswith("POST")), "POST /sign-out"]:
        client = Client.signed_in(server.api(min(ALLOWED.get(route, ROLES))))
        path, form = address(route, ids), FORMS.get(route, {})
        good = {**form, "form_key": client.form_key()}
        refusals = [
            client.send(path, form),
            client.send(path, {**form, "form_key": another_key}),
            client.send(path, good, sec_fetch_site="same-site"),
            client.send(path, good, origin="http://127.0.0.1:1"),
            client.send(path, good, origin="null"),
        ]
        assert [it.status for it in refusals] == [403] * 5, route
        assert client.cookies.keys() == {"countersign"}
    assert server.api("admin").items("/v1/history") == before

    visitor = Client(server.description["url"])
    sign_in = {"token": server.api("admin").token}
    assert visitor.send("/sign-in", sign_in, sec_fetch_site="cross-site").status == 403
    assert visitor.cookies == {}
    assert visitor.send("/sign-in", sign_in, origin=visitor.url).status == 303
    # Nor does the API, which has no such checks, take the cookie.
    assert visitor.send("/v1/hosts").status == 401


def wait_for_verification(api, path):
    eventually(lambda: api.get(path)["state"] != "running", "the verification's end")


def test_every_page_admits_its_roles_and_its_tenant_only(filled):
    server, ids = filled
    members = {role: Client.signed_in(server.api(role)) for role in ROLES}
    strangers = {role: Client.signed_in(server.api(role, "globex")) for role in ROLES}
    for route, allowed in ALLOWED.items():
        path, form = address(route, ids), FORMS.get(route, {}) if route.startswith("POST") else None
        anonymous = Client(server.description["url"]).send(path, form)
        assert (anonymous.status, "Sign in" in anonymous.text) == (401, True), route
        for role in ROLES:
            stranger, member = (
                it.send(path) if form is None else it.submit(path, **form)
                for it in (strangers[role], members[role])
            )
            for shown in (anonymous, stranger, member):
                assert shown.headers["content-security-policy"].startswith("default-src 'none';"), route
                assert shown.headers["cache-control"] == "no-store", route
            if role not in allowed:
                assert (member.status, stranger.status) == (403, 403), (route, role)
                continue
            if route == "POST /personal-data/{id}/file" and role not in ("operator", "investigator"):
                assert {member.status, stranger.status} <= {403, 404}, role
                continue
            assert member.status in (200, 303), (route, role, member.text[-600:])
            if route == "POST /verifications":
                # A tenant may run only three at once.
                wait_for_verification(server.api(role), "/v1" + member.headers["location"])
            if "{id}" in route:
                assert stranger.status == 404, (route, role)
            else:
                assert not [it for it in ids.values() if not it.isdigit() and it in stranger.text], (
                    route,
                    role,
                )
            # A page offers no link that its reader may not follow.
            for link in set(re.findall(r'<a [^>]*href="(/[^"?]+)', member.text)) if form is None else ():
                assert members[role].send(link).status == 200, (route, role, link)


def test_what_a_page_shows_depends_on_the_role(server, new_workstation):
    workstation = new_workstation(server, owner="analyst")
    assert workstation.agent().deploy(approve=True).ok
    [action] = workstation.forensic_actions()
    digest, session = action["actor"]["executable_digest"], action["actor"]["process_session"]
    operator, analyst, investigator, compliance = (
        Client.signed_in(server.api(role)) for role in ("operator", "analyst", "investigator", "compliance")
    )
    one = [f"/actions/{action['id']}", f"/sessions/{session}"]

    assert [operator.send(path).status for path in one] == [404, 404]
    for path in ("/actions", "/sessions"):
        assert workstation.name in analyst.send(path).text
        assert workstation.name not in operator.send(path).text
    assert workstation.name not in operator.submit("/actions", format="csv").text
    assert compliance.send(f"/counts?host={workstation.name}").status == 403

    assert investigator.submit("/investigation", reason="two\nlines").status == 400
    assert investigator.submit("/investigation", reason="a test").status == 303
    assert [digest in investigator.send(path).text for path in one] == [True, True]
    # A reason serves only the sign-in that gave it.
    another = server.api("investigator")
    another.token = server.token_with_every_role()
    for other in (analyst, Client.signed_in(another)):
        other.cookies["countersign-reason"] = investigator.cookies["countersign-reason"]
        assert [digest in other.send(path).text for path in one] == [False, False]
    assert analyst.send(f"/actions?executable_digest={digest}").status == 403


def test_signing_in_leads_back_to_the_page_and_never_to_another_site(server):
    client, token = Client(server.description["url"]), server.api("analyst").token
    assert 'name="next" value="/findings?open=true"' in client.send("/findings?open=true").text
    assert (client.send("/sign-in", {"token": token[:-4]}).status, client.cookies) == (401, {})
    for wanted, reached in [("/findings?open=true",) * 2, ("//a.example", "/"), ("https://a.example", "/")]:
        signed_in = client.send("/sign-in", {"token": f" {token}\r\n", "next": wanted})
        assert signed_in.headers["location"] == reached
    assert "HttpOnly; SameSite=Lax" in signed_in.headers["set-cookie"]
    assert (client.submit("/sign-out").status, client.cookies) == (303, {})


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("hots=laptop", 400),
        ("host=a&host=b", 400),
        ("host=%00", 400),
        ("cursor=abc", 400),
        ("since=1h&until=2h", 400),
        ("since=1970-01-01&until=9999-01-01", 200),
        ("since=8999-12-31", 200),
        ("until=1960-01-01", 200),
    ],
)
def test_odd_filters_get_an_answer(filled, query, status):
    client = Client.signed_in(filled[0].api("investigator"))
    assert client.send(f"/actions?{query}").status == status
    assert [client.send(f"{path}?{query}").status for path in ("/counts", "/sessions")] == [status] * 2
