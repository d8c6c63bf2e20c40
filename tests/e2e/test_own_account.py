"""The gateway as a system service. Its account and its users are bare uids, so none is created."""

import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import reporting
from harness.agent import DEPLOYMENT, Result
from harness.process import BINARY, CONTRACTS, PATIENCE_SECONDS, Finished, environment, eventually
from harness.rules import FORCED_PUSH, decision, force_push, tool_call

SERVICE, DANA, ELI = 61_900, 61_901, 61_902
CAPABILITIES = "-all,+sys_ptrace,+dac_read_search"
CAPABILITY_BITS = 1 << 19 | 1 << 2


def capabilities(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("CapEff:")[1].split()[0], 16)


def can_give_the_capabilities():
    """A container's root may lack them."""
    is_root = sys.platform == "linux" and os.geteuid() == 0
    return is_root and capabilities("self") & CAPABILITY_BITS == CAPABILITY_BITS


pytestmark = [
    pytest.mark.needs("setpriv"),
    pytest.mark.skipif(
        not can_give_the_capabilities(),
        reason="own account NOT tested: needs root with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
    ),
]


class Account:
    def __init__(self, machine: Path, uid: int, home: Path) -> None:
        self.uid = uid
        self.binary = machine / "countersign"
        self.folder = machine / str(uid)
        self.folder.mkdir(0o700)
        os.chown(self.folder, uid, uid)
        self.passphrase_file = self.folder / "passphrase"
        self.passphrase_file.write_text(f"open {uid}")
        self.env = environment(
            {"COUNTERSIGN_HOME": str(home), "COUNTERSIGN_PASSPHRASE_FILE": str(self.passphrase_file)}
        )
        self.become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--no-new-privs"]

    def execute(self, *command, stdin=""):
        done = subprocess.run(
            [*self.become, *command],
            env=self.env,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            start_new_session=True,
        )
        return Finished(done.returncode, done.stdout, done.stderr)

    def run(self, *arguments, stdin="", status=0):
        finished = self.execute(self.binary, *arguments, stdin=stdin)
        assert finished.status == status, finished
        return finished

    def start(self, running, *command, **streams):
        process = subprocess.Popen([*self.become, *command], env=self.env, cwd=self.folder, **streams)
        running.enter_context(process)
        running.callback(process.terminate)
        return process

    def waiting(self):
        return self.run("approvals", "--json").json()


class ShellAgent:
    """A script in its user's closed folder, whose MCP messages the test writes."""

    def __init__(self, user: Account, running: ExitStack) -> None:
        self.script = user.folder / "agent.sh"
        self.script.write_text(f"#!/bin/sh\n{user.binary} mcp\nexit\n")
        self.process = user.start(
            running, "sh", self.script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        client = {"name": "shell", "version": "1"}
        self.send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self.result()

    def send(self, method, params):
        message = {"jsonrpc": "2.0", "id": os.urandom(4).hex(), "method": method, "params": params}
        self.process.stdin.write(json.dumps(message).encode() + b"\n")

    def begin(self):
        self.send("tools/call", {"name": "start_deployment", "arguments": DEPLOYMENT})

    def result(self):
        while True:
            assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "the call hangs"
            if "id" in (message := json.loads(self.process.stdout.readline())):
                return Result(message["result"])


@pytest.fixture
def machine():
    """A folder that every uid can enter, which pytest's are not."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copy(BINARY, folder / "countersign")
        shutil.copy(CONTRACTS / "start_deployment.toml", folder)
        (folder / "run").mkdir(0o755)
        os.chown(folder / "run", SERVICE, SERVICE)
        yield folder


def start_system_gateway(running, service, user, public):
    limits = [f"--{kind}={CAPABILITIES}" for kind in ("inh-caps", "ambient-caps", "bounding-set")]
    gateway = service.start(running, *limits, service.binary, "gateway", "--system", "--socket-dir", public)
    eventually(
        lambda: gateway.poll() is not None or user.execute(user.binary, "status").status == 0, "a start"
    )
    assert capabilities(gateway.pid) == CAPABILITY_BITS


def test_hooks_are_recorded_with_no_vault_and_a_spool_is_its_owners(machine, server):
    public, host = machine / "run", f"shared-{os.urandom(4).hex()}"
    service = Account(machine, SERVICE, machine / str(SERVICE))
    dana, eli = (Account(machine, it, public) for it in (DANA, ELI))
    service.run("enroll", "--system", server.enrollment_token("acme"), "--name", host)
    script = shutil.copy(reporting.SCRIPT, machine)

    def report(user, number):
        assert user.execute("sh", script, user.binary, str(number), "1").status == 0

    def recorded():
        items = server.api("analyst").items("/v1/actions", host=host, category="completed")
        return {it["action"]["name"]: int(it["actor"]["local_account"]) for it in items}

    with ExitStack() as running:
        start_system_gateway(running, service, dana, public)
        report(dana, 1)
    report(dana, 2)
    for reach in ["ls", f"cat {DANA}", f"rm {DANA}"]:
        assert eli.execute("sh", "-c", f"cd {public}/spool && {reach}").status != 0
    # Dana takes the name of Eli's file first.
    assert dana.execute("sh", "-c", f"umask 0 && : > {public}/spool/{ELI}").status == 0
    report(eli, 3)
    with ExitStack() as running:
        start_system_gateway(running, service, dana, public)
        eventually(lambda: len(recorded()) == 3, "the three calls")
        assert recorded() == {"Tool1": DANA, "Tool2": DANA, "Tool3": ELI}
        assert not dana.run("status", "--json").json()["has_vault"]
        dana.run("join")


def test_a_users_agent_can_change_no_rule(machine, own_server):
    public = machine / "run"
    service, dana = Account(machine, SERVICE, machine / str(SERVICE)), Account(machine, DANA, public)
    own_server.api("admin").post("/v1/rules", {"rules": [force_push()]})
    service.run("enroll", "--system", own_server.enrollment_token("acme"))

    def answers():
        printed = [dana.run("hook", "claude-code", stdin=tool_call(it)).stdout for it in (FORCED_PUSH, "ls")]
        return [decision(it)[0] for it in printed]

    with ExitStack() as running:
        start_system_gateway(running, service, dana, public)
        assert answers() == ["deny", None]
    for change in ["rm -r rules", "mv rules old", ": > rules/blocks.signed", "rm rules/blocks.mark"]:
        assert dana.execute("sh", "-c", f"cd {public}/spool && {change}").status != 0
    assert answers() == ["deny", None]


def test_the_broker_serves_only_a_passwords_own_account_and_a_vault_can_stay_open(
    machine, server, destination
):
    public = machine / "run"
    service = Account(machine, SERVICE, machine / str(SERVICE))
    dana, eli = (Account(machine, it, public) for it in (DANA, ELI))
    for user in (dana, eli):
        user.env["HOME"] = str(user.folder)
    service.run("enroll", "--system", server.enrollment_token("acme"))
    curl = ["curl", "-sS", "--fail-with-body", destination.url]
    with ExitStack() as running:
        start_system_gateway(running, service, dana, public)
        dana.run(
            "credential",
            "add",
            "deploy",
            "--bearer",
            "--url",
            destination.url,
            "--broker",
            stdin="danas-secret",
        )
        dana.run("allow", "curl", "--for", "1d")
        dana.run("unlock", "--keep")
    with ExitStack() as running:
        start_system_gateway(running, service, dana, public)
        assert "queued" in dana.run("run", "--", *curl).stdout
        line = 'echo "$HTTP_PROXY"; exec cat'
        holder = dana.start(
            running, dana.binary, "run", "--", "sh", "-c", line, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        leaked = holder.stdout.readline().decode().strip()
        assert "407" in eli.execute(*curl, "--proxy", leaked).stderr
        eli.run("run", "--", *curl)
        assert eli.execute("ls", f"{dana.folder}/.local/state/countersign/broker").status != 0
        dana.run("lock")
    assert [it.headers.get("authorization") for it in destination.requests] == ["Bearer danas-secret", None]
    with ExitStack() as running:
        start_system_gateway(running, service, dana, public)
        assert dana.run("status", "--json").json()["locked"]


def test_each_user_has_their_own_vault_and_approvals(machine, server, destination):
    state, public = machine / str(SERVICE), machine / "run"
    service, dana, eli = (
        Account(machine, SERVICE, state),
        *(Account(machine, it, public) for it in (DANA, ELI)),
    )
    host = f"shared-{os.urandom(4).hex()}"
    service.run("enroll", "--system", server.enrollment_token("acme"), "--name", host)
    serve = ["gateway", "--system", "--socket-dir", public]
    reset_elis = ["vault", "reset", "--yes", "--uid", str(ELI)]
    assert "CAP_SYS_PTRACE" in service.run(*serve, status=1).stderr

    def start_gateway(running):
        start_system_gateway(running, service, dana, public)

    with ExitStack() as running:
        start_gateway(running)
        assert service.run("status", "--json").json()["own_account"]
        assert "own account" in service.run("join", status=1).stderr
        # Dana's vault is made with her first credential.
        eli.run("join")
        for user in (dana, eli):
            add = ["credential", "add", "deploy-production", "--bearer", "--url", destination.url]
            user.run(*add, stdin=f"secret-of-{user.uid}")
            user.run("contract", "add", machine / "start_deployment.toml")
        assert "already" in dana.run("join", status=1).stderr

        danas, elis = ShellAgent(dana, running), ShellAgent(eli, running)
        danas.begin()
        [request] = eventually(dana.waiting, "a request")
        assert (request["pid"], request["script"]) == (danas.process.pid, str(danas.script))
        assert eli.waiting() == []
        assert "no such request" in eli.run("approve", request["id"], status=1).stderr
        eli.run("lock")
        dana.run("approve", request["id"])
        assert danas.result().ok
        elis.begin()
        assert "locked" in elis.result().error["message"]

        # The two scripts have the same bytes, but an approval belongs to the account that gave it.
        dana.run("allow", danas.script, "--for", "1d")
        eli.run("unlock")
        elis.begin()
        [request] = eventually(eli.waiting, "a request")
        eli.run("approve", request["id"])
        assert elis.result().ok

        for reach in (f"cat {state}/enrollment.json", f"rm {state}/journal.db", f"rm {public}/gateway.sock"):
            assert "Permission denied" in dana.execute("env", "LC_ALL=C", "sh", "-c", reach).stderr
        assert "administrator" in eli.run("vault", "reset", "--yes", status=1).stderr
        assert "stop it first" in service.run(*reset_elis, status=1).stderr
        assert "another account" in dana.run("mcp", status=1).stderr  # its parent is this test

    assert "administrator" in dana.run("status", status=1).stderr
    with ExitStack() as running:
        start_gateway(running)
        assert "agent.sh" in dana.run("unlock").stdout
        assert eli.run("status", "--json").json()["locked"]
        agent = ShellAgent(dana, running)
        agent.begin()
        assert agent.result().ok
        eventually(lambda: dana.run("status", "--json").json()["unshipped"] == 0, "the records to ship")

    assert "--uid" in service.run("vault", "reset", "--yes", status=1).stderr
    service.run(*reset_elis)
    assert "no vault" in service.run(*reset_elis, status=1).stderr
    with ExitStack() as running:
        start_gateway(running)
        eli.passphrase_file.write_text("a new passphrase")
        eli.run("join")
        dana.run("unlock")

    sent = [request.headers["authorization"] for request in destination.requests]
    assert sent == [f"Bearer secret-of-{uid}" for uid in (DANA, ELI, DANA)]
    items = server.api("analyst").items("/v1/actions", host=host)[::-1]
    assert [(int(it["actor"]["local_account"]), it["authorization"]["mode"]) for it in items] == [
        (DANA, "session"),
        (ELI, "session"),
        (ELI, "session"),
        (DANA, "standing"),
    ]
    service.run("verify")
