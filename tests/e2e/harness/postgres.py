"""A PostgreSQL apart from the server, so that either can die alone."""

import os
import secrets
import select
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg

from harness.ports import free_port
from harness.process import PATIENCE_SECONDS, eventually
from harness.tools import spawn

OWNER = "countersign"
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "on",
    "synchronous_commit": "on",
    # The harness restarts it, and looks at what it kept before any gateway can resend.
    "restart_after_crash": "off",
    # With little WAL, kills fall into checkpoints and a full disk meets new segments.
    "min_wal_size": "2MB",
    "max_wal_size": "8MB",
}
# PostgreSQL and PgBouncer refuse to run as root.
ACCOUNT = "postgres" if os.geteuid() == 0 else None


class Postgres:
    """`folder` must be one that ACCOUNT can reach. With a `primary`, it is that one's standby."""

    def __init__(
        self, folder: Path, log: Path, binaries: Path | None = None, primary: "Postgres | None" = None
    ) -> None:
        self.data, self.log, self.binaries = folder / "data", log, binaries or system_binaries()
        self.port, self.settings = free_port(), dict(SETTINGS)
        self.password: str = primary.password if primary else secrets.token_hex(12)
        self.process: subprocess.Popen[bytes] | None = None
        password_file = folder / "password"
        password_file.write_text(self.password)
        hand_over(folder, password_file)
        if primary:
            source = f"--dbname={primary.url(primary.port, 'postgres')}"
            made = self._spawn("pg_basebackup", "--write-recovery-conf", "--checkpoint=fast", source)
        else:
            terms = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
            made = self._spawn("initdb", *terms, "--wal-segsize=1", f"--pwfile={password_file}")
        assert made.wait(PATIENCE_SECONDS) == 0, self.output()

    def connect(self, database: str = "postgres") -> psycopg.Connection[Any]:
        """As a superuser."""
        url = self.url(self.port, "postgres")
        return psycopg.connect(url, dbname=database, sslmode="prefer", autocommit=True)

    def create_database(self) -> None:
        with self.connect() as database:
            database.execute(f"create role {OWNER} login createrole password '{self.password}'")
            database.execute(f"create database {OWNER} owner {OWNER}")

    def url(self, port: int, name: str = OWNER) -> str:
        """Without TLS, so that a relay can tell which reply is to COMMIT."""
        return f"postgres://{name}:{self.password}@127.0.0.1:{port}/{name}?sslmode=disable"

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def up(self) -> None:
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        self.process = self._spawn("postgres", f"--port={self.port}", *settings)
        eventually(lambda: not self.is_running() or self.answers(), "PostgreSQL to start")
        assert self.is_running(), f"PostgreSQL exited:\n{self.output()[-2000:]}"

    def answers(self) -> bool:
        with suppress(psycopg.OperationalError), self.connect():
            return True
        return False

    def kill(self) -> bool:
        """Kills all its processes, since a backend would outlive its parent. False if it had exited."""
        if not self.is_running():
            return False
        assert self.process
        pid = self.process.pid
        # Once stopped it starts no child and reaps none, so these ids stay its children's.
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        children = [
            os.pidfd_open(int(it)) for it in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        ]
        for child in children:
            signal.pidfd_send_signal(child, signal.SIGKILL)
        self.process.kill()
        for child in children:
            select.select([child], [], [], PATIENCE_SECONDS)
            os.close(child)
        return self.process.wait() == -signal.SIGKILL

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def close(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(PATIENCE_SECONDS)

    def _spawn(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        return spawn(
            [self.binaries / program, "-D", self.data, *arguments], self.log, {"LC_ALL": "C"}, ACCOUNT
        )


def hand_over(*paths: Path) -> None:
    for path in paths:
        path.chmod(0o700 if path.is_dir() else 0o600)
        if ACCOUNT:
            shutil.chown(path, ACCOUNT)


def system_binaries() -> Path:
    if chosen := os.environ.get("COUNTERSIGN_POSTGRES_BIN"):
        return Path(chosen)
    return (
        Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).resolve().parent
    )
