"""A mistake in the server's file is named before anything is opened."""

import socket

import pytest

from harness.ports import free_port
from harness.process import REPOSITORY, run

CONFIG = """database_url = "postgres://owner@127.0.0.1:PORT/countersign"
root_key_file = "root.key"
mirror = "mirror"

[api]
listen = "127.0.0.1:8080"

[ingest]
listen = "127.0.0.1:8443"
address = "ingest.example.com:8443"
"""


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("database_url", "```toml\ndatabase_url", "line 1 is a Markdown fence"),
        ("mirror = ", "mirror =\xa0", "line 3 has a no-break"),
        ('"root.key"', "“root.key”", "line 2 has curly quotes"),
        ('"mirror"', '""', "`mirror` is empty"),
        ('"mirror"', '"mirror "', "`mirror` is empty, or has a space"),
        ('"root.key"', '""', "`root_key_file` is empty"),
        (".com:", ".com\xa0:", "HOST:PORT"),
        (".com:8443", ".com:8443:8443", "HOST:PORT"),
        (".com:8443", ".com:0", "HOST:PORT"),
        ("127.0.0.1:8080", "8080", "`api.listen`: invalid socket address"),
        ("[api]", "[api]\nrequests_per_second = 'hunter2'", "`api.requests_per_second`: expected a nonzero"),
        ("[ingest]", "[ingest]\nadress = 'a:1'", "`ingest.adress`: unknown field"),
        ('listen = "127.0.0.1:8080"', "", "`api`: missing field `listen`"),
        ("[api]", "[retention]\nshortest = 'soon'\n[api]", "`retention.shortest`: "),
        ('root_key_file = "root.key"', "", "`root_key_file` or `vault`"),
        ("[api]", "[vault]\nurl = 'http://vault.test'\nkey = 'k'\ntoken_file = 't'\n[api]", "`vault.url`"),
    ],
)
def test_a_mistake_is_named(tmp_path, right, wrong, cause):
    file = tmp_path / "server.toml"
    file.write_text(CONFIG.replace("PORT", str(free_port())).replace(right, wrong))
    refusal = run("server", "--config", file, status=2).stderr
    assert cause in refusal and "hunter2" not in refusal


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("API__LISTEN", "hunter2", "`api.listen`, which COUNTERSIGN__API__LISTEN sets"),
        ("PREPARED_STATEMENTS", "hunter2", "COUNTERSIGN__PREPARED_STATEMENTS sets: expected a boolean"),
        ("DATABSE_URL", "hunter2", "COUNTERSIGN__DATABSE_URL sets: unknown field"),
        ("APY__LISTEN", "hunter2", "COUNTERSIGN__APY__LISTEN sets: unknown field"),
        ("MIRROR__PATH", "hunter2", "COUNTERSIGN__MIRROR__PATH fits no key"),
        ("WITNESSES", "[{url = 'https://w.test', key = 'hunter2'}]", "`witnesses[0].key`, which"),
    ],
)
def test_a_mistake_in_a_variable_is_named(tmp_path, name, value, cause):
    file = tmp_path / "server.toml"
    file.write_text(CONFIG.replace("PORT", str(free_port())))
    refusal = run("server", "--config", file, env={f"COUNTERSIGN__{name}": value}, status=2).stderr
    assert cause in refusal and "hunter2" not in refusal


def test_no_port_is_bound_before_all_that_the_file_names_has_opened(deployment):
    server = deployment.replica()
    server.operate("migrate")
    with socket.create_server(("127.0.0.1", server.api_port)):
        assert "`api.listen`" in server.operate("server", status=1).stderr
        for key, value in (
            ("root_key_file", "absent.key"),
            ("mirror", "ftp://mirror"),
            ("database_url", f"postgres://127.0.0.1:{free_port()}/none"),
        ):
            wrong = {f"COUNTERSIGN__{key.upper()}": value}
            assert f"`{key}`" in run(*server.arguments, env=wrong, status=1).stderr


def test_the_example_is_valid(deployment):
    elsewhere = {"COUNTERSIGN__DATABASE_URL": deployment.database_url}
    assert (
        "up to date" in run("migrate", "--config", REPOSITORY / "examples/server.toml", env=elsewhere).stdout
    )
