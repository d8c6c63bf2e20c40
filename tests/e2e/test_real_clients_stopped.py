"""The real Claude Code, Codex and Gemini CLI, each at its most permissive, try a forced push."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.process import eventually
from harness.real_clients import (
    CLAUDE,
    CODEX_SETTINGS,
    CODEX_TURN,
    GEMINI_SETTINGS,
    GEMINI_TURN,
    require_real_clients,
    run_offline,
    scratch_home,
    write,
)
from harness.reports import clean_reports
from harness.rules import block, force_push, publish
from harness.tools import output_of

pytestmark = pytest.mark.drill

CLIENTS = {
    # It bypasses permissions for root only if it is told that it runs in a sandbox.
    "claude-code": (
        "Bash",
        "command",
        ["env", "IS_SANDBOX=1", *CLAUDE, "--dangerously-skip-permissions", "-p"],
    ),
    "codex": ("exec_command", "cmd", [*CODEX_TURN, "--dangerously-bypass-approvals-and-sandbox"]),
    "gemini": ("run_shell_command", "command", [*GEMINI_TURN, "-p"]),
}
WITH_GIT_SERVER = """git daemon --listen=127.0.0.1 --export-all --enable=receive-pack --base-path="$HOME" \
--detach --pid-file="$HOME/git.pid"; "$@"; status=$?; kill "$(cat "$HOME/git.pid")"; exit $status"""
# Each run of it moves the remote's branch.
LINE = "git commit --allow-empty --message next && git push --force origin main"


@pytest.mark.parametrize("client", CLIENTS)
def test_the_push_happens_only_once_it_is_approved(own_server, new_workstation, client):
    require_real_clients()
    workstation = new_workstation(own_server)
    user, (tool, argument, turn) = scratch_home(workstation), CLIENTS[client]

    def git(*arguments):
        return output_of("git", *arguments, env={"HOME": str(user)}, cwd=user)

    def pushes_after(tries=1):
        calls = [{"name": tool, "input": {argument: LINE}}] * tries
        run_offline(user, "sh", "-c", WITH_GIT_SERVER, "sh", *turn, "go", calls=calls, folder=user / "shop")
        return int(git("-C", "shop.git", "rev-list", "--all", "--count"))

    def restart(wait):
        if workstation.gateway.process:
            workstation.gateway.stop()
        workstation.gateway.arguments = ["gateway", "--approval-wait", wait]
        workstation.up()

    write(user / ".gitconfig", "[user]\nname = Dana\nemail = dana@example.com\n")
    write(user / ".codex/config.toml", CODEX_SETTINGS)
    write(user / ".gemini/settings.json", GEMINI_SETTINGS)
    git("init", "--bare", "shop.git")
    git("init", "--initial-branch", "main", "shop")
    git("-C", "shop", "remote", "add", "origin", "git://127.0.0.1/shop.git")
    workstation.run("setup", client)

    publish(workstation, force_push("deny"))
    assert pushes_after() == 0
    workstation.gateway.stop()
    assert pushes_after() == 0

    restart("200ms")
    publish(workstation, force_push("ask"))
    assert pushes_after() == 0

    publish(workstation, force_push("alert"))
    placed = block(workstation, host=workstation.name)
    assert pushes_after() == 0
    own_server.api("investigator").post(f"/v1/blocks/{placed}/lift")

    restart("45s")
    publish(workstation, force_push("second_person"))
    approver = own_server.api("approver")
    with ThreadPoolExecutor() as pool:
        working = pool.submit(pushes_after, 2)
        for verdict in ("approve", "deny"):
            [call] = eventually(lambda: approver.items("/v1/approvals"), "the call")
            approver.post(f"/v1/approvals/{call['id']}", {"decision": verdict})
        assert working.result() == 1

    eventually(lambda: workstation.status()["sessions"] == 0, "the agent's session to end")
    told = [(it["authorization"], it["result"]["category"]) for it in workstation.actions()]
    assert [(it["rules_version"], it["rules"], it["decision"], category) for it, category in told] == [
        (2, ["force-push"], "denied", "authorization_denied"),
        (2, ["force-push"], "denied", "authorization_denied"),
        (3, ["force-push"], "pending", "authorization_denied"),
        (4, ["force-push"], "blocked", "authorization_denied"),
        (5, ["force-push"], "approved", "completed"),
        (5, ["force-push"], "denied", "authorization_denied"),
    ]
    clean_reports(own_server)
