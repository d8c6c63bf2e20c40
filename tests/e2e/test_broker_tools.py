"""Real programs under `countersign run`, against real servers on loopback."""

import base64
import hashlib
import json
import os
import secrets
from contextlib import closing

import pytest

from harness.broker import BrokeredAgent
from harness.destination import Destination, Reply
from harness.gitea import HOST, gitea_server
from harness.kubernetes import api_server
from harness.process import eventually
from harness.real_clients import (
    CLAUDE,
    CODEX_SETTINGS,
    CODEX_TURN,
    require_real_clients,
    run_offline,
    scratch_home,
    write,
)
from harness.rules import publish
from harness.s3 import s3_server
from harness.sshd import new_key
from harness.tls import private_ca

pytestmark = pytest.mark.drill
COMMIT = "git -c user.name=Dana -c user.email=dana@example.com commit -q --allow-empty -m next"


@pytest.fixture
def gitea(tmp_path):
    with gitea_server(tmp_path) as gitea:
        yield gitea


def trust(workstation, ca):
    """As the gateway would a company's own authority."""
    workstation.gateway.stop()
    workstation.gateway.env = workstation.env | {"SSL_CERT_FILE": str(ca)}
    workstation.up()


def move_in(agent, kind, file):
    agent.workstation.run("credential", "import", kind)
    file.unlink()
    agent.allow()


def test_a_day_with_git_curl_and_gh_leaves_nothing_that_went_around(own_server, new_workstation, gitea):
    agent = BrokeredAgent(new_workstation(own_server), "gh")
    trust(agent.workstation, gitea.ca)
    move_in(
        agent,
        "git",
        write(agent.home / ".git-credentials", f"https://dana:{gitea.token}@{HOST}%3a{gitea.port}\n"),
    )
    hosts = write(
        agent.home / ".config/gh/hosts.yml", f"{HOST}:{gitea.port}:\n    oauth_token: {gitea.token}\n"
    )
    move_in(agent, "gh", hosts)
    before = len(gitea.access_log.read_text().splitlines())

    agent.run(
        f"git clone -q {gitea.url}/dana/shop.git && cd shop"
        " && head -c 3000000 /dev/urandom >big && git add big"
    )
    write(agent.home / "shop/release.sh", f'{COMMIT} && git push -q origin "$@"')
    agent.run("cd shop && sh release.sh main main:topic && git push -q origin :topic")
    assert '"private":true' in agent.run(f"curl -sSf {gitea.url}/api/v1/repos/dana/shop")
    gh = f"GH_HOST={HOST}:{gitea.port} gh api {gitea.url}/api/v1/repos/dana/shop"
    assert agent.run(f"{gh}/issues -f title=Broken --jq .number") == "1\n"
    assert "new credential" in agent.refused(f"{gh}/keys -f title=mine -f key=none")

    rule = {
        "name": "no-push",
        "when": {"operation": "git.push", "resource": "dana/*"},
        "then": "deny",
        "why": "Ask Bo.",
    }
    publish(agent.workstation, rule)
    assert "rule `no-push` denies this call" in agent.refused("cd shop && sh release.sh main")
    agent.run("cd shop && git fetch -q")

    told = agent.told("operation", "effect", "resource", "signals", "category")
    assert [it for it in told if it[0] != "git.fetch"] == [
        ("git.push", "write", "dana/shop", ["default_branch"], "completed"),
        ("git.push", "destructive", "dana/shop", [], "completed"),
        ("gh", "read", "dana/shop", [], "completed"),
        ("gh", "write", "dana/shop", [], "completed"),
        ("gh", "write", "dana/shop", ["credential_read"], "authorization_denied"),
        ("git.push", "write", "dana/shop", ["default_branch"], "authorization_denied"),
    ]
    assert not agent.sees(gitea.token)

    def reconcile(status):
        lines = gitea.access_log.read_text().splitlines()[before:]
        log = write(gitea.folder / "today.json", "\n".join(lines))
        return own_server.run(
            "analyst", "reconcile", log, "--where", "user=dana", "--json", status=status
        ).json()

    sent = [it for it in told if it[-1] == "completed"]
    eventually(
        lambda: gitea.access_log.read_text().count('"correlation_id":"') >= before + len(sent), "the log"
    )
    assert reconcile(0)["missing_from_record"] == []
    lines = len(gitea.access_log.read_text().splitlines())
    assert len(gitea.api("/repos/dana/shop/commits")) == 2
    eventually(lambda: len(gitea.access_log.read_text().splitlines()) > lines, "the log")
    assert len(reconcile(1)["missing_from_record"]) == 1


def test_git_over_ssh(workstation, gitea, tmp_path):
    agent, key = BrokeredAgent(workstation), new_key(tmp_path / "key")
    gitea.api("/user/keys", {"title": "laptop", "key": key.with_suffix(".pub").read_text()})
    url = f"ssh://git@127.0.0.1:{gitea.ssh_port}"
    agent.add("gitea", key.read_text(), "--ssh", "--url", url)
    known = write(
        tmp_path / "known", f"[127.0.0.1]:{gitea.ssh_port} {gitea.host_key.with_suffix('.pub').read_text()}"
    )
    workstation.env["GIT_SSH_COMMAND"] = f"ssh -F none -o BatchMode=yes -o UserKnownHostsFile={known}"
    agent.run(f"git clone -q {url}/dana/shop.git && cd shop && {COMMIT} && git push -q")
    assert len(gitea.api("/repos/dana/shop/commits")) == 2
    assert agent.told("operation", "remote_account", "category") == [("ssh", "git", "completed")] * 2
    assert not agent.sees(key.read_text().splitlines()[3])


def test_kubectl_with_a_token_and_with_a_client_certificate(workstation, tmp_path):
    agent = BrokeredAgent(workstation, "kubectl")
    with api_server(tmp_path) as cluster:
        config = json.loads((tmp_path / "kubeconfig").read_text())
        token, pem = config["users"][0]["user"]["token"], str(tmp_path / "server.pem")
        config["users"].append({"name": "pem", "user": {"client-certificate": pem, "client-key": pem}})
        config["contexts"].append({"name": "pem", "context": {"cluster": "test", "user": "pem"}})
        config["contexts"][0]["context"]["namespace"] = "audit"
        move_in(agent, "kubeconfig", write(agent.home / ".kube/config", config))

        whoami = "auth whoami -o jsonpath={.status.userInfo.username}"
        assert [agent.run(f"kubectl --context {it} {whoami}") for it in ("test", "pem")] == [
            "operator",
            "server",
        ]
        kubectl = "kubectl --context test"
        agent.run(f"{kubectl} create configmap first")
        with agent.start(f"{kubectl} get configmaps --watch -o name | sed -u 2q | (cat; kill $$)") as watch:
            assert watch.stdout and watch.stdout.readline() == "configmap/first\n"
            cluster.kubectl("create", "configmap", "second")
            assert watch.stdout.readline() == "configmap/second\n"
            cluster.kubectl("create", "configmap", "third")
        cluster.add_secret("db", {"password": "hunter2"})
        agent.run(f"{kubectl} get secret db -o yaml && {kubectl} delete secret db")
        assert "new credential" in agent.refused(f"{kubectl} create token default")
    told = agent.told("operation", "resource", "signals", "category")
    assert [it for it in told if it[0] != "kubectl.get"] == [
        ("kubectl.apply", "test", [], "completed"),
        ("kubectl.delete", "test", [], "completed"),
        ("kubectl.apply", "test", ["credential_read"], "authorization_denied"),
    ]
    assert ("kubectl.get", "test", ["credential_read"], "completed") in told
    assert not agent.sees(token)


def test_kubectl_exec_goes_through_an_upgraded_connection(workstation, tmp_path):
    """A real API server would need a node for this, so a stand-in answers as it would."""
    agent, (ca, tls), token = (
        BrokeredAgent(workstation, "kubectl"),
        private_ca(tmp_path, "localhost"),
        secrets.token_hex(12),
    )
    pods = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["get"]}
    answers = {
        "/api": {"kind": "APIVersions", "versions": ["v1"]},
        "/apis": {"kind": "APIGroupList", "groups": []},
        "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [pods]},
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "default"}}
    pod["spec"] = {"containers": [{"name": "web"}]}

    def respond(request):
        if "upgrade" not in request.headers:
            return Reply(200, answers.get(request.path.split("?")[0], pod))
        key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        messages = [f"\x01sent {request.headers['authorization']}".encode(), b'\x03{"status":"Success"}']
        frames = b"".join(bytes([0x82, len(it)]) + it for it in messages) + b"\x88\x02\x03\xe8"
        headers = {"upgrade": "websocket", "connection": "Upgrade", "sec-websocket-accept": accept}
        return Reply(101, frames, headers | {"sec-websocket-protocol": "v5.channel.k8s.io"})

    with closing(Destination(tls, "HTTP/1.1")) as cluster:
        cluster.respond = respond
        url = f"https://localhost:{cluster.port}"
        agent.add("prod", token, "--bearer", "--url", url, "--ca", ca, "--cluster", "production")
        assert agent.run("kubectl exec web -- env") == f"sent Bearer {'*' * len(token)}"
    eventually(
        lambda: ("kubectl.exec", "production", 101) in agent.told("operation", "resource", "status_code"),
        "its end",
    )


def test_aws_against_a_server_that_checks_signatures(workstation, tmp_path):
    agent, secret = BrokeredAgent(workstation, "aws"), f"wJal/{secrets.token_hex(16)}"
    with s3_server(tmp_path, "AKIADANA", secret) as (url, ca):
        trust(workstation, ca)
        write(agent.home / ".aws/config", f"[default]\nregion = us-east-1\nendpoint_url = {url}\n")
        keys = f"[default]\naws_access_key_id = AKIADANA\naws_secret_access_key = {secret}\n"
        move_in(agent, "aws", write(agent.home / ".aws/credentials", keys))
        (agent.home / "big").write_bytes(os.urandom(20 << 20))
        name = "'s3://notes/a b+c/é=1'"
        agent.run(
            f"aws s3 mb s3://notes && aws s3 cp --quiet big {name}"
            f" && aws s3 cp --quiet {name} copy && cmp big copy"
        )
        agent.run(f"aws s3 rm {name}")
        assert "new credential" in agent.refused("aws sts get-session-token")
        agent.add("aws-default", "AKIADANA:wrong-secret-key", "--aws", "--url", url)
        assert "SignatureDoesNotMatch" in agent.refused("aws s3 ls")
    told = agent.told("route", "effect", "resource", "category")
    assert {
        ("PUT s3", "write", "default", "completed"),
        ("DELETE s3", "destructive", "default", "completed"),
    } < set(told)
    assert told[-2:] == [
        ("POST sts:GetSessionToken", "read", "default", "authorization_denied"),
        ("GET s3", "read", "default", "destination_rejected"),
    ]
    assert not agent.sees(secret)


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_a_real_clients_commands_get_the_environment(workstation, client):
    """The client runs in a network namespace of its own, so only SSH's socket is within its reach."""
    require_real_clients()
    user = scratch_home(workstation)
    settings = write(user / ".codex/config.toml", CODEX_SETTINGS)
    options = ["--bearer", "--url", "https://api.example.test", "--broker", "--placeholder", "API_TOKEN"]
    workstation.run("credential", "add", "api", *options, stdin="secret-token")
    workstation.run("setup", client, "--broker")
    tool, argument, turn = {
        "claude-code": (
            "Bash",
            "command",
            ["env", "IS_SANDBOX=1", *CLAUDE, "--dangerously-skip-permissions", "-p"],
        ),
        "codex": ("exec_command", "cmd", [*CODEX_TURN, "--dangerously-bypass-approvals-and-sandbox"]),
    }[client]
    line = 'echo "$API_TOKEN $HTTPS_PROXY $(ssh-add -l)" >> seen'
    run_offline(user, *turn, "go", calls=[{"name": tool, "input": {argument: line}}] * 2)
    first, second = (user / "seen").read_text().splitlines()
    assert first == second and first.startswith("countersign-placeholder-api http://agent:")
    assert first.endswith("The agent has no identities.")
    assert f".{workstation.forensic_actions()[0]['actor']['pid']}." in first

    workstation.run("setup", client, "--undo")
    assert settings.read_text() == CODEX_SETTINGS and not (user / ".claude/settings.json").exists()
