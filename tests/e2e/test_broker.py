"""Each claim that docs/broker.md makes about HTTP and SSH, with curl and OpenSSH."""

import base64
import gzip
import json
import secrets
import socket
from contextlib import closing, contextmanager
from threading import Event, Thread

import pytest

from harness.broker import BrokeredAgent
from harness.destination import Destination, Reply
from harness.evidence import opened_records, places_holding
from harness.process import BINARY, PATIENCE_SECONDS, eventually, run
from harness.rules import block, tool_call
from harness.sshd import SshServer, fingerprint, new_key
from harness.tls import Proxy, private_ca

pytestmark = pytest.mark.needs("curl")
SECRET = f"sk/{secrets.token_hex(16)}"
CURL = "curl -sS --fail-with-body"


@pytest.fixture
def agent(workstation):
    return BrokeredAgent(workstation)


@pytest.fixture
def api(tmp_path, agent):
    """A destination over HTTPS, to whose /v1 the credential `billing` is bound."""
    ca, tls = private_ca(tmp_path, "localhost", "api.example.test")
    with closing(Destination(tls)) as api:
        api.url = f"https://localhost:{api.port}"
        paths = {"openapi": "3.1.0", "servers": [{"url": "/v1"}], "paths": {"/orders/{id}": {"get": {}}}}
        (tmp_path / "api.json").write_text(json.dumps(paths))
        options = ["--ca", ca, "--openapi", tmp_path / "api.json", "--placeholder", "BILLING_TOKEN"]
        agent.add("billing", SECRET, "--bearer", "--url", f"{api.url}/v1", *options)
        yield api


@contextmanager
def scripted(serve):
    """A plain HTTP server for one connection, which `serve` gets once the request's head has come."""

    def accept():
        connection, head = listener.accept()[0], b""
        with connection:
            while not head.endswith(b"\r\n\r\n"):
                head += connection.recv(1)
            serve(connection, head.decode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def sent(api):
    return [(it.path, it.headers.get("authorization")) for it in api.requests]


def test_the_gateway_adds_the_secret_and_records_the_route_alone(agent, api):
    marker, starts = f"mark{secrets.token_hex(8)}", []

    def respond(request):
        starts.append(agent.told("category")[-1])
        return Reply(200, {"ok": True}, {"x-request-id": request.headers.get("x-request-id", "req_1")})

    api.respond = respond
    version = agent.run(
        f'{CURL} -H "Authorization: Bearer $BILLING_TOKEN" -w %{{http_version}}'
        f' "{api.url}/v1/orders/{marker}?q={marker}"'
    )
    agent.run(f"{CURL} --http1.1 -X DELETE -H 'X-Request-Id: {marker}' -d {marker} {api.url}/v1/{marker}")
    assert version == '{"ok": true}2' and starts == [("running",)] * 2
    assert [it.headers["authorization"] for it in api.requests] == [f"Bearer {SECRET}"] * 2
    assert api.requests[1].body == marker.encode()

    assert agent.told("route", "operation", "effect", "signals", "status_code", "destination_request_id") == [
        ("GET /v1/orders/{id}", "http", "read", [], 200, "req_1"),
        ("DELETE", "http", "destructive", ["sends_data"], 200, None),
    ]
    first = agent.actions()[0]
    assert (first["action"]["assurance"], first["action"]["credential_ref"]) == ("observed", "billing")
    assert (first["actor"]["program"], first["authorization"]["mode"]) == ("coder", "standing")
    assert api.requests[0].headers["x-correlation-id"] == first["action"]["call_id"]
    assert not agent.sees(SECRET) and "BILLING_TOKEN=countersign-placeholder-billing" in agent.printed
    assert "COUNTERSIGN_PASSPHRASE_FILE" not in agent.printed
    records = b"".join(opened_records(agent.workstation))
    assert places_holding(marker, agent.workstation, records=records) == set()
    assert places_holding(SECRET, agent.workstation, records=records) == set()


def test_a_secret_goes_only_where_it_is_bound(agent, api, destination):
    api.respond = lambda request: Reply(
        302 if request.path == "/v1/moved" else 200, {}, {"location": destination.url}
    )
    for path in ("/v10", "/v1/../admin", "/v1/%2e%2e/admin", "/admin/../v1/in"):
        agent.run(f"{CURL} --path-as-is {api.url}{path}")
    agent.run(f"{CURL} --location-trusted {api.url}/v1/moved")
    bearer = f"Bearer {SECRET}"
    assert sent(api) == [
        ("/v10", None),
        ("/admin", None),
        ("/admin", None),
        ("/v1/in", bearer),
        ("/v1/moved", bearer),
    ]
    # That destination has a contract's credential, which the broker does not use.
    assert sent(destination) == [("/", None)]

    for options, cause in [
        (f"--path-as-is {api.url}/v1/..%2fadmin", "hides a `.` or `..`"),
        (f"--http1.1 -H 'Host: other.test' {api.url}/v1", "another host"),
        (f"--http2 -H 'Host: localhost:1' {api.url}/v1", "another host"),
        (f"-X TRACE {api.url}/v1", "TRACE"),
    ]:
        assert cause in agent.refused(f"{CURL} {options}")
    assert len(api.requests) == 5
    assert agent.told("category") == [("completed",)] * 2 + [("invalid_request",)] * 4


def test_an_echo_is_masked_in_headers_under_compression_and_between_chunks(agent, api):
    echo = f"{SECRET} {base64.b64encode(SECRET.encode()).decode()} end"
    headers = {"content-encoding": "gzip", "x-echo": SECRET, "set-cookie": "session=1"}
    api.respond = lambda _: Reply(200, gzip.compress(echo.encode()), headers)
    printed = agent.run(f"{CURL} --compressed -i {api.url}/v1")
    stars = "*" * len(SECRET)
    assert f"x-echo: {stars}" in printed and f"{stars} ****" in printed and "session" not in printed
    api.respond = lambda _: Reply(200, echo.encode(), {"content-encoding": "br"})
    assert "could be masked" in agent.refused(f"{CURL} {api.url}/v1")

    has_read = Event()

    def drip(connection, _):
        connection.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
        for part in (f"first\n{SECRET[:20]}", f"{SECRET[20:]}\n", ""):
            connection.sendall(f"{len(part):x}\r\n{part}\r\n".encode())
            has_read.wait(PATIENCE_SECONDS)

    with scripted(drip) as url:
        agent.add("plain", SECRET, "--header", "X-Key", "--url", url)
        with agent.start(f"{CURL} --no-buffer {url}") as command:
            assert command.stdout.readline() == "first\n"
            has_read.set()
            assert command.stdout.readline() == f"{SECRET[:3]}{stars[3:]}\n"
    assert not agent.sees(SECRET)


def test_a_chunked_upload_streams_and_a_broken_answer_is_not_taken_for_whole(agent):
    has_begun, heads = Event(), []

    def serve(connection, head):
        heads.append(head)
        body = connection.recv(4096)
        has_begun.set()
        while not body.endswith(b"0\r\n\r\n"):
            body += connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\npart\r\n")

    with scripted(serve) as url:
        agent.add("uploads", f"dana:{SECRET}", "--basic", "--url", url)
        with agent.start(f"{CURL} --upload-file . {url}/file") as command:
            print("first", file=command.stdin, flush=True)
            assert has_begun.wait(PATIENCE_SECONDS)
            command.communicate("last")
    assert command.returncode != 0 and base64.b64encode(f"dana:{SECRET}".encode()).decode() in heads[0]
    assert agent.told("category", "uncertain") == [("network_failure", True)]


def test_approval_is_once_a_session_for_each_effect_and_a_request_names_its_command(agent, api):
    workstation = agent.workstation
    [grant] = workstation.run("grants", "--json").json()
    workstation.run("revoke", grant["id"])
    # The hook and the requests come from one process, as a client's do.
    (agent.home / "event.json").write_text(tool_call("./release.sh"))
    agent.script.write_text(
        f"#!/bin/sh\ncd\n{BINARY} hook claude-code < event.json\n"
        f"{CURL} {api.url}/v1/a {api.url}/v1/b && {CURL} -d 1 {api.url}/v1/c\nexit $?\n"
    )
    with agent.start("") as command:
        asked = workstation.next_request()
        assert (asked["credentials"], asked["effect"], asked["values"]) == (
            ["billing"],
            "read",
            {"request": "GET /v1/a"},
        )
        assert api.requests == []
        assert "any read request with this credential" in workstation.run("approvals").stdout
        workstation.run("approve", asked["id"])
        workstation.run("deny", workstation.next_request()["id"])
        assert "The user denied this" in command.stdout.read()
    assert [it.path for it in api.requests] == ["/v1/a", "/v1/b"]
    reported, *requests = workstation.forensic_actions()
    assert [it["authorization"]["decision"] for it in requests] == ["approved", "approved", "denied"]
    assert {(it["action"]["parent_call_id"], it["actor"]["conversation"]) for it in requests} == {
        (reported["action"]["call_id"], reported["actor"]["conversation"])
    }


def test_a_request_names_its_command_while_the_report_of_that_waits_in_the_spool(agent, api):
    socket = agent.workstation.home / "gateway.sock"
    first = json.loads(tool_call("ls"))
    events = {"first": first, "end": first | {"hook_event_name": "PostToolUse"}}
    for name, event in (events | {"second": json.loads(tool_call("./release.sh"))}).items():
        (agent.home / name).write_text(json.dumps(event))
    hook = f"{BINARY} hook claude-code <"
    agent.script.write_text(
        f"#!/bin/sh\ncd\n{hook} first\n{CURL} {api.url}/v1/a\n"
        f"mv {socket} {socket}.away\n{hook} end\n{hook} second\nmv {socket}.away {socket}\n"
        f"{CURL} {api.url}/v1/b\nexit $?\n"
    )
    agent.allow()
    agent.run("")
    first, early, second, late = (it["action"] for it in agent.workstation.forensic_actions())
    assert second["delayed"]
    assert [early["parent_call_id"], late["parent_call_id"]] == [first["call_id"], second["call_id"]]


def test_a_route_that_hands_out_credentials_needs_its_owners_word(agent, api, tmp_path):
    line = f"{CURL} -d 1 {api.url}/api/v1/repos/acme/shop/keys"
    options = ["--bearer", "--url", api.url, "--ca", tmp_path / "ca.pem"]
    agent.add("forge", SECRET, *options)
    assert "--allow-new-credentials" in agent.refused(line) and api.requests == []
    agent.add("forge", SECRET, *options, "--allow-new-credentials")
    agent.run(line)
    signals = ["credential_read", "sends_data"]
    assert agent.told("cause", "signals") == [("new_credentials", signals), (None, signals)]


def test_a_locked_vault_a_restart_and_a_stopped_gateway_each_say_so(agent, api):
    workstation = agent.workstation
    with agent.start(f"while read -r _; do {CURL} {api.url}/v1 2>&1 | tr -d '\\n'; echo; done") as command:

        def ask():
            print(file=command.stdin, flush=True)
            return command.stdout.readline()

        assert "queued" in ask()
        workstation.gateway.stop()
        assert "onnect" in ask()
        assert "no gateway is running" in agent.refused("true")
        closed = workstation.run("run", "--print", status=1)
        assert (
            "HTTPS_PROXY=http://127.0.0.1:1" in closed.stdout.replace("'", "")
            and "no gateway" in closed.stderr
        )
        workstation.gateway.env = {"COUNTERSIGN_HOME": str(workstation.home)}
        workstation.up()
        assert "countersign unlock" in ask()
        workstation.run("unlock")
        assert "queued" in ask()
    assert agent.told("cause") == [(None,), ("vault_locked",), (None,)]


def test_a_password_ends_with_its_process_and_only_that_environment_trusts_the_broker(agent, api):
    proxy = agent.run('echo "$HTTPS_PROXY"').strip()
    for given in (proxy, proxy.replace("agent:", "agent:1"), "http://" + proxy.split("@")[1]):
        assert "407" in agent.refused(f"{CURL} --proxy {given} {api.url}/v1")
    assert "certificate" in agent.refused(f"env -u CURL_CA_BUNDLE -u SSL_CERT_FILE {CURL} {api.url}/v1")
    assert api.requests == []
    authority = agent.run('openssl x509 -noout -ext nameConstraints -in "$SSL_CERT_FILE"').split()
    assert [it for it in authority if it.startswith(("DNS:", "IP:"))] == [
        "DNS:invalid",
        "IP:0.0.0.0/255.255.255.255",
        "DNS:localhost",
    ]


def test_a_companys_proxy_carries_both_bound_and_other_hosts(agent, api, tmp_path):
    workstation, ca = agent.workstation, tmp_path / "ca.pem"
    with closing(Proxy(api.port)) as company:
        workstation.gateway.stop()
        workstation.gateway.env = workstation.env | {"HTTPS_PROXY": company.url, "NO_PROXY": "127.0.0.1"}
        workstation.up()
        # With this CA alone, curl would refuse a connection that the broker had opened.
        agent.run(f"{CURL} --cacert {ca} https://api.example.test/untouched")
        agent.add("remote", SECRET, "--bearer", "--url", "https://api.example.test", "--ca", ca)
        agent.run(f"{CURL} https://api.example.test/bound")
    assert [it.split()[1] for it in company.heads] == ["api.example.test:443"] * 2
    assert sent(api) == [("/untouched", None), ("/bound", f"Bearer {SECRET}")]
    assert agent.told("destination") == [("api.example.test",)]


def test_a_block_cuts_a_stream_that_is_under_way(own_server, new_workstation):
    agent = BrokeredAgent(new_workstation(own_server))

    def watch(connection, _):
        connection.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n6\r\nevent\n\r\n")
        connection.recv(1)

    with scripted(watch) as url:
        agent.add("events", SECRET, "--bearer", "--url", url)
        with agent.start(f"{CURL} --no-buffer {url}") as command:
            assert command.stdout and command.stdout.readline() == "event\n"
            placed = block(agent.workstation, credential="events")
        assert command.returncode != 0 and placed in agent.refused(f"{CURL} {url}")
    assert agent.told("category") == [("interrupted",), ("authorization_denied",)]


def test_oauth_client_credentials_are_traded_for_a_token(agent, destination):
    token = f"at-{secrets.token_hex(12)}"
    destination.respond = lambda it: Reply(
        200, {"access_token": token} if it.path == "/token" else it.headers
    )
    options = ["--token-url", f"{destination.url}/token", "--client-id", "agents"]
    agent.add("orders", SECRET, "--oauth2", "--url", f"{destination.url}/api", *options)
    assert "Bearer ***" in agent.run(f"{CURL} {destination.url}/api")
    assert sent(destination)[-1] == ("/api", f"Bearer {token}") and not agent.sees(token)


def test_a_job_gets_its_brokered_credential(server, destination, tmp_path):
    script = tmp_path / "job.sh"
    script.write_text(f"#!/bin/sh\nenv\n{CURL} {destination.url}\nexit $?\n")
    script.chmod(0o755)
    credential = f"deploy --bearer --url {destination.url} --broker --from-env TOKEN"
    env = {"COUNTERSIGN_ENROLLMENT_TOKEN": server.enrollment_token(), "TOKEN": SECRET, "HOME": str(tmp_path)}
    printed = run(
        "run", "--ephemeral", "--credential", credential, "--allow", script, "--", script, env=env
    ).stdout
    assert "queued" in printed and SECRET not in printed
    assert sent(destination) == [("/", f"Bearer {SECRET}")]


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_the_ssh_agent_signs_only_a_login_to_its_host_and_account(agent, tmp_path, kind):
    with closing(SshServer(tmp_path)) as host:
        key = host.authorize(new_key(tmp_path / "key", kind))
        host.up()
        agent.add("ops", key.read_text(), "--ssh", "--url", host.url)
        key.unlink()
        any_host = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
        ssh = f"ssh -F none -o BatchMode=yes {any_host} -p {host.port}"
        assert agent.run(f"{ssh} 127.0.0.1 echo in") == "in\n"
        [login] = agent.told("operation", "ssh_host_key", "remote_account", "category")
        assert login == ("ssh", fingerprint(host.host_key), host.account, "completed")

        assert "denied" in agent.refused(f"{ssh} -A 127.0.0.1 {ssh} 127.0.0.1 true")
        assert "refused" in agent.refused(f"ssh-keygen -Y sign -n git -f {key}.pub </dev/null")
        assert host.sign_ins() == 2
        agent.add(
            "ops", new_key(key, kind).read_text(), "--ssh", "--url", f"ssh://other@127.0.0.1:{host.port}"
        )
        host.authorize(key)
        assert "agent refused" in agent.refused(f"{ssh} 127.0.0.1 true")

        agent.add("ops", key.read_text(), "--ssh", "--url", host.url)
        agent.workstation.run("lock")
        assert "countersign unlock" in agent.refused(f"{ssh} 127.0.0.1 true")
        agent.workstation.run("unlock")
        new_key(host.host_key)
        host.up()
        assert "denied" in agent.refused(f"{ssh} 127.0.0.1 true")
        assert host.sign_ins() == 2
    eventually(lambda: len(agent.actions()) == 5, "each signature and refusal")
    assert [it[0] for it in agent.told("category")][2:] == ["invalid_request"] * 2 + ["authorization_denied"]
