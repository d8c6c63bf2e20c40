"""The console helps to close a case: an alert, its conversation, and findings."""

import re

from playwright.sync_api import expect

from harness.console import press
from harness.reports import mismatch_finding, verify_bundle
from harness.rules import FORCED_PUSH, LEAK, alerts, work


def test_a_conversation_is_one_story_across_a_restart_of_the_gateway(server, workstation, browser):
    work(workstation, "ls", "cat README.md", "git status", "pytest")
    workstation.gateway.stop()
    work(workstation, FORCED_PUSH)
    workstation.up()
    workstation.wait_until_shipped()
    work(workstation, "git commit -m a")
    alerts(workstation)

    page = browser.signed_in(server.api("analyst"), f"/conversations?host={workstation.name}", scripts=False)
    page.locator("a.row").click()
    timeline = page.get_by_role("region", name="Timeline")
    told = ["Reading", "Completed", "Gateway away", "Completed", "Gateway back", "Completed"]
    expect(timeline.locator(".status")).to_have_text(told)
    expect(timeline.locator("summary")).to_have_text("3 routine reads")
    expect(timeline.locator(".matched")).to_contain_text("forced-push-to-default-branch")


def test_the_overview_leads_to_an_alert_and_on_to_a_rule(own_server, new_workstation, browser):
    workstation = new_workstation(own_server)
    work(workstation, FORCED_PUSH, *LEAK, "kubectl --context production get pods")
    alerts(workstation)
    page = browser.signed_in(own_server.api("analyst"))
    expect(page.get_by_role("heading", name="2 open alerts")).to_be_visible()
    expect(page.locator("a.row")).to_have_text(
        ["sent-after-credential-read", "forced-push-to-default-branch"]
    )
    for kind, name in [
        ("Repositories", "acme/shop"),
        ("Clusters", "production"),
        ("Hosts", workstation.name),
    ]:
        expect(page.get_by_role("region", name=f"{kind} today")).to_contain_text(name)

    page.locator("a.row").last.click()
    page.get_by_role("link", name="Make a rule").click()
    expect(page.get_by_label("Operation").first).to_have_value("git.push")
    expect(page.get_by_label("Resource").first).to_have_value("acme/shop")


def test_acknowledging_a_finding_is_recorded_and_hides_nothing(own_server, new_workstation, browser):
    new_workstation(own_server).wait_until_shipped()
    finding = mismatch_finding(own_server)
    page = browser.signed_in(own_server.api("investigator"), "/findings")
    page.get_by_text("Acknowledge…").click()
    page.get_by_label("Reason").fill("INC-7")
    press(page, "Acknowledge")
    expect(page.get_by_role("article")).to_contain_text(re.compile("acknowledged.*investigator.*INC-7", re.S))

    admin = own_server.api("admin")
    assert admin.items("/v1/findings", open="true") == []
    assert admin.items("/v1/findings")[0]["detail"] == finding["detail"]
    [act] = admin.items("/v1/history", kind="finding_acknowledged")
    assert (act["by"], act["reason"]) == ("investigator", "INC-7")
    assert verify_bundle(own_server, "--json").json()["ok"]

    page = browser.signed_in(admin, "/findings")
    for link in page.locator("main a[href^='/']").all():
        assert page.request.get(admin.url + str(link.get_attribute("href"))).ok
    page.get_by_text("Rebuild the index…").click()
    press(page, "Rebuild the index")
    expect(page.get_by_role("heading", name="The index is rebuilt")).to_be_visible()
