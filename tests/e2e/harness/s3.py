"""SeaweedFS on loopback: an S3 server that checks each signature."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.ports import free_port
from harness.process import eventually
from harness.tls import private_ca
from harness.tools import listens, serving, tool


@contextmanager
def s3_server(folder: Path, key_id: str, secret_key: str) -> Iterator[tuple[str, Path]]:
    """Gives its HTTPS address, and the CA that vouches for it."""
    (ca, _), port = private_ca(folder, "localhost"), free_port()
    keys = [{"accessKey": key_id, "secretKey": secret_key}]
    (folder / "s3.json").write_text(
        json.dumps({"identities": [{"name": "dana", "credentials": keys, "actions": ["Admin"]}]})
    )
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    flags: dict[str, object] = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.minFreeSpace": 0,
        "s3.port.iceberg": 0,
        "s3.port.https": port,
        "s3.cert.file": folder / "server.pem",
        "s3.key.file": folder / "server.pem",
        "s3.config": folder / "s3.json",
    }
    command = [tool("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    with serving(
        command, ports["master.port"], folder / "weed.log", {"HOME": str(folder), "TMPDIR": str(folder)}
    ):
        eventually(lambda: listens(port), "SeaweedFS to serve S3")
        yield f"https://localhost:{port}", ca
