"""A token counts only if the tenant's key signed it, in the one algorithm, for this audience, and in time."""

import time

import jwt
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.server import Api

pytestmark = pytest.mark.filterwarnings("ignore:The HMAC key")


def unwrap(key, purpose, wrapped):
    return AESGCM(key).decrypt(wrapped[:12], wrapped[12:], purpose.encode())


def token_key(server, tenant):
    """As docs/keys.md says that it is stored."""
    with server.database() as database:
        [(wrapped_key,)] = database.execute("select wrapped_key from keyring")
        [(tenant_id, seeds)] = database.execute(
            "select id, wrapped_keys from tenants where name = %s", [tenant]
        )
    root = bytes.fromhex((server.dir / "root.key").read_text())
    wrapping = unwrap(root, "wrapping key", bytes.fromhex(wrapped_key.split(":")[-1]))
    return unwrap(wrapping, f"tenant {tenant_id}", seeds[5:])[96:128]


def test_expired_unsigned_and_misdirected_tokens_are_refused(server):
    genuine = server.api("analyst").token
    header = {"kid": jwt.get_unverified_header(genuine)["kid"]}
    claims = jwt.decode(genuine, options={"verify_signature": False})
    acme = token_key(server, "acme")

    def status(key=acme, algorithm="HS256", without=None, **changes):
        changed = {name: value for name, value in {**claims, **changes}.items() if name != without}
        token = jwt.encode(changed, key, algorithm, header)
        return Api(server.description["url"], token).request("GET", "/v1/actions").status

    assert status() == 200
    assert status(exp=int(time.time()) - 1) == 401
    assert status(without="exp") == 401
    assert status(key=None, algorithm="none") == 401
    assert status(aud="elsewhere") == 401
    assert status(without="aud") == 401
    assert status(algorithm="HS512") == 401
    assert status(key=token_key(server, "globex")) == 401
