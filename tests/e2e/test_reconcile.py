"""A destination's own log shows what no chain can."""

import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from harness import process
from harness.destination import Reply
from harness.server import Api


def test_a_destinations_log_shows_a_bypass_and_settles_an_uncertain_attempt(
    server, workstation, destination, tmp_path
):
    log: list[dict[str, object]] = []

    def respond(request):
        nth = len(log) + 1
        request_id, call = f"{workstation.name}-{nth}", request.headers.get("x-correlation-id")
        log.append({"time": datetime.now(UTC), "request_id": request_id, "call_id": call, "status": 201})
        # A proxy gives up on the third, which the service carries out.
        return Reply(504) if nth == 3 else Reply(201, {"id": "dep_0001"}, {"x-request-id": request_id})

    def reconcile(name, text, *options, status):
        (tmp_path / name).write_bytes(text.encode())
        return server.run("analyst", "reconcile", tmp_path / name, *options, status=status)

    def objects(rows):
        return "".join(json.dumps(row, default=datetime.isoformat) + "\n" for row in rows)

    destination.respond = respond
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok and agent.deploy().ok
    assert agent.deploy().error["uncertain"]
    assert not agent.deploy(environment="nowhere").ok  # never sent, so no log should have it
    Api(destination.url, workstation.secret).post("/v1/projects/storefront/deployments")
    assert agent.deploy().ok
    _, second, uncertain, *_ = workstation.actions()
    bypass = log.pop(3)

    assert "The log and the record agree." in reconcile("a.ndjson", objects(log), status=0).stdout

    rows = [log[0], log[2], bypass, log[3]]
    saved = "\ufeffAccess log;;;\r\n\r\nTime;Request ID;Correlation ID;Status\r\n" + "".join(
        f"{it['time']:%d.%m.%Y %H:%M:%S,%f};{it['request_id']};{it['call_id'] or ''};201\r\n" for it in rows
    )
    assert "line 4: the time has no offset" in reconcile("b.csv", saved, status=2).stderr
    for name, text, first_line in [("b.ndjson", objects(rows), 1), ("b.csv", saved, 4)]:
        report = reconcile(name, text, "--zone", "UTC", "--json", status=1).json()
        assert report["destinations"] == [f"127.0.0.1:{destination.port}"]
        assert (report["requests"], report["matched"], report["matched_by_time"]) == (4, 3, 0)
        [unrecorded], [settled] = report["missing_from_record"], report["uncertain"]
        assert (unrecorded["line"], unrecorded["request_id"]) == (first_line + 2, bypass["request_id"])
        assert [it["id"] for it in report["missing_from_log"]] == [second["id"]]
        assert (settled["action"]["id"], settled["verdict"]) == (uncertain["id"], "arrived")
        assert settled["request"]["status"] == "201"
    print(shown := reconcile("b.csv", saved, "--zone", "UTC", status=1).stdout)
    assert "Requests that the record lacks: 1" in shown and "arrived: line 5, status 201" in shown


def test_the_server_is_asked_the_same_whatever_the_file_holds(tmp_path):
    asked = []

    class EmptyList(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, dict(self.headers)))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), EmptyList) as api:
        Thread(target=api.serve_forever, args=(0.02,), daemon=True).start()
        env = {"COUNTERSIGN_URL": f"http://127.0.0.1:{api.server_port}", "COUNTERSIGN_TOKEN": "token"}
        for row in ("2026-03-02T09:15:04Z,req_1", "2025-01-01T00:00:00Z,\x1b[2Jother"):
            finished = process.run("reconcile", "-", env=env, stdin=f"time,id\n{row}", status=1)
            assert "Requests that the record lacks: 1" in finished.stdout and "\x1b" not in finished.stdout
        api.shutdown()
    # Each run asks once for enforced attempts, and once for observed ones.
    assert len(asked) == 4 and asked[:2] == asked[2:]
    assert not any("content-length" in headers for _, headers in asked)
