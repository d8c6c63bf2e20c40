"""The drill of docs/backup.md, with real dumps and both kinds of mirror."""

import shutil

import pytest

from harness.evidence import assert_each_record_arrived_once, stored_records
from harness.process import eventually
from harness.reports import clean_reports, findings, verify_bundle

both_mirrors = pytest.mark.parametrize("deployment", ["folder", "s3"], indirect=True)


def start_generation(server, tenant="acme"):
    arguments = ("generation", "start", "--reason", "restored from last night's dump", "--json")
    return server.run("admin", *arguments, tenant=tenant).json()


def log_rows(server):
    with server.database() as database:
        return database.execute("select generation, size, checkpoint from logs order by tenant").fetchall()


def wait_until_told(workstation):
    eventually(lambda: "restored" in workstation.run("status").stdout, "`status` to name the restore")


def wait_until_resent(workstation):
    """`unshipped` is no guide: until the gateway reconnects, it believes the old acknowledgements."""
    last = max(workstation.records())
    eventually(lambda: workstation.host()["last_sequence"] >= last, "the gateway to resend")
    eventually(lambda: "restored" not in workstation.run("status").stdout, "`status` to clear")


def lost(report):
    return sorted((it["chain"], it["first_sequence"], it["last_sequence"]) for it in report["lost"])


@both_mirrors
def test_the_restore_drill(deployment, new_workstation):
    server = deployment.start()
    veteran = new_workstation(server)
    agent = veteran.agent()
    assert agent.deploy(approve=True).ok
    veteran.wait_until_shipped()
    dump = deployment.back_up()

    assert agent.deploy().ok
    server.create_tenant("globex")
    newcomer, stolen = new_workstation(server, "globex"), new_workstation(server)
    stolen.wait_until_shipped()
    stolen.gateway.stop()
    revoked = server.api("admin").post(f"/v1/hosts/{stolen.host()['id']}/revoke")
    unused_token = server.enrollment_token()
    actions = veteran.actions()

    server.stop()
    deployment.restore(dump)
    listed = server.operate("tenant", "list", "--json").json()
    assert [it["name"] for it in listed] == ["acme", "globex"]
    restored = log_rows(server)
    server.up()

    # The server takes and signs nothing, and everyone is told why. Agents go on working.
    for workstation in (veteran, newcomer):
        assert findings(server, workstation.tenant, open="true") == ["rollback"]
        wait_until_told(workstation)
    for method, path in (("GET", "/v1/checkpoint"), ("POST", "/v1/enrollments")):
        refusal = server.api("admin").request(method, path)
        assert refusal.status >= 400 and "generation start" in refusal.body["detail"]
    late = new_workstation(server, ready=False)
    assert "generation start" in late.run("enroll", unused_token, status=1).stderr
    assert agent.deploy().ok
    issued = server.operate("tenant", "token", "globex", "--person", "dana", "--role", "admin")
    assert issued.stdout.strip()
    assert log_rows(server) == restored

    assert [start_generation(server, tenant)["id"] for tenant in ("acme", "globex")] == [2, 2]
    assert "not halted" in server.run("admin", "generation", "start", "--reason", "again", status=1).stderr
    for workstation in (veteran, newcomer):
        wait_until_resent(workstation)
        assert findings(server, workstation.tenant, open="true") == []
    assert stolen.host()["state"] == "revoked"
    late.run("enroll", unused_token)
    assert [it["id"] for it in veteran.actions()[:-1]] == [it["id"] for it in actions]
    assert_each_record_arrived_once(veteran)
    assert_each_record_arrived_once(newcomer)

    # A revoked host resends nothing.
    for report in clean_reports(server):
        assert [(it["generation"], it["lost_leaves"] > 0) for it in report["seams"]] == [(2, True)]
        assert lost(report) == [(revoked["id"], 1, revoked["last_sequence"])]
    assert "generation 2" in verify_bundle(server).stdout.lower()
    for report in clean_reports(server, "globex"):
        assert ([it["kept_leaves"] for it in report["seams"]], report["lost"]) == ([0], [])


def test_a_stopped_server_needs_no_gateway_to_notice_a_restore(deployment, new_workstation):
    server = deployment.start()
    workstation, admin = new_workstation(server), server.api("admin")
    workstation.wait_until_shipped()
    older, dump = admin.get("/v1/checkpoint")["note"], deployment.back_up()
    workstation.run("lock")
    workstation.wait_until_shipped()
    workstation.gateway.stop()
    [mirrored] = deployment.mirror.path.glob("tenants/*/checkpoint")
    eventually(lambda: mirrored.read_text() == admin.get("/v1/checkpoint")["note"], "the mirror to catch up")
    # As if the server stopped between two writes.
    mirrored.write_text(older)

    server.stop()
    deployment.restore(dump)
    server.up()
    assert findings(server) == ["rollback"]
    assert start_generation(server)["lost_leaves"] > 0


def test_a_server_that_stops_after_a_restore_leaves_the_mirror_ahead(deployment, new_workstation):
    server = deployment.start()
    workstation = new_workstation(server)
    workstation.wait_until_shipped()
    dump = deployment.back_up()
    workstation.run("lock")
    workstation.wait_until_shipped()
    workstation.gateway.stop()
    newest = server.api("admin").get("/v1/checkpoint")["note"]
    [mirrored] = deployment.mirror.path.glob("tenants/*/checkpoint")
    eventually(lambda: mirrored.read_text() == newest, "the mirror to catch up")
    deployment.restore(dump)
    assert server.stop() == 0
    assert int(mirrored.read_text().splitlines()[1]) >= int(newest.splitlines()[1])


def test_a_tenant_that_a_restore_lost_under_a_running_server_is_back_at_its_next_request(deployment):
    server = deployment.start()
    dump = deployment.back_up()
    server.create_tenant("globex")
    deployment.restore(dump)
    assert start_generation(server, "globex")["id"] == 2
    clean_reports(server, "globex")


def test_two_restores_under_a_running_server(deployment, new_workstation):
    server = deployment.start()
    idle, busy = new_workstation(server), new_workstation(server)
    agent = busy.agent()
    assert agent.deploy(approve=True).ok
    busy.wait_until_shipped()
    idle.wait_until_shipped()
    dump, kept = deployment.back_up(), max(idle.records())
    server.create_tenant("globex")
    idle.run("lock")
    idle.wait_until_shipped()

    # The busy host's chain is just as the dump has it, so its next batch would fit.
    deployment.restore(dump)
    restored = log_rows(server)[:1]
    assert agent.deploy().ok
    wait_until_told(idle)
    wait_until_told(busy)
    assert log_rows(server)[:1] == restored
    assert findings(server) == ["rollback"]
    server.create_tenant("initech")
    assert start_generation(server)["id"] == start_generation(server, "globex")["id"] == 2
    wait_until_resent(idle)
    wait_until_resent(busy)
    assert all(report["lost"] == [] for report in clean_reports(server))

    # Receipts this old let a gateway prune, so the next restore goes back further than its journal.
    idle.gateway.stop()
    with idle.journal() as journal:
        journal.execute("update receipts set server_ms = 1")
        [(pruned,)] = journal.execute("select max(sequence) from receipts")
    idle.up()
    eventually(lambda: min(idle.records()) > pruned, "the gateway to prune")
    pruned = min(idle.records()) - 1

    deployment.restore(dump)
    wait_until_told(busy)
    tenants = ("acme", "globex", "initech")
    assert [start_generation(server, tenant)["id"] for tenant in tenants] == [3, 3, 2]
    wait_until_resent(idle)
    wait_until_resent(busy)
    assert len(busy.actions()) == 2
    assert_each_record_arrived_once(busy)
    assert [it.sequence for it in stored_records(idle)] == [*range(1, kept + 1), *idle.records()]
    for report in clean_reports(server):
        assert [it["generation"] for it in report["seams"]] == [2, 3]
        assert lost(report) == [(idle.host()["id"], kept + 1, pruned)]
    for tenant in tenants:
        assert server.verify(tenant)["ok"]
        assert findings(server, tenant, open="true") == []


@both_mirrors
def test_a_mirror_that_is_down_refuses_acts_and_not_records(deployment, new_workstation):
    server = deployment.start()
    workstation, admin = new_workstation(server), server.api("admin")
    revoke = f"/v1/hosts/{workstation.host()['id']}/revoke"
    with deployment.mirror.down():
        for path in ("/v1/enrollments", revoke):
            refusal = admin.request("POST", path)
            assert refusal.status == 503 and "mirror" in refusal.body["detail"]
        size = admin.get("/v1/checkpoint")["size"]
        workstation.run("lock")
        workstation.wait_until_shipped()
        assert admin.get("/v1/checkpoint")["size"] > size
        assert workstation.host()["state"] == "active"
    assert admin.post(revoke)["state"] == "revoked"
    assert server.verify()["ok"] and findings(server) == []


def test_a_lost_mirror_is_filled_again_and_one_with_a_gap_is_not_replayed(deployment):
    server = deployment.start()
    dump = deployment.back_up()
    for _ in range(3):
        server.enrollment_token()
    server.stop()
    shutil.rmtree(deployment.mirror.path)
    server.up()
    server.enrollment_token()
    assert "the mirror is empty" in server.output()

    server.stop()
    deployment.restore(dump)
    server.up()
    record = sorted(deployment.mirror.path.glob("tenants/*/service/*"))[-2]
    aside = record.rename(deployment.folder / "aside")
    refused = server.run("admin", "generation", "start", "--reason", "a drill", status=1)
    assert "the mirror lacks a service record" in refused.stderr
    aside.rename(record)
    assert start_generation(server)["replayed_service_records"] == 4
    clean_reports(server)
