"""Stands in for a provider that cannot be run here, with the habits that its documentation describes."""

import json
import secrets
import time
from base64 import urlsafe_b64encode
from dataclasses import dataclass
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

BASIC_SCOPES = ["openid", "profile", "email"]


@dataclass
class Habits:
    path: str
    # Each claim, under the scope that brings it.
    claims: dict[str, dict[str, object]]
    names_algorithm: bool = True
    device_address: str = "verification_uri"
    # Google's client for the web is of another type than the one for devices.
    has_device_flow: bool = True
    needs_pkce_for_devices: bool = False


class StandIn(ThreadingHTTPServer):
    def __init__(self, habits: Habits) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.habits, self.key = habits, rsa.generate_private_key(65537, 2048)
        self.issuer = f"http://127.0.0.1:{self.server_port}{habits.path}"
        self.requests: dict[str, dict[str, str]] = {}
        Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, endpoint: str, form: dict[str, str]) -> dict[str, Any]:
        habits = self.habits
        if endpoint == "openid-configuration":
            endpoints = {
                f"{it}_endpoint": f"{self.issuer}/{it}"
                for it in ("authorization", "token", "device_authorization")
            }
            return {
                "issuer": self.issuer,
                "jwks_uri": f"{self.issuer}/keys",
                "code_challenge_methods_supported": ["S256"],
                **endpoints,
            }
        if endpoint == "keys":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), True)
            return {"keys": [{**key, "kid": "1", **({"alg": "RS256"} if habits.names_algorithm else {})}]}
        if endpoint == "token":
            return self.tokens(self.requests.pop(form.get("code") or form["device_code"]), form)
        if unknown := set(form["scope"].split()) - {*BASIC_SCOPES, *habits.claims}:
            return {
                "error": "invalid_scope",
                "error_description": f"No scope {unknown.pop()}.\r\nTrace ID: 1",
            }
        code = secrets.token_hex(8)
        self.requests[code] = form
        if endpoint == "authorization":
            return {"code": code}
        if not habits.has_device_flow:
            return {"error": "invalid_client", "error_description": "Invalid client type."}
        if habits.needs_pkce_for_devices and "code_challenge" not in form:
            return {"error": "invalid_request"}
        return {
            "device_code": code,
            "user_code": "A",
            habits.device_address: f"{self.issuer}/keys",
            "expires_in": 60,
            "interval": 1,
        }

    def tokens(self, request: dict[str, str], form: dict[str, str]) -> dict[str, Any]:
        challenge = (
            urlsafe_b64encode(sha256(form.get("code_verifier", "").encode()).digest()).decode().rstrip("=")
        )
        if request.get("code_challenge", challenge) != challenge:
            return {"error": "invalid_grant"}
        claims: dict[str, Any] = {
            "iss": self.issuer,
            "aud": "CLIENT_ID",
            "sub": "1",
            "exp": int(time.time()) + 600,
        }
        claims |= {name: value for name, value in request.items() if name == "nonce"}
        for scope in request["scope"].split():
            claims |= self.habits.claims.get(scope, {})
        return {"id_token": jwt.encode(claims, self.key, "RS256", {"kid": "1"})}

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        form = dict(
            parse_qsl(url.query or self.rfile.read(int(self.headers.get("content-length", 0))).decode())
        )
        answer = self.server.answer(url.path.split("/")[-1], form)
        self.send_response(303 if "state" in form else 400 if "error" in answer else 200)
        if "state" in form:
            self.send_header(
                "location", f"{form['redirect_uri']}?{urlencode({**answer, 'state': form['state']})}"
            )
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass
