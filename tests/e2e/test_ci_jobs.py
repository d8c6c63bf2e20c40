"""`run --ephemeral`: one CI job as one short-lived host."""

import json
import os
import secrets
import shlex
import signal
import sys
from contextlib import ExitStack, closing
from threading import Event

import pytest

from harness.agent import SDK_AGENTS, Agent
from harness.destination import Reply
from harness.process import BINARY, CONTRACTS, PATIENCE_SECONDS, REPOSITORY, Daemon, eventually, run
from harness.reports import clean_reports
from harness.retention import keep_for
from harness.wire import STATELESS, Wire
from independent.verifier import Verifier

TOKEN = "COUNTERSIGN_ENROLLMENT_TOKEN"
ALLOW_AGENT = ["--allow", SDK_AGENTS["python"][1], "--interpreter", sys.executable]
READ = ("deployment_state", {"deployment_id": "dep_0001"})


class Job:
    def __init__(self, folder, server, destination):
        self.folder, self.server = folder, server
        self.name, self.secret = f"job-{secrets.token_hex(4)}", f"sk-{secrets.token_hex(12)}"
        self.home, self.log = folder / "job", folder / "job.log"
        self.env = {TOKEN: server.enrollment_token(uses=10), "DEPLOY_TOKEN": self.secret}
        self.options = [
            *("run", "--ephemeral", "--name", self.name, "--home", self.home),
            *("--credential", f"deploy-production --bearer --url {destination.url} --from-env DEPLOY_TOKEN"),
            *("--contract", CONTRACTS / "start_deployment.toml", CONTRACTS / "deployment_state.toml"),
        ]

    def agent(self, *options):
        """An agent on the official SDK as the job's command. Its `process` is that of `run`."""
        launcher = [BINARY, *self.options, *options, "--"]
        agent = Agent(self.folder, self.log, lambda: None, None, "auto", launcher=launcher, env=self.env)
        assert len(agent.tools()) == 2
        return agent

    def hosts(self):
        return [it for it in self.server.api("admin").items("/v1/hosts") if it["name"] == self.name]

    def actions(self):
        return self.server.api("analyst").items("/v1/actions", host=self.name)[::-1]


@pytest.fixture
def job(tmp_path, server, destination):
    return Job(tmp_path, server, destination)


@pytest.fixture
def lone_job(tmp_path, own_server, destination):
    return Job(tmp_path, own_server, destination)


def test_a_job_acts_ships_everything_and_retires(job, destination):
    on_server_by_then = []

    def respond(request):
        on_server_by_then.append([it["action"]["name"] for it in job.actions()])
        return destination.start_deployment(request)

    destination.respond = respond
    with closing(job.agent(*ALLOW_AGENT)) as agent:
        assert agent.deploy().outputs["deployment_id"] == "dep_0001"
        assert [(it["state"], it["ephemeral"]) for it in job.hosts()] == [("active", True)]
    assert agent.process.returncode == 0
    assert on_server_by_then == [["start_deployment"]]
    assert destination.requests[0].headers["authorization"] == f"Bearer {job.secret}"

    [action], [host] = job.actions(), job.hosts()
    assert (action["authorization"]["mode"], action["result"]["status_code"]) == ("standing", 201)
    assert host["state"] == "retired" and not job.home.exists()
    assert job.server.api("admin").post(f"/v1/hosts/{host['id']}/revoke")["state"] == "retired"
    listed = job.server.run("admin", "hosts").stdout
    assert job.name not in listed and "retired CI host" in listed
    assert job.server.verify()["ok"]


def test_a_job_expires_whole_and_every_verifier_agrees(lone_job):
    job, server = lone_job, lone_job.server

    def kept():
        report = clean_reports(server)[1]
        verifier = Verifier((server.dir / "acme.bundle").read_bytes(), server.trust_file().read_text())
        assert verifier.gone.get("expired", 0) == report["retention"]["expired"]
        return report["retention"]["kept"]

    run(*job.options, "--", "true", env=job.env)
    assert kept() > 0
    keep_for(server, "1ms")
    eventually(lambda: server.run("compliance", "retention", "run") and not job.hosts(), "the job to go")
    assert kept() == 0


def test_the_command_finds_no_secret_and_changes_nothing(job):
    job.env |= {"COPY": f"https://ci:{job.secret}@example.test", "KEPT": "as it was"}
    with closing(job.agent()) as agent:
        environment = agent.shell("env")["said"]
        assert "KEPT=as it was" in environment and f"COUNTERSIGN_HOME={job.home}" in environment
        assert not list(job.home.glob("vault*")) and job.home.stat().st_mode & 0o077 == 0
        files = b"".join(it.read_bytes() for it in job.home.iterdir() if it.is_file()).decode("latin-1")

        assert agent.shell(f"{BINARY} status")["status"] == 0
        (job.folder / "guess").write_text("guess")
        for change in ("contract remove start_deployment", "unlock", "lock"):
            tried = agent.shell(f"COUNTERSIGN_PASSPHRASE_FILE={job.folder}/guess {BINARY} {change}")
            assert "fixed when it starts" in tried["said"]
        assert "still running" in run("retire", job.home, status=1).stderr
    for secret in (job.secret, job.env[TOKEN]):
        assert secret not in environment + files + job.log.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_the_command_cannot_read_its_parents_environment(job):
    script = "cat /proc/$PPID/environ; echo parent $?; cat /proc/$$/environ >/dev/null; echo own $?"
    with closing(Daemon([*job.options, "--", "sh", "-c", script], job.log, job.env)) as runner:
        runner.launcher = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
        runner.start(lambda: True)
        assert runner.process and runner.process.wait(PATIENCE_SECONDS) == 0
    assert "parent 1\nown 0\n" in runner.output() and job.secret not in runner.output()


def test_what_no_approval_covers_is_refused_at_once(job, destination):
    with closing(job.agent(*ALLOW_AGENT, "--effect", "read")) as agent:
        assert agent.call(*READ).ok
        assert agent.deploy().error["error"] == "authorization_denied"
    assert [it.method for it in destination.requests] == ["GET"]
    assert job.actions()[-1]["result"]["cause"] == "no_approver"


def test_a_block_holds_from_a_jobs_first_call(lone_job, destination):
    block = lone_job.server.api("investigator").post("/v1/blocks", {"credential": "deploy-production"})
    with closing(lone_job.agent(*ALLOW_AGENT)) as agent:
        assert block["id"] in agent.call(*READ).error["message"]
    assert destination.requests == [] and lone_job.hosts()[0]["state"] == "retired"


def test_a_second_person_decides_for_a_job(lone_job, destination):
    job, approver = lone_job, lone_job.server.api("approver")
    text = (CONTRACTS / "start_deployment.toml").read_text()
    guarded = job.folder / "guarded.toml"
    guarded.write_text(text.replace('approval = "session"', 'approver = "second_person"\napproval = "call"'))
    with closing(job.agent("--contract", guarded, *ALLOW_AGENT)) as agent:
        agent.begin()
        [call] = eventually(lambda: approver.items("/v1/approvals"), "the call to wait")
        assert destination.requests == []
        approver.post(f"/v1/approvals/{call['id']}", {"decision": "approve"})
        assert agent.result().ok


def test_a_wrapped_server_gets_its_secret_and_its_writes_wait_too(lone_job):
    job, notes = lone_job, [sys.executable, str(REPOSITORY / "tests/e2e/harness/notes_server.py")]
    credential = f"notes-token --env NOTES_TOKEN --from-env NOTES_SECRET -- {shlex.join(notes)}"
    command = [
        *("env", *(f"{name}={value}" for name, value in {**job.env, "NOTES_SECRET": "tok-7c1e"}.items())),
        *(str(BINARY), *job.options, "--credential", credential, "--server-wait", "5s", "--"),
        *(str(BINARY), "wrap", "notes", "--credential", "notes-token", "--", *notes),
    ]
    with closing(Wire(job.folder, command, STATELESS, job.folder)) as wire:

        def call(tool, **arguments):
            wire.send(wire.request("tools/call", name=tool, arguments=arguments))
            return wire.result()

        assert call("show_token").outputs["result"][1] == "e1c7-kot"
        job.server.stop()
        assert call("add_note", text="refused").error["error"] == "local_failure"
        job.server.up()
        eventually(lambda: len(job.actions()) == 2, "the gateway to connect again")
        assert call("add_note", text="the first").outputs == {"result": 1}
    assert [it["result"].get("cause") for it in job.actions()] == [None, "unacknowledged", None]


def test_no_write_leaves_while_the_server_is_away_and_no_record_is_lost(lone_job, destination):
    job = lone_job
    with closing(job.agent(*ALLOW_AGENT, "--server-wait", "5s")) as agent:
        job.server.stop()
        assert agent.call(*READ).ok
        refused = agent.deploy().error
        assert (refused["error"], "uncertain" in refused) == ("local_failure", False)
    assert [it.method for it in destination.requests] == ["GET"]
    assert agent.process.returncode == 1
    assert f"countersign retire {job.home}" in job.log.read_text()
    assert "cannot reach the server" in run("retire", job.home, "--server-wait", "1s", status=1).stderr

    job.server.up()
    run("retire", job.home)
    results = [(it["result"]["category"], it["result"].get("cause")) for it in job.actions()]
    assert results == [("completed", None), ("local_failure", "unacknowledged")]
    assert job.hosts()[0]["state"] == "retired" and not job.home.exists()
    assert job.server.verify()["ok"]


def test_a_write_and_the_exit_wait_out_a_restart_of_the_server(lone_job, destination):
    job = lone_job
    with closing(job.agent(*ALLOW_AGENT, "--server-wait", "2m")) as agent:
        job.server.stop()
        agent.begin()
        job.server.up()
        assert agent.result().ok
        job.server.stop()
        assert agent.call(*READ).ok
        agent.process.terminate()
        eventually(lambda: not (job.home / "gateway.sock").exists(), "the gateway to stop")
        job.server.up()
    assert agent.process.returncode == 128 + signal.SIGTERM
    assert [it["result"]["category"] for it in job.actions()] == ["completed"] * 2
    assert job.hosts()[0]["state"] == "retired"


def test_a_killed_job_has_its_write_on_the_server(job, destination):
    with ExitStack() as stack:
        agent, released = stack.enter_context(closing(job.agent(*ALLOW_AGENT))), Event()
        stack.callback(released.set)
        destination.respond = lambda _: released.wait() and Reply(201)
        agent.begin()
        eventually(lambda: destination.requests, "the request")
        agent.process.kill()
        agent.process.wait()
        assert [it["action"]["name"] for it in job.actions()] == ["start_deployment"]
        agent.process.communicate(timeout=PATIENCE_SECONDS)

    run("retire", job.home)
    [action] = job.actions()
    assert (action["result"]["category"], action["result"]["uncertain"]) == ("interrupted", True)
    assert job.hosts()[0]["state"] == "retired"


def test_streams_and_status_are_the_commands_own(job, tmp_path):
    env = {**job.env, "TMPDIR": str(tmp_path)}

    def job_of(*command, status):
        options = ["run", "--ephemeral", "--name", job.name, "--"]
        return run(*options, *command, env=env, stdin="in\n", status=status)

    said = job_of("sh", "-c", 'cat; dirname "$COUNTERSIGN_HOME"; exit 7', status=7)
    assert said.stdout == f"in\n{tmp_path}\n"
    job_of("sh", "-c", "kill -KILL $$", status=137)
    job_of(tmp_path / "absent", status=127)
    job_of(tmp_path, status=126)
    assert [it["state"] for it in job.hosts()] == ["retired"] * 4
    assert list(tmp_path.iterdir()) == []


def test_a_mistake_is_named_and_the_command_does_not_run(job):
    def mistake(*options, status=2, **env):
        said = run(*job.options, *options, "--", "echo", "ran", env=job.env | env, status=status)
        assert said.stdout == "" and job.secret not in said.stderr
        return said.stderr

    other = "other --bearer --url https://other.example.test"
    assert TOKEN in mistake(**{TOKEN: ""})
    assert "whole enrolment token" in mistake(**{TOKEN: job.env[TOKEN][:-5]})
    assert "it is empty" in mistake(DEPLOY_TOKEN="")
    assert "--from-env" in mistake("--credential", other)
    assert "no `$`" in mistake("--credential", f"{other} --from-env {job.secret}")
    assert "--host-key" in mistake("--credential", "ops --ssh --url ssh://ops@127.0.0.1:1 --from-env KEY")
    assert "uses the credential" in mistake("--contract", CONTRACTS / "restart_service.toml")
    assert job.hosts() == [] and not job.home.exists()

    assert "nothing to allow" in mistake(*ALLOW_AGENT, "--effect", "destructive", status=1)
    assert [it["state"] for it in job.hosts()] == ["retired"] and not job.home.exists()
    job.home.mkdir()
    assert "give --home a new one" in mistake()
    assert job.home.exists()


def test_a_workstation_cannot_retire_itself(server, new_workstation):
    workstation = new_workstation(server, ready=False)
    workstation.run("enroll", server.enrollment_token(), "--name", workstation.name)
    assert "hosts revoke" in run("retire", workstation.home, status=2).stderr

    file = workstation.home / "enrollment.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), "ephemeral": True}))
    assert "only a host that" in run("retire", workstation.home, "--server-wait", "3s", status=1).stderr
    assert workstation.host()["state"] == "active"
