"""Runs the binary under test, and waits for what it does."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

REPOSITORY = Path(__file__).parents[3]
CONTRACTS = REPOSITORY / "examples/contracts"
BINARY = Path(os.environ.get("COUNTERSIGN_BIN", REPOSITORY / "target/debug/countersign")).resolve()
PATIENCE_SECONDS = 60

T = TypeVar("T")


def eventually(condition: Callable[[], T | None], what: str) -> T:
    """The first true value of `condition`."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < PATIENCE_SECONDS, f"gave up waiting for {what}"
        # Many conditions start a process, so a long wait asks less often.
        time.sleep(min(0.02 + waited / 10, 0.2))
    return value


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    """This process's environment, without the developer's own workstation, session, proxy and cloud."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not (
            name.startswith(("COUNTERSIGN_", "AWS_", "OTEL_", "PG", "XDG_", "DBUS_"))
            or name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
            or name.upper().endswith("_PROXY")
        )
        or name == "COUNTERSIGN_POSTGRES_BIN"
    }
    # An inventory would tell of the developer's own agents.
    quiet = {"COUNTERSIGN_NOTIFY": "off", "COUNTERSIGN_INVENTORY_EVERY": "never"}
    return {**inherited, "COUNTERSIGN_LOG": "trace", **quiet, **settings}


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str

    def json(self) -> Any:
        return json.loads(self.stdout)


def run(*arguments: str | Path, env: Mapping[str, str] = {}, stdin: str = "", status: int = 0) -> Finished:
    """Runs a `countersign` command, which must exit with `status`."""
    finished = attempt(*arguments, env=env, stdin=stdin)
    assert finished.status == status, f"`{arguments[0]}` gave {finished}"
    return finished


def attempt(
    *arguments: str | Path, env: Mapping[str, str] = {}, stdin: str = "", timeout: float = PATIENCE_SECONDS
) -> Finished:
    done = subprocess.run(
        [BINARY, *arguments],
        env=environment(env),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        start_new_session=True,  # so that nothing can prompt on the developer's terminal
    )
    return Finished(done.returncode, done.stdout, done.stderr)


class Daemon:
    """A long-running command that can be stopped, killed and started again. One log takes all its runs."""

    def __init__(self, arguments: Sequence[str | Path], log: Path, env: Mapping[str, str] = {}) -> None:
        self.arguments = arguments
        self.log = log
        self.env = env
        self.launcher: Sequence[str | Path] = []  # a command that ends by executing its arguments
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, ready: Callable[[], object]) -> None:
        with self.log.open("ab") as log:
            process = self.process = subprocess.Popen(
                [*self.launcher, BINARY, *self.arguments],
                env=environment(self.env),
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        eventually(lambda: process.poll() is not None or ready(), f"`{self.arguments[0]}` to start")
        assert process.poll() is None, f"`{self.arguments[0]}` exited:\n{self.tail()}"

    def stop(self, how: signal.Signals = signal.SIGTERM, *, whole_group: bool = False) -> int:
        """Gives the exit status. A terminal's Ctrl-C is SIGINT to the whole group."""
        assert self.process
        process, self.process = self.process, None
        if whole_group:
            os.killpg(process.pid, how)
        else:
            process.send_signal(how)
        try:
            return process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def close(self) -> None:
        if self.process:
            self.stop()
        if self.log.exists():
            print(f"--- {self.log}\n{self.tail()}")

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def tail(self) -> str:
        return "\n".join(self.output().splitlines()[-30:])
