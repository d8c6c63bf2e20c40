"""The real agent clients, run in a scratch home folder against a scripted model."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from harness import offline_client
from harness.process import REPOSITORY, eventually
from harness.tools import missing, tool
from harness.workstation import Workstation

PACKAGES = REPOSITORY / "tests/clients/node_modules"
CLAUDE = ["node", str(PACKAGES / "@anthropic-ai/claude-code/cli-wrapper.cjs")]
CODEX = ["node", str(PACKAGES / "@openai/codex/bin/codex.js")]
GEMINI = ["node", str(PACKAGES / "@google/gemini-cli/bundle/gemini.js")]
COPILOT = ["node", str(PACKAGES / "@github/copilot/npm-loader.js")]
QWEN = ["node", str(PACKAGES / "@qwen-code/qwen-code/cli.js")]
OPENCODE = [
    str(PACKAGES / f"opencode-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}/bin/opencode")
]
MODEL = f"http://127.0.0.1:{offline_client.MODEL_PORT}"
UNMOVED = {
    "CLAUDE_CONFIG_DIR": "",
    "CODEX_HOME": "",
    "GEMINI_CLI_HOME": "",
    "COPILOT_HOME": "",
    "QWEN_HOME": "",
}
# The second flag stands for the person who trusts the hooks under /hooks.
CODEX_TURN = [*CODEX, "exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
CODEX_SETTINGS = f"""model = "scripted"
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "{MODEL}/v1"
"""
GEMINI_TURN = [*GEMINI, "--yolo", "--model", "scripted"]
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
}


COPILOT_TURN = [*COPILOT, "--allow-all"]
QWEN_TURN = [*QWEN, "--yolo", "--auth-type", "openai"]
QWEN_SETTINGS = {"privacy": {"usageStatisticsEnabled": False}}
OPENCODE_SETTINGS = {
    "model": "scripted/scripted",
    "provider": {
        "scripted": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{MODEL}/v1"},
            "models": {"scripted": {}},
        }
    },
}
OFFLINE = {
    "SHELL": "/bin/bash",
    "ANTHROPIC_BASE_URL": MODEL,
    "ANTHROPIC_API_KEY": "none",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "GOOGLE_GEMINI_BASE_URL": MODEL,
    "GEMINI_API_KEY": "none",
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "COPILOT_OFFLINE": "true",
    "COPILOT_PROVIDER_BASE_URL": f"{MODEL}/v1",
    "COPILOT_MODEL": "scripted",
    "OPENAI_BASE_URL": f"{MODEL}/v1",
    "OPENAI_API_KEY": "none",
    "OPENAI_MODEL": "scripted",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    # OpenCode would wait over a minute for a package registry.
    "npm_config_fetch_retries": "0",
}


def require_real_clients() -> None:
    if sys.platform != "linux":
        pytest.skip("needs Linux's network namespaces")
    tried = subprocess.run([tool("unshare"), "--map-root-user", "--net", "true"], capture_output=True)
    if tried.returncode:
        pytest.skip(f"can't make a network namespace: {tried.stderr.decode().strip()}")
    if not PACKAGES.exists():
        missing("tests/clients/package.json")


def scratch_home(workstation: Workstation) -> Path:
    """It is all that `setup`, hooks and the agents see."""
    folder = workstation.folder / "a user"
    folder.mkdir()
    workstation.env |= {"HOME": str(folder), **UNMOVED}
    return folder


def write(file: Path, content: object) -> Path:
    """Whatever is not text is written as JSON."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    return file


def run_offline(user: Path, *command: str, calls: Sequence[Any] = (), folder: Path | None = None) -> str:
    """The model makes these calls in turn. For a `None` it answers in words, which ends a sub-agent."""
    env = {"HOME": str(user), "PATH": f"{user / 'bin'}:{os.environ['PATH']}", **OFFLINE}
    inside = [sys.executable, offline_client.__file__, json.dumps(calls), *command]
    namespace = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--map-root-user", "--net"]
    done = subprocess.run(
        namespace + inside, env=env, cwd=folder or user, capture_output=True, text=True, timeout=180
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    return done.stdout


def actions_of_ended_agent(workstation: Workstation, count: int) -> list[Any]:
    def all_ended() -> list[Any]:
        actions = workstation.actions()
        return actions if sum(it["result"]["category"] != "running" for it in actions) >= count else []

    eventually(lambda: workstation.status()["sessions"] == 0, "the agent's session to end")
    return eventually(all_ended, f"{count} calls to end")
