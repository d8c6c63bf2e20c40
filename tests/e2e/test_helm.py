"""The chart, against a real API server, and the binary with what the chart renders. No image or pod runs."""

import json
import secrets
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import yaml

from harness.deployment import POLICY
from harness.kubernetes import Kubernetes, api_server
from harness.ports import free_port
from harness.process import REPOSITORY, eventually, run
from harness.server import Api
from harness.tools import listens

pytestmark = pytest.mark.drill

CHART = REPOSITORY / "helm"
EXAMPLE = ("--values", CHART / "examples/cloudnative-pg/values.yaml")


def settings(values):
    return [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]


def finish(cluster, job):
    moment = "2030-01-01T00:00:00Z"
    conditions = [{"type": it, "status": "True"} for it in ("SuccessCriteriaMet", "Complete")]
    status = {
        "status": {"succeeded": 1, "startTime": moment, "completionTime": moment, "conditions": conditions}
    }
    name = job["metadata"]["name"]
    cluster.kubectl(
        "patch", "job", name, "--subresource=status", "--type=merge", "--patch", json.dumps(status)
    )


@pytest.mark.parametrize("deployment", ["s3"], indirect=True)
def test_it_installs_migrates_and_serves(deployment, tmp_path_factory, new_workstation):
    ports = {inside: free_port() for inside in (8080, 8443, 9464, 7380)}
    values = {
        "mirror.url": deployment.mirror.location,
        "ingest.address": f"127.0.0.1:{ports[8443]}",
        "database.caSecret.name": "",
        "drainSeconds": 0,
        "extraConfig": '[retention]\nwaiting_period = "3d"',
        "networkPolicy.egress": [{"ports": [{"port": 5432}]}],
    }
    with api_server(tmp_path_factory.mktemp("k")) as cluster, ThreadPoolExecutor() as pool:
        for name in ("audit-db-app", "audit-db-server"):
            cluster.add_secret(name, {"uri": deployment.database_url})
        cluster.add_secret("audit-root-key", {"root.key": secrets.token_hex(32)})
        cluster.add_secret("audit-mirror", deployment.mirror.env)

        def release(*command):
            helm = pool.submit(cluster.helm, *command, CHART, *EXAMPLE, *settings(values), "--timeout=60s")
            eventually(lambda: helm.done() or cluster.items("jobs"), "the job")
            assert not helm.done(), helm.result()
            [job] = cluster.items("jobs")
            migration = cluster.process_for({**job, "metadata": {"name": f"{command[0]}-job"}}, ports)
            assert "up to date" in run(*migration.arguments, env=migration.env).stdout
            finish(cluster, job)
            return helm.result()

        assert "tenant create" in release("install", "audit")
        kinds = "deployments,services,ingresses,poddisruptionbudgets,horizontalpodautoscalers,networkpolicies"
        assert len(cluster.items(kinds)) == 7
        [workload] = cluster.items("deployments")
        with closing(cluster.process_for(workload, ports)) as server:
            server.start(lambda: listens(ports[8080]))
            [container] = workload["spec"]["template"]["spec"]["containers"]
            named = {
                it["name"]: f"http://127.0.0.1:{ports[it['containerPort']]}" for it in container["ports"]
            }
            for probe in (container[f"{it}Probe"]["httpGet"] for it in ("startup", "liveness", "readiness")):
                assert Api(named[probe["port"]], None).get(probe["path"]) == "ok\n"

            # As with `kubectl exec`.
            run("tenant", "create", "acme", *POLICY, env=server.env)
            token = run("tenant", "token", "acme", "--person", "dana", "--role", "admin", env=server.env)
            api = Api(named["api"], token.stdout.strip())
            workstation = new_workstation(server, ready=False)
            workstation.run("enroll", api.post("/v1/enrollments", {})["token"])
            workstation.up()
            workstation.wait_until_shipped()
            assert "countersign_ingest_records_total" in Api(named["metrics"], None).get("/metrics")
            trust = api.get("/v1/trust")
            assert tomllib.loads(trust)["waiting_period"] == "3d"

        cluster.kubectl("create", "configmap", "trust", f"--from-literal=acme.toml={trust}")
        values["witness"] = {
            "enabled": True,
            "name": "w.test/1",
            "trustConfigMap": "trust",
            "trustFiles": ["acme.toml"],
        }
        release("upgrade", "audit")
        [workload] = cluster.items("statefulsets")
        with closing(cluster.process_for(workload, ports)) as witness:
            run("witness", "init", witness.arguments[1], "--name", "w.test/1")
            witness.start(lambda: listens(ports[7380]))
            assert Api(f"http://127.0.0.1:{ports[7380]}", None).get("/healthz") == "ok\n"


def test_a_witness_may_have_a_monitoring_url(tmp_path):
    witnesses = [
        {"url": "https://a.test", "key": "a", "monitoring_url": "https://b.test"},
        {"url": "https://c.test", "key": "c"},
    ]
    rendered = Kubernetes(tmp_path).helm(
        "template", "audit", CHART, *EXAMPLE, *settings({"witnesses": witnesses})
    )
    configs = [it["data"] for it in yaml.safe_load_all(rendered) if it and it["kind"] == "ConfigMap"]
    # The server has one, and so has the job that migrates.
    assert [tomllib.loads(it["server.toml"])["witnesses"] for it in configs] == [witnesses] * 2


def test_lint_and_what_needs_other_operators(tmp_path):
    helm = Kubernetes(tmp_path).helm
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, *EXAMPLE)
    values = {
        "monitoring.enabled": True,
        "ingest.tlsRouteParents": [{"name": "edge"}],
        "rootKeySecret.name": "",
        "vault.url": "https://vault.test",
        "mirror": {"url": "", "claim": "shared"},
        "database.citus": True,
    }
    rendered = helm("template", "audit", CHART, *EXAMPLE, *settings(values))
    made = {it["kind"]: it for it in yaml.safe_load_all(rendered) if it}
    assert made["PrometheusRule"]["spec"] == yaml.safe_load((CHART / "alerts.yaml").read_text())
    assert made["TLSRoute"]["spec"]["hostnames"] == ["ingest.example.com"]
    assert made["Job"]["spec"]["template"]["spec"]["containers"][0]["args"] == ["migrate", "--citus"]
    config = tmp_path / "server.toml"
    config.write_text(made["ConfigMap"]["data"]["server.toml"])
    nowhere = {"COUNTERSIGN__DATABASE_URL": f"postgres://127.0.0.1:{free_port()}/none"}
    assert "Connection refused" in run("migrate", "--config", config, env=nowhere, status=1).stderr


def test_a_collectors_token_never_lands_in_a_config_map(tmp_path):
    def rendered(values):
        text = Kubernetes(tmp_path).helm("template", "audit", CHART, *EXAMPLE, *settings(values))
        return [it for it in yaml.safe_load_all(text) if it]

    collector = {"name": "siem", "tenant": "acme", "url": "https://otel.test/v1/logs"}
    table = "".join(f'{key} = "{value}"\n' for key, value in collector.items())
    inline = rendered({"extraConfig": f'[[otlp]]\n{table}headers = {{ authorization = "Bearer hunter2" }}'})
    assert "hunter2" not in json.dumps(inline)
    assert [it["kind"] for it in inline if "server.toml" in it.get("data", {})] == ["Secret"] * 2

    made = rendered({"otlp": [{**collector, "headersSecret": {"name": "siem", "key": "headers"}}]})
    made = {it["kind"]: it for it in made}
    [configured] = tomllib.loads(made["ConfigMap"]["data"]["server.toml"])["otlp"]
    mounted = {"name": "siem", "items": [{"key": "headers", "path": configured.pop("headers_file")}]}
    assert configured == collector
    assert {"secret": mounted} in made["Deployment"]["spec"]["template"]["spec"]["volumes"][0]["projected"][
        "sources"
    ]


def test_a_root_key_in_the_checkout_is_ignored():
    for file, pattern in ((".gitignore", "*.key"), (".dockerignore", "**/*.key")):
        assert pattern in (REPOSITORY / file).read_text().split()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"ingest.address": "https://ingest.test"}, "ingest/address"),
        ({"rootKeySecret.name": ""}, "set rootKeySecret.name or vault.url"),
        ({"mirror.claim": "also"}, "set one of mirror.url and mirror.claim"),
    ],
)
def test_a_wrong_value_is_named(tmp_path, values, cause):
    with pytest.raises(AssertionError, match=cause):
        Kubernetes(tmp_path).helm("template", "audit", CHART, *EXAMPLE, *settings(values))
