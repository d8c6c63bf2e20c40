"""A machine of its own, for a test that installs software. Whatever it writes is gone with it."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from harness import offline_client
from harness.process import PATIENCE_SECONDS
from harness.real_clients import OFFLINE, PACKAGES
from harness.tools import tool

PATH = "/mnt/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Other accounts may be unable to reach the checkout, so the clients are mounted here.
CLIENTS = "/mnt/node_modules"
# It has its own mounts and processes. Root gets an empty home folder.
START = """set -eu
mount -t tmpfs -o mode=755 scratch /mnt
mkdir /mnt/bin /mnt/node_modules /mnt/root
mount --bind -o ro "$1" /mnt/node_modules
cp "$2" "$3" /mnt/bin
for folder in etc usr var; do
  mkdir -p "/mnt/upper/$folder" "/mnt/work/$folder"
  layers="lowerdir=/$folder,upperdir=/mnt/upper/$folder,workdir=/mnt/work/$folder"
  mount -t overlay scratch -o "$layers" "/$folder"
done
mount -t tmpfs -o mode=755 scratch /home
mount -t tmpfs -o mode=755 scratch /run
mkdir -p /run/systemd/system
sed -i '/^root:/s#:/root:#:/mnt/root:#' /etc/passwd
cd /etc && rm -rf claude-code codex cursor gemini-cli github-copilot opencode qwen-code
echo ready
read -r _
"""


class ScratchMachine:
    def __init__(self) -> None:
        if sys.platform != "linux" or os.geteuid() != 0:
            pytest.skip("rollout NOT tested: needs root on Linux")
        namespaces = [tool("unshare"), "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        files = [PACKAGES.resolve(), Path(tool("node")).resolve(), Path(__file__).with_name("systemctl")]
        self.process = subprocess.Popen(
            [*namespaces, "sh", "-c", START, "sh", *files],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout
        if self.process.stdout.readline() != "ready\n":
            self.close()
            pytest.skip("rollout NOT tested: can't mount overlays in a namespace")
        pid = self.process.pid
        self.first = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self.first}/root{inside}")

    def copy(self, file: Path) -> str:
        shutil.copy(file, self.path("/mnt"))
        return f"/mnt/{file.name}"

    def run(self, *command: str, env: Mapping[str, str] = {}, status: int = 0) -> str:
        """As root, with no terminal to ask on."""
        done = subprocess.run(
            [tool("nsenter"), "--target", self.first, "--mount", "--pid", *command],
            env={"PATH": PATH, "HOME": "/mnt/root", **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS * 3,
            start_new_session=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def as_user(self, account: str) -> list[str]:
        become = ["setpriv", f"--reuid={account}", f"--regid={account}", "--clear-groups"]
        return [*become, "env", f"--chdir=/home/{account}", f"HOME=/home/{account}"]

    def write(self, account: str, name: str, content: object) -> None:
        text = content if isinstance(content, str) else json.dumps(content)
        self.run(
            *self.as_user(account), "sh", "-c", 'mkdir -p "${1%/*}" && printf %s "$2" >"$1"', "sh", name, text
        )

    def run_agent(self, account: str, command: Sequence[str], calls: Sequence[Any]) -> None:
        inside = [word.replace(str(PACKAGES), CLIENTS) for word in command]
        model = ["unshare", "--net", sys.executable, offline_client.__file__, json.dumps(calls)]
        print(self.run(*model, *self.as_user(account), *inside, env=OFFLINE))

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
