"""A production deployment, set up as docs/deploying.md says, and backed up as docs/backup.md says."""

import secrets
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg
from psycopg import sql

from harness.cluster import quick_verifier
from harness.mirror import FolderMirror, Mirror
from harness.ports import free_port
from harness.postgres import system_binaries
from harness.process import PATIENCE_SECONDS, Daemon, eventually, run
from harness.server import Api, Server

POLICY = ("--keep", "12mo", "--requirement", "A test", "--owner", "dana")


class Replica(Server):
    """One `server --config` process, with ports of its own."""

    def __init__(self, deployment: "Deployment", name: str) -> None:
        self.deployment = deployment
        self.dir = deployment.folder
        self.config_file = self.dir / f"{name}.toml"
        self.api_port, self.ingest_port, self.metrics_port = free_port(), free_port(), free_port()
        self.config_file.write_text(
            f'database_url = "{deployment.database_url}"\n'
            f'root_key_file = "root.key"\nmirror = "{deployment.mirror.location}"\ndrain = "0s"\n\n'
            f'[api]\nlisten = "127.0.0.1:{self.api_port}"\n\n'
            f'[metrics]\nlisten = "127.0.0.1:{self.metrics_port}"\n\n'
            f'[ingest]\nlisten = "127.0.0.1:{self.ingest_port}"\n'
        )
        self.url = f"http://127.0.0.1:{self.api_port}"
        arguments: list[str | Path] = ["server", "--config", self.config_file]
        Daemon.__init__(self, arguments, self.dir / f"{name}.log", deployment.env)

    def up(self) -> None:
        self.start(self._is_ready)

    def api(self, role: str, tenant: str = "acme", *, reason: str | None = None) -> Api:
        return Api(self.url, self.deployment.tokens[tenant], reason)

    def trust_file(self, tenant: str = "acme") -> Path:
        return self.dir / f"{tenant}.trust.toml"

    def database(self, name: str | None = None) -> psycopg.Connection[Any]:
        return psycopg.connect(self.deployment.owner_url, dbname=name, autocommit=True)

    def create_tenant(self, name: str) -> None:
        """One token holds every role that tests need. Its trust file is taken once, and never renewed."""
        self.operate("tenant", "create", name, *POLICY)
        roles = "admin,analyst,investigator,compliance,approver"
        issued = self.operate("tenant", "token", name, "--person", "dana", "--role", roles, "--json")
        self.deployment.tokens[name] = issued.json()["token"]
        self.trust_file(name).write_text(self.api("admin", name).get("/v1/trust"))

    def scrape(self) -> str:
        return str(Api(f"http://127.0.0.1:{self.metrics_port}", None).get("/metrics"))

    def metric(self, name: str) -> float:
        """Summed over its labels."""
        lines = self.scrape().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name + "{"))

    def _is_ready(self) -> bool:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.api_port)):
            return Api(self.url, None).request("GET", "/readyz").status == 200
        return False


class Deployment:
    """`env` is for every server and command. They use `database_url`, but for `migrate`."""

    def __init__(self, folder: Path, database_url: str, mirror: Mirror | None = None) -> None:
        self.folder = folder
        self.database_url = self.owner_url = database_url
        self.mirror = mirror or FolderMirror(folder)
        self.env = dict(self.mirror.env)
        self.tokens: dict[str, str] = {}
        self.replicas: list[Replica] = []
        (folder / "root.key").write_text(f"{secrets.token_hex(32)}\n")

    def replica(self) -> Replica:
        self.replicas.append(Replica(self, f"server-{len(self.replicas)}"))
        return self.replicas[-1]

    def start(self, *migrate_options: str) -> Replica:
        """A running server with the tenant `acme`."""
        server, as_owner = self.replica(), {**self.env, "COUNTERSIGN__DATABASE_URL": self.owner_url}
        run("migrate", *migrate_options, "--config", server.config_file, env=as_owner)
        server.up()
        server.create_tenant("acme")
        return server

    def start_pair(self) -> list[Replica]:
        servers = [self.start(), self.replica()]
        servers[1].up()
        return servers

    def back_up(self) -> Path:
        dump = self.folder / f"{secrets.token_hex(4)}.dump"
        assert self._run("pg_dump", "--format=custom", "--file", dump)
        return dump

    def restore(self, dump: Path, *, is_empty: bool = False) -> None:
        clean = [] if is_empty else ["--clean", "--if-exists"]
        # Under a running server a restore may lose a deadlock. It has changed nothing then, and is run again.
        eventually(
            lambda: self._run("pg_restore", *clean, "--no-owner", "--single-transaction", dump), "a restore"
        )

    def close(self) -> None:
        for replica in self.replicas:
            replica.close()

    def _run(self, tool: str, *arguments: str | Path) -> bool:
        """False if it lost a deadlock."""
        command: list[str | Path] = [system_binaries() / tool, "--dbname", self.owner_url, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        assert done.returncode == 0 or "deadlock detected" in done.stderr, done.stderr
        return done.returncode == 0


def borrow_database(lender: Server) -> str:
    """A new one in that server's PostgreSQL. It belongs to a role that is no superuser."""
    name, password = f"owner_{secrets.token_hex(4)}", secrets.token_hex(12)
    verifier = quick_verifier(password)
    with lender.database() as database:
        for statement in (
            "create role {name} login createrole password {password}",
            "create database {name} owner {name}",
            # The lender has made this role, and from PostgreSQL 16 on only its maker may grant it.
            "grant countersign_service to {name}",
        ):
            database.execute(sql.SQL(statement).format(name=sql.Identifier(name), password=verifier))
    return (
        f"postgres://{name}:{password}@127.0.0.1:{urlsplit(lender.description['database_url']).port}/{name}"
    )
