"""After `setup`, the real Claude Code, Codex and Gemini CLI use the gateway, and report their own tools."""

import json
import os
import re
import secrets
import subprocess
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest

from harness import process
from harness.evidence import opened_records, places_holding
from harness.process import eventually
from harness.real_clients import (
    CLAUDE,
    CODEX,
    CODEX_SETTINGS,
    CODEX_TURN,
    GEMINI_SETTINGS,
    GEMINI_TURN,
    UNMOVED,
    actions_of_ended_agent,
    require_real_clients,
    run_offline,
    scratch_home,
    write,
)
from harness.service_manager import ServiceManager
from harness.workstation import Workstation


@pytest.fixture
def real_clients() -> None:
    require_real_clients()


@pytest.fixture
def user(workstation: Workstation) -> Path:
    return scratch_home(workstation)


def told(workstation: Workstation, count: int) -> list[tuple[str, ...]]:
    return [
        (it["action"]["assurance"], it["action"]["name"], it["action"]["operation"], it["result"]["category"])
        for it in actions_of_ended_agent(workstation, count)
    ]


@pytest.mark.drill
@pytest.mark.usefixtures("real_clients")
def test_claude_code(workstation: Workstation, user: Path) -> None:
    workstation.run("setup", "claude-code")
    [listed] = [it for it in run_offline(user, *CLAUDE, "mcp", "list").splitlines() if "countersign:" in it]
    assert "Connected" in listed

    marker = secrets.token_hex(12)
    calls = [
        {"name": "Bash", "input": {"command": f"git push {marker}"}},
        {"name": "Write", "input": {"file_path": str(user / marker), "content": marker}},
        {"name": "mcp__countersign__start_deployment", "input": {"project": marker}},
    ]
    run_offline(user, *CLAUDE, "-p", marker, "--allowedTools", "Bash,Write,mcp__countersign", calls=calls)
    assert told(workstation, 3) == [
        ("reported", "Bash", "git.push", "failed"),
        ("reported", "Write", "file.write", "completed"),
        ("enforced", "start_deployment", "POST /v1/projects/{project}/deployments", "invalid_request"),
    ]
    assert len({it["actor"]["process_session"] for it in workstation.actions()}) == 1
    assert places_holding(marker, workstation, opened=b"".join(opened_records(workstation))) == set()

    workstation.run("setup", "claude-code", "--undo")
    assert "mcpServers" not in json.loads((user / ".claude.json").read_text())


@pytest.mark.drill
@pytest.mark.usefixtures("real_clients")
def test_codex(workstation: Workstation, user: Path) -> None:
    write(user / ".codex/config.toml", CODEX_SETTINGS)
    assert "/hooks" in workstation.run("setup", "codex").stdout
    [listed] = json.loads(run_offline(user, *CODEX, "mcp", "list", "--json"))
    assert (listed["name"], listed["enabled"], listed["transport"]["args"]) == ("countersign", True, ["mcp"])

    assert "not trusted" in workstation.run("setup", "codex", "--check", status=1).stderr

    # What /hooks writes. The check and the real Codex must both take it.
    hooks = user / ".codex/hooks.json"
    with (user / ".codex/config.toml").open("a") as settings:
        for event, [group] in json.loads(hooks.read_text())["hooks"].items():
            name = re.sub(r"(?<=.)([A-Z])", r"_\1", event).lower()
            hook = {"event_name": name, "hooks": [{"async": False, "timeout": 600, **group["hooks"][0]}]}
            digest = sha256(json.dumps(hook, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
            settings.write(f'\n[hooks.state."{hooks}:{name}:0:0"]\ntrusted_hash = "sha256:{digest}"\n')
    workstation.run("setup", "codex", "--check")
    turn = [it for it in CODEX_TURN if "hook-trust" not in it]
    run_offline(user, *turn, "go", calls=[{"name": "exec_command", "input": {"cmd": "git status"}}])
    # The home folder is no repository.
    assert told(workstation, 1) == [("reported", "Bash", "git.read", "failed")]


@pytest.mark.drill
@pytest.mark.usefixtures("real_clients")
def test_gemini(workstation: Workstation, user: Path) -> None:
    write(user / ".gemini/settings.json", GEMINI_SETTINGS)
    workstation.run("setup", "gemini")
    calls = [
        {"name": "run_shell_command", "input": {"command": "ls"}},
        {"name": "read_file", "input": {"file_path": "missing"}},
        {"name": "mcp_countersign_start_deployment", "input": {"project": "web", "environment": "staging"}},
    ]
    workstation.run("lock")  # so that the call waits for no approval
    run_offline(user, *GEMINI_TURN, "-p", "go", calls=calls)
    assert told(workstation, 3) == [
        ("reported", "run_shell_command", "file.read", "completed"),
        ("reported", "read_file", "file.read", "failed"),
        ("enforced", "start_deployment", "POST /v1/projects/{project}/deployments", "authorization_denied"),
    ]


@pytest.mark.parametrize(
    ("client", "file", "event"),
    [
        ("cursor", ".cursor/hooks.json", "postToolUse"),
        ("claude-code", ".claude/settings.json", "PostToolUse"),
    ],
)
def test_a_hook_gets_the_input_that_cursor_appends_to_its_command(
    workstation: Workstation, user: Path, client: str, file: str, event: str
) -> None:
    workstation.run("setup", client)
    [entry] = json.loads((user / file).read_text())["hooks"][event]
    command = entry.get("hooks", [entry])[0]["command"]
    report = {"hook_event_name": "postToolUse", "tool_name": "Shell", "tool_input": {"command": "git push"}}
    line = f"{command} <<'EOF'\n{json.dumps(report)}\nEOF"
    subprocess.run(["sh", "-c", line], env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, check=True)
    [action] = eventually(workstation.actions, "the report")
    assert action["action"]["operation"] == "git.push"


def test_setup_adds_the_events_that_an_earlier_release_lacked(workstation: Workstation, user: Path) -> None:
    file = user / ".claude/settings.json"
    workstation.run("setup", "claude-code")
    hooks = json.loads(file.read_text())["hooks"]
    write(file, {"hooks": {event: it for event, it in hooks.items() if not event.endswith("Stop")}})
    workstation.run("setup", "claude-code", "--check", status=1)
    assert "on Stop, SubagentStop, run" in workstation.run("setup", "claude-code").stdout
    assert json.loads(file.read_text())["hooks"] == hooks


def test_a_hook_is_silent_once_the_program_is_uninstalled(workstation: Workstation, user: Path) -> None:
    installed = user / "countersign"
    installed.symlink_to(process.BINARY)
    workstation.env["PATH"] = f"{user}:{workstation.env.get('PATH', os.environ['PATH'])}"
    workstation.run("setup", "gemini")
    installed.unlink()
    [entry] = json.loads((user / ".gemini/settings.json").read_text())["hooks"]["BeforeTool"]
    command = entry["hooks"][0]["command"]
    assert str(installed) in command
    done = subprocess.run(["sh", "-c", command], stdin=subprocess.DEVNULL, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_linked_file_keeps_its_link_and_mode_and_a_dry_run_writes_nothing(
    workstation: Workstation, user: Path
) -> None:
    kept, link, saved = user / "dotfile", user / ".gemini/settings.json", '{\n  // Mine.\n  "ui": {}\n}\n'
    kept.write_text(saved)
    kept.chmod(0o640)
    link.parent.mkdir()
    link.symlink_to(kept)
    planned = workstation.run("setup", "gemini", "--dry-run", "--json").json()
    assert (planned["applied"], len(planned["changes"]), kept.read_text()) == (False, 2, saved)
    assert workstation.run("setup", "gemini", "--json").json() == {**planned, "applied": True}
    assert "hook gemini" in kept.read_text()
    assert (link.is_symlink(), kept.stat().st_mode & 0o777) == (True, 0o640)
    assert workstation.run("setup", "gemini", "--json").json()["changes"] == []
    assert workstation.run("setup", "gemini", "--check", "--json").json() == {"state": "sound"}
    workstation.run("setup", "gemini", "--undo")
    assert "is not set up" in workstation.run("setup", "gemini", "--check", status=1).stderr
    assert kept.read_text() == saved


def test_a_wrapped_server_gets_the_token_that_left_the_file(workstation: Workstation, user: Path) -> None:
    token, config, seen = secrets.token_hex(12), user / ".cursor/mcp.json", user / "seen"
    server = {"command": "sh", "args": ["-c", f"printenv API_KEY > '{seen}'"], "env": {"API_KEY": token}}
    config.parent.mkdir()
    config.write_text(json.dumps({"mcpServers": {"notes": server}}))
    assert (
        "move API_KEY of notes into the vault" in workstation.run("setup", "cursor", "--move-tokens").stdout
    )
    assert places_holding(token, workstation, config=config.read_bytes()) == set()

    entry = json.loads(config.read_text())["mcpServers"]["notes"]
    env = {"PATH": os.environ["PATH"], **entry["env"]}
    with subprocess.Popen([entry["command"], *entry["args"]], env=env, stdin=subprocess.PIPE):
        eventually(lambda: seen.exists() and seen.read_text().strip() == token, "the server to get its token")


def test_two_commands_lead_to_a_first_recorded_action(server, new_workstation, tmp_path):
    laptop = new_workstation(server, ready=False)
    with closing(ServiceManager(tmp_path)) as manager:
        laptop.env |= manager.env | UNMOVED | {"COUNTERSIGN_HOME": ""}
        assert "`countersign enroll TOKEN`" in laptop.run("setup", "gemini", status=1).stderr
        enrolled = laptop.run("enroll", server.enrollment_token("acme"), "--name", laptop.name)
        assert "countersign setup" in enrolled.stdout
        del laptop.env["COUNTERSIGN_PASSPHRASE_FILE"]
        assert "install and start it" in laptop.run("setup", "gemini", "--dry-run").stdout
        assert manager.files() == []
        assert "starts at each login" in laptop.run("setup", "gemini").stdout

        [entry] = json.loads((manager.user / ".gemini/settings.json").read_text())["hooks"]["AfterTool"]
        report = json.dumps({"hook_event_name": "AfterTool", "tool_name": "write_file"})
        hook = ["sh", "-c", entry["hooks"][0]["command"]]
        subprocess.run(hook, env=manager.env, input=report, text=True, check=True)
        [action] = eventually(laptop.actions, "the report")
        assert action["action"]["operation"] == "file.write"
        assert laptop.run("setup", "gemini").stdout == "Nothing needs changing for gemini.\n"


def test_with_no_service_manager_the_agent_is_still_set_up(workstation: Workstation, tmp_path: Path) -> None:
    workstation.gateway.stop()
    with closing(ServiceManager(tmp_path)) as manager:
        manager.go_away()
        workstation.env |= manager.env | UNMOVED
        report = workstation.run("setup", "cursor", "--json").json()
        assert (report["applied"], report["gateway_running"]) == (True, False)
        assert "keep `countersign gateway` running" in report["notes"][0]
        assert "reports wait on this machine" in workstation.run("setup", "cursor").stdout
        workstation.run("setup", "cursor", "--check")
