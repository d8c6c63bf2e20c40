"""A real OpenID provider, `oidc-provider` from npm, and the people who sign in through it."""

import json
import re
import secrets
import socket
import subprocess
import time
from collections.abc import Callable
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import process
from harness.ports import free_port
from harness.process import PATIENCE_SECONDS, REPOSITORY, Finished, eventually
from harness.server import Answer, Api, Server

CLIENT_ID = "countersign"
GROUPS = {"security": "investigator", "it": "admin", "staff": "operator"}


def run_signing_in(visit: Callable[[str], object], env: dict[str, str], *arguments: str) -> Finished:
    """Runs a command that prints an address to sign in at. `visit` does the person's part there."""
    with subprocess.Popen(
        [process.BINARY, *arguments],
        env=process.environment({**env, "COUNTERSIGN_LOG": "warn"}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as running:
        try:
            assert running.stderr
            prompt = running.stderr.readline()
            assert prompt.startswith("Open "), prompt
            visit(prompt.split()[1])
            stdout, stderr = running.communicate(timeout=PATIENCE_SECONDS)
        finally:
            running.kill()
    return Finished(running.returncode, stdout, stderr)


class Provider:
    """It knows `server` as a client with a secret, and has a public client too, named `public`."""

    def __init__(self, folder: Path, server: Server, tenant: str = "acme") -> None:
        self.server = server
        self.tenant = tenant
        self.port = free_port()
        self.issuer = f"http://127.0.0.1:{self.port}"
        # Basic authentication must encode these signs.
        self.secret = f"{secrets.token_hex(16)}+/%:"
        self.log = folder / f"provider-{self.port}.log"
        self.orders_file = folder / f"provider-{self.port}.json"
        self.anyone = Api(server.api("admin").url, None)
        client = {
            "redirect_uris": [f"{self.anyone.url}/sign-in/callback"],
            "grant_types": ["authorization_code", "urn:ietf:params:oauth:grant-type:device_code"],
        }
        clients = [
            {**client, "client_id": CLIENT_ID, "client_secret": self.secret},
            {**client, "client_id": "public", "token_endpoint_auth_method": "none"},
        ]
        self.orders: dict[str, Any] = {"clients": clients, "accounts": {}}
        self.process: subprocess.Popen[bytes] | None = None
        self.rotate()

    def register(self, *options: str, status: int = 0) -> Finished:
        """Makes it the tenant's provider."""
        groups = [f"--group={group}={role}" for group, role in GROUPS.items()]
        client = ["--issuer", self.issuer, "--client-id", CLIENT_ID, "--secret-stdin", "--scope", "groups"]
        arguments = ["tenant", "provider", "set", self.tenant, *client, *groups, *options]
        return self.server.operate(*arguments, stdin=f"{self.secret}\n", status=status)

    def account(self, login: str, *, name: str | None = None, groups: list[str] | None = None) -> None:
        """Makes or replaces an account, whose subject is `login`."""
        self.orders["accounts"][login] = {"preferred_username": name or login, "groups": groups or []}
        self._write_orders()

    def rotate(self) -> None:
        """Starts again with a new key, and without the old one."""
        self.close()
        self.key, self.key_id = rsa.generate_private_key(65537, 2048), secrets.token_hex(4)
        key = {**jwt.algorithms.RSAAlgorithm.to_jwk(self.key, True), "kid": self.key_id}
        del key["key_ops"]
        self.orders["keys"] = [key]
        self._write_orders()
        command = ["node", f"{REPOSITORY}/tests/node/oidc_provider.js", str(self.port), str(self.orders_file)]
        with self.log.open("ab") as log:
            started = self.process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(lambda: started.poll() is not None or self._listens(), "the provider to start")
        assert started.poll() is None, self.log.read_text()

    def answer_with(self, id_token: str | None) -> None:
        """Has it send this in place of each ID token that it makes."""
        self.orders["id_token"] = id_token
        self._write_orders()

    def claims(self, login: str) -> dict[str, Any]:
        """Those of a good ID token."""
        return {"iss": self.issuer, "aud": CLIENT_ID, "sub": login, "exp": int(time.time()) + 600}

    def key_fetches(self) -> int:
        return self.log.read_text().count("served keys")

    def confirm(self, url: str, login: str) -> None:
        """What a person does in a browser with the address that `login` prints. A stranger is declined."""
        browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
        form = None
        for _ in ("code", "confirmation", "login", "result"):
            with browser.open(url, form, PATIENCE_SECONDS) as response:
                page, url = response.read().decode(), response.url
            url = urljoin(url, "".join(re.findall(r'action="([^"]+)"', page)))
            fields = dict(re.findall(r'name="(\w+)" value="([^"]*)"', page))
            form = urlencode(fields or {"login": login}).encode()

    def attempt(self, login: str) -> Answer:
        """A whole device flow, by the API."""
        begun = self.anyone.post("/v1/sign-ins", {"tenant": self.tenant})
        self.confirm(begun["url"], login)
        return self.anyone.request("POST", "/v1/sign-ins/finish", {"id": begun["id"]})

    def sign_in(self, login: str) -> Api:
        answer = self.attempt(login)
        assert answer.status == 200, answer
        return Api(self.anyone.url, answer.body["signed_in"]["token"])

    def run_login(self, login: str, home: Path, *arguments: str) -> Finished:
        """`countersign login`, with the person's part."""
        return self.run_signing_in(login, {"COUNTERSIGN_HOME": str(home)}, "login", *arguments)

    def run_signing_in(self, login: str, env: dict[str, str], *arguments: str) -> Finished:
        return run_signing_in(lambda url: self.confirm(url, login), env, *arguments)

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def _write_orders(self) -> None:
        self.orders_file.write_text(json.dumps(self.orders))

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
