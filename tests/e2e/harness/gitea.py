"""A real Gitea on loopback, over HTTPS and SSH, with the private repository dana/shop."""

import json
import secrets
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from harness.ports import free_port
from harness.process import eventually
from harness.sshd import new_key
from harness.tls import private_ca
from harness.tools import listens, output_of, serving, tool

# Go sends no request for plain `localhost` through a proxy.
HOST = "git.localhost"
ACCESS_LINE = (
    '{"time":"{{.Start.Format "2006-01-02T15:04:05.000Z07:00"}}","user":"{{.Identity}}",'
    '"status":{{.ResponseWriter.Status}},"correlation_id":"{{.Ctx.Req.Header.Get "X-Correlation-Id"}}"}'
)


class Gitea:
    def __init__(self, folder: Path) -> None:
        self.folder, self.port, self.ssh_port, self.token = folder, free_port(), free_port(), ""
        self.ca, _ = private_ca(folder, HOST, "localhost")
        self.host_key = new_key(folder / "host_key")
        self.url, self.access_log = f"https://{HOST}:{self.port}", folder / "log/access.log"

    def api(self, path: str, body: object = None) -> Any:
        """Directly, and so around the gateway."""
        opener = build_opener(
            ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=self.ca))
        )
        headers = {"Authorization": f"token {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with opener.open(Request(f"https://localhost:{self.port}/api/v1{path}", data, headers)) as answer:
            return json.load(answer)

    def settings(self) -> str:
        return f"""I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {self.folder}
[server]
PROTOCOL = https
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {self.port}
ROOT_URL = {self.url}
LOCAL_ROOT_URL = https://127.0.0.1:{self.port}/
CERT_FILE = {self.folder}/server.pem
KEY_FILE = {self.folder}/server.pem
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_LISTEN_PORT = {self.ssh_port}
SSH_SERVER_HOST_KEYS = {self.host_key}
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Info
logger.access.MODE = file
ACCESS_LOG_TEMPLATE = {ACCESS_LINE}
"""


@contextmanager
def gitea_server(folder: Path) -> Iterator[Gitea]:
    gitea, config = Gitea(folder), folder / "app.ini"
    config.write_text(gitea.settings())
    program = Path(tool("gitea"))
    command, env = (
        [str(program), "--config", str(config)],
        {"HOME": str(folder), "PATH": f"{program.parent}:/usr/bin:/bin"},
    )
    output_of(*command, "migrate", env=env)
    user = ["--username", "dana", "--email", "dana@example.com", "--password", secrets.token_hex(12)]
    output_of(*command, "admin", "user", "create", *user, "--must-change-password=false", env=env)
    issued = output_of(
        *command, "admin", "user", "generate-access-token", "-u", "dana", "--scopes", "all", "--raw", env=env
    )
    gitea.token = issued.split()[-1]
    with serving([*command, "web"], gitea.port, folder / "gitea.log", env):
        eventually(lambda: listens(gitea.ssh_port), "Gitea's SSH server")
        gitea.api(
            "/user/repos", {"name": "shop", "private": True, "auto_init": True, "default_branch": "main"}
        )
        yield gitea
