"""An agent whose commands go through the broker."""

import os
import subprocess
from pathlib import Path
from typing import Any

from harness.process import BINARY, Finished, attempt, environment
from harness.real_clients import scratch_home
from harness.tools import tool
from harness.workstation import Workstation


class BrokeredAgent:
    """A script that runs one line under `countersign run`, in a scratch home folder that has these tools."""

    def __init__(self, workstation: Workstation, *tools: str) -> None:
        self.workstation, self.home = workstation, scratch_home(workstation)
        self.script = workstation.folder / "coder"
        self.script.write_text('#!/bin/sh\ncd && sh -c "$1"\nexit $?\n')
        self.script.chmod(0o755)
        (self.home / "bin").mkdir()
        for name in tools:
            (self.home / "bin" / name).symlink_to(tool(name))
        quiet = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "0", "AWS_EC2_METADATA_DISABLED": "true"}
        workstation.env |= quiet | {"PATH": f"{self.home}/bin:{os.environ['PATH']}", "KUBECONFIG": ""}
        self.printed = ""

    def add(self, name: str, secret: str, *options: str | Path) -> None:
        self.workstation.run("credential", "add", name, *options, "--broker", stdin=secret)
        self.allow()

    def allow(self) -> None:
        self.workstation.run("allow", self.script, "--for", "1d", "--effect", "read,write,destructive")

    def attempt(self, line: str) -> Finished:
        finished = attempt("run", "--", self.script, line, env=self.workstation.env)
        self.printed += finished.stdout + finished.stderr
        return finished

    def run(self, line: str) -> str:
        finished = self.attempt(line)
        assert finished.status == 0, finished
        return finished.stdout

    def refused(self, line: str) -> str:
        finished = self.attempt(line)
        assert finished.status != 0, finished
        return finished.stdout + finished.stderr

    def start(self, line: str) -> subprocess.Popen[str]:
        command: list[str | Path] = [BINARY, "run", "--", self.script, line]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, env=environment(self.workstation.env), stdin=pipe, stdout=pipe, text=True
        )

    def actions(self) -> list[Any]:
        return [it for it in self.workstation.actions() if it["action"]["name"] == "broker"]

    def told(self, *keys: str) -> list[tuple[Any, ...]]:
        """These fields of each action or its result."""
        return [tuple((it["action"] | it["result"]).get(key) for key in keys) for it in self.actions()]

    def sees(self, secret: str) -> bool:
        """Whether it is in a command's environment or output, or in the agent's or the gateway's files."""
        self.run("env")
        folders = (self.home, self.workstation.home)
        files = [it for folder in folders for it in folder.rglob("*") if it.is_file() and not it.is_symlink()]
        return secret in self.printed or any(secret.encode() in it.read_bytes() for it in files)
