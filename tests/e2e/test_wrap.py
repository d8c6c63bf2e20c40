"""Each claim that docs/wrap.md makes."""

import json
import os
import secrets
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.destination import Reply
from harness.evidence import opened_records, places_holding
from harness.feed import Reader
from harness.ports import free_port
from harness.process import BINARY, PATIENCE_SECONDS, REPOSITORY, environment, eventually

NODE = REPOSITORY / "tests/node"
EVERYTHING = REPOSITORY / "tests/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
NOTES = (sys.executable, str(REPOSITORY / "tests/e2e/harness/notes_server.py"))
WRAP = (BINARY, "wrap", "notes")


@contextmanager
def listening(port, *command):
    def is_up():
        assert server.poll() is None, "the server exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    server = subprocess.Popen(command, env={**os.environ, "PORT": str(port)}, stdout=subprocess.DEVNULL)
    try:
        eventually(is_up, "the MCP server to listen")
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        server.kill()
        server.wait()


@pytest.fixture(params=["stdio", "http"])
def everything(request):
    """How the client reaches the reference server, and how `wrap` does."""
    if request.param == "stdio":
        yield ["node", EVERYTHING], ["--", "node", EVERYTHING]
        return
    command = ["node", "--import", NODE / "loopback_only.js", EVERYTHING, "streamableHttp"]
    with listening(free_port(), *command) as url:
        yield [url], ["--url", url]


def request(wire, tool, **arguments):
    return wire.request("tools/call", name=tool, arguments=arguments)


def call(wire, tool, **arguments):
    wire.send(request(wire, tool, **arguments))
    return wire.result()


def outcomes(workstation):
    return [(it["action"]["name"], it["result"]["category"]) for it in workstation.actions()]


def test_the_reference_server_answers_as_it_does_directly_and_no_value_is_kept(workstation, everything):
    marker, (directly, wrapped) = f"mark{secrets.token_hex(8)}", everything

    def tour(server):
        done = subprocess.run(
            ["node", NODE / "everything_tour.js", marker, *server],
            env=environment({"COUNTERSIGN_HOME": str(workstation.home)}),
            capture_output=True,
            timeout=2 * PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout), done.stderr

    with ThreadPoolExecutor() as pool:
        (direct, _), (told, log) = pool.map(tour, [directly, [BINARY, "wrap", "Everything", *wrapped]])
    assert told == direct
    assert all(marker in json.dumps(told[part]) for part in ("echo", "sampled", "prompt"))
    assert [step["progress"] for step in told["progress"]] == [1, 2, 3]
    assert "abort" in told["cancelled"] and len(told["answered"]) == max(told["answered"])

    assert outcomes(workstation) == [
        ("echo", "completed"),
        ("get-structured-content", "completed"),
        ("get-tiny-image", "completed"),
        ("get-sum", "destination_rejected"),
        ("unlisted_tool", "destination_rejected"),
        ("trigger-sampling-request", "completed"),
        ("trigger-long-running-operation", "interrupted"),
        ("trigger-long-running-operation", "completed"),
        *[("toggle-subscriber-updates", "completed")] * 2,
    ]
    actions = workstation.actions()
    echo, is_http = actions[0], wrapped[0] == "--url"
    assert {it["action"]["assurance"] for it in actions} == {"observed"}
    assert [
        echo["action"][key] for key in ("accepted_fields", "effect", "operation", "channel", "destination")
    ] == [
        ["message"],
        "read",
        "tools/call Everything/echo",
        *(("http", "127.0.0.1") if is_http else ("stdio", "everything")),
    ]
    assert echo["actor"]["program"] == "everything_tour.js" and echo["authorization"]["mode"] == "none"
    assert actions[6]["result"]["uncertain"] and actions[7]["result"]["duration_ms"] >= 3000
    events = Reader(workstation.server.forensic(), "/v1/forensic/feed", host=workstation.name).catch_up()
    image = [it["record"]["action_finished"] for it in events if it["kind"] == "action_finished"][2]
    assert image["action"]["request_bytes"] < 200 < 4000 < image["result"]["response_bytes"]
    records = b"".join(opened_records(workstation))
    assert b"get-tiny-image" in records
    assert places_holding(marker, workstation, records=records, shim=log) == set()


def test_chosen_tools_wait_for_approval_and_blocks_stop_all(workstation):
    wire = workstation.wire([*WRAP, "--ask", "delete_*", "--ask-once", "add_note", "--", *NOTES])
    wire.send(request(wire, "add_note", text="a"))
    workstation.approve_next()
    assert wire.result().outputs == {"result": 1}

    wire.send(request(wire, "delete_note", text="a"))
    asked = workstation.next_request()
    assert (asked["kind"], asked["effect"], asked["values"]) == ("call", "destructive", {"text": "a"})
    assert call(wire, "add_note", text="b").outputs == {"result": 2}
    workstation.run("deny", asked["id"])
    assert wire.result().error["error"] == "authorization_denied"

    wire.send(abandoned := request(wire, "delete_note", text="a"))
    workstation.next_request()
    wire.send(
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": abandoned["id"]}}
    )
    eventually(lambda: not workstation.approvals(), "the request to be withdrawn")
    wire.send(request(wire, "delete_note", text="a"))
    workstation.approve_next()
    assert wire.result().outputs == {"result": 1}

    wire.send(
        json.dumps(request(wire, "add_note")).replace('"name": "add', '"Name": "x", "name": "add').encode()
    )
    assert wire.result().error["error"] == "invalid_request"

    api = workstation.server.api("investigator")
    block = api.post("/v1/blocks", {"host": workstation.host()["id"]})
    workstation.wait_until_status_says("every call is refused")
    assert block["id"] in call(wire, "add_note", text="c").error["message"]
    wire.send(wire.request("resources/read", uri="notes://all"))
    assert block["id"] in wire.receive()["error"]["message"]
    assert [
        (it["authorization"]["mode"], it["authorization"]["decision"]) for it in workstation.actions()
    ] == [
        ("session", "approved"),
        ("session", "approved"),
        ("call", "denied"),
        ("call", "pending"),
        ("call", "approved"),
        ("none", "not_asked"),
        ("none", "blocked"),
    ]


def test_a_secret_goes_to_its_command_alone_and_a_crash_is_passed_on(workstation):
    token = f"tok-{secrets.token_hex(12)}"
    workstation.run("credential", "add", "notes-token", "--env", "NOTES_TOKEN", "--", *NOTES, stdin=token)
    wrap = ["wrap", "notes", "--credential", "notes-token", "--"]
    assert "exactly this command" in workstation.run(*wrap, "env", status=1).stderr
    wire = workstation.wire([BINARY, *wrap, *NOTES])
    assert call(wire, "show_token").outputs == {"result": ["[withheld by Countersign]", token[::-1]]}

    workstation.run("lock")
    assert "locked" in call(wire, "show_token").error["message"]
    assert "countersign unlock" in workstation.run(*wrap, *NOTES, status=1).stderr
    assert "cannot launch" in workstation.run("wrap", "x", "--", workstation.folder / "none", status=2).stderr
    workstation.run("unlock")

    wire.send(request(wire, "crash"))
    assert wire.process.wait(PATIENCE_SECONDS) == 7
    eventually(lambda: outcomes(workstation)[-1] == ("crash", "interrupted"), "the crash to be recorded")
    assert {it["action"]["credential_ref"] for it in workstation.actions()} == {"notes-token"}
    assert "env NOTES_TOKEN" in workstation.run("credential", "list").stdout
    assert places_holding(token, workstation) == set()


def test_a_vault_reset_ends_only_the_servers_that_were_given_a_secret(workstation):
    workstation.run("credential", "add", "notes-token", "--env", "NOTES_TOKEN", "--", *NOTES, stdin="tok-old")
    trusted = workstation.wire([*WRAP, "--credential", "notes-token", "--", *NOTES])
    plain = workstation.wire([*WRAP, "--", *NOTES])
    assert call(trusted, "add_note", text="a").ok and call(plain, "add_note", text="a").ok
    workstation.run("vault", "reset", "--yes")
    workstation.run("unlock")
    assert trusted.process.wait(PATIENCE_SECONDS) == 1
    assert call(plain, "add_note", text="b").outputs == {"result": 2}


def test_the_revision_with_no_handshake_works_over_http(workstation):
    port = free_port()
    with listening(port, *NOTES, str(port)) as url:
        wire = workstation.wire([*WRAP, "--url", url])
        assert call(wire, "add_note", text="a", topic="café").outputs == {"result": 1}
    wire.send(request(wire, "add_note", text="b"))
    assert "Countersign" in wire.receive()["error"]["message"]
    assert outcomes(workstation) == [("add_note", "completed"), ("add_note", "network_failure")]


def test_a_header_goes_to_its_url_alone_with_its_own_approvals(workstation, destination):
    def answer(message):
        result = {"tools": [{"name": "look"}, {"name": "drop"}]} if message["method"] == "tools/list" else {}
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def respond(sent):
        body = json.loads(sent.body)
        return Reply(200, [answer(it) for it in body] if isinstance(body, list) else answer(body))

    destination.respond, url, token = respond, f"{destination.url}/mcp", f"tok-{secrets.token_hex(12)}"
    workstation.run(
        "credential", "add", "notes-token", "--bearer", "--mcp", "--ask", "drop", "--url", url, stdin=token
    )
    for credential, address in [("notes-token", f"{url}/other"), ("deploy-production", destination.url)]:
        workstation.run("wrap", "notes", "--credential", credential, "--url", address, status=1)
    assert destination.requests == []

    options = ["--credential", "notes-token", "--header", "X-Team: red", "--url", url]
    wire = workstation.wire([*WRAP, *options], revision="2025-03-26")
    wire.send(batch := [request(wire, "look"), wire.request("ping"), request(wire, "drop")])
    workstation.approve_next()
    assert wire.receive() == [answer(it) for it in batch]
    sent = destination.requests[-1]
    assert json.loads(sent.body) == batch
    assert (sent.headers["authorization"], sent.headers["x-team"]) == (f"Bearer {token}", "red")

    destination.respond = lambda sent: Reply(401, {"refused": sent.headers["authorization"]})
    wire.send(request(wire, "look"))
    refusal = json.dumps(wire.receive()["error"])
    assert "401" in refusal and token not in refusal
    assert sorted(outcomes(workstation)) == [
        ("drop", "completed"),
        ("look", "completed"),
        ("look", "destination_rejected"),
    ]
    assert workstation.actions()[-1]["result"]["status_code"] == 401
    assert places_holding(token, workstation) == set()
