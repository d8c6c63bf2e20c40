"""Every revision of MCP, from both official SDKs and as bare lines."""

import json
from contextlib import suppress
from threading import Event

import pytest

from harness.agent import DEPLOYMENT
from harness.destination import Reply
from harness.process import CONTRACTS, PATIENCE_SECONDS
from harness.wire import REVISIONS, STATELESS

MIB = 1 << 20


def categories(workstation):
    return [action["result"]["category"] for action in workstation.actions()]


def cancellation(request):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request["id"]}}


@pytest.mark.parametrize(
    ("sdk", "mode"),
    [
        ("python", "legacy"),
        ("python", STATELESS),
        ("typescript", "v1"),
        ("typescript", "legacy"),
        ("typescript", "auto"),
    ],
)
def test_an_official_sdk_lists_and_calls_the_tools(workstation, destination, sdk, mode):
    agent = workstation.agent(sdk=sdk, mode=mode)
    assert [tool["name"] for tool in agent.tools()] == ["start_deployment"]
    assert agent.deploy(approve=True).outputs == {"deployment_id": "dep_0001", "state": "queued"}

    # An SDK holds each of these to the tool's output schema.
    destination.respond = lambda _: Reply(201, {"id": "dep_0002", "state": "unheard of"})
    assert agent.deploy().outputs["deployment_id"] == "dep_0002"
    destination.respond = lambda _: Reply(404)
    assert agent.deploy().error["error"] == "project_unknown"

    actors = [action["actor"] for action in workstation.forensic_actions()]
    script = {"python": "sdk_agent.py", "typescript": "sdk_agent.js"}[sdk]
    assert [(actor["program"], actor["pid"]) for actor in actors] == [(script, agent.process.pid)] * 3

    workstation.run("contract", "add", CONTRACTS / "deployment_state.toml")
    agent.await_tool_change()
    assert len(agent.tools()) == 2


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_revision_lists_calls_and_hears_of_a_new_contract(workstation, revision):
    wire = workstation.wire(revision=revision)
    greeting = wire.greet()
    assert greeting["capabilities"]["tools"] == {"listChanged": True}
    if revision == STATELESS:
        assert sorted(greeting["supportedVersions"]) == list(REVISIONS)
        wire.send(wire.request("subscriptions/listen", notifications={"toolsListChanged": True}))
        assert wire.receive()["method"] == "notifications/subscriptions/acknowledged"
    else:
        assert greeting["protocolVersion"] == revision

    [tool] = wire.ask("tools/list")["tools"]
    wire.send(wire.deployment())
    workstation.approve_next()
    result = wire.result()
    assert result.outputs.keys() <= tool["outputSchema"]["properties"].keys()
    # Before 2025-06-18, a client reads only the text.
    assert json.loads(result.raw["content"][0]["text"]) == result.outputs
    assert result.outputs["deployment_id"] == "dep_0001"

    workstation.run("contract", "add", CONTRACTS / "deployment_state.toml")
    assert wire.receive()["method"] == "notifications/tools/list_changed"
    assert len(wire.ask("tools/list")["tools"]) == 2


def test_a_tool_says_its_effect_and_its_outputs(workstation, tmp_path):
    destructive = tmp_path / "wipe.toml"
    text = (CONTRACTS / "start_deployment.toml").read_text()
    destructive.write_text(text.replace('"start_deployment"', '"wipe"').replace('"write"', '"destructive"'))
    for contract in (destructive, CONTRACTS / "deployment_state.toml"):
        workstation.run("contract", "add", contract)

    # With no greeting: the newest revision may go straight to a request.
    tools = {tool["name"]: tool for tool in workstation.wire().ask("tools/list")["tools"]}
    hints = {
        name: {hint for hint, holds in tool["annotations"].items() if holds} for name, tool in tools.items()
    }
    assert hints == {
        "deployment_state": {"readOnlyHint", "idempotentHint", "openWorldHint"},
        "start_deployment": {"openWorldHint"},
        "wipe": {"destructiveHint", "openWorldHint"},
    }
    # Left unsaid, this one would count as true.
    assert tools["start_deployment"]["annotations"]["destructiveHint"] is False
    assert tools["wipe"]["outputSchema"]["properties"]["state"]["enum"] == ["queued", "running"]
    assert not {"oneOf", "anyOf", "allOf"} & tools["wipe"]["inputSchema"].keys()


def test_a_batch_gets_one_array_and_its_cancelled_call_never_runs(workstation, destination):
    wire = workstation.wire(revision="2025-03-26")
    wire.greet()
    abandoned, ping = wire.deployment(), wire.request("ping")
    wire.send([abandoned, ping])
    request = workstation.next_request()
    wire.send([cancellation(abandoned)])
    assert wire.receive() == [{"jsonrpc": "2.0", "id": ping["id"], "result": {}}]
    workstation.run("approve", request["id"])

    good, bad, listing = wire.deployment(), wire.deployment({}), wire.request("tools/list")
    bad["params"]["arguments"] = "no object"
    wire.send([good, 7, bad, {"jsonrpc": "2.0", "method": "notifications/unknown"}, listing])
    answers = {answer["id"]: answer for answer in wire.receive()}
    assert answers.keys() == {good["id"], None, bad["id"], listing["id"]}
    assert answers[good["id"]]["result"]["structuredContent"]["deployment_id"] == "dep_0001"
    assert answers[bad["id"]]["result"]["structuredContent"]["error"] == "invalid_request"
    assert answers[None]["error"]["code"] == -32600
    assert len(destination.requests) == 1
    assert len(workstation.actions()) == 3

    wire.send([ping, ping])
    assert {answer["id"] for answer in wire.receive()} == {ping["id"]}


def test_no_first_message_ends_the_connection(workstation):
    wire = workstation.wire(revision="2099-01-01")
    for unanswered in [b"", {"jsonrpc": "2.0", "id": 1, "result": {}}, {"jsonrpc": "2.0", "method": "hello"}]:
        wire.send(unanswered)
    for line, code in [
        (b"hello", -32700),
        (b'[{"id": 1', -32700),
        (b"\xff\xfe{\0", -32700),
        ([], -32600),
        ([{}] * 1025, -32600),
        ({}, -32600),
        ({"jsonrpc": "2.0", "id": [], "method": "ping"}, -32600),
        (wire.request("tools/list"), -32602),
    ]:
        wire.send(line)
        assert wire.receive()["error"]["code"] == code, line
    assert wire.greet()["protocolVersion"] == "2025-11-25"
    assert len(wire.ask("tools/list")["tools"]) == 1


def test_a_message_of_8_mib_is_taken_and_a_longer_call_is_recorded(workstation, destination):
    wire = workstation.wire()

    def send_deployment_of(size):
        call = wire.deployment(DEPLOYMENT)
        call["params"]["_meta"]["padding"] = ""
        call["params"]["_meta"]["padding"] = "x" * (size - len(json.dumps(call)))
        wire.send(call)

    send_deployment_of(8 * MIB)
    workstation.approve_next()
    assert wire.result().ok
    send_deployment_of(8 * MIB + 1)
    assert "8 MiB" in wire.result().error["message"]
    assert categories(workstation) == ["completed", "invalid_request"]
    assert len(destination.requests) == 1


def test_a_stateless_call_is_recorded_however_deep_its_arguments_or_meta(workstation, destination):
    wire = workstation.wire()
    for part in ("arguments", "_meta"):
        call = wire.deployment({})
        call["params"][part]["deep"] = "NEST"
        wire.send(json.dumps(call).replace('"NEST"', "[" * 100_000 + "]" * 100_000).encode())
        assert "nested" in wire.result().error["message"]
    assert categories(workstation) == ["invalid_request"] * 2
    assert not destination.requests


def test_a_seventeenth_subscription_is_refused(workstation):
    wire = workstation.wire()
    for _ in range(17):
        wire.send(wire.request("subscriptions/listen", notifications={"toolsListChanged": True}))
        assert wire.receive()["method"] == "notifications/subscriptions/acknowledged"
    assert "16 subscriptions" in wire.receive()["error"]["message"]


def test_an_agent_that_came_before_the_unlock_hears_of_the_tools(workstation):
    workstation.gateway.stop()
    workstation.gateway.env = {"COUNTERSIGN_HOME": str(workstation.home)}
    workstation.up()
    wire = workstation.wire(revision="2025-11-25")
    wire.greet()
    [locked] = wire.ask("tools/list")["tools"]
    assert locked["name"] == "start_deployment" and "countersign unlock" in locked["description"]
    workstation.run("unlock")
    assert wire.receive()["method"] == "notifications/tools/list_changed"
    assert "locked" not in wire.ask("tools/list")["tools"][0]["description"]


def test_a_call_past_1024_open_ones_is_refused_and_recorded(workstation, destination):
    wire = workstation.wire(revision="2025-11-25")
    wire.greet()
    wire.send(wire.deployment())
    workstation.approve_next()
    assert wire.result().ok

    refused = Event()

    def answer_after_the_refusal(request):
        refused.wait(PATIENCE_SECONDS)
        return destination.start_deployment(request)

    destination.respond = answer_after_the_refusal
    for _ in range(1025):
        wire.send(wire.deployment())
    assert "1024 calls" in wire.result().error["message"]
    refused.set()
    assert categories(workstation).count("invalid_request") == 1


def test_a_line_past_64_mib_ends_only_its_own_connection(workstation):
    wire = workstation.wire()
    with suppress(BrokenPipeError):
        wire.send(b"x" * (64 * MIB + 1))
    assert wire.process.wait(PATIENCE_SECONDS) == 1
    assert len(workstation.wire().ask("tools/list")["tools"]) == 1
