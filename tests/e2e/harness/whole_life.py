"""Most kinds of statement that the server sends, for databases that might run one differently."""

from collections.abc import Callable

from harness.deployment import Replica
from harness.process import eventually
from harness.reports import clean_reports, findings
from harness.retention import finished_work, keep_for
from harness.server import Api
from harness.workstation import Workstation

NO_WAITING = {"COUNTERSIGN__RETENTION__WAITING_PERIOD": "0s", "COUNTERSIGN__RETENTION__SHORTEST": "0s"}


def live_a_whole_life(server: Replica, new_workstation: Callable[..., Workstation]) -> None:
    """The server runs with NO_WAITING."""
    server.create_tenant("globex")
    api, other = server.forensic(), server.forensic("globex")
    (old, expiring), (_, held), (_, erased) = (
        finished_work(new_workstation(server, owner=owner)) for owner in ("ana", "bo", "cy")
    )
    stranger = new_workstation(server, "globex")
    _ask_a_second_person(stranger, other)
    _search(api, old)
    _read_every_list(api)
    _map_an_account(server, old.host()["id"])

    [theirs] = other.items("/v1/actions")
    assert api.request("GET", f"/v1/actions/{theirs['id']}").status == 404
    assert api.items("/v1/actions", host=stranger.name) == []
    with server.database() as database:
        database.execute("update attempts set category = 5 where request_id = 'req_0001'")
    assert [it["reason"] for it in server.verify()["problems"]] == ["rows_differ"]
    rebuilt = server.run("admin", "index", "rebuild", "--json").json()
    assert (rebuilt["rows_removed"], rebuilt["rows_added"]) == (1, 1)

    api.post("/v1/holds", {"person": "bo", "reason": "case 17"})
    server.run("compliance", "erase", "request", "--person", "cy", "--reason", "request 88")
    keep_for(server, "1ms")
    server.run("compliance", "retention", "run")
    fates = clean_reports(server)[1]["retention"]
    assert (fates["held"], fates["expired"]) == (held.all, expiring.all + erased.all)
    assert (len(api.items("/v1/actions")), api.get("/v1/stats")["total"]) == (1, 3)
    _read_every_list(api)
    assert findings(server, open="true") == findings(server, "globex") == []
    assert other.items("/v1/actions") == [theirs]
    clean_reports(server, "globex")


def _ask_a_second_person(workstation: Workstation, api: Api) -> None:
    workstation.require_second_person()
    agent = workstation.agent()
    agent.begin()
    [call] = eventually(lambda: api.items("/v1/approvals"), "a call to wait")
    api.post(f"/v1/approvals/{call['id']}", {"decision": "approve"})
    assert agent.result().ok
    block = api.post("/v1/blocks", {"credential": "deploy-production"})
    eventually(lambda: api.get(f"/v1/blocks/{block['id']}")["unacknowledged"] == 0, "the block to arrive")
    workstation.wait_until_shipped()


def _map_an_account(server: Replica, host: str) -> None:
    # A hold covers each host where its person ever had an account, so Bo must have none here.
    for whose, people in ((["--person", "ana"], ["ana"]), (["--person", "cy"], ["cy"]), (["--nobody"], [])):
        server.run("admin", "hosts", "map", host, "guest", *whose)
        accounts = server.api("admin").items(f"/v1/hosts/{host}/accounts")
        assert [it["person"] for it in accounts if it["id"] == "guest"] == people


def _search(api: Api, workstation: Workstation) -> None:
    [action] = api.items("/v1/forensic/actions", host=workstation.name)
    actor, session = action["actor"], action["actor"]["process_session"]
    for count, filters in (
        (
            1,
            {
                "person": "ana",
                "session": session,
                "call": action["action"]["call_id"],
                "request_id": "req_0001",
            },
        ),
        (
            3,
            {
                "program": actor["program"],
                "name": "start_deployment",
                "effect": "write",
                "since": "2020-01-01",
            },
        ),
        (0, {"category": "interrupted", "uncertain": "true", "destination": "nowhere.test"}),
    ):
        for name, value in filters.items():
            assert len(api.items("/v1/actions", **{name: value})) == count, name
            assert api.get("/v1/stats", **{name: value})["total"] == count, name
    assert len(api.items("/v1/forensic/actions", executable_digest=actor["executable_digest"], limit=2)) == 3
    for view in ("/v1", "/v1/forensic"):
        assert session in str(api.get(f"{view}/sessions/{session}"))


def _read_every_list(api: Api) -> None:
    paths = api.get("/openapi.json")["paths"]
    lists = [path for path, it in paths.items() if "get" in it and "{" not in path and "sign-in" not in path]
    # Only a workstation can ask for this one.
    lists.remove("/v1/me/actions")
    assert len(lists) > 20
    assert {path: it for path in lists if (it := api.request("GET", path)).status != 200} == {}
