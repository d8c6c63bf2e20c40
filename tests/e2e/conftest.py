from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.console import Browser  # noqa: E402
from harness.deployment import Deployment, borrow_database  # noqa: E402
from harness.destination import Destination  # noqa: E402
from harness.mirror import FolderMirror, S3Mirror  # noqa: E402
from harness.process import BINARY  # noqa: E402
from harness.provider import Provider  # noqa: E402
from harness.server import Server  # noqa: E402
from harness.workstation import Workstation  # noqa: E402


def pytest_sessionstart() -> None:
    if not BINARY.exists():
        pytest.exit(f"{BINARY} is missing. Run scripts/test, or set COUNTERSIGN_BIN.")


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with closing(Server(tmp_path_factory.mktemp("server"))) as server:
        server.up()
        yield server


@pytest.fixture
def own_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with closing(Server(tmp_path_factory.mktemp("server"))) as server:
        server.up()
        yield server


@pytest.fixture
def deployment(request: pytest.FixtureRequest, tmp_path: Path, server: Server) -> Iterator[Deployment]:
    mirror = S3Mirror() if getattr(request, "param", None) == "s3" else FolderMirror(tmp_path)
    with closing(mirror), closing(Deployment(tmp_path, borrow_database(server), mirror)) as deployment:
        yield deployment


@pytest.fixture
def browser() -> Iterator[Browser]:
    with closing(Browser()) as browser:
        yield browser


@pytest.fixture
def provider(tmp_path: Path, own_server: Server) -> Iterator[Provider]:
    with closing(Provider(tmp_path, own_server)) as provider:
        provider.register()
        yield provider


@pytest.fixture
def destination() -> Iterator[Destination]:
    with closing(Destination()) as destination:
        yield destination


@pytest.fixture
def new_workstation(
    tmp_path_factory: pytest.TempPathFactory, destination: Destination
) -> Iterator[Callable[..., Workstation]]:
    def make(server: Server, tenant: str = "acme", *, ready: bool = True, **terms: object) -> Workstation:
        # A short name, since a socket's path has about 100 bytes.
        workstation = made.enter_context(closing(Workstation(tmp_path_factory.mktemp("w"), server, tenant)))
        if ready:
            workstation.set_up(destination.url, **terms)
        return workstation

    with ExitStack() as made:
        yield make


@pytest.fixture
def workstation(server: Server, new_workstation: Callable[..., Workstation]) -> Workstation:
    return new_workstation(server)
