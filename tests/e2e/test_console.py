"""The console, as people use it in Chromium."""

import csv
import hashlib
import re
from datetime import datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from harness.agent import DEPLOYMENT, build_program
from harness.console import MARKUP, assert_shown_as_text, press
from harness.destination import Reply
from harness.evidence import stored_records
from harness.process import eventually
from harness.stored_log import overwrite

DELETE_DEPLOYMENT = """
name = "delete_deployment"
description = "Delete a deployment."
summary = "delete a deployment"
effect = "destructive"
approval = "call"

[input]
deployment = { type = "string", pattern = "^dep_[a-z0-9]{4}$", target = true }

[http]
credential = "deploy-production"
method = "DELETE"
route = "/v1/deployments/{deployment}"
"""


def test_the_incident_at_three_in_the_morning(server, new_workstation, destination, browser, tmp_path):
    """A deployment was deleted. Which agent did it, who approved, what else did it do, and stop it now."""
    program, reason = build_program(tmp_path / MARKUP, tmp_path.name.encode()), f"INC-7 {MARKUP} ü"
    scene, elsewhere = new_workstation(server), new_workstation(server)
    (tmp_path / "delete.toml").write_text(DELETE_DEPLOYMENT)
    scene.run("contract", "add", tmp_path / "delete.toml")
    culprit, accomplice, bystander = scene.agent(program), elsewhere.agent(program), elsewhere.agent()
    assert accomplice.deploy(approve=True).ok
    assert bystander.deploy(approve=True).ok
    assert culprit.call("delete_deployment", {"deployment": "dep_9k2m"}, approve=True).ok
    elsewhere.wait_until_shipped()
    [deletion] = scene.forensic_actions()
    approver, digest = deletion["authorization"]["approver"], hashlib.sha256(program.read_bytes()).hexdigest()
    when = datetime.fromisoformat(deletion["occurred_at"])

    # Which agent?
    page = browser.signed_in(server.api("investigator"), "/actions")
    page.get_by_label("From (UTC)").fill(f"{when:%H:%M}")
    page.get_by_label("To (UTC)").fill(f"{when + timedelta(minutes=1):%H:%M}")
    page.get_by_label("Effect").select_option("destructive")
    press(page, "Apply")
    row = page.get_by_role("link", name=deletion["sentence"], exact=True)
    expect(row).to_be_visible()
    assert parse_qs(urlsplit(page.url).query).keys() == {"since", "until", "effect"}
    assert_shown_as_text(page)
    row.click()

    # Who approved? Nothing forensic is in the page before the reason is.
    expect(page.get_by_role("heading", name="delete_deployment")).to_be_visible()
    assert digest not in page.content() and "Decided by" not in page.content()
    forensic = page.get_by_role("region", name="Forensic view")
    forensic.get_by_label("Reason").fill(reason)
    page.keyboard.press("Enter")
    expect(forensic.locator("dt:text-is('Decided by') + dd")).to_have_text(approver)
    expect(forensic).to_contain_text(digest)
    assert_shown_as_text(page, reason)

    # What else did that program do, on any host?
    page.get_by_role("link", name="Everything this program did").click()
    expect(page.get_by_role("region", name="Summary")).to_contain_text("2 attempts on 2 hosts")
    expect(page.locator("a.row")).to_have_text([deletion["sentence"], elsewhere.actions()[0]["sentence"]])
    assert_shown_as_text(page)

    # Stop it now.
    page.get_by_text("Block this program").click()
    press(page, "Block now")
    expect(page.get_by_role("heading", name="Program block")).to_be_visible()
    assert_shown_as_text(page, reason)
    block = server.api("investigator").get(f"/v1{urlsplit(page.url).path}")
    assert (block["subject"], block["reason"]) == (digest, reason)
    eventually(lambda: not accomplice.deploy().ok, "the block to arrive")
    sent = len(destination.requests)
    assert accomplice.deploy().error["error"] == "authorization_denied"
    assert len(destination.requests) == sent
    assert bystander.deploy().ok

    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("heading", name="History")).to_be_visible()
    assert_shown_as_text(page, reason)
    reads = server.api("admin").items("/v1/history", kind="forensic_read")
    assert [(it["by"], it["facts"]) for it in reads if it["reason"] == reason] == [
        ("investigator", {"route": "GET /actions", "selectors": ["executable_digest"]}),
        ("investigator", {"route": "GET /actions/{id}", "selectors": [deletion["id"]]}),
    ]
    press(page, "End investigation")
    expect(page.get_by_role("status")).to_have_count(0)
    page.goto(f"{server.description['url']}/actions?executable_digest={digest}")
    expect(page.get_by_role("button", name="Open the forensic view")).to_be_visible()
    expect(page.locator("a.row")).to_have_count(0)


def test_a_session_reads_from_its_approval_to_its_last_attempt(
    server, workstation, destination, browser, tmp_path
):
    agent = workstation.agent(build_program(tmp_path / MARKUP, b"timeline"))
    assert agent.deploy(approve=True).ok
    assert not agent.call("start_deployment", {**DEPLOYMENT, "project": 7}).ok
    destination.respond = lambda _: Reply(500)
    assert not agent.deploy().ok
    agent.close()
    session = workstation.actions()[0]["actor"]["process_session"]
    eventually(lambda: server.api("analyst").get(f"/v1/sessions/{session}").get("ended_at"), "its end")

    page = browser.signed_in(server.api("investigator"), f"/sessions?host={workstation.name}", scripts=False)
    assert_shown_as_text(page)
    page.locator("a.row").click()
    steps = page.get_by_role("region", name="Timeline").locator(".status")
    expected = ["Started", "Approved", "Completed", "Invalid request", "Destination rejected", "Ended"]
    expect(steps).to_have_text(expected)
    page.get_by_role("region", name="Forensic view").get_by_label("Reason").fill("a test")
    press(page, "Open the forensic view")
    assert_shown_as_text(page, str(tmp_path / MARKUP))

    page.goto(f"{page.url}?limit=2")
    expect(steps).to_have_text(expected[3:])
    page.get_by_role("link", name="Earlier").click()
    expect(steps).to_have_text(expected[:3])


def test_filters_live_in_the_address_and_the_keyboard_gets_around(server, workstation, browser):
    agent = workstation.agent()
    assert [agent.deploy(approve=True).ok, agent.deploy().ok, agent.deploy(project=7).ok] == [
        True,
        True,
        False,
    ]
    newest_first = workstation.actions()[::-1]
    page = browser.signed_in(server.api("analyst"), f"/actions?host={workstation.name}&since=1h")
    expect(page.get_by_role("img", name="Completed: 2, Invalid request: 1")).to_be_visible()

    with page.expect_download() as download:
        press(page, "Export CSV")
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    assert [row["id"] for row in rows] == [item["id"] for item in newest_first]

    page.get_by_role("link", name="Completed 2").click()
    expect(page.locator("a.row")).to_have_text([item["sentence"] for item in newest_first[1:]])
    expect(page.get_by_label("Outcome")).to_have_value("completed")
    for key in ("j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url(f"**/actions/{newest_first[1]['id']}")
    page.keyboard.press("?")
    expect(page.get_by_role("heading", name="Keyboard shortcuts")).to_be_visible()
    page.keyboard.type("ga")
    page.wait_for_url("**/actions")

    page.keyboard.press("/")
    page.keyboard.type(f"jg {MARKUP}\n")
    expect(page.get_by_role("alert")).to_contain_text("“From”: a time is 2h (ago), 14:05")
    expect(page.get_by_label("From (UTC)")).to_have_value(f"jg {MARKUP}")
    assert page.locator("#injected").count() == 0

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    press(page, "Theme")
    page.reload()
    expect(page.locator("body")).not_to_have_css("background-color", light)


def test_a_fleet_goes_from_empty_to_verified_to_a_finding(own_server, new_workstation, browser):
    assert_shown_as_text(browser.signed_in(own_server.api("analyst"), "/actions"), "No agent has acted yet")
    page = browser.signed_in(own_server.api("admin"))
    expect(page.get_by_text("No workstation has enrolled")).to_be_visible()
    page.get_by_text("Enrol a host…").click()
    page.get_by_label("Owner (optional)").fill(MARKUP)
    press(page, "Make a token")
    workstation = new_workstation(own_server, ready=False)
    workstation.name = MARKUP
    workstation.run(*page.locator("pre").inner_text().split()[1:], "--name", workstation.name)
    workstation.up()
    workstation.wait_until_shipped()

    def verify(outcome):
        page.get_by_role("link", name="Fleet", exact=True).click()
        press(page, "Verify now")
        expect(page.get_by_role("status")).to_contain_text(outcome)
        page.get_by_role("link", name="Fleet", exact=True).click()
        return page.get_by_role("row").filter(has_text=MARKUP)

    expect(verify("Intact")).to_contain_text(re.compile("Active.*(just now|ago).*Verified"))
    assert_shown_as_text(page)

    record = stored_records(workstation)[0]
    with own_server.database() as database:
        overwrite(database, record.record, record.record[::-1])
    row = verify("Failed")
    expect(row).to_contain_text("1 open finding")
    row.get_by_role("cell").last.click()
    assert_shown_as_text(page, f"Broken chain on {MARKUP}")

    page.get_by_text("Revoke…").click()
    press(page, "Revoke")
    expect(page.get_by_role("region", name="State")).to_contain_text("Revoked")
    assert workstation.host()["state"] == "revoked"


def test_the_browser_enforces_the_policy(server, browser):
    page = browser.signed_in(server.api("analyst"))
    assert page.evaluate("document.cookie") == ""
    refused = page.evaluate("""() => new Promise((resolve) => {
        const seen = new Set();
        addEventListener("securitypolicyviolation", (event) => {
            if (seen.add(event.effectiveDirective).size === 3) resolve([...seen].sort());
        });
        try { document.body.innerHTML = "<p>"; } catch {}
        document.body.setAttribute("style", "color: red");
        fetch("http://127.0.0.1:1/").catch(() => {});
    })""")
    assert refused == ["connect-src", "require-trusted-types-for", "style-src-attr"]
    page.close()
    browser.complaints.clear()
