"""What the server and an offline verifier say of a tenant's log."""

from typing import Any

from harness import process
from harness.process import Finished
from harness.server import Server


def verify_bundle(server: Server, *options: str, tenant: str = "acme") -> Finished:
    bundle = server.dir / f"{tenant}.bundle"
    bundle.unlink(missing_ok=True)
    server.run("compliance", "export", "--out", bundle, tenant=tenant)
    return process.run("verify", bundle, "--trust", server.trust_file(tenant), *options)


def clean_reports(server: Server, tenant: str = "acme") -> list[Any]:
    """The server's own report and a fresh bundle's, neither with any problem."""
    reports = [server.verify(tenant), verify_bundle(server, "--json", tenant=tenant).json()]
    assert [(it["ok"], it["problems"]) for it in reports] == [(True, [])] * 2
    return reports


def findings(server: Server, tenant: str = "acme", **query: object) -> list[str]:
    return [it["kind"] for it in server.api("admin", tenant).items("/v1/findings", **query)]


def mismatch_finding(server: Server) -> Any:
    """Edits every host's name behind the server's back, until a verification has found that."""
    with server.database() as database:
        database.execute("update hosts set name = name || '!'")
        assert not server.verify()["ok"]
        database.execute("update hosts set name = rtrim(name, '!')")
    [finding] = server.api("admin").items("/v1/findings", kind="index_mismatch")
    return finding
