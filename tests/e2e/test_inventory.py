"""Which agents a host has. Cursor and VS Code stand for all, since no other test runs their processes."""

import json
import secrets

import pytest

from harness.console import MARKUP
from harness.evidence import opened_records, places_holding
from harness.process import eventually
from harness.real_clients import scratch_home, write
from harness.reports import clean_reports
from harness.rules import alerts

VS_CODE = ".config/Code/User"


@pytest.fixture
def workstation(own_server, new_workstation):
    workstation = new_workstation(own_server, ready=False)
    workstation.user = scratch_home(workstation)
    workstation.env["COUNTERSIGN_INVENTORY_EVERY"] = "100ms"
    del workstation.env["COUNTERSIGN_PASSPHRASE_FILE"]
    workstation.gateway.env = workstation.env
    workstation.run("enroll", own_server.enrollment_token(), "--name", workstation.name, "--owner", "dana")
    return workstation


def wait_for(workstation, client, **facts):
    def matching():
        found = workstation.server.api("admin").items(
            "/v1/inventory/agents", host=workstation.name, client=client
        )
        return [it for it in found if facts.items() <= it.items()]

    return eventually(matching, f"{client} to be {facts}")[0]


def raised(workstation, rule, word):
    return [it for it in alerts(workstation, rule=rule) if word in it["sentence"]]


def test_an_agent_that_stops_being_recorded_shows_with_its_cause_and_an_alert(workstation, browser):
    server, settings = workstation.server, workstation.user / VS_CODE / "settings.json"
    (workstation.user / VS_CODE / "globalStorage/github.copilot-chat").mkdir(parents=True)
    workstation.up()
    wait_for(workstation, "vscode", recorded=False, cause="not_set_up", person="dana")
    assert workstation.host()["inventory"]["unrecorded_agents"] >= 1
    assert "not set up" in workstation.run("setup", "vscode", "--check", status=1).stderr
    [first] = raised(workstation, "agent-unrecorded", "vscode")
    server.run("analyst", "alerts", "close", first["id"], "--resolution", "expected", "--reason", "new")

    assert "vscode" in [it["client"] for it in workstation.run("setup", "--all", "--json").json()]
    assert "cause" not in wait_for(workstation, "vscode", recorded=True)
    workstation.run("setup", "vscode", "--check")

    write(settings, '{\n  // Mine.\n  "chat.useHooks": false,\n}')
    wait_for(workstation, "vscode", recorded=False, cause="switched_off")
    assert "chat.useHooks" in workstation.run("setup", "vscode", "--check", status=1).stderr
    assert sorted(it["state"] for it in raised(workstation, "agent-unrecorded", "vscode")) == [
        "closed",
        "open",
    ]
    assert "no: switched_off" in server.run("admin", "inventory", "--recorded", "false").stdout
    page = browser.signed_in(server.api("admin"), "/inventory")
    assert "switches the hooks off" in page.get_by_role("row").filter(has_text="vscode").first.inner_text()

    settings.unlink()
    wait_for(workstation, "vscode", recorded=True)
    workstation.run("setup", "vscode", "--undo")
    wait_for(workstation, "vscode", cause="not_set_up")
    assert not workstation.status()["has_vault"]
    clean_reports(server)


def test_of_a_server_only_its_name_transport_and_host_are_kept(workstation):
    server, marker, file = workstation.server, secrets.token_hex(12), workstation.user / ".cursor/mcp.json"
    servers = {"files": {"command": f"/{marker}/mcp", "args": [marker], "env": {"TOKEN": marker}}}
    write(file, {"mcpServers": servers})
    workstation.up()
    wait_for(workstation, "cursor", servers=[{"name": "files", "transport": "stdio", "wrapped": False}])
    assert raised(workstation, "new-mcp-server", "files") == []

    url = f"https://{marker}:{marker}@docs.example.com/{marker}?key={marker}"
    servers |= {
        "docs": {"type": "sse", "url": url, "headers": {"Authorization": marker}},
        MARKUP: {"command": "a"},
    }
    write(file.with_name("new"), {"mcpServers": servers}).rename(file)
    [alert] = eventually(
        lambda: raised(workstation, "new-mcp-server", "docs (docs.example.com)"), "the alert"
    )
    assert ("files" in alert["sentence"], MARKUP in alert["sentence"]) == (False, False)

    listed = server.api("admin").items("/v1/inventory/servers", client="cursor", limit=1)
    assert listed == server.run("admin", "inventory", "servers", "--client", "cursor", "--json").json()
    assert [(it["name"], it["transport"], it.get("destination")) for it in listed[1:]] == [
        ("docs", "sse", "docs.example.com"),
        ("files", "stdio", None),
    ]
    assert places_holding(marker, workstation, opened=b"".join(opened_records(workstation))) - {file} == set()
    assert server.api("admin", "globex").items("/v1/inventory/servers") == []

    # An agent that is gone leaves the list.
    file.unlink()
    eventually(lambda: not server.api("admin").items("/v1/inventory/agents", client="cursor"), "it to go")
    clean_reports(server)


def test_an_edited_inventory_fails_verification_until_the_index_is_rebuilt(workstation):
    server = workstation.server
    write(workstation.user / ".cursor/mcp.json", {})
    workstation.up()
    wait_for(workstation, "cursor", recorded=False)
    with server.database() as database:
        database.execute("update inventory set cause = null")
    assert not server.verify()["ok"]
    server.run("admin", "index", "rebuild")
    wait_for(workstation, "cursor", recorded=False)
    assert server.verify()["ok"]


@pytest.mark.parametrize(
    ("client", "file", "settings", "named"),
    [
        ("claude-code", "a user/shop/.claude/settings.json", {"disableAllHooks": True}, "disableAllHooks"),
        (
            "claude-code",
            "root/etc/claude-code/managed-settings.json",
            {"allowManagedHooksOnly": True},
            "allowManagedHooksOnly",
        ),
        (
            "copilot",
            "a user/shop/.github/copilot/settings.json",
            {"disableAllHooks": True},
            "disableAllHooks",
        ),
        (
            "gemini",
            "a user/shop/.gemini/settings.json",
            {"hooksConfig": {"enabled": False}},
            "hooksConfig.enabled",
        ),
    ],
)
def test_the_check_names_what_machine_wide_hooks_then_overrule(
    workstation, monkeypatch, client, file, settings, named
):
    root = ("--root", workstation.folder / "root")
    (workstation.user / "shop/.git").mkdir(parents=True)
    monkeypatch.chdir(workstation.user / "shop")
    workstation.up()
    workstation.run("setup", client, *root)
    workstation.run("setup", client, "--check", *root)
    theirs = write(workstation.folder / file, settings)
    assert named in workstation.run("setup", client, "--check", *root, status=1).stderr

    workstation.run("setup", "--managed", "--check", *root, status=1)
    workstation.run("setup", "--managed", *root)
    for check in (["--managed"], [client]):
        workstation.run("setup", *check, "--check", *root)
    workstation.run("setup", "--managed", "--undo", *root)
    assert {it for it in root[1].rglob("*") if it.is_file() and it.stat().st_size > 2} <= {theirs}
    assert json.loads(theirs.read_text()) == settings


def test_plaintext_credential_files_are_counted_and_not_named(workstation):
    home = workstation.user
    write(home / ".claude/settings.json", {})
    write(home / ".aws/credentials", "[default]\naws_secret_access_key = x\n")
    write(home / ".config/gh/hosts.yml", "github.com:\n    user: dana\n")
    workstation.up()
    assert wait_for(workstation, "claude-code")["credential_files"] == 1
