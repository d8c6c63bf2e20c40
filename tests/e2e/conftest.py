import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from playwright.sync_api import Browser as Chromium

pytest.register_assert_rewrite("harness")

from harness.cluster import ClusterTemplate  # noqa: E402
from harness.console import Browser, launch_chromium  # noqa: E402
from harness.deployment import Deployment, borrow_database  # noqa: E402
from harness.destination import Destination  # noqa: E402
from harness.mirror import FolderMirror, S3Mirror  # noqa: E402
from harness.outlet import Outlet  # noqa: E402
from harness.process import BINARY  # noqa: E402
from harness.provider import Provider  # noqa: E402
from harness.server import Server  # noqa: E402
from harness.tools import tool  # noqa: E402
from harness.vault import VaultTemplate  # noqa: E402
from harness.workstation import Workstation  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--drills", action="store_true", help="also run the long drills")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        # A drill can take a minute of processor time, and much longer than that on a busy machine.
        if item.get_closest_marker("drill"):
            item.add_marker(pytest.mark.timeout(900))
    if not config.getoption("drills"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("drill")])
        items[:] = [item for item in items if not item.get_closest_marker("drill")]


def pytest_runtest_setup(item: pytest.Item) -> None:
    for marker in item.iter_markers("needs"):
        for name in marker.args:
            tool(name)


def pytest_sessionstart() -> None:
    if not BINARY.exists():
        pytest.exit(f"{BINARY} is missing. Run scripts/test, or set COUNTERSIGN_BIN.")


@pytest.fixture(scope="session")
def cluster_template(tmp_path_factory: pytest.TempPathFactory) -> ClusterTemplate:
    return ClusterTemplate(tmp_path_factory.mktemp("template"))


@pytest.fixture(scope="session")
def vault_template(tmp_path_factory: pytest.TempPathFactory, server: Server) -> VaultTemplate:
    url = "http://127.0.0.1:1"
    with closing(Workstation(tmp_path_factory.mktemp("w"), server, "acme")) as workstation:
        workstation.set_up(url)
    return VaultTemplate(workstation.home, workstation.passphrase, workstation.secret, url)


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory, cluster_template: ClusterTemplate) -> Iterator[Server]:
    with closing(cluster_template.server(tmp_path_factory.mktemp("server"))) as server:
        server.up()
        yield server


@pytest.fixture
def new_folder(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[[str], Path]]:
    """Folders with short names, since a socket's path has about 100 bytes. Only a failed test's are kept."""
    made: list[Path] = []
    failed_before = request.session.testsfailed

    def make(name: str) -> Path:
        made.append(tmp_path_factory.mktemp(name))
        return made[-1]

    yield make
    if request.session.testsfailed == failed_before:
        for folder in made:
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def own_server(new_folder: Callable[[str], Path], cluster_template: ClusterTemplate) -> Iterator[Server]:
    with closing(cluster_template.server(new_folder("server"))) as server:
        server.up()
        yield server


@pytest.fixture
def deployment(request: pytest.FixtureRequest, tmp_path: Path, server: Server) -> Iterator[Deployment]:
    mirror = S3Mirror() if getattr(request, "param", None) == "s3" else FolderMirror(tmp_path)
    with closing(mirror), closing(Deployment(tmp_path, borrow_database(server), mirror)) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def chromium() -> Iterator[Chromium]:
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def browser(chromium: Chromium) -> Iterator[Browser]:
    with closing(Browser(chromium)) as browser:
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
    request: pytest.FixtureRequest, new_folder: Callable[[str], Path], destination: Destination
) -> Iterator[Callable[..., Workstation]]:
    is_full = any(request.node.get_closest_marker(name) for name in ("full_set_up", "drill"))

    def make(server: Server, tenant: str = "acme", *, ready: bool = True, **terms: object) -> Workstation:
        workstation = made.enter_context(closing(Workstation(new_folder("w"), server, tenant)))
        if ready and is_full:
            workstation.set_up(destination.url, **terms)
        elif ready:
            workstation.set_up_from(request.getfixturevalue("vault_template"), destination.url, **terms)
        return workstation

    with ExitStack() as made:
        yield make


@pytest.fixture
def workstation(server: Server, new_workstation: Callable[..., Workstation]) -> Workstation:
    return new_workstation(server)


@pytest.fixture
def outlet() -> Iterator[Outlet]:
    with closing(Outlet()) as outlet:
        yield outlet
