"""`wrap` through restarts, locks and sign-ins, and the outcomes that are not plain results."""

import json
import re
import shlex
import sys
from pathlib import Path

from harness.destination import Reply
from harness.evidence import places_holding
from harness.ports import free_port
from harness.process import BINARY, REPOSITORY, eventually
from harness.real_clients import write
from test_wrap import NODE, NOTES, WRAP, call, listening, outcomes, request

HANDSHAKE = "2025-11-25"
OAUTH_SERVER = (sys.executable, str(REPOSITORY / "tests/e2e/harness/oauth_server.py"))


def tools(wire):
    return {it["name"]: it.get("description") for it in wire.ask("tools/list")["tools"]}


def answering(destination, results):
    """An MCP server at a URL, which gives these results to all but the request for its list."""

    def respond(sent):
        message = json.loads(sent.body)
        listed = {"tools": [{"name": "build", "annotations": {"destructiveHint": False}}, {"name": "bare"}]}
        result = listed if message["method"] == "tools/list" else results.pop(0)
        if isinstance(result, Reply):
            return result
        return Reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})

    destination.respond = respond
    return [*WRAP, "--url", destination.url]


def test_it_waits_for_the_gateway_and_keeps_its_server_through_a_restart(workstation):
    workstation.gateway.stop()
    wire = workstation.wire([*WRAP, "--", *NOTES], revision=HANDSHAKE)
    wire.send(
        wire.request(
            "initialize", protocolVersion=HANDSHAKE, capabilities={}, clientInfo={"name": "a", "version": "1"}
        )
    )
    workstation.up()
    assert wire.result().raw["serverInfo"]["name"] == "notes"
    wire.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert call(wire, "add_note", text="a").outputs == {"result": 1}
    workstation.gateway.kill()
    workstation.up()
    assert call(wire, "add_note", text="b").outputs == {"result": 2}
    assert outcomes(workstation) == [("add_note", "completed")] * 2


def test_a_locked_server_says_how_to_unlock_it_and_then_appears(workstation):
    workstation.run("credential", "add", "notes-token", "--env", "NOTES_TOKEN", "--", *NOTES, stdin="tok-1")
    workstation.run("lock")
    wire = workstation.wire([*WRAP, "--credential", "notes-token", "--", *NOTES], revision=HANDSHAKE)
    wire.greet()
    assert "countersign unlock" in tools(wire)["unavailable"]
    workstation.run("unlock")
    assert wire.receive()["method"] == "notifications/tools/list_changed"
    assert "show_token" in tools(wire) and call(wire, "show_token").ok


def test_a_killed_wrap_takes_its_server_along(workstation):
    noted = workstation.folder / "pid"
    deaf = f"trap '' TERM; echo $$ > {noted}.new; mv {noted}.new {noted}; while :; do sleep 1; done"
    wire = workstation.wire([*WRAP, "--", "sh", "-c", deaf])
    eventually(noted.exists, "the server to start")
    wire.process.kill()
    program = Path(f"/proc/{noted.read_text().strip()}/exe")
    eventually(lambda: not program.exists(), "the server to end")


def test_a_forgotten_session_is_begun_again(workstation):
    port = free_port()
    with listening(port, *NOTES, str(port)) as url:
        wire = workstation.wire([*WRAP, "--url", url], revision=HANDSHAKE)
        wire.greet()
        assert call(wire, "add_note", text="a").outputs == {"result": 1}
    with listening(port, *NOTES, str(port)):
        assert call(wire, "add_note", text="b").outputs == {"result": 1}
        workstation.gateway.stop()
        workstation.up()
        assert call(wire, "add_note", text="c").outputs == {"result": 2}


def test_only_a_result_is_recorded_as_completed(workstation, destination):
    results = [
        {"resultType": "input_required", "inputRequests": {}},
        {"task": {"taskId": "a", "status": "working"}},
        {"taskId": "a", "status": "failed"},
        {"resultType": "task", "taskId": "b", "status": "working"},
        {"taskId": "b", "status": "completed", "result": {"content": []}},
        {"resultType": "task", "taskId": "c", "status": "working"},
    ]
    wire = workstation.wire(answering(destination, results))
    call(wire, "bare")
    for task in "ab":
        call(wire, "build")
        wire.ask("tasks/get", taskId=task)
    call(wire, "build")
    wire.close()
    eventually(lambda: outcomes(workstation)[-1][1] != "running", "the last task to be given up")
    assert [
        (it["action"]["effect"], it["result"]["category"], it["result"].get("cause"))
        for it in workstation.actions()
    ] == [
        ("destructive", "destination_rejected", "input_required"),
        ("write", "destination_rejected", None),
        ("write", "completed", None),
        ("write", "in_background", None),
    ]


def test_the_agent_gets_no_answer_to_a_call_that_is_recorded_as_interrupted(workstation):
    server = """import json, sys
def answer(id, result): print(json.dumps({"jsonrpc": "2.0", "id": id, "result": result}), flush=True)
for message in map(json.loads, sys.stdin):
    tools = [{"name": "slow"}, {"name": "odd"}]
    if message["method"] == "tools/list": answer(message["id"], {"tools": tools})
    elif message["method"] == "ping": answer(late, {}); answer(message["id"], {})
    elif message["params"].get("name") == "odd": answer(float(message["id"]), {})
    else: late = message.get("id") or late
"""
    wire = workstation.wire([*WRAP, "--", sys.executable, "-c", server])
    call(wire, "odd")
    wire.send(slow := request(wire, "slow"))
    eventually(lambda: len(outcomes(workstation)) == 2, "the call to start")
    wire.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": slow["id"]}})
    eventually(lambda: outcomes(workstation) == [("odd", "completed"), ("slow", "interrupted")], "its end")
    wire.send(ping := wire.request("ping"))
    assert wire.receive()["id"] == ping["id"]


def browse_with_curl(workstation):
    browser = write(workstation.folder / "browser", '#!/bin/sh\nexec curl -sSL "$1"\n')
    browser.chmod(0o755)
    workstation.env["BROWSER"] = str(browser)


def test_the_typescript_sdks_server_takes_a_token_that_is_for_it_alone(workstation):
    browse_with_curl(workstation)
    port, example = free_port(), "tests/node_modules/@modelcontextprotocol/sdk/dist/esm/examples/server"
    settings = [f"MCP_PORT={port}", f"MCP_AUTH_PORT={free_port()}"]
    server = ["node", "--import", NODE / "loopback_only.js", REPOSITORY / example / "simpleStreamableHttp.js"]
    with listening(port, "env", *settings, *server, "--oauth", "--oauth-strict"):
        url = f"http://localhost:{port}/mcp"
        workstation.run("credential", "add", "demo", "--mcp", "--url", url, "--sign-in")
        wire = workstation.wire([*WRAP, "--url", url], revision=HANDSHAKE)
        wire.greet()
        assert "Hello, Dana" in json.dumps(call(wire, "greet", name="Dana").raw)


def test_a_sign_in_is_renewed_and_its_tokens_stay_in_the_vault(workstation):
    browse_with_curl(workstation)
    port = free_port()

    def follow_advice():
        wire.send(request(wire, "end_tokens", kind="none"))
        [command] = re.findall(r"run `countersign (.*?)`", wire.receive()["error"]["message"])
        workstation.run(*shlex.split(command))

    with listening(port, *OAUTH_SERVER, str(port)) as url:
        wire = workstation.wire([BINARY, "wrap", "notes", "--url", url])
        follow_advice()
        renewals, token = call(wire, "end_tokens", kind="access-").outputs["result"]
        assert renewals == "0" and call(wire, "end_tokens", kind="access-").outputs["result"][0] == "1"
        # The refresh token that took the first one's place has been saved.
        workstation.gateway.kill()
        workstation.up()
        renewals, *tokens = call(wire, "end_tokens", kind="access- refresh-").outputs["result"]
        assert renewals == "2"
        follow_advice()
        assert call(wire, "end_tokens", kind="none").ok
    assert workstation.actions()[-1]["action"]["credential_ref"] == "notes-sign-in"
    assert all(places_holding(it[::-1], workstation) == set() for it in (token, *tokens))


def test_a_want_of_scope_gives_the_command_that_asks_for_it(workstation, destination):
    challenge = 'Bearer error="insufficient_scope", scope="notes.write $(reboot)"'
    wire = workstation.wire(answering(destination, [Reply(403, {}, {"www-authenticate": challenge})]))
    wire.send(request(wire, "build"))
    assert "--sign-in --scope '$(reboot)' --scope notes.write`" in wire.receive()["error"]["message"]
