"""The recipes of docs/providers.md, each against a stand-in for its provider."""

import re
import shlex
from contextlib import closing
from dataclasses import replace
from urllib.request import ProxyHandler, build_opener

import pytest

from harness.process import REPOSITORY, run
from harness.provider import run_signing_in
from harness.provider_stand_in import Habits, StandIn

NAME = "dana@example.com"
PROVIDERS = {
    "Google": Habits("", {"email": {"email": NAME, "email_verified": True}}, has_device_flow=False),
    "Entra": Habits(
        "/1/v2.0",
        {"profile": {"preferred_username": NAME}, "openid": {"roles": ["it"]}},
        names_algorithm=False,
    ),
    "Okta": Habits("", {"profile": {"preferred_username": NAME}, "groups": {"groups": ["Everyone", "it"]}}),
    "Keycloak": Habits(
        "/realms/acme",
        {"profile": {"preferred_username": NAME}, "openid": {"groups": ["it"]}},
        needs_pkce_for_devices=True,
    ),
}


def follow_recipe(server, name, stand_in, *more):
    section = (REPOSITORY / "docs/providers.md").read_text().split(f"## {name}")[1]
    line = section.split("```sh\ncountersign ")[1].split("--config")[0].replace("\\\n", "")
    server.operate(*shlex.split(re.sub(r"https://\S+", stand_in.issuer, line)), *more, stdin="secret\n")


def visit(url):
    """As a browser would, for a person whom the provider knows already."""
    with build_opener(ProxyHandler({})).open(url) as page:
        if next_page := page.headers["refresh"]:
            visit(next_page.partition("url=")[2])


def log_in(server, home, flow):
    arguments = ("login", server.api("admin").url, "--tenant", "acme", flow, "--json")
    return run_signing_in(visit, {"COUNTERSIGN_HOME": str(home)}, *arguments)


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_recipe_signs_an_administrator_in(own_server, tmp_path, name):
    with closing(StandIn(PROVIDERS[name])) as stand_in:
        follow_recipe(own_server, name, stand_in)
        if name == "Google":
            own_server.run("admin", "people", "add", NAME, "--role", "admin")
            login = ("login", own_server.api("admin").url, "--tenant", "acme", "--device")
            assert (
                "Invalid client type."
                in run(*login, env={"COUNTERSIGN_HOME": str(tmp_path)}, status=1).stderr
            )
            stand_in.habits = replace(
                stand_in.habits, has_device_flow=True, device_address="verification_url"
            )
        for flow in ("--browser", "--device"):
            me = log_in(own_server, tmp_path, flow).json()
            assert (me["person"], me["roles"]) == (NAME, ["admin"])


def test_the_providers_own_words_say_what_is_wrong(own_server, tmp_path):
    with closing(StandIn(PROVIDERS["Entra"])) as stand_in:
        follow_recipe(own_server, "Entra", stand_in, "--scope", "groups")
        refusal = log_in(own_server, tmp_path, "--browser")
    assert (refusal.status, refusal.stderr.endswith("It says: No scope groups.\n")) == (1, True)
