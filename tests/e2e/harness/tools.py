"""Other people's programs that a deployment meets."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import pytest

from harness.process import PATIENCE_SECONDS, REPOSITORY, eventually

# Where scripts/setup.sh puts what it does not install for the whole machine.
TOOLS = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "tools"


def missing(what: str) -> NoReturn:
    """Skips a test that lacks a tool, or fails it where every tool must be installed, as in CI."""
    message = f"{what} is not installed; see docs/testing.md"
    if os.environ.get("COUNTERSIGN_REQUIRE_TOOLS"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def tool(name: str) -> str:
    """The path of a program that the test cannot do without."""
    folders = f"{TOOLS}/operations/bin:{TOOLS}/usr/bin:{os.environ['PATH']}:/usr/sbin"
    # These come last, or their Python and Git would take the place of the system's.
    found = shutil.which(name, path=folders) or shutil.which(name, path=TOOLS / "broker/bin")
    return found or missing(name)


def output_of(*command: str | Path, env: Mapping[str, str] = {}, cwd: Path | None = None) -> str:
    done = subprocess.run(command, env={**os.environ, **env}, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def spawn(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str] = {}, account: str | None = None
) -> subprocess.Popen[bytes]:
    with log.open("ab") as file:
        return subprocess.Popen(
            command,
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
            user=account,
            group=account,
        )


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(
    command: Sequence[str | Path],
    port: int,
    log: Path,
    env: Mapping[str, str] = {},
    account: str | None = None,
) -> Iterator[None]:
    process = spawn(command, log, env, account)
    try:
        eventually(lambda: process.poll() is not None or listens(port), f"{command[0]} to listen")
        assert process.poll() is None, log.read_text()[-2000:]
        yield
    finally:
        process.kill()
        process.wait(PATIENCE_SECONDS)
        print(f"--- {log}\n{log.read_text()[-1500:]}")


@contextmanager
def haproxy(folder: Path, port: int, *backend: str) -> Iterator[None]:
    """A TCP balancer, with these lines for its servers."""
    config = folder / f"haproxy-{port}.cfg"
    lines = [
        "mode tcp",
        f"bind 127.0.0.1:{port}",
        "timeout connect 2s",
        "timeout client 5m",
        "timeout server 5m",
    ]
    config.write_text("\n  ".join(["global\n  maxconn 200\nlisten balanced", *lines, *backend]) + "\n")
    with serving([tool("haproxy"), "-db", "-f", config], port, config.with_suffix(".log")):
        yield
