"""Each claim that docs/response.md makes of blocks."""

from hashlib import sha256

import pytest

from harness.agent import build_program
from harness.destination import Reply
from harness.evidence import assert_each_record_arrived_once, places_holding
from harness.process import CONTRACTS, REPOSITORY, eventually
from harness.reports import clean_reports
from harness.rules import ask_hook, force_push


def investigator(workstation):
    return workstation.server.api("investigator", workstation.tenant)


def acknowledged(api, block):
    """The block, once every host that it concerns has its latest change."""

    def look():
        now = api.get(f"/v1/blocks/{block['id']}")
        return now["unacknowledged"] == 0 and now

    return eventually(look, "hosts to acknowledge the block")


def place(api, **subject):
    return acknowledged(api, api.post("/v1/blocks", subject))


def lift(api, block):
    return acknowledged(api, api.post(f"/v1/blocks/{block['id']}/lift"))


def assert_stopped(result, block):
    assert result.error["error"] == "authorization_denied"
    assert block["id"] in result.error["message"]


def test_a_blocked_host_refuses_records_and_ships_until_the_block_is_lifted(
    server, workstation, new_workstation, destination
):
    api, agent, bystander = investigator(workstation), workstation.agent(), new_workstation(server).agent()
    assert agent.deploy(approve=True).ok
    reason = f"suspected intrusion {workstation.secret[-8:]}x"
    placed = server.run(
        "investigator", "block", "host", workstation.name.upper(), "--reason", reason, "--json"
    )
    block = acknowledged(api, placed.json())
    assert (block["subject"], block["placed_by"], block["hosts"]) == (
        workstation.host()["id"],
        "investigator",
        1,
    )
    assert api.post("/v1/blocks", {"host": block["subject"]})["id"] == block["id"]

    assert_stopped(agent.deploy(), block)
    assert_stopped(workstation.agent().deploy(), block)
    assert workstation.approvals() == [] and len(destination.requests) == 1
    assert "every call is refused" in workstation.run("status").stdout
    assert bystander.deploy(approve=True).ok
    for refused in workstation.actions()[1:]:
        assert refused["authorization"]["decision"] == "blocked"
        assert refused["result"]["category"] == "authorization_denied"
        assert refused["sentence"].endswith("but a block stopped it.")
    assert len(workstation.actions()) == 3
    assert reason in server.run("investigator", "block", "list").stdout
    assert places_holding(reason, workstation) == set()

    server.run("investigator", "block", "lift", block["id"], "--reason", "a false alarm")
    assert lift(api, block)["lift_reason"] == "a false alarm"
    assert agent.deploy().ok
    assert block["id"] not in server.run("investigator", "block", "list").stdout
    assert block["id"] in server.run("investigator", "block", "list", "--all").stdout
    history = [it for it in server.api("admin").items("/v1/history") if it["facts"].get("id") == block["id"]]
    assert [(it["kind"], it["reason"]) for it in history] == [
        ("block_lifted", "a false alarm"),
        ("block_placed", reason),
    ]
    assert_each_record_arrived_once(workstation)


def test_a_session_block_ends_a_waiting_call_and_spares_other_sessions(workstation, destination):
    agent = workstation.agent()
    agent.begin()
    session = workstation.next_request()["session"]
    workstation.wait_until_shipped()
    block = place(investigator(workstation), session=session)
    assert_stopped(agent.result(), block)
    assert destination.requests == []
    # Its request may stay for the agent's next try, and approving that lifts nothing.
    for request in workstation.approvals():
        workstation.run("approve", request["id"])
    assert_stopped(agent.deploy(), block)
    assert workstation.agent().deploy(approve=True).ok


def test_a_block_stops_the_retries_of_a_call_under_way(workstation, destination, tmp_path):
    contract = tmp_path / "contract.toml"
    text = (CONTRACTS / "start_deployment.toml").read_text()
    contract.write_text(
        text.replace("[http]", '[http]\nidempotency_header = "idempotency-key"\nmax_attempts = 3')
    )
    workstation.run("contract", "add", contract)
    blocks = []

    def fail_once_blocked(_):
        blocks.append(place(investigator(workstation), host=workstation.name))
        return Reply(503)

    destination.respond = fail_once_blocked
    assert_stopped(workstation.agent().deploy(approve=True), blocks[0])
    assert len(destination.requests) == 1
    attempts = [(it["action"]["attempt"], it["authorization"]["decision"]) for it in workstation.actions()]
    assert attempts == [(1, "approved"), (2, "blocked")]


def test_a_program_or_credential_is_stopped_on_every_host_of_its_tenant(
    own_server, new_workstation, tmp_path
):
    api = own_server.api("investigator")
    first, second = new_workstation(own_server), new_workstation(own_server)
    stranger = new_workstation(own_server, "globex").agent()
    coder = build_program(tmp_path / "coder", b"one")
    renamed = build_program(tmp_path / "helper", b"one")
    digest = sha256(coder.read_bytes()).hexdigest()
    other = first.agent(build_program(tmp_path / "other", b"two"))

    block = acknowledged(api, own_server.run("investigator", "block", "program", digest, "--json").json())
    assert block["hosts"] == 2
    assert_stopped(first.agent(coder).deploy(), block)
    assert_stopped(second.agent(renamed).deploy(), block)
    assert other.deploy(approve=True).ok
    assert bytes.fromhex(digest) not in own_server.dump() and digest.encode() not in own_server.dump()
    assert digest not in str(own_server.api("admin").items("/v1/history"))

    interpreted = second.agent()
    script = REPOSITORY / "tests/e2e/harness/sdk_agent.py"
    block = place(api, script_digest=sha256(script.read_bytes()).hexdigest())
    assert_stopped(interpreted.deploy(), block)
    lift(api, block)

    place(api, credential="another")
    assert other.deploy().ok
    block = place(api, credential="deploy-production")
    assert_stopped(other.deploy(), block)
    assert_stopped(interpreted.deploy(), block)
    assert stranger.deploy(approve=True).ok

    # A host that enrols later has the blocks before its gateway has ever connected.
    newcomer = new_workstation(own_server, ready=False)
    newcomer.run("enroll", own_server.enrollment_token())
    own_server.stop()
    newcomer.up()
    assert newcomer.run("status", "--json").json()["blocks"] == 3


def test_a_block_waits_for_an_absent_host_and_outlasts_restarts_and_edits(
    own_server, new_workstation, destination
):
    api, workstation = own_server.api("investigator"), new_workstation(own_server)
    present = new_workstation(own_server)
    workstation.gateway.stop()
    block = api.post("/v1/blocks", {"credential": "deploy-production"})

    def lagging():
        return [it["name"] for it in api.items(f"/v1/blocks/{block['id']}/unacknowledged", limit=1)]

    eventually(lambda: lagging() == [workstation.name], "only the absent host to lag")
    shown = own_server.run("investigator", "block", "show", block["id"]).stdout
    assert "1 of 2 hosts" in shown and workstation.name in shown and present.name not in shown
    workstation.up()
    acknowledged(api, block)

    own_server.stop()
    workstation.gateway.kill()
    workstation.up()
    assert_stopped(workstation.agent().deploy(), block)

    file = workstation.home / "blocks.signed"
    edits = [
        lambda: file.write_bytes(file.read_bytes().replace(b"production", b"productioX")),
        lambda: file.write_bytes((present.home / "blocks.signed").read_bytes()),
        file.unlink,
    ]
    for edit in edits:
        workstation.gateway.stop()
        edit()
        workstation.up()
        assert "missing or damaged" in workstation.agent().deploy().error["message"]
    assert destination.requests == []

    own_server.up()
    workstation.gateway.stop()
    workstation.up()
    assert lift(api, block)["state"] == "lifted"
    assert workstation.agent().deploy(approve=True).ok
    decisions = [it["authorization"]["decision"] for it in workstation.actions()]
    assert decisions == ["blocked"] * 4 + ["approved"]


def test_blocks_and_rules_cross_replicas_and_outlast_a_restore(deployment, new_workstation):
    holder, other = deployment.start(), deployment.replica()
    other.up()
    workstation = new_workstation(holder)
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok
    api = other.api("investigator")
    api.token = other.token_with_every_role()
    lifted_later = place(api, credential="deploy-production")
    assert_stopped(agent.deploy(), lifted_later)
    workstation.wait_until_shipped()
    dump = deployment.back_up()
    lift(api, lifted_later)
    block = place(api, host=workstation.name)
    rules = api.post("/v1/rules", {"rules": [force_push()]})["rules"]

    for server in (holder, other):
        server.stop()
    deployment.restore(dump)
    for server in (holder, other):
        server.up()
    assert_stopped(agent.deploy(), block)
    other.run("admin", "generation", "start", "--reason", "a drill")
    assert [it["id"] for it in api.items("/v1/blocks", state="in_force")] == [block["id"]]
    assert api.get("/v1/rules/versions/2")["rules"] == rules
    acknowledged(api, block)
    assert_stopped(agent.deploy(), block)
    lift(api, block)
    assert agent.deploy().ok and ask_hook(workstation)[0] == "deny"
    workstation.wait_until_shipped()
    clean_reports(holder)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({}, 400, "exactly one"),
        ({"host": "a", "credential": "b"}, 400, "exactly one"),
        ({"executable_digest": "abc"}, 400, "64 hex digits"),
        ({"credential": "a\0b"}, 400, "`credential`"),
        ({"program": "coder"}, 400, "unknown property `program`"),
        ({"host": "no-such-laptop"}, 404, "no such host"),
        ({"session": "0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44"}, 404, "no such session"),
    ],
)
def test_a_block_that_could_stop_nothing_is_refused(server, body, status, words):
    answer = server.api("investigator").request("POST", "/v1/blocks", body)
    assert answer.status == status and words in answer.body["detail"]


def test_a_name_must_mean_one_reachable_host_of_the_tenant(server, new_workstation):
    twins = [new_workstation(server, ready=False) for _ in range(2)]
    name = twins[0].name
    for twin in twins:
        twin.run("enroll", server.enrollment_token(), "--name", name)
    ids = [it["id"] for it in server.api("admin").items("/v1/hosts") if it["name"] == name]
    assert "several hosts" in server.run("investigator", "block", "host", name, status=1).stderr
    assert server.api("investigator", "globex").request("POST", "/v1/blocks", {"host": ids[0]}).status == 404
    server.api("admin").post(f"/v1/hosts/{ids[0]}/revoke")
    assert "revoked" in server.run("investigator", "block", "host", ids[0], status=1).stderr
    assert server.api("investigator").post("/v1/blocks", {"host": name})["subject"] == ids[1]
