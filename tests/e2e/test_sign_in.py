"""Sign-in against a real OpenID provider."""

import json
import time
from contextlib import closing

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness.process import run
from harness.provider import CLIENT_ID, Provider, run_signing_in
from harness.rules import work
from harness.server import Api

pytestmark = pytest.mark.filterwarnings("ignore:The HMAC key")


@pytest.fixture(scope="module")
def shared(tmp_path_factory, cluster_template):
    """For the tests that leave the provider and its settings as they are."""
    folder = tmp_path_factory.mktemp("server")
    with closing(cluster_template.server(folder)) as server:
        server.up()
        with closing(Provider(folder, server)) as provider:
            provider.register()
            yield provider


def roles(api):
    return api.get("/v1/me")["roles"]


def test_login_and_logout(shared, tmp_path):
    shared.account("00u1", name="dana", groups=["security", "book club"])
    home, url = tmp_path / "home", shared.anyone.url
    env = {"COUNTERSIGN_HOME": str(home)}
    assert "countersign login" in run("actions", env=env, status=2).stderr
    assert "--tenant" in run("login", url, env=env, status=2).stderr
    assert "tenant provider" in run("login", url, "--tenant", "globex", env=env, status=1).stderr
    declined = shared.run_login("stranger", home, url, "--tenant", "acme")
    assert (declined.status, "declined" in declined.stderr) == (1, True)

    assert "as dana (investigator)" in shared.run_login("00u1", home, url, "--tenant", "Acme").stdout
    assert (home / "sign-in.json").stat().st_mode & 0o077 == 0
    assert run("history", "--kind", "signed_in", "--by", "dana", "--json", env=env).json()[0]["facts"][
        "groups"
    ] == ["security"]
    elsewhere = {**env, "COUNTERSIGN_URL": shared.issuer}
    assert "countersign login" in run("whoami", env=elsewhere, status=2).stderr
    as_admin = {**env, "COUNTERSIGN_URL": url, "COUNTERSIGN_TOKEN": shared.server.api("admin").token}
    assert run("whoami", "--json", env=as_admin).json()["person"] == "admin"

    assert shared.run_login("00u1", home).status == 0
    copy = Api(url, json.loads((home / "sign-in.json").read_text())["token"])
    assert roles(copy) == ["investigator"]
    run("logout", env=env)
    assert copy.request("GET", "/v1/me").status == 401
    assert "countersign login" in run("whoami", env=env, status=2).stderr
    for secret in (shared.secret, str(copy.token)):
        assert secret not in shared.server.output() and secret.encode() not in shared.server.dump()


def test_a_code_waits_for_its_person_and_serves_once(shared):
    shared.account("lee")
    begun = shared.anyone.post("/v1/sign-ins", {"tenant": "acme"})

    def poll(ticket=begun["id"]):
        return shared.anyone.request("POST", "/v1/sign-ins/finish", {"id": ticket}).status

    assert poll() == 202
    assert Api(shared.anyone.url, begun["id"]).request("GET", "/v1/me").status == 401
    assert poll(shared.server.api("admin").token) == 401
    shared.confirm(begun["url"], "lee")
    assert [poll(), poll()] == [200, 401]


def test_bad_id_tokens_are_refused(shared):
    shared.account("kim")
    now, foreign = int(time.time()), rsa.generate_private_key(65537, 2048)

    def outcome(key=shared.key, algorithm="RS256", without=None, **changes):
        claims = {name: it for name, it in {**shared.claims("kim"), **changes}.items() if name != without}
        shared.answer_with(jwt.encode(claims, key, algorithm, {"kid": shared.key_id}))
        answer = shared.attempt("kim")
        shared.answer_with(None)
        assert answer.status in (200, 401), answer
        return answer.body.get("detail", "accepted")

    assert outcome() == outcome(aud=["elsewhere", CLIENT_ID]) == "accepted"
    assert "expired" in outcome(exp=now - 120)
    assert "expired" in outcome(without="exp")
    assert "not valid yet" in outcome(nbf=now + 600)
    assert "not signed with" in outcome(key=None, algorithm="none")
    assert "not signed with" in outcome(key=shared.secret, algorithm="HS256")
    assert "not signed by" in outcome(key=foreign)
    assert "another client" in outcome(aud="elsewhere")
    assert "another client" in outcome(without="aud")
    assert "another client" in outcome(aud=["elsewhere", CLIENT_ID], azp="elsewhere")
    assert "another issuer" in outcome(iss=f"{shared.issuer}/other")
    assert "someone else" in outcome(sub="dana")


def test_roles_follow_groups_and_grants(shared):
    server = shared.server
    shared.account("noor", groups=["auditors"])
    first = shared.attempt("noor").body["signed_in"]
    assert (first["roles"], "none of your groups" in first["note"]) == ([], True)
    assert Api(shared.anyone.url, first["token"]).request("GET", "/v1/actions").status == 403

    server.run("admin", "groups", "roles", "auditors", "compliance")
    noor = shared.sign_in("noor")
    assert roles(noor) == ["compliance"]
    server.run("admin", "people", "roles", "noor", "Analyst,approver")
    assert roles(noor) == ["analyst", "compliance", "approver"]
    server.run("admin", "groups", "roles", "auditors", "--none")
    assert roles(noor) == ["analyst", "approver"]
    server.run("admin", "people", "roles", "noor", "--none")
    assert noor.request("GET", "/v1/actions").status == 403

    shared.account("noor", groups=["it"])
    assert roles(shared.sign_in("noor")) == ["admin"]
    # Entra's answer for someone in more than 200 groups.
    claims = {**shared.claims("noor"), "preferred_username": "noor", "_claim_names": {"groups": "src1"}}
    shared.answer_with(jwt.encode(claims, shared.key, "RS256", {"kid": shared.key_id}))
    crowded = shared.attempt("noor").body["signed_in"]
    shared.answer_with(None)
    assert (crowded["roles"], "too many groups" in crowded["note"], roles(noor)) == ([], True, [])


def test_a_person_is_their_subject_and_not_their_name(shared):
    server = shared.server
    shared.account("s1", name="sam@example.com")
    shared.sign_in("s1")
    shared.account("s1", name="sam.married@example.com")
    assert shared.sign_in("s1").get("/v1/me")["person"] == "sam@example.com"
    for taken in ("Sam@example.com", "server", "service:siem"):
        shared.account("s2", name=taken)
        refusal = shared.attempt("s2")
        assert (refusal.status, "your subject, s2," in refusal.body["detail"]) == (403, True), taken

    # The name of someone who has only had a break-glass token brings none of that token's roles.
    shared.account("s3", name="compliance")
    assert roles(shared.sign_in("s3")) == []

    assert "another person" in server.run("admin", "people", "add", "x", "--subject", "s1", status=1).stderr
    server.run("admin", "people", "add", "Sam / 2", "--subject", "s2", "--role", "analyst")
    second = shared.sign_in("s2")
    assert roles(second) == ["analyst"]
    server.run("admin", "people", "unlink", "Sam / 2")
    assert second.request("GET", "/v1/me").status == 401


def test_login_claims_an_account_that_is_nobodys(shared, new_workstation):
    server, url = shared.server, shared.anyone.url
    workstation = new_workstation(server)
    assert workstation.agent().deploy(approve=True).ok
    [action] = workstation.actions()
    host, account = action["actor"]["host_id"], action["actor"]["local_account"]
    for login in ("ana", "bo"):
        shared.account(login, groups=["staff"])
    ana, bo = shared.sign_in("ana"), shared.sign_in("bo")
    unvouched = {"host": host, "account": account, "signature": "00" * 64}
    assert bo.request("POST", "/v1/me/accounts", unvouched).status == 403
    assert server.run("admin", "hosts", "accounts", host, "--json").json() == [{"id": account}]

    def seen():
        return [len(api.items("/v1/actions")) for api in (ana, bo)]

    assert seen() == [0, 0]
    assert "is yours" in shared.run_login("ana", workstation.home, url).stderr
    assert "another person's" in shared.run_login("bo", workstation.home, url).stderr
    assert seen() == [1, 0]
    server.run("admin", "hosts", "map", host, account, "--person", "bo")
    assert seen() == [1, 0]
    server.run("admin", "hosts", "map", host, account, "--person", "bo", "--correction")
    assert seen() == [0, 1]
    server.run("admin", "hosts", "map", host, account, "--nobody", "--correction")
    assert seen() == [0, 0]


def test_someone_named_before_their_first_sign_in_sees_their_own_records_with_no_role(
    shared, new_workstation
):
    server = shared.server
    server.run("admin", "people", "add", "kai", "--role", "investigator")
    mine, other = new_workstation(server, owner="kai"), new_workstation(server, owner="lou")
    for workstation in (mine, other):
        work(workstation, "ls")
        workstation.wait_until_shipped()
    shared.account("s-kai", name="Kai")
    for workstation in (mine, other):
        done = shared.run_login("s-kai", workstation.home, shared.anyone.url)
        # The provider does not vouch for names, so the name brings no role with it.
        assert ("as kai" in done.stdout, "grant them again" in done.stderr) == (True, workstation is mine)
    assert mine.run("actions", "--mine", "--json").json() == mine.actions()
    assert mine.run("actions", "--mine", "--person", "lou", "--json").json() == []
    mine.run("actions", status=1)
    assert "does not map to you" in other.run("actions", "--mine", status=1).stderr


def test_a_leavers_shared_hosts_are_listed_and_revoked_when_asked(shared, new_workstation):
    server, workstation = shared.server, new_workstation(shared.server)
    server.run("admin", "people", "add", "pat")
    server.run("admin", "hosts", "map", workstation.name, "pat", "--person", "pat")
    told = server.run("admin", "people", "disable", "pat").stderr
    assert (workstation.name in told, "--revoke-hosts" in told, workstation.host()["state"]) == (
        True,
        True,
        "active",
    )
    server.run("admin", "people", "disable", "pat", "--revoke-hosts")
    assert workstation.host()["state"] == "revoked"


def test_login_in_a_browser(shared, browser, tmp_path):
    shared.account("bea", groups=["security"])

    def in_browser(url, login):
        page = browser.open(url)
        page.get_by_label("Login").fill(login)
        page.get_by_role("button").click()
        page.get_by_text("You can close this page").wait_for()

    env, arguments = (
        {"COUNTERSIGN_HOME": str(tmp_path), "BROWSER": "true"},
        ("login", shared.anyone.url, "--tenant", "acme"),
    )
    assert "declined" in run_signing_in(lambda url: in_browser(url, "stranger"), env, *arguments).stderr
    assert (
        "as bea (investigator)" in run_signing_in(lambda url: in_browser(url, "bea"), env, *arguments).stdout
    )


def test_disabling_ends_a_persons_access_and_their_hosts(shared, new_workstation):
    server = shared.server
    shared.account("max", groups=["it"])
    leaver = shared.sign_in("max")
    service = Api(leaver.url, leaver.post("/v1/tokens", {"name": "mine", "roles": ["admin"]})["token"])
    theirs, other = new_workstation(server, owner="max"), new_workstation(server)
    spare = server.enrollment_token(owner="max")
    theirs.wait_until_shipped()
    assert leaver.request("POST", "/v1/people/max/disable").status == 409

    disabled = server.run("admin", "people", "disable", "max", "--reason", "left", "--json").json()
    assert ("disabled_at" in disabled, disabled["hosts"]) == (True, 0)
    assert [api.request("GET", "/v1/me").status for api in (leaver, service)] == [401, 401]
    assert "disabled" in shared.attempt("max").body["detail"]
    assert "withdrawn" in new_workstation(server, ready=False).run("enroll", spare, status=1).stderr
    assert "disabled" in server.run("admin", "hosts", "invite", "--owner", "max", status=1).stderr
    theirs.run("lock")
    theirs.wait_until_status_says("revoked")
    assert [theirs.host()["state"], other.host()["state"]] == ["revoked", "active"]
    assert server.verify()["ok"]

    server.run("admin", "people", "enable", "max")
    assert [api.request("GET", "/v1/me").status for api in (leaver, service)] == [401, 401]
    assert roles(shared.sign_in("max")) == ["admin"]


def test_keys_rotate(provider):
    provider.account("dana")
    before = provider.sign_in("dana")
    withdrawn = jwt.encode(provider.claims("dana"), provider.key, "RS256", {"kid": provider.key_id})
    fetches = provider.key_fetches()
    provider.rotate()
    provider.sign_in("dana")
    provider.sign_in("dana")
    assert provider.key_fetches() == fetches + 1
    provider.answer_with(withdrawn)
    assert "not signed by" in provider.attempt("dana").body["detail"]
    assert before.get("/v1/me")["person"] == "dana"


def test_setting_replacing_and_losing_a_provider(provider, tmp_path):
    server = provider.server

    def set_issuer(issuer, *options, status=0):
        terms = ("--issuer", issuer, "--client-id", "public", *options)
        return server.operate("tenant", "provider", "set", "acme", *terms, status=status)

    assert "https://" in set_issuer("login.invalid", status=1).stderr
    assert "another issuer" in set_issuer(f"{provider.issuer}/", status=1).stderr
    assert "404" in set_issuer(f"{provider.issuer}/realms/acme", status=1).stderr
    shown = server.operate("tenant", "provider", "show", "acme", "--json").json()
    assert (shown["client_id"], shown["redirect_uri"]) == (
        CLIENT_ID,
        f"{provider.anyone.url}/sign-in/callback",
    )
    provider.account("dana", groups=["it"])
    dana = provider.sign_in("dana")

    # The same subject at another issuer is someone else, unless names are to be believed.
    with closing(Provider(tmp_path, server)) as successor:
        successor.account("dana")
        successor.account("namesake", name="dana")
        set_issuer(successor.issuer)
        assert dana.request("GET", "/v1/me").status == 401
        assert successor.attempt("dana").status == 403
        set_issuer(successor.issuer, "--match-names")
        dana = successor.sign_in("dana")
        assert (dana.get("/v1/me")["person"], roles(dana)) == ("dana", [])
        assert successor.attempt("namesake").status == 403

    assert provider.anyone.request("POST", "/v1/sign-ins", {"tenant": "acme"}).status == 503
    break_glass = ("tenant", "token", "acme", "--person", "oncall", "--role", "admin")
    assert "reason" in server.operate(*break_glass, status=1).stderr
    oncall = Api(dana.url, server.operate(*break_glass, "--reason", "provider down").stdout.strip())
    [recorded] = oncall.items("/v1/history", kind="break_glass")
    assert (recorded["reason"], recorded["facts"]["person"]) == ("provider down", "oncall")
    server.operate("tenant", "provider", "remove", "acme")
    assert dana.request("GET", "/v1/me").status == 401
    assert "secret" not in json.dumps(oncall.items("/v1/history", kind="provider_set"))
