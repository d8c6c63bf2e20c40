"""A Citus cluster that someone else runs: COUNTERSIGN_CITUS_URL names its coordinator, as a superuser."""

import os
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import psycopg
import pytest

from harness.deployment import Deployment
from harness.drill import steady_work
from harness.evidence import assert_each_record_arrived_once
from harness.first_release import DUMP
from harness.process import REPOSITORY, eventually
from harness.reports import clean_reports, findings
from harness.rules import FORCED_PUSH, alerts, ask_hook, force_push, publish, work
from harness.whole_life import NO_WAITING, live_a_whole_life

URL = os.environ.get("COUNTERSIGN_CITUS_URL", "")
pytestmark = [
    pytest.mark.drill,
    pytest.mark.skipif(
        not URL, reason="Citus was NOT tested: set COUNTERSIGN_CITUS_URL to a coordinator with two workers"
    ),
]
SHARD = "get_shard_id_for_distribution_column('logs', (select number from tenants where name = %s))"


@pytest.fixture
def only_user():
    """Roles belong to the whole cluster, and two databases that send them to the workers at once collide."""
    with psycopg.connect(URL, autocommit=True) as database:
        database.execute("select pg_advisory_lock(hashtext('countersign tests'))")
        yield


@pytest.fixture
def cluster(only_user, tmp_path):
    """A deployment in a new database on every node."""
    with new_database() as url, closing(Deployment(tmp_path, url)) as deployment:
        deployment.env |= NO_WAITING
        yield deployment


@contextmanager
def new_database():
    name = f"countersign_{secrets.token_hex(4)}"
    with psycopg.connect(URL) as database:
        coordinator = (database.info.host, database.info.port)
        workers = database.execute("select * from citus_get_active_worker_nodes()").fetchall()
    assert len(workers) >= 2, "the coordinator needs two workers"

    def everywhere(statement, **where):
        for host, port in (coordinator, *workers):
            with psycopg.connect(URL, host=host, port=port, autocommit=True, **where) as node:
                node.execute(statement)

    everywhere(f"create database {name}")
    everywhere("create extension citus", dbname=name)
    url = urlsplit(URL)._replace(path=name).geturl()
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("select citus_set_coordinator_host(%s, %s)", coordinator)
        for worker in workers:
            database.execute("select citus_add_node(%s, %s::integer)", worker)
        database.execute(f"alter database {name} set citus.shard_count = 4")
    yield url
    everywhere(f"drop database {name} with (force)")


def undistributed(database):
    return database.execute(
        "select table_name::text from information_schema.columns where table_schema = 'public'"
        " and column_name = 'tenant' except select table_name::text from citus_tables"
    ).fetchall()


def node_of(database, tenant):
    placed = f"select nodeid from pg_dist_placement join pg_dist_node using (groupid) where shardid = {SHARD}"
    return database.execute(placed, [tenant]).fetchone()[0]


def move(database, tenant, mode="auto"):
    source = node_of(database, tenant)
    other = "select nodeid from pg_dist_node where groupid > 0 and nodeid <> %s limit 1"
    [(target,)] = database.execute(other, [source])
    [(shard,)] = database.execute(f"select {SHARD}", [tenant])
    statement = "select citus_move_shard_placement(%s::bigint, %s::integer, %s::integer, %s)"
    database.execute(statement, [shard, source, target, mode])
    assert node_of(database, tenant) == target


def worker_of(database, tenant):
    address = "select nodename, nodeport from pg_dist_node where nodeid = %s"
    [(host, port)] = database.execute(address, [node_of(database, tenant)])
    return psycopg.connect(URL, host=host, port=port, dbname=database.info.dbname, autocommit=True)


def wait_until_it_blocks_someone(holder):
    blocked = "select from pg_locks where not granted and pg_backend_pid() = any(pg_blocking_pids(pid))"
    eventually(lambda: holder.execute(blocked).rowcount, "the server to wait for a lock")


def test_ingest_queries_isolation_retention_and_verification(cluster, new_workstation):
    server = cluster.start("--citus")
    server.operate("migrate", "--citus")
    live_a_whole_life(server, new_workstation)

    with server.database() as database:
        assert undistributed(database) == []
        assert database.execute("select count(distinct tenant) from attempts").fetchone() == (2,)
        with database.transaction():
            database.execute("set local citus.propagate_set_commands = 'local'")
            database.execute("set local role countersign_service; set local countersign.tenant = 2")
            assert database.execute("select distinct tenant from attempts").fetchall() == [(2,)]
    assert "SQLSTATE" not in server.output()


def test_rules_alerts_compaction_and_routine_expiry(cluster, new_workstation):
    server = cluster.start("--citus")
    workstation = new_workstation(server)
    publish(workstation, force_push())
    assert ask_hook(workstation)[0] == "deny"
    publish(workstation, force_push("alert"))
    work(workstation, "ls", FORCED_PUSH)
    assert {it["rule"] for it in alerts(workstation)} == {"force-push"}

    with server.database() as database:
        while database.execute("select size < 64 from logs").fetchone()[0]:
            server.enrollment_token()
        first_block = "select count(*) from runs where last_index < 64"
        eventually(lambda: database.execute(first_block).fetchone() == (1,), "compaction")
    terms = ("--keep", "12mo", "--keep-routine", "1ms", "--requirement", "A test", "--owner", "dana")
    server.run("compliance", "retention", "set", *terms)
    server.run("compliance", "retention", "run")
    assert {it["action"]["operation"] for it in workstation.actions()} == {"git.push"}
    assert [it["retention"]["expired"] for it in clean_reports(server)] == [2, 2]
    assert findings(server) == [] and "SQLSTATE" not in server.output()


def test_a_search_that_many_actors_meet_and_a_trial_of_rules(cluster, new_workstation):
    server = cluster.start("--citus")
    workstation = new_workstation(server)
    work(workstation, "ls", FORCED_PUSH)
    actions, api = workstation.actions(), server.api("analyst")
    with server.database() as database:
        database.execute(
            "insert into actors (tenant, id, host, account, program) select distinct tenant, number,"
            " host, account, program from actors, generate_series(1, 200) number where tenant = 1"
        )
    assert len(actions) == 2 and api.items("/v1/actions", host=workstation.name, limit=1) == actions[::-1]
    tried = api.post("/v1/rules", {"rules": [force_push()]}, dry_run="true")
    assert (tried["attempts"], tried["matches"]) == (2, {"force-push": 1})


def test_a_rebuild_lists_a_hosts_leaves_again(cluster, new_workstation):
    server = cluster.start("--citus")
    workstation = new_workstation(server)
    work(workstation, "ls")
    honest = workstation.actions()
    with server.database() as database:
        lost = "delete from chain_leaves where tenant = 1 and chain = %s"
        assert database.execute(lost, [workstation.host()["id"]]).rowcount == 1
    assert server.api("admin").post("/v1/index/rebuilds")["rows_added"] == 1
    assert workstation.actions() == honest
    clean_reports(server)


def test_a_distributed_database_of_the_first_release_migrates(cluster):
    shutil.copytree(DUMP.with_name("mirror"), cluster.folder / "mirror")
    for name in ("root.key", "acme.trust.toml"):
        shutil.copy(DUMP.with_name(name), cluster.folder)
    cluster.restore(DUMP, is_empty=True)
    server = cluster.replica()
    with server.database() as database:
        distribute = (REPOSITORY / "services/store/src/database/distribute.sql").read_text()
        database.execute(distribute.replace("approval_requests", "petitions").replace("subtree_", "stump_"))
        before = database.execute("select tenant, size, frontier from logs").fetchall()
        server.operate("migrate")
        assert undistributed(database) == []
        assert database.execute("select tenant, size, frontier from logs").fetchall() == before
    server.up()
    cluster.tokens["acme"] = server.token_with_every_role()
    clean_reports(server)
    assert findings(server, open="true") == []


def test_a_dump_is_restored_and_gateways_send_the_rest(cluster, new_workstation):
    server = cluster.start("--citus")
    workstation = new_workstation(server)
    workstation.wait_until_shipped()
    dump = cluster.back_up()
    work(workstation, "touch notes")
    [action] = workstation.actions()
    server.stop()

    with new_database() as url:
        server.config_file.write_text(server.config_file.read_text().replace(cluster.database_url, url))
        cluster.database_url = cluster.owner_url = url
        cluster.restore(dump, is_empty=True)
        server.operate("migrate", "--citus")
        server.up()
        assert findings(server, open="true") == ["rollback"]
        server.run("admin", "generation", "start", "--reason", "restored from a dump")
        last = max(workstation.records())
        eventually(lambda: workstation.host()["last_sequence"] >= last, "the gateway to resend")
        assert [it["id"] for it in workstation.actions()] == [action["id"]]
        assert_each_record_arrived_once(workstation)
        assert server.verify()["ok"]
        with server.database() as database:
            assert undistributed(database) == []
        server.stop()


def test_a_tenant_moves_between_workers_under_load(cluster, new_workstation):
    server = cluster.start("--citus")
    server.create_tenant("globex")
    workstations = [new_workstation(server, tenant) for tenant in ("acme", "acme", "globex")]
    with steady_work(*workstations) as work, server.database() as database:
        for _ in range(2):
            move(database, "acme")
            work.goes_on()


def test_a_move_waits_for_whoever_locks_the_log(cluster):
    """Otherwise the lock would stay on the old worker, and its holder would write on the new one."""
    server = cluster.start("--citus")
    admin = server.api("admin")
    with server.database() as database, server.database() as holder, ThreadPoolExecutor() as pool:
        with holder.transaction(), worker_of(database, "acme") as worker:
            holder.execute("select from logs where tenant = 1 for update")
            enrollment = pool.submit(admin.post, "/v1/enrollments", {})
            blocked = "select from pg_locks where not granted"
            eventually(lambda: worker.execute(blocked).rowcount, "the server to wait for the log")
            database.execute("set lock_timeout = '500ms'")
            with pytest.raises(psycopg.errors.LockNotAvailable):
                move(database, "acme", "block_writes")
        assert enrollment.result()["token"]
    clean_reports(server)


@pytest.mark.parametrize("route", ["/v1/verifications?wait=true", "/v1/index/rebuilds"])
def test_search_rows_are_not_judged_across_a_move(cluster, new_workstation, route):
    server = cluster.start("--citus")
    workstation = new_workstation(server, "acme")
    admin = server.api("admin")
    clean_reports(server)
    with server.database() as database, server.database() as holder, ThreadPoolExecutor() as pool:
        # Between copying the stored rows and reading the records.
        database.execute(
            "create function pause() returns event_trigger language plpgsql as $$ begin"
            " if current_query() like 'CREATE TEMPORARY TABLE derived_actors%' then"
            " perform pg_advisory_xact_lock_shared(1); end if; end $$"
        )
        database.execute("create event trigger pause on ddl_command_start execute function pause()")
        with holder.transaction():
            holder.execute("select pg_advisory_xact_lock(1)")
            judging = pool.submit(admin.request, "POST", route)
            wait_until_it_blocks_someone(holder)
            assert workstation.agent().deploy(approve=True).ok
            workstation.wait_until_shipped()
            move(database, "acme", "block_writes")
        answer = judging.result()
    assert findings(server) == []
    assert answer.status == 429 and "moved to another database worker" in answer.body["detail"]
    clean_reports(server)


def test_no_bundle_is_finished_across_a_move(cluster, tmp_path):
    server = cluster.start("--citus")
    bundle = tmp_path / "moved.bundle"
    clean_reports(server)
    with server.database() as database, worker_of(database, "acme") as holder, ThreadPoolExecutor() as pool:
        database.execute(
            "create function pause() returns boolean language plpgsql as $$ begin"
            " if current_setting('transaction_isolation') = 'repeatable read' then"
            " perform pg_advisory_xact_lock_shared(1); end if; return true; end $$"
        )
        database.execute("create policy pause on runs as restrictive for select using (pause())")
        with holder.transaction():
            holder.execute("select pg_advisory_xact_lock(1)")
            export = pool.submit(server.run, "compliance", "export", "--out", bundle, status=1)
            wait_until_it_blocks_someone(holder)
            move(database, "acme", "block_writes")
        export.result()
    assert not bundle.exists()
    clean_reports(server)
