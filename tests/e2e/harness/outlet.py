"""A receiver of webhooks or of exported events."""

from collections.abc import Callable

from harness.deployment import Deployment, Replica
from harness.destination import Destination, Reply, Request


class Outlet(Destination):
    """Keeps apart the requests that it took."""

    def __init__(self) -> None:
        super().__init__()
        self.taken: list[Request] = []
        self.refuse: Callable[[Request], Reply | None] = lambda request: None
        self.answer: object = {}
        self.respond = self.take

    def take(self, request: Request) -> Reply:
        refusal = self.refuse(request)
        if not refusal:
            self.taken.append(request)
        return refusal or Reply(200, self.answer)


def start(deployment: Deployment, tables: str, replicas: int = 1) -> Replica:
    servers = [deployment.replica() for _ in range(replicas)]
    servers[0].operate("migrate")
    for server in servers:
        server.config_file.write_text(f"{server.config_file.read_text()}\n{tables}")
        server.up()
    servers[0].create_tenant("acme")
    return servers[0]


def allowing(outlet: Outlet) -> str:
    return f'[[webhook_destinations]]\nurl = "{outlet.url}/hooks/"\ntenant = "acme"\n'
