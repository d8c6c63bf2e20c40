"""An action goes out as its contract says, and its record comes back from the API."""

import getpass
import json
import re
from base64 import b64encode
from contextlib import closing

import pytest

from harness.destination import Destination, Reply
from harness.evidence import places_holding

pytestmark = pytest.mark.full_set_up


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_approved_call_is_sent_and_recorded(workstation, destination, mode):
    agent = workstation.agent(mode=mode)
    [tool] = agent.tools()
    assert tool["name"] == "start_deployment"
    assert tool["inputSchema"]["additionalProperties"] is False
    assert sorted(tool["inputSchema"]["required"]) == ["environment", "project"]

    assert agent.deploy(approve=True).outputs == {"deployment_id": "dep_0001", "state": "queued"}

    [request] = destination.requests
    assert (request.method, request.path) == ("POST", "/v1/projects/storefront/deployments")
    assert request.headers["authorization"] == f"Bearer {workstation.secret}"
    assert json.loads(request.body) == {"environment": "staging"}

    [item] = workstation.actions()
    assert re.fullmatch(
        rf"With session approval, \S+ \(account {getpass.getuser()} on {workstation.name}\) used "
        r"deploy-production to start a deployment at 127\.0\.0\.1, which answered 201 in \d+ ms\.",
        item["sentence"],
    )
    assert item["authorization"] == {
        "mode": "session",
        "decision": "approved",
        "rules_version": 1,
        "rules": [],
    }
    action = {
        "name": "start_deployment",
        "effect": "write",
        "assurance": "enforced",
        "destination": "127.0.0.1",
        "port": destination.port,
        "operation": "POST /v1/projects/{project}/deployments",
        "credential_ref": "deploy-production",
        "accepted_fields": ["project", "environment"],
        "attempt": 1,
        "max_attempts": 1,
    }
    assert {name: item["action"][name] for name in action} == action
    result = {
        "category": "completed",
        "uncertain": False,
        "status_code": 201,
        "destination_request_id": "req_0001",
        "fields": {"deployment_id": "dep_0001"},
    }
    assert {name: item["result"][name] for name in result} == result


def test_an_echoed_secret_leaves_only_a_category_and_a_status(workstation, destination):
    def echo(request):
        sent = request.headers["authorization"]
        body = {"id": sent, "message": f"{sent} may not deploy", "trace": "upstream-wording"}
        return Reply(403, body, {"x-request-id": sent.split()[1], "www-authenticate": sent})

    destination.respond = echo
    assert workstation.agent().deploy(approve=True).error["error"] == "destination_rejected"

    assert workstation.secret in destination.requests[0].headers["authorization"]
    [item] = workstation.actions()
    assert (item["result"]["category"], item["result"]["status_code"]) == ("destination_rejected", 403)
    assert "destination_request_id" not in item["result"]
    assert not item["result"].get("fields")
    for marker in (workstation.secret, workstation.passphrase, "upstream-wording"):
        assert places_holding(marker, workstation) == set()
    # The same search does find what is meant to be kept.
    assert places_holding("start_deployment", workstation) >= {"API", "database"}
    assert "tool results" in places_holding("destination_rejected", workstation)


def test_arguments_and_undeclared_outputs_are_kept_nowhere(workstation, destination):
    destination.respond = lambda _: Reply(
        201, {"id": "dep_9k2m", "state": "queued", "by": "dana@example.com"}
    )
    result = workstation.agent().deploy(approve=True, project="unannounced-product")

    assert result.outputs == {"deployment_id": "dep_9k2m", "state": "queued"}
    assert places_holding("dana@example.com", workstation) == set()
    # Only the approver sees the values.
    assert places_holding("unannounced-product", workstation) <= {"command output"}


def test_each_kind_of_credential_is_sent_its_own_way(workstation, destination):
    password = f"dana:{workstation.secret}"
    for kind, secret, header, sent in [
        (["--basic"], password, "authorization", f"Basic {b64encode(password.encode()).decode()}"),
        (["--header", "X-Api-Key"], f"{workstation.secret}\r\n", "x-api-key", workstation.secret),
    ]:
        workstation.run(
            "credential", "add", "deploy-production", *kind, "--url", destination.url, stdin=secret
        )
        assert workstation.agent().deploy(approve=True).ok
        assert destination.requests[-1].headers[header] == sent
    assert places_holding(workstation.secret, workstation) == set()


def test_a_redirect_is_not_followed(workstation, destination):
    agent = workstation.agent()
    with closing(Destination()) as elsewhere:
        for status, location in [
            (302, elsewhere.url),
            (307, elsewhere.url),
            (308, f"{destination.url}/moved"),
        ]:
            reply = Reply(status, headers={"location": location})
            destination.respond = lambda _, reply=reply: reply
            assert agent.deploy(approve=status == 302).error["error"] == "destination_rejected"
        assert elsewhere.requests == []
    assert len(destination.requests) == 3
    assert [item["result"]["status_code"] for item in workstation.actions()] == [302, 307, 308]


def test_failures_get_their_codes_and_categories(workstation, destination):
    agent = workstation.agent()
    destination.respond = lambda _: Reply(404)
    assert agent.deploy(approve=True).error["error"] == "project_unknown"
    destination.close()
    assert agent.deploy().error["error"] == "network_failure"

    results = [(item["result"]["category"], item["result"]["uncertain"]) for item in workstation.actions()]
    assert results == [("destination_rejected", False), ("network_failure", False)]
