"""A home-made agent, and VS Code's, whose events are written here as its documentation gives them."""

import json
import os
import subprocess
import sys

from harness.process import BINARY, REPOSITORY, environment, eventually
from harness.rules import WHY, decision, force_push, publish

PUSH = "git push --force /nowhere main"


def test_the_example_is_recorded_and_obeys_a_rule(own_server, new_workstation, tmp_path):
    workstation = new_workstation(own_server)
    publish(workstation, force_push())
    (tmp_path / "git").write_text("#!/bin/sh\ntouch pushed\n")
    (tmp_path / "git").chmod(0o755)
    env = environment({**workstation.env, "PATH": f"{tmp_path}:{BINARY.parent}:{os.environ['PATH']}"})
    example = [sys.executable, str(REPOSITORY / "examples/generic_agent.py")]
    for line in ("ls", "exit 3", PUSH):
        done = subprocess.run([*example, line], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, WHY in done.stderr, (tmp_path / "pushed").exists()) == (1, True, False)
    eventually(lambda: len(workstation.actions()) == 3, "the three calls")
    told = [
        (it["actor"]["client"], it["result"]["category"], it["result"].get("exit_code"))
        for it in workstation.actions()
    ]
    assert told == [
        ("generic", "completed", 0),
        ("generic", "failed", 3),
        ("generic", "authorization_denied", None),
    ]


def test_vs_code_is_recorded_once_under_its_own_name_whosever_hooks_it_runs(own_server, new_workstation):
    workstation = new_workstation(own_server)
    publish(workstation, force_push())

    def fire(event, call, line):
        message = {
            "hook_event_name": event,
            "timestamp": "2026-03-02T10:00:00.000Z",
            "session_id": "s",
            "cwd": "/",
        }
        message |= {"tool_use_id": call, "tool_name": "run_in_terminal", "tool_input": {"command": line}}
        hooks = ("claude-code", "copilot", "vscode")
        return [decision(workstation.run("hook", it, stdin=json.dumps(message)).stdout)[0] for it in hooks]

    assert fire("PreToolUse", "a", "ls") == fire("PostToolUse", "a", "ls") == [None] * 3
    assert fire("PreToolUse", "b", PUSH) == ["deny"] * 3
    told = [
        (it["actor"]["client"], it["action"]["operation"], it["result"]["category"])
        for it in workstation.actions()
    ]
    assert told == [("vscode", "file.read", "completed"), ("vscode", "git.push", "authorization_denied")]
