"""What the console shows agrees with itself, and a slip in a form costs nothing."""

import csv
import re
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from harness.console import Client, press
from harness.process import eventually
from harness.retention import configure
from harness.rules import FORCED_PUSH, block, work


def test_the_chart_the_list_and_the_csv_count_the_same(own_server, new_workstation, browser):
    configure(own_server, check_every="1h")
    workstation, compliance = new_workstation(own_server), own_server.api("compliance")
    work(workstation, "ls")
    workstation.wait_until_shipped()
    for keep in ("1ms", "12mo"):
        compliance.post("/v1/retention/policies", {"keep": keep, "requirement": "a test", "owner": "dana"})
        compliance.post("/v1/retention/runs", wait="true")
    work(workstation, "ls", "ls", "ls", "ls")
    times = [it["occurred_at"] for it in workstation.actions()]
    with own_server.database() as database:
        # A search row's time is all that is needed to make it old.
        days = "update attempts set occurred_ms = occurred_ms - 3 * 86400000"
        database.execute(f"{days} where sequence = (select min(sequence) from attempts)")

    page = browser.signed_in(own_server.api("analyst"))
    for query, count in {
        "client=claude-code": 4,
        f"until={times[3]}&client=claude-code": 3,
        f"since={times[2]}": 2,
    }.items():
        page.goto(f"{own_server.description['url']}/actions?{query}")
        expect(page.locator("a.row")).to_have_count(count)
        expect(page.get_by_role("link", name=f"Completed {count}")).to_be_visible()
        with page.expect_download() as download:
            press(page, "Export CSV")
        assert len(list(csv.DictReader(download.value.path().read_text().splitlines()))) == count


def test_a_filter_takes_what_people_type_and_its_address_lasts(server, new_workstation, browser):
    workstation = new_workstation(server, owner="operator")
    assert workstation.agent().deploy(approve=True).ok
    [action] = workstation.actions()
    page = browser.signed_in(server.api("analyst"), f"/actions/{action['id']}")
    copied = page.locator("main time").first.inner_text()
    page.goto(f"{server.description['url']}/actions?host={workstation.name}&person=OPERATOR")
    page.get_by_text("More filters").click()
    page.get_by_label("From (UTC)").fill(copied)
    page.get_by_label("Program").fill(action["actor"]["program"].upper())
    press(page, "Apply")
    expect(page.locator("a.row")).to_have_text([action["sentence"]])

    page.goto(f"{server.description['url']}/actions?since=00:00")
    assert parse_qs(urlsplit(page.url).query)["since"][0].startswith(f"{datetime.now(UTC):%Y-%m-%d}")
    # The session began before this time, and is still going on.
    sessions = server.api("analyst").items("/v1/sessions", host=workstation.name, since=action["received_at"])
    assert [it["id"] for it in sessions] == [action["actor"]["process_session"]]


def test_a_forensic_search_has_a_total_and_a_csv(server, workstation, browser):
    agent = workstation.agent()
    assert [agent.deploy(approve=True).ok, agent.deploy().ok, agent.deploy().ok] == [True] * 3
    digest = workstation.forensic_actions()[0]["actor"]["executable_digest"]
    address = f"/actions?host={workstation.name}&executable_digest={digest}&limit=2"
    page = browser.signed_in(server.api("investigator"), address)
    page.get_by_label("Reason").fill("a test")
    press(page, "Open the forensic view")
    expect(page.get_by_role("region", name="Summary")).to_contain_text("on this page, of 3 in all")
    with page.expect_download() as download:
        press(page, "Export CSV")
    assert download.value.path().read_text().count(digest) == 3


def test_a_new_call_appears_beside_others_and_a_blocked_one_is_marked(own_server, new_workstation, browser):
    first, second = (new_workstation(own_server) for _ in range(2))
    for workstation in (first, second):
        workstation.env["COUNTERSIGN_APPROVAL_WAIT"] = "50ms"
        workstation.gateway.stop()
        workstation.up()
        workstation.require_second_person()
    first.agent().begin()
    page = browser.signed_in(own_server.api("approver"), "/approvals")
    cards = page.get_by_role("article")
    cards.get_by_label("Reason").fill("half typed")
    second.agent().begin()
    expect(cards).to_have_count(2)
    expect(cards.first.get_by_label("Reason")).to_have_value("half typed")

    eventually(first.actions, "the call that waits")
    listed = browser.signed_in(own_server.api("analyst"), "/actions")
    expect(listed.locator("td.outcome").first).to_have_text("Not yet approved")
    with first.paused():
        own_server.api("investigator").post("/v1/blocks", {"host": first.name})
        page.reload()
        expect(cards.first).to_contain_text("A block covers this call")
        expect(page.get_by_role("button", name="Approve")).to_have_count(1)


def test_a_block_has_names_and_says_when_it_does_nothing_new(own_server, new_workstation, browser):
    workstation = new_workstation(own_server)
    assert workstation.agent().deploy(approve=True).ok
    actor = workstation.actions()[0]["actor"]
    block(workstation, session=actor["process_session"])
    page = browser.signed_in(own_server.api("investigator"), "/history?kind=block_placed")
    expect(page.get_by_role("link", name=workstation.name, exact=True)).to_be_visible()

    for reason, notice in [("one", "No record or account has this subject"), ("two", "in force already")]:
        page.get_by_role("link", name="Blocks", exact=True).click()
        expect(page.locator("a.row").last).to_contain_text(f"{actor['program']} on {workstation.name}")
        page.get_by_text("New block…").click()
        page.get_by_label("Credential").fill("deploy-prodution")
        page.get_by_label("Reason").fill(reason)
        press(page, "Block now")
        expect(page.get_by_role("status").first).to_contain_text(notice)

    own_server.api("admin").post(f"/v1/hosts/{actor['host_id']}/revoke", {"reason": "It was stolen"})
    page.goto(f"{own_server.description['url']}/hosts/{actor['host_id']}")
    expect(page.get_by_role("region", name="State")).to_contain_text(re.compile("UTC.*admin.*It was stolen"))


def test_a_refused_form_comes_back_with_what_was_typed(server, browser):
    page = browser.signed_in(server.api("admin"), "/hosts", scripts=False)
    page.get_by_text("Enrol a host…").click()
    page.get_by_label("Owner (optional)").fill("erin")
    page.get_by_label("Expires in").fill("7")
    press(page, "Make a token")
    expect(page.get_by_role("alert")).to_contain_text("“Expires in”")
    expect(page.get_by_label("Owner (optional)")).to_have_value("erin")

    page.goto(f"{server.description['url']}/hots")
    expect(page.locator("main")).to_contain_text("There is no page at this address")
    assert server.api("admin").request("GET", "/v1/hots").body["status"] == 404


def test_people_are_added_found_and_given_accounts(own_server, new_workstation, browser):
    workstation = new_workstation(own_server)
    work(workstation, FORCED_PUSH)
    account = workstation.actions()[0]["actor"]["local_account"]
    page = browser.signed_in(own_server.api("admin"), "/people")
    page.get_by_text("Add a person…").click()
    page.get_by_label("Name", exact=True).fill("Erin Okafor")
    press(page, "Add")
    page.get_by_text("Map an account…").click()
    page.get_by_label("Host", exact=True).fill(workstation.name)
    page.get_by_label("Local account").fill(account)
    press(page, "Map the account")
    expect(page.get_by_role("region", name="Person")).to_contain_text(f"{account} on {workstation.name}")
    eventually(lambda: workstation.actions()[0]["actor"].get("person") == "Erin Okafor", "the mapping")

    own_server.token_with_every_role()
    client = Client.signed_in(own_server.api("admin"))
    assert re.findall(r'class="row" href="/people/([^"]+)', client.send("/people?search=OKA").text) == [
        "Erin%20Okafor"
    ]
    assert "admin, by break-glass" in client.send("/people/ada").text
