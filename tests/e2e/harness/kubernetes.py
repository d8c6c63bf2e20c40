"""A real Kubernetes API server with no node. The tests play the kubelet, with the binary under test."""

import base64
import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.ports import free_port
from harness.process import Daemon, eventually
from harness.tls import private_ca
from harness.tools import output_of, serving, tool

NAMESPACE = "audit"
# It refuses an endpoint on loopback. Nothing is sent to this address, which is reserved for documentation.
ADVERTISED = "192.0.2.1"


class Kubernetes:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # So that neither tool reads the developer's own clusters or repositories.
        self.env = {
            "HOME": str(folder),
            "KUBECONFIG": str(folder / "kubeconfig"),
            "HELM_NAMESPACE": NAMESPACE,
        }

    def kubectl(self, *arguments: str | Path) -> str:
        return output_of(tool("kubectl"), "--namespace", NAMESPACE, *arguments, env=self.env)

    def helm(self, *arguments: str | Path) -> str:
        return output_of(tool("helm"), *arguments, env=self.env)

    def items(self, kinds: str) -> list[Any]:
        return list(json.loads(self.kubectl("get", kinds, "--output=json"))["items"])

    def add_secret(self, name: str, values: Mapping[str, str]) -> None:
        self.kubectl(
            "create", "secret", "generic", name, *(f"--from-literal={k}={v}" for k, v in values.items())
        )

    def process_for(self, workload: Any, ports: Mapping[int, int]) -> Daemon:
        """Its container, once a pod of it is admitted, with volumes in a folder and ports on loopback."""
        name, pod = workload["metadata"]["name"], workload["spec"]["template"]["spec"]
        claims = [it["metadata"]["name"] for it in workload["spec"].get("volumeClaimTemplates", [])]
        pod = {**pod, "volumes": [*pod["volumes"], *({"name": it, "emptyDir": {}} for it in claims)]}
        root, [container] = self.folder / name, pod["containers"]
        root.mkdir()
        manifest = root / "pod.json"
        manifest.write_text(
            json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod})
        )
        self.kubectl("create", "--dry-run=server", "--filename", manifest)
        assert container["securityContext"]["readOnlyRootFilesystem"]

        def here(text: str) -> str:
            for inside, outside in ports.items():
                text = text.replace(f"0.0.0.0:{inside}", f"127.0.0.1:{outside}")
            for folder in ("/etc/countersign", "/var/lib/countersign"):
                text = text.replace(folder, f"{root}{folder}")
            return text

        volumes = {it["name"]: it for it in pod["volumes"]}
        for mount in container["volumeMounts"]:
            volume, folder = volumes[mount["name"]], Path(here(mount["mountPath"]))
            folder.mkdir(parents=True)
            for source in volume.get("projected", {}).get("sources", [volume]):
                for file, text in self._files(source).items():
                    (folder / file).write_text(here(text))
        env = {it["name"]: here(self._value(it)) for it in container["env"]}
        for source in container.get("envFrom", []):
            env |= self._secret(source["secretRef"]["name"])
        return Daemon([here(it) for it in container["args"]], root / "output.log", env)

    def _files(self, source: Any) -> dict[str, str]:
        if secret := source.get("secret"):
            return {it["path"]: self._secret(secret["name"])[it["key"]] for it in secret["items"]}
        return self._data("configmap", source["configMap"]["name"]) if "configMap" in source else {}

    def _value(self, variable: Any) -> str:
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            return self._secret(reference["name"])[reference["key"]]
        return str(variable["value"])

    def _secret(self, name: str) -> dict[str, str]:
        return {key: base64.b64decode(value).decode() for key, value in self._data("secret", name).items()}

    def _data(self, kind: str, name: str) -> dict[str, str]:
        return dict(json.loads(self.kubectl("get", kind, name, "--output=json"))["data"])


@contextmanager
def api_server(folder: Path) -> Iterator[Kubernetes]:
    """Its one namespace enforces the `restricted` Pod Security Standard."""
    (ca, _), token = private_ca(folder, "localhost"), secrets.token_hex(12)
    port, store, peers, key = (
        free_port(),
        free_port(),
        f"http://127.0.0.1:{free_port()}",
        folder / "server.pem",
    )
    (folder / "tokens.csv").write_text(f"{token},operator,1,system:masters\n")
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": f"http://127.0.0.1:{store}",
        "advertise-client-urls": f"http://127.0.0.1:{store}",
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    server = {
        "etcd-servers": f"http://127.0.0.1:{store}",
        "bind-address": "127.0.0.1",
        "advertise-address": ADVERTISED,
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": key,
        "tls-private-key-file": key,
        "token-auth-file": folder / "tokens.csv",
        "client-ca-file": ca,
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-account-issuer": "https://localhost",
        "service-cluster-ip-range": "192.0.2.0/24",
    }
    cluster = Kubernetes(folder)
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [
            {
                "name": "test",
                "cluster": {"server": f"https://localhost:{port}", "certificate-authority": str(ca)},
            }
        ],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))

    def is_ready() -> bool:
        with suppress(AssertionError):
            return cluster.kubectl("get", "--raw=/readyz") == "ok"
        return False

    with (
        serving([tool("etcd"), *_flags(etcd)], store, folder / "etcd.log"),
        serving([tool("kube-apiserver"), *_flags(server)], port, folder / "kube-apiserver.log"),
    ):
        eventually(is_ready, "the API server")
        cluster.kubectl("create", "namespace", NAMESPACE)
        cluster.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
        cluster.kubectl("create", "serviceaccount", "default")
        yield cluster


def _flags(values: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]
