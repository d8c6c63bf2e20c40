"""The feed, in both views, as JSON and as OCSF, and `actions --follow`."""

import json
import signal
from contextlib import closing

import pytest
from jsonschema import ValidationError

from harness import ocsf
from harness.agent import build_program
from harness.destination import Reply
from harness.evidence import stored_records
from harness.feed import Reader, ids
from harness.process import Daemon, eventually
from harness.stored_log import overwrite

pytestmark = pytest.mark.full_set_up


def do_a_bit_of_everything(workstation, destination, program=None):
    """A success, a refusal by the gateway and one by the destination, between a session's start and end."""
    agent = workstation.agent(program)
    assert agent.deploy(approve=True).ok
    assert not agent.deploy(project=7).ok
    destination.respond = lambda _: Reply(403)
    assert not agent.deploy().ok
    agent.close()
    ended = Reader(workstation.server.api("analyst"), host=workstation.name, kind="session_ended")
    eventually(ended.catch_up, "the session's end")
    workstation.wait_until_shipped()


def test_the_feed_has_each_record_and_agrees_with_the_list_of_actions(server, workstation, destination):
    do_a_bit_of_everything(workstation, destination)
    api, host = server.api("analyst"), workstation.host()["id"]
    events = Reader(api, host=workstation.name, limit=3).catch_up()
    assert ids(events) == [f"{host}.{sequence}" for sequence in workstation.records()]
    assert len({event["kind"] for event in events}) == 6

    finished = [event for event in events if event["kind"] == "action_finished"]
    actions = workstation.actions()
    assert [event["action_id"] for event in finished] == ids(actions)
    for event, action in zip(finished, actions, strict=True):
        for part in ("sentence", "actor", "authorization", "action", "result"):
            assert event[part] == action[part]

    first = actions[0]
    for name, value in {
        "category": "destination_rejected",
        "request_id": first["result"]["destination_request_id"],
        "call": first["action"]["call_id"],
        "session": first["actor"]["process_session"],
        "destination": first["action"]["destination"],
        "credential": "deploy-production",
        "program": "another",
        "effect": "read",
        "uncertain": "true",
    }.items():
        query = {"host": host, name: value}
        chosen = Reader(api, kind="action_finished", **query).catch_up()
        assert [it["action_id"] for it in chosen] == ids(api.items("/v1/actions", **query))[::-1], name


def test_a_reader_may_begin_now_or_at_a_time(server, workstation):
    agent, api = workstation.agent(), server.api("analyst")
    assert agent.deploy(approve=True).ok
    workstation.wait_until_shipped()
    reader = Reader(api, host=workstation.name, **{"from": "now"})
    assert reader.catch_up() == []
    assert agent.deploy().ok
    workstation.wait_until_shipped()
    new = reader.catch_up()
    assert [event["kind"] for event in new] == ["action_started", "action_finished"]
    assert reader.catch_up() == []
    assert Reader(api, host=workstation.name, **{"from": new[0]["received_at"]}).catch_up() == new

    for stranger, path in ((server.api("analyst", "globex"), "/v1/feed"), (api, "/v1/actions")):
        assert stranger.request("GET", path, cursor=reader.cursor).status == 400


def test_an_operator_is_fed_only_their_own(server, new_workstation):
    workstations = [new_workstation(server, owner=owner) for owner in ("operator", "analyst")]
    for workstation in workstations:
        assert workstation.agent().deploy(approve=True).ok
        workstation.wait_until_shipped()
    own, others = workstations
    operator = server.api("operator")

    seen = Reader(operator).catch_up()
    assert {event["actor"]["person"] for event in seen} == {"operator"}
    everything = Reader(server.api("analyst"), host=own.name).catch_up()
    mapped = [event for event in everything if "person" in event["actor"]]
    assert 0 < len(mapped) < len(everything)
    assert [event for event in seen if event["actor"]["host"] == own.name] == mapped
    for query in ({"host": others.name}, {"person": "analyst"}, {"format": "ocsf", "host": others.name}):
        assert Reader(operator, "/v1/feed", **query).catch_up() == []


def test_only_the_forensic_feed_has_forensic_fields_and_it_is_recorded(server, workstation, tmp_path):
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok
    [action] = workstation.forensic_actions()
    api = server.api("investigator", reason=f"incident {tmp_path.name}")

    def reads():
        return [it for it in api.items("/v1/history", kind="forensic_read") if it["reason"] == api.reason]

    reader = Reader(api, "/v1/forensic/feed", host=workstation.name)
    events = reader.catch_up()
    [finished] = [event for event in events if event["kind"] == "action_finished"]
    del action["integrity"]["proof"]
    for part in ("actor", "authorization", "action", "integrity"):
        assert finished[part] == action[part]
    [session] = [event["record"]["session_started"] for event in events if event["kind"] == "session_started"]
    assert [it["facts"]["route"] for it in reads()] == ["GET /v1/forensic/feed"]
    assert reader.catch_up() == []
    assert len(reads()) == 1

    digest = action["actor"]["executable_digest"]
    for value, count in ((digest, 2), ("0" * 64, 0)):
        query = {"host": workstation.name, "kind": "action", "executable_digest": value}
        assert len(Reader(api, "/v1/forensic/feed", **query).catch_up()) == count
    assert len(reads()) == 3
    assert server.api("investigator").request("GET", "/v1/forensic/feed").status == 400

    forensic = [digest, session["executable"]["path"], action["authorization"]["authorization_id"]]
    forensic += [action["action"]["request_digest"], '"pid"', '"approver"']
    assert all(it in json.dumps(events) for it in forensic)
    for format in ("json", "ocsf"):
        operational = json.dumps(Reader(api, host=workstation.name, format=format).catch_up())
        assert workstation.name in operational
        assert [it for it in forensic if it in operational] == []


@pytest.mark.parametrize("version", ocsf.PUBLISHED)
def test_ocsf_follows_the_published_schema(server, new_workstation, destination, tmp_path, version):
    workstation = new_workstation(server, ready=False)
    workstation.name = f"Dana's {workstation.name}"  # no DNS name
    workstation.set_up(destination.url, owner="operator")
    do_a_bit_of_everything(workstation, destination, build_program(tmp_path / "<b>cöder", b"ocsf"))
    query = {"host": workstation.name, "format": "ocsf", "ocsf_version": version}
    for path in ("/v1/feed", "/v1/forensic/feed"):
        events = Reader(server.forensic(), path, **query).catch_up()
        assert len(events) == len(workstation.records())
        assert {event["class_uid"] for event in events} == {3002, 3003, 6002, 6003}
        for event in events:
            ocsf.validate(event)
            assert event["metadata"]["version"] == version
        finished = [event for event in events if event["metadata"]["event_code"] == "action_finished"]
        assert [(it["type_uid"], it["status"], it.get("status_code")) for it in finished] == [
            (600301, "Success", "201"),
            (600301, "Failure", None),
            (600301, "Failure", "403"),
        ]
    assert finished[0]["actor"]["process"]["pid"] == workstation.agents[0].process.pid
    for wrong in ({"type_uid": 600307}, {"colour": "red"}, {"src_endpoint": {"port": 1}}):
        with pytest.raises(ValidationError):
            ocsf.validate(finished[0] | wrong)


def test_a_damaged_or_deleted_record_does_not_end_the_feed(own_server, new_workstation):
    workstation = new_workstation(own_server)
    workstation.wait_until_shipped()
    assert workstation.agent().deploy(approve=True).ok
    workstation.wait_until_shipped()
    api, records = own_server.api("analyst"), stored_records(workstation)
    whole = ids(Reader(api).catch_up())
    first, damaged, host = records[0], records[-2], workstation.host()["id"]
    with own_server.database() as database:
        database.execute("delete from runs where %s = any(chains) and %s = any(indexes)", [host, first.leaf])
        overwrite(database, damaged.record, damaged.record[::-1])
    left = [id for id, it in zip(whole, records, strict=True) if it.leaf != first.leaf and it != damaged]
    assert ids(Reader(api, limit=1).catch_up()) == left


def test_a_reader_misses_nothing_across_a_restore(deployment, new_workstation):
    server = deployment.start()
    workstation = new_workstation(server)
    agent, reader = workstation.agent(), Reader(server.api("analyst"))
    assert agent.deploy(approve=True).ok
    workstation.wait_until_shipped()
    dump = deployment.back_up()
    # Many small batches now, and one large one later, leave the cursor far beyond the new log's end.
    for _ in range(8):
        assert agent.deploy().ok
        workstation.wait_until_shipped()
    seen = reader.catch_up()

    server.stop()
    deployment.restore(dump)
    assert agent.deploy().ok
    server.up()
    assert "generation start" in reader.api.request("GET", "/v1/feed", cursor=reader.cursor).body["detail"]
    server.run("admin", "generation", "start", "--reason", "a drill")
    last = max(workstation.records())
    eventually(lambda: workstation.host()["last_sequence"] == last, "the gateway to resend")
    host = workstation.host()["id"]
    assert set(ids(seen + reader.catch_up())) == {f"{host}.{sequence}" for sequence in workstation.records()}


def test_follow_prints_each_action_once_and_outlasts_the_server(own_server, new_workstation, tmp_path):
    workstation, bystander = new_workstation(own_server), new_workstation(own_server)
    agent, api = workstation.agent(), own_server.api("analyst")
    assert agent.deploy(approve=True).ok
    workstation.wait_until_shipped()
    settings = {"COUNTERSIGN_URL": api.url, "COUNTERSIGN_TOKEN": str(api.token), "COUNTERSIGN_LOG": "off"}
    arguments = ["actions", "--follow", "--host", workstation.name, "--json"]

    with closing(Daemon(arguments, tmp_path / "follow.log", settings)) as follower:

        def results():
            lines = [json.loads(it) for it in follower.output().splitlines() if it[:1] + it[-1:] == "{}"]
            return [(it["id"], it["sentence"]) for it in lines if it["result"]["category"] != "running"]

        follower.start(lambda: "Following" in follower.output())
        assert bystander.agent().deploy(approve=True).ok
        assert not agent.deploy(project=7).ok
        eventually(lambda: len(results()) == 2, "the refusal")
        own_server.stop()
        eventually(lambda: "trying again" in follower.output(), "a word about the outage")
        assert agent.deploy().ok
        own_server.up()
        eventually(lambda: len(results()) >= 3, "the action during the outage")
        assert follower.stop(signal.SIGINT) == 0
        assert results() == [(it["id"], it["sentence"]) for it in workstation.actions()]

    assert "role" in own_server.run("approver", "actions", "--follow", status=1).stderr
