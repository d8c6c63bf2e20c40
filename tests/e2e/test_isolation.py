"""What goes wrong for one tenant, or in one job, stops no other."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import pytest

from harness.process import PATIENCE_SECONDS, eventually
from harness.reports import clean_reports, findings

NEIGHBOURS = ("globex", "initech", "umbrella")


def with_neighbours(deployment):
    server = deployment.start()
    for name in NEIGHBOURS:
        server.create_tenant(name)
    return server


def assert_a_block_works_and_records_ship(workstation, agent):
    placed = workstation.server.forensic().post("/v1/blocks", {"credential": "deploy-production"})
    assert placed["state"] == "in_force"
    eventually(lambda: not agent.deploy().ok, "the block to reach the gateway")
    workstation.gateway.stop()
    workstation.up()
    workstation.wait_until_shipped()


def test_exports_that_nobody_reads_stop_no_block_no_shipping_and_no_other_export(deployment, new_workstation):
    server = with_neighbours(deployment)
    workstation = new_workstation(server)
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok
    with server.database() as database, ExitStack() as made:
        for name in NEIGHBOURS * 8:
            server.enrollment_token(name)
        # An export sends what is stored unchecked, and this makes it far larger than the sockets' buffers.
        database.execute(
            "update runs r set packs = repeat('x', 4000000)::bytea,"
            " pack_ends[cardinality(pack_ends)] = 4000000 where tenant > 1"
            " and last_index between 3 and (select size - 2 from logs where tenant = r.tenant)"
        )
        statuses = []
        for name in NEIGHBOURS * 3:
            reader = made.enter_context(
                socket.create_connection(("127.0.0.1", server.api_port), PATIENCE_SECONDS)
            )
            token = deployment.tokens[name]
            reader.sendall(
                f"POST /v1/exports HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
            )
            statuses.append(reader.recv(12)[-3:])
        assert statuses[:3] == [b"200"] * 3
        assert_a_block_works_and_records_ship(workstation, agent)
        clean_reports(server)


def test_requests_that_take_every_connection_stop_no_block_and_no_shipping(deployment, new_workstation):
    server = with_neighbours(deployment)
    workstation = new_workstation(server)
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok
    with ThreadPoolExecutor(32) as pool, server.database() as database, database.transaction():
        database.execute("lock table verifications")
        for name in (*NEIGHBOURS, "acme") * 6:
            pool.submit(server.api("admin", name).request, "GET", f"/v1/verifications/{uuid4()}")
        waiting = "select count(*) from pg_locks where relation = 'verifications'::regclass and not granted"
        eventually(lambda: database.execute(waiting).fetchone()[0] >= 12, "the requests to pile up")
        assert_a_block_works_and_records_ship(workstation, agent)


def test_a_damaged_file_in_the_mirror_is_named_and_stops_no_other_tenant(deployment):
    server = with_neighbours(deployment)
    ids = {it["name"]: it["id"] for it in server.operate("tenant", "list", "--json").json()}
    server.stop()
    damaged = [f"tenants/{ids['globex']}/checkpoint", f"tenants/{ids['initech']}/tenant.json"]
    for file in (deployment.mirror.path / it for it in damaged):
        file.write_bytes(file.read_bytes()[:20])
    server.up()
    assert all(it in server.output() for it in damaged)
    assert findings(server) == []
    assert findings(server, "globex") == ["damaged_mirror"]
    for name in ("acme", "globex"):
        clean_reports(server, name)
    assert damaged[1] in server.api("admin", "initech").request("GET", "/v1/findings").body["detail"]
    eventually(lambda: server.metric("countersign_standing_stale") == 1, "the alert's gauge")
    (deployment.mirror.path / damaged[1]).unlink()
    clean_reports(server, "initech")


@pytest.mark.drill
def test_a_log_that_a_vanished_server_has_locked_stops_no_start_and_keeps_nobody_waiting(deployment):
    server = with_neighbours(deployment)
    with ThreadPoolExecutor() as pool, server.database() as database, database.transaction():
        database.execute(
            "select from logs, tenants where tenant = number and name = 'acme' for update of logs"
        )
        waiting = pool.submit(server.api("admin").request, "POST", "/v1/enrollments")
        replica = deployment.replica()
        replica.up()
        assert replica.api("admin", "globex").request("POST", "/v1/enrollments").status == 201
        assert not waiting.done()
        assert waiting.result().status == 503
    assert replica.api("admin").request("POST", "/v1/enrollments").status == 201
