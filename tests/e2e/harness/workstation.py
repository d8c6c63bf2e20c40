"""One enrolled machine: its state folder, its gateway and the person at its keyboard."""

import secrets
import signal
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from harness import process
from harness.agent import Agent
from harness.feed import Reader
from harness.process import CONTRACTS, Daemon, Finished, eventually
from harness.server import Server
from harness.vault import VaultTemplate
from harness.wire import SHIM, STATELESS, Wire


class Workstation:
    def __init__(self, folder: Path, server: Server, tenant: str) -> None:
        self.folder = folder
        self.server = server
        self.tenant = tenant
        self.name = f"laptop-{secrets.token_hex(4)}"
        self.secret = f"sk-{secrets.token_hex(12)}"
        self.passphrase = f"open {secrets.token_hex(12)}"
        self.home = folder / "home"
        self.passphrase_file = folder / "passphrase"
        self.passphrase_file.touch(0o600)
        self.passphrase_file.write_text(f"{self.passphrase}\n")
        self.env = {
            "COUNTERSIGN_HOME": str(self.home),
            "COUNTERSIGN_PASSPHRASE_FILE": str(self.passphrase_file),
        }
        self.gateway = Daemon(["gateway"], folder / "gateway.log", self.env)
        self.agents: list[Agent] = []
        self.wires: list[Wire] = []
        self.printed: list[str] = []
        self.has_copied_vault = False

    def set_up(self, destination_url: str, **terms: object) -> None:
        """Enrols, starts the gateway, and installs `start_deployment` with its credential."""
        self.run("enroll", self.server.enrollment_token(self.tenant, **terms), "--name", self.name)
        self.up()
        self.run(
            "credential", "add", "deploy-production", "--bearer", "--url", destination_url, stdin=self.secret
        )
        self.run("contract", "add", CONTRACTS / "start_deployment.toml")

    def set_up_from(self, template: VaultTemplate, destination_url: str, **terms: object) -> None:
        """Like `set_up`, but it copies the vault. No record tells of the credential or the contract."""
        self.has_copied_vault = True
        self.passphrase = template.passphrase
        self.passphrase_file.write_text(f"{self.passphrase}\n")
        # All that --system changes is that no vault is made.
        token = self.server.enrollment_token(self.tenant, **terms)
        self.run("enroll", token, "--name", self.name, "--system")
        template.copy_to(self.home, self.secret, destination_url)
        self.up()

    def require_second_person(self) -> None:
        """Replaces `start_deployment` with one that is decided on the server."""
        text = (CONTRACTS / "start_deployment.toml").read_text()
        contract = self.folder / "second_person.toml"
        contract.write_text(
            text.replace('approval = "session"', 'approver = "second_person"\napproval = "call"')
        )
        self.run("contract", "add", contract)

    def run(self, *arguments: str | Path, stdin: str = "", status: int = 0) -> Finished:
        finished = process.run(*arguments, env=self.env, stdin=stdin, status=status)
        self.printed += [finished.stdout, finished.stderr]
        return finished

    def up(self) -> None:
        self.gateway.start(lambda: process.attempt("status", env=self.env).status == 0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The gateway accepts connections, and answers none."""
        assert self.gateway.process
        self.gateway.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            if self.gateway.process:
                self.gateway.process.send_signal(signal.SIGCONT)

    def has_empty_spool(self) -> bool:
        try:
            return not any(file.stat().st_size for file in self.home.glob("spool/*"))
        except FileNotFoundError:
            return False

    def agent(self, program: Path | None = None, *, mode: str = "auto", sdk: str = "python") -> Agent:
        """A new agent process. `mode` is how the SDK picks a protocol revision."""
        self.agents.append(
            Agent(self.home, self.folder / "agents.log", self.approve_next, program, mode, sdk)
        )
        return self.agents[-1]

    def wire(self, command: Sequence[str | Path] = SHIM, *, revision: str = STATELESS) -> Wire:
        """A client with no SDK. Unless `command` is an agent, the test's own process is the session."""
        self.wires.append(Wire(self.home, command, revision, self.folder))
        return self.wires[-1]

    def approvals(self) -> list[Any]:
        return list(self.run("approvals", "--json").json())

    def next_request(self) -> Any:
        [request] = eventually(self.approvals, "a request for approval")
        return request

    def approve_next(self) -> None:
        self.run("approve", self.next_request()["id"])

    def status(self) -> Any:
        """Whether or not the gateway runs."""
        return process.attempt("status", "--json", env=self.env).json()

    def unshipped(self) -> int:
        return int(self.run("status", "--json").json()["unshipped"])

    def wait_until_shipped(self) -> None:
        # A long spool takes a while, so only a gateway that makes no progress is given up.
        while not self.has_empty_spool():
            self._wait_for_spool_to_move()
        eventually(lambda: self.unshipped() == 0, "the server to acknowledge every record")

    def _wait_for_spool_to_move(self) -> None:
        before = self.status()["records"]
        eventually(
            lambda: self.has_empty_spool() or self.status()["records"] > before,
            "the gateway to take in its spool",
        )

    def wait_until_status_says(self, words: str) -> None:
        eventually(lambda: words in self.run("status").stdout, f"`status` to say {words}")

    def host(self) -> Any:
        """This workstation's item of `/v1/hosts`."""
        hosts = self.server.api("admin", self.tenant).items("/v1/hosts")
        [host] = [host for host in hosts if host["name"] == self.name]
        return host

    def actions(self) -> list[Any]:
        """Its actions as an analyst sees them once all have shipped, oldest first."""
        self.wait_until_shipped()
        return self.server.api("analyst", self.tenant).items("/v1/actions", host=self.name)[::-1]

    def forensic_actions(self) -> list[Any]:
        forensic = self.server.forensic(self.tenant)
        return [forensic.get(f"/v1/forensic/actions/{action['id']}") for action in self.actions()]

    def changes(self) -> list[str]:
        """Its lifecycle events as an analyst sees them once all have shipped, oldest first."""
        self.wait_until_shipped()
        events = Reader(self.server.api("analyst", self.tenant), host=self.name).catch_up()
        return [event["lifecycle"]["change"] for event in events if "lifecycle" in event]

    def journal(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.home / "journal.db", isolation_level=None))

    def records(self, after: int = 0) -> dict[int, bytes]:
        """The journal's sealed records, by sequence number."""
        with self.journal() as journal:
            return dict(
                journal.execute("select sequence, record from records where sequence > ? order by 1", [after])
            )

    def close(self) -> None:
        try:
            self.gateway.close()
        finally:
            for agent in self.agents:
                agent.close()
            for wire in self.wires:
                wire.close()
            if self.agents:
                print(f"--- agents\n{(self.folder / 'agents.log').read_text()[-3000:]}")
