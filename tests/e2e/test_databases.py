"""The drills of docs/database.md, on the system's PostgreSQL and on the newest."""

import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest

from faults.relay import Relay
from harness.deployment import Deployment
from harness.drill import acknowledged, assert_in_the_log, steady_work
from harness.ports import free_port
from harness.postgres import ACCOUNT, OWNER, Postgres, hand_over, system_binaries
from harness.process import REPOSITORY, eventually, run
from harness.server import Api
from harness.tls import private_ca
from harness.tools import TOOLS, haproxy, missing, output_of, serving, tool
from harness.whole_life import NO_WAITING, live_a_whole_life

pytestmark = pytest.mark.drill

SERVER_ROLE = "countersign_server"


@pytest.fixture(scope="session")
def reachable():
    """pytest's own folders are closed to PostgreSQL's account."""
    with tempfile.TemporaryDirectory(prefix="databases-") as folder:
        Path(folder).chmod(0o711)
        yield Path(folder)


@pytest.fixture(scope="session", params=["system", "newest"])
def binaries(request, reachable):
    if request.param == "system":
        return system_binaries()
    if not (TOOLS / "postgresql/bin").exists():
        missing("the newest PostgreSQL")
    # A plain copy would still read its data files from the checkout, which may be closed too.
    clone = reachable / "newest"
    output_of(
        tool("micromamba"), "create", "--yes", "--offline", "--clone", TOOLS / "postgresql", "--prefix", clone
    )
    return clone / "bin"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_postgres(reachable, binaries, tmp_path, cleanup):
    def make(primary=None):
        folder = Path(tempfile.mkdtemp(dir=reachable))
        postgres = Postgres(folder, tmp_path / f"{folder.name}.log", binaries, primary)
        cleanup.callback(lambda: print(postgres.output()[-3000:]))
        return cleanup.enter_context(closing(postgres))

    return make


def create_roles(postgres):
    """The manual's recipe, run by a managed service's master user, who is no superuser."""
    with postgres.connect() as database:
        database.execute(f"CREATE ROLE master LOGIN CREATEROLE CREATEDB PASSWORD '{postgres.password}'")
    recipe = (REPOSITORY / "docs/database.md").read_text().split("```sql\n")[1].split("```")[0]
    with psycopg.connect(
        postgres.url(postgres.port, "master"), dbname="postgres", sslmode="prefer", autocommit=True
    ) as database:
        for statement in recipe.replace("…", postgres.password).splitlines():
            database.execute(statement)


def url(postgres, role, port, host="127.0.0.1", query="sslmode=disable"):
    return f"postgres://{role}:{postgres.password}@{host}:{port}/{OWNER}?{query}"


def test_over_tls_as_a_role_that_owns_nothing(new_postgres, tmp_path, cleanup, new_workstation):
    postgres = new_postgres()
    (ca, _), folder = private_ca(tmp_path, "localhost"), postgres.data.parent
    certificate = Path(shutil.copy(tmp_path / "server.pem", folder))
    hand_over(certificate)
    postgres.settings |= {"ssl": "on", "ssl_cert_file": str(certificate), "ssl_key_file": str(certificate)}
    (postgres.data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    postgres.up()
    create_roles(postgres)

    verified = f"sslmode=verify-full&sslrootcert={ca}"
    deployment = Deployment(tmp_path, url(postgres, SERVER_ROLE, postgres.port, "localhost", verified))
    cleanup.callback(deployment.close)
    deployment.owner_url = url(postgres, OWNER, postgres.port, "localhost", verified)
    deployment.env |= NO_WAITING
    server = deployment.start()
    (tmp_path / "stranger").mkdir()
    stranger, _ = private_ca(tmp_path / "stranger", "localhost")
    as_in_the_chart = {"PGSSLMODE": "verify-full", "PGSSLROOTCERT": str(stranger)}
    for host, query, env, cause in (
        ("127.0.0.1", verified, {}, "certificate"),
        ("localhost", "sslmode=verify-full", {}, "certificate"),
        ("localhost", f"sslmode=require&sslrootcert={stranger}", {}, "certificate"),
        ("localhost", f"sslrootcert={stranger}", {}, "certificate"),
        ("localhost", "sslmode=require", as_in_the_chart, "certificate"),
        ("localhost", "sslmode=disable", as_in_the_chart, "turns TLS off"),
        ("localhost", "sslMode=verify-full", {}, "unknown parameter `sslMode`"),
    ):
        other = {**env, "COUNTERSIGN__DATABASE_URL": url(postgres, SERVER_ROLE, postgres.port, host, query)}
        refusal = run("tenant", "list", "--config", server.config_file, env=other, status=1).stderr
        assert "`database_url`" in refusal and cause in refusal and postgres.password not in refusal
    live_a_whole_life(server, new_workstation)

    with psycopg.connect(deployment.database_url, autocommit=True) as database:
        database.execute("set countersign.tenant = 1")
        for statement in (
            "select from attempts",
            "set role countersign_service; alter table attempts disable row level security",
            "set role countersign_service; update runs set heads = ''",
            "set role countersign_service; truncate runs",
            f"set role {OWNER}",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                database.execute(statement)


def test_through_pgbouncer_in_transaction_mode(new_postgres, tmp_path, cleanup, new_workstation):
    postgres, port = new_postgres(), free_port()
    postgres.up()
    create_roles(postgres)
    users, config = postgres.data.with_name("users.txt"), postgres.data.with_name("pgbouncer.ini")
    users.write_text("".join(f'"{role}" "{postgres.password}"\n' for role in (OWNER, SERVER_ROLE)))
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = {users}\npool_mode = transaction\n"
        # So that a client's transactions seldom get the same connection twice.
        "server_round_robin = 1\nmin_pool_size = 5\n"
    )
    hand_over(users, config)
    cleanup.enter_context(
        serving([tool("pgbouncer"), config], port, tmp_path / "pgbouncer.log", account=ACCOUNT)
    )

    deployment = cleanup.enter_context(closing(Deployment(tmp_path, url(postgres, SERVER_ROLE, port))))
    deployment.owner_url = url(postgres, OWNER, port)
    deployment.env |= {**NO_WAITING, "COUNTERSIGN__PREPARED_STATEMENTS": "false"}
    servers = deployment.start_pair()
    live_a_whole_life(servers[0], new_workstation)
    assert not [line for it in servers for line in it.output().splitlines() if "SQLSTATE" in line]


def test_failover_to_a_synchronous_standby(new_postgres, tmp_path, cleanup, new_workstation):
    primary, port = new_postgres(), free_port()
    primary.settings["wal_keep_size"] = "256MB"
    primary.up()
    create_roles(primary)
    standby = new_postgres(primary)
    standby.up()
    with primary.connect() as database:
        database.execute("alter system set synchronous_standby_names = '*'")
        database.execute("select pg_reload_conf()")
    eventually(database_has(primary, "pg_stat_replication where sync_state = 'sync'"), "the standby")
    backend = [
        "default-server check inter 200 fall 1 on-marked-down shutdown-sessions",
        f"server primary 127.0.0.1:{primary.port}",
        f"server standby 127.0.0.1:{standby.port} backup",
    ]
    cleanup.enter_context(haproxy(tmp_path, port, *backend))
    deployment = cleanup.enter_context(closing(Deployment(tmp_path, url(primary, SERVER_ROLE, port))))
    deployment.owner_url = url(primary, OWNER, port)
    servers = deployment.start_pair()
    workstations = [new_workstation(server) for server in servers]
    hosts = [it.host()["id"] for it in workstations]

    with steady_work(*workstations) as work:
        signed = [it.api("admin").get("/v1/checkpoint") for it in servers]
        # The hardest moment: the primary has commits that the standby will never get.
        standby.close()
        eventually(database_has(primary, "pg_stat_activity where wait_event = 'SyncRep'"), "a commit to wait")
        primary.kill()
        standby.up()
        for workstation, host in zip(workstations, hosts, strict=True):
            # Nothing can be resent to a standby, so it must have them already.
            kept = f"chains where id = '{host}' and sequence >= {acknowledged(workstation)}"
            eventually(database_has(standby, kept), "the standby to show what was acknowledged")
        with standby.connect() as database:
            assert database.execute("select pg_promote()").fetchone() == (True,)
        work.goes_on()
        signed += [it.api("admin").get("/v1/checkpoint") for it in servers]
    assert_in_the_log(servers[0], signed)
    for workstation in workstations:
        with workstation.journal() as journal:
            assert journal.execute("select disputed from state").fetchall() == [(None,)]


def test_a_failover_that_leaves_the_old_primary_up_and_read_only(new_postgres, tmp_path, cleanup):
    old = new_postgres()
    old.up()
    create_roles(old)
    relay = cleanup.enter_context(closing(Relay(old.port)))
    deployment = cleanup.enter_context(closing(Deployment(tmp_path, url(old, SERVER_ROLE, relay.port))))
    deployment.owner_url = url(old, OWNER, relay.port)
    server = deployment.start()
    with old.connect() as database:
        database.execute("alter system set default_transaction_read_only = on")
        database.execute("select pg_reload_conf()")
    eventually(lambda: Api(server.url, None).request("GET", "/readyz").status == 503, "it to be unready")

    new = new_postgres(old)
    (new.data / "postgresql.auto.conf").write_text("")
    (new.data / "standby.signal").unlink()
    new.up()
    relay.target_port = new.port
    eventually(lambda: Api(server.url, None).request("GET", "/readyz").status == 200, "it to be ready")
    for _ in range(20):
        server.enrollment_token()
    assert server.verify()["ok"]


def database_has(postgres, rows):
    def look():
        with postgres.connect(OWNER) as database:
            return database.execute(f"select from {rows}").fetchone() is not None

    return look
