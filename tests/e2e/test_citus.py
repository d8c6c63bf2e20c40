"""A Citus cluster that someone else runs: COUNTERSIGN_CITUS_URL names its coordinator, as a superuser."""

import os
import secrets
from contextlib import closing
from urllib.parse import urlsplit

import psycopg
import pytest

from harness.deployment import Deployment
from harness.drill import steady_work
from harness.whole_life import NO_WAITING, live_a_whole_life

URL = os.environ.get("COUNTERSIGN_CITUS_URL", "")
pytestmark = pytest.mark.skipif(
    not URL, reason="Citus was NOT tested: set COUNTERSIGN_CITUS_URL to a coordinator with two workers"
)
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
    with closing(Deployment(tmp_path, url)) as deployment:
        deployment.env |= NO_WAITING
        yield deployment
    everywhere(f"drop database {name} with (force)")


def node_of(database, tenant):
    placed = f"select nodeid from pg_dist_placement join pg_dist_node using (groupid) where shardid = {SHARD}"
    return database.execute(placed, [tenant]).fetchone()[0]


def test_ingest_queries_isolation_retention_and_verification(cluster, new_workstation):
    server = cluster.start("--citus")
    server.operate("migrate", "--citus")
    live_a_whole_life(server, new_workstation)

    with server.database() as database:
        undistributed = database.execute(
            "select table_name::text from information_schema.columns where table_schema = 'public'"
            " and column_name = 'tenant' except select table_name::text from citus_tables"
        )
        assert undistributed.fetchall() == []
        assert database.execute("select count(distinct tenant) from attempts").fetchone() == (2,)
        with database.transaction():
            database.execute("set local citus.propagate_set_commands = 'local'")
            database.execute("set local role countersign_service; set local countersign.tenant = 2")
            assert database.execute("select distinct tenant from attempts").fetchall() == [(2,)]
    assert "SQLSTATE" not in server.output()


def test_a_tenant_moves_between_workers_under_load(cluster, new_workstation):
    server = cluster.start("--citus")
    server.create_tenant("globex")
    workstations = [new_workstation(server, tenant) for tenant in ("acme", "acme", "globex")]
    with steady_work(*workstations) as work, server.database() as database:
        for _ in range(2):
            source = node_of(database, "acme")
            other = "select nodeid from pg_dist_node where groupid > 0 and nodeid <> %s limit 1"
            [(target,)] = database.execute(other, [source])
            [(shard,)] = database.execute(f"select {SHARD}", ["acme"])
            move = "select citus_move_shard_placement(%s::bigint, %s::integer, %s::integer)"
            database.execute(move, [shard, source, target])
            assert node_of(database, "acme") == target
            work.goes_on()
