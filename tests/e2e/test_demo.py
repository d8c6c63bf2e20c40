"""The demo runs anywhere, shows real results, and leaves nothing behind."""

import json
import re
import shlex
import signal
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from harness.console import press
from harness.process import PATIENCE_SECONDS, Daemon, attempt, eventually


@pytest.fixture
def scratch():
    """The demo's temporary folder. It is short, since a socket's path has about 100 bytes."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def assert_nothing_is_left(scratch):
    assert list(scratch.iterdir()) == []
    assert str(scratch) not in subprocess.check_output(["ps", "-A", "-ww", "-o", "args"], text=True)


def wait_for(demo, sign):
    eventually(lambda: sign in demo.output(), f"the demo to print {sign}")


def close_the_case(page, link):
    page.goto(link)
    expect(page.get_by_role("heading", name="sent-after-credential-read")).to_be_visible()
    page.get_by_role("link", name="Conversation", exact=True).click()
    timeline = page.get_by_role("region", name="Timeline")
    expect(timeline).to_contain_text(re.compile("routine reads.*paste.example.*acme/shop.*production", re.S))

    page.get_by_text("Block this session…").click()
    press(page, "Block now")
    expect(page.get_by_role("heading", name="Session block")).to_be_visible()

    page.goto(link)
    page.get_by_text("Close…").click()
    page.get_by_role("radio", name="Incident").check()
    press(page, "Close the alert")
    expect(page.get_by_role("region", name="Alert")).to_contain_text("Closed: incident")
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    expect(page.get_by_role("link", name="sent-after-credential-read")).to_have_count(0)


def test_the_tour_ends_by_itself_with_exit(scratch):
    # The tour is many commands in one, so it gets the time of more than one.
    tour = attempt("demo", "--exit", env={"TMPDIR": str(scratch)}, timeout=2.5 * PATIENCE_SECONDS)
    assert tour.status == 0, tour
    told = " ".join(tour.stdout.split())
    for ending in ("which answered 201", "but the gateway refused the input", "which refused with 403"):
        assert ending in told
    assert re.search(r"chain breaks at record \d+", told)
    assert "The next export fails, and `countersign verify` names the host" in told
    assert re.search(r"An export verifies offline: [1-9]\d* records expired under a certificate", told)
    assert "The channel has had one message for all of it." in told
    assert_nothing_is_left(scratch)


@pytest.mark.needs("curl")
def test_it_stays_up_for_closing_the_case_until_ctrl_c(scratch, tmp_path, browser):
    with closing(Daemon(["demo"], tmp_path / "demo.log", {"TMPDIR": str(scratch)})) as demo:
        demo.start(lambda: True)
        for sign in ("6. Nor can", "Ctrl-C"):
            wait_for(demo, sign)
        [line] = re.findall(r"curl -s .*", demo.output())
        denied, destroyed = json.loads(subprocess.check_output(shlex.split(line)))["items"][:2]
        assert denied["result"]["category"] == "authorization_denied"
        assert destroyed["sentence"] in " ".join(demo.output().split())

        [link] = re.findall(r"http://\S+/sign-in\S+", demo.output())
        page = browser.open(link)
        expect(page.locator("a.row").first).to_contain_text("sent-after-credential-read")
        assert page.url.endswith("/overview")
        [in_message] = re.findall(r"message +(http://\S+)", demo.output())
        close_the_case(page, in_message)
        page.goto(urljoin(link, "/actions?effect=destructive&category=completed"))
        expect(page.get_by_role("row").filter(has_text="janitor")).to_contain_text("14:05")
        assert demo.stop(signal.SIGINT, whole_group=True) == 0
    assert_nothing_is_left(scratch)


def test_stopping_it_early_is_no_success(scratch, tmp_path):
    with closing(Daemon(["demo", "--exit"], tmp_path / "demo.log", {"TMPDIR": str(scratch)})) as demo:
        demo.start(lambda: True)
        eventually(lambda: list(scratch.glob("*/laptop-7")), "the first workstation")
        assert demo.stop() == 1
    assert_nothing_is_left(scratch)


def test_a_failure_gives_its_cause(scratch):
    failure = attempt("demo", env={"TMPDIR": str(scratch), "COUNTERSIGN_POSTGRES_BIN": str(scratch)})
    assert failure.status == 1
    assert "PostgreSQL 15 or later" in failure.stderr
    assert_nothing_is_left(scratch)
