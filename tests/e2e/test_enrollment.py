"""Enrolling a fleet."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from harness.process import CONTRACTS, attempt, eventually
from harness.rules import work


def open_tokens(server):
    return {it["id"]: it for it in server.run("admin", "hosts", "invitations", "--json").json()}


def test_a_token_enrols_no_more_hosts_than_its_uses_even_at_once(server, new_workstation):
    made = server.run("admin", "hosts", "invite", "--uses", "3", "--label", "lab 2", "--json").json()
    listed = open_tokens(server)[made["id"]]
    assert (listed["label"], listed["uses_left"], listed["issued_by"]) == ("lab 2", 3, "admin")
    assert "token" not in listed

    machines = [new_workstation(server, ready=False) for _ in range(5)]
    with ThreadPoolExecutor(len(machines)) as pool:
        tries = list(pool.map(lambda it: attempt("enroll", made["token"], env=it.env), machines))
    assert sorted(it.status for it in tries) == [0, 0, 0, 1, 1]
    assert all("as often as it may" in it.stderr for it in tries if it.status)
    hosts = server.api("admin").items("/v1/hosts")
    assert [it["enrollment"] for it in hosts].count(made["id"]) == 3
    assert made["id"] not in open_tokens(server)


def test_a_withdrawn_token_enrols_no_more_and_its_hosts_go_on(server, new_workstation):
    made = server.api("admin").post("/v1/enrollments", {"uses": 100})
    early, late = new_workstation(server, ready=False), new_workstation(server, ready=False)
    early.run("enroll", made["token"])
    assert "99 of 100" in server.run("admin", "hosts", "invitations").stdout

    said = server.run("admin", "hosts", "withdraw", made["id"], "--reason", "leaked").stdout
    assert "1 host" in said
    assert "withdrawn" in late.run("enroll", made["token"], status=1).stderr
    assert made["id"] not in open_tokens(server)
    act = server.api("admin").items("/v1/history", kind="enrollment_withdrawn")[0]
    assert (act["by"], act["reason"], act["facts"]["id"]) == ("admin", "leaked", made["id"])
    early.up()
    early.wait_until_shipped()


def test_a_token_ends_with_its_time_or_with_whoever_issued_it(own_server, new_workstation):
    admin, workstation = own_server.api("admin"), new_workstation(own_server, ready=False)
    brief = admin.post("/v1/enrollments", {"uses": 5, "expires_in": "1s"})
    eventually(lambda: brief["id"] not in open_tokens(own_server), "the token to expire")
    assert "expired" in workstation.run("enroll", brief["token"], status=1).stderr

    ada = own_server.api("admin")
    ada.token = own_server.token_with_every_role()
    hers = ada.post("/v1/enrollments", {"uses": 5})
    admin.post("/v1/people/ada/disable")
    assert "withdrawn" in workstation.run("enroll", hers["token"], status=1).stderr


def test_the_console_makes_and_withdraws_a_token(own_server, browser):
    page = browser.signed_in(own_server.api("admin"))
    page.get_by_text("Enrol a host…").click()
    page.get_by_label("What it is for").fill("<b>lab</b>")
    page.get_by_label("Uses").fill("40")
    page.get_by_role("button", name="Make a token").click()
    expect(page.get_by_text("enrols 40 hosts")).to_be_visible()
    page.get_by_text("Back to the fleet").click()
    page.get_by_text("Enrolment tokens").click()
    expect(page.get_by_role("row", name="<b>lab</b>")).to_contain_text("40 of 40")
    page.get_by_text("Withdraw…").click()
    page.get_by_role("button", name="Withdraw", exact=True).click()
    expect(page.get_by_text("No token is open")).to_be_visible()


def test_enrolling_by_sign_in_binds_the_owner_and_keeps_no_sign_in(provider, new_workstation, destination):
    server = provider.server
    workstation = new_workstation(server, ready=False)
    provider.account("00u1", name="dana", groups=["staff"])
    provider.account("guest")

    def enroll(login):
        where = ["--sign-in", provider.anyone.url, "--tenant", "acme"]
        return provider.run_signing_in(login, workstation.env, "enroll", *where, "--name", workstation.name)

    roleless = enroll("guest")
    assert (roleless.status, "You have no role" in roleless.stderr) == (1, True)
    assert not workstation.home.exists()

    assert "owned by dana" in enroll("00u1").stdout
    assert workstation.host()["owner"] == "dana"
    assert not (workstation.home / "sign-in.json").exists()
    assert len(server.api("admin").items("/v1/history", kind="token_revoked")) == 2
    assert open_tokens(server) == {}

    workstation.up()
    workstation.run(
        "credential", "add", "deploy-production", "--bearer", "--url", destination.url, stdin="s3"
    )
    workstation.run("contract", "add", CONTRACTS / "start_deployment.toml")
    assert workstation.agent().deploy(approve=True).ok
    [action] = workstation.actions()
    assert [it["id"] for it in provider.sign_in("00u1").items("/v1/actions")] == [action["id"]]
    assert server.api("operator").items("/v1/actions") == []


def test_a_person_enrols_only_for_themselves_and_within_a_limit(provider):
    provider.account("dana", groups=["staff"])
    dana, admin, path = provider.sign_in("dana"), provider.server.api("admin"), "/v1/me/enrollments"
    assert dana.request("POST", path, {"owner": "lee"}).status == 400
    assert admin.request("POST", path).status == 409

    made = [dana.post(path) for _ in range(20)]
    assert {(it["owner"], it["uses"]) for it in made} == {("dana", 1)}
    assert "20 hosts" in dana.request("POST", path).body["detail"]
    admin.post(f"/v1/enrollments/{made[0]['id']}/withdraw")
    assert dana.request("POST", path).status == 201


def test_enrolling_needs_no_passphrase_and_may_be_repeated(server, new_workstation, tmp_path):
    workstation, token = new_workstation(server, ready=False), server.enrollment_token()
    passphrase = workstation.env.pop("COUNTERSIGN_PASSPHRASE_FILE")
    (tmp_path / "token").write_text(f"\ufeff{token}\r\n")
    assert "--token-file" in workstation.run("enroll", status=2).stderr
    workstation.run("enroll", "--token-file", tmp_path / "token", "--name", workstation.name)
    workstation.env["COUNTERSIGN_ENROLLMENT_TOKEN"] = token
    assert "Nothing was changed" in workstation.run("enroll").stdout
    assert "another tenant" in workstation.run("enroll", server.enrollment_token("globex"), status=1).stderr
    workstation.up()
    assert (workstation.status()["has_vault"], workstation.run("credential", "list", "--json").json()) == (
        False,
        [],
    )

    workstation.env["COUNTERSIGN_PASSPHRASE_FILE"] = passphrase
    workstation.run(
        "credential", "add", "a", "--bearer", "--url", "https://a.example.com", stdin=workstation.secret
    )
    assert (workstation.status()["has_vault"], "vault_created" in workstation.changes()) == (True, True)


def test_a_pattern_must_have_the_account_in_it(own_server):
    assert "{account}" in own_server.run("admin", "hosts", "invite", "--accounts", "dana", status=2).stderr
    token = own_server.run("admin", "hosts", "invite", "--accounts", "{account}@example.com", "--json").json()
    assert token["account_pattern"] == "{account}@example.com"


def test_a_mistyped_owner_is_removed(own_server, new_workstation):
    workstation, admin = new_workstation(own_server, owner="dnaa"), own_server.api("admin")
    work(workstation, "ls")
    [action] = workstation.actions()
    assert action["actor"]["person"] == "dnaa"
    own_server.run("admin", "people", "remove", "dnaa")
    assert ("owner" in workstation.host(), admin.request("GET", "/v1/people/dnaa").status) == (False, 404)
    assert "person" not in workstation.actions()[0]["actor"]
    admin.post("/v1/people", {"name": "dana"})
    own_server.run(
        "admin",
        "hosts",
        "map",
        workstation.name.upper(),
        action["actor"]["local_account"],
        "--person",
        "dana",
    )
    assert workstation.actions()[0]["actor"]["person"] == "dana"
    own_server.token_with_every_role()
    assert "disable them" in own_server.run("admin", "people", "remove", "ada", status=1).stderr
    assert "no host has that name" in own_server.run("admin", "hosts", "revoke", "nowhere", status=1).stderr
    assert own_server.verify()["ok"]
