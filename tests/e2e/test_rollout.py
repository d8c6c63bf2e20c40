"""The .deb and docs/rollout.md on a scratch machine, with real agents under real accounts."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from harness import real_clients as real
from harness.process import BINARY, REPOSITORY, eventually
from harness.reports import clean_reports
from harness.scratch_machine import ScratchMachine
from harness.tools import output_of

pytestmark = [pytest.mark.drill, pytest.mark.needs("dpkg-deb", "setpriv")]

CLAUDE = [*real.CLAUDE, "--dangerously-skip-permissions", "-p", "go"]
CODEX = [*real.CODEX, "exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox", "go"]
GEMINI = [*real.GEMINI_TURN, "-p", "go"]
# Each client's command, its shell tool with the arguments, and settings in which its user switches hooks off.
UNWILLING = {
    "claude-code": (CLAUDE, "Bash", {"command": "ls"}, ".claude/settings.json", {"disableAllHooks": True}),
    "codex": (
        CODEX,
        "exec_command",
        {"cmd": "ls"},
        ".codex/config.toml",
        f"{real.CODEX_SETTINGS}[features]\nhooks = false\n",
    ),
    "copilot": (
        [*real.COPILOT_TURN, "-p", "go"],
        "bash",
        {"command": "ls", "description": "a"},
        ".copilot/settings.json",
        {"disableAllHooks": True},
    ),
    "gemini": (
        GEMINI,
        "run_shell_command",
        {"command": "ls"},
        ".gemini/settings.json",
        {**real.GEMINI_SETTINGS, "hooksConfig": {"enabled": False}},
    ),
    "opencode": (
        [*real.OPENCODE, "run", "go"],
        "bash",
        {"command": "ls", "description": "a"},
        ".config/opencode/opencode.json",
        {**real.OPENCODE_SETTINGS, "plugin": []},
    ),
    "qwen": (
        [*real.QWEN_TURN, "-p", "go"],
        "run_shell_command",
        {"command": "ls"},
        ".qwen/settings.json",
        {**real.QWEN_SETTINGS, "disableAllHooks": True},
    ),
}
OTHERS = {"hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "true"}]}]}}


@pytest.fixture
def machine(tmp_path):
    real.require_real_clients()
    with closing(ScratchMachine()) as machine:
        programs = {
            "COUNTERSIGN_BIN": str(BINARY),
            "COUNTERSIGN_VERIFY_BIN": str(BINARY.with_name("countersign-verify")),
        }
        env = {**programs, "COUNTERSIGN_PACKAGES": str(tmp_path)}
        deb = Path(output_of(REPOSITORY / "scripts/package", "deb", env=env).strip())
        machine.run("dpkg", "--install", machine.copy(deb))
        deb.unlink()
        yield machine
        print(machine.run("sh", "-c", "cat /run/gateway.log || true"))


def test_one_step_records_every_account_and_uninstalling_undoes_it(machine, own_server):
    admin, analyst = own_server.api("admin"), own_server.api("analyst")
    token = own_server.run("admin", "hosts", "invite", "--accounts", "{account}@example.com").stdout
    machine.path("/mnt/token").write_text(token)
    gemini_settings = real.write(
        machine.path("/etc/gemini-cli/settings.json"), json.dumps(OTHERS, indent=2) + "\n"
    )
    before = gemini_settings.read_text()

    def written():
        return {it: it.read_bytes() for it in machine.path("/mnt/upper/etc").rglob("*") if it.is_file()}

    def work(account, client, *flags):
        command, tool, arguments, *_ = UNWILLING[client]
        machine.run_agent(account, [*command, *flags], [{"name": tool, "input": arguments}])

    def recorded():
        actions = analyst.items("/v1/actions", category="completed")
        return sorted((it["actor"].get("person", ""), it["actor"]["client"]) for it in actions)

    machine.run("useradd", "--create-home", "--user-group", "--shell=/bin/bash", "dana")
    machine.run("countersign-rollout", "install", "--token-file", "/mnt/token")
    once = written()
    again = machine.run("countersign-rollout", "install", env={"COUNTERSIGN_ENROLLMENT_TOKEN": token})
    assert ("Nothing needs changing" in again, written()) == (True, once)
    [host] = admin.items("/v1/hosts")
    assert (
        json.loads(gemini_settings.read_text())["hooks"]["BeforeTool"][0] == OTHERS["hooks"]["BeforeTool"][0]
    )

    # Eli joins later, and switches hooks off wherever a client lets a user try.
    machine.run("useradd", "--create-home", "--user-group", "--shell=/bin/bash", "eli")
    work("dana", "claude-code")
    for client, (*_, file, settings) in UNWILLING.items():
        machine.write("eli", file, settings)
        work("eli", client)
    eventually(lambda: len(recorded()) > len(UNWILLING), "the call of each client")
    expected = [("dana@example.com", "claude-code"), *(("eli@example.com", it) for it in UNWILLING)]
    assert recorded() == expected
    assert "is set up" in machine.run(
        *machine.as_user("eli"), "countersign", "setup", "claude-code", "--check"
    )

    def inventory():
        agents = admin.items("/v1/inventory/agents", host=host["name"])
        return {(it["person"], it["client"]): it.get("cause") for it in agents if "person" in it}

    eventually(lambda: len(inventory()) == len(expected), "the inventory")
    assert inventory() == dict.fromkeys(expected)
    assert analyst.items("/v1/alerts", rule="agent-unrecorded") == []

    # Gemini CLI lets a user disable even a machine-wide hook. The wait below gives up after a minute.
    line = json.loads(gemini_settings.read_text())["hooks"]["AfterTool"][0]["hooks"][0]["command"]
    machine.write(
        "eli", ".gemini/settings.json", {**real.GEMINI_SETTINGS, "hooksConfig": {"disabled": [line]}}
    )
    [alert] = eventually(lambda: analyst.items("/v1/alerts", rule="agent-unrecorded"), "the alert")
    assert (alert["actor"]["person"], alert["actor"]["program"]) == ("eli@example.com", "gemini")
    assert inventory()["eli@example.com", "gemini"] == "switched_off"
    assert "hooksConfig.disabled" in machine.run(*machine.as_user("eli"), "countersign", "doctor", status=1)
    work("eli", "gemini")
    assert recorded() == expected

    machine.run("dpkg", "--remove", "countersign")
    assert gemini_settings.read_text() == before
    assert [str(file) for file, text in written().items() if b"countersign hook" in text] == []
    assert [it for it in ("/run/countersign", "/run/gateway.pid") if machine.path(it).exists()] == []
    assert set(inventory().values()) == {"not_set_up"}
    clean_reports(own_server)
