"""In a browser, a search becomes a rule, which is tried, published, changed and taken back."""

from playwright.sync_api import expect

from harness.console import MARKUP, assert_shown_as_text, press
from harness.process import eventually
from harness.rules import ask_hook


def test_a_search_becomes_a_rule(own_server, new_workstation, browser):
    workstation, api = new_workstation(own_server), own_server.api("admin")
    api.token = own_server.token_with_every_role()
    ask_hook(workstation)
    workstation.wait_until_shipped()

    page = browser.signed_in(api, "/actions?operation=git.push&signals=forced")
    page.get_by_role("link", name="Make a rule from this search").click()
    page.get_by_label("Name of the rule").fill("force-push")
    page.get_by_label("Then").select_option("deny")
    page.get_by_label("Why").fill(MARKUP)
    page.locator("[name='when.effect']").fill("destructiv")
    press(page, "Try it")
    expect(page.get_by_role("alert")).to_contain_text("the nearest is destructive")
    page.locator("[name='when.effect']").fill("")
    press(page, "Try it")
    expect(page.get_by_role("status")).to_contain_text("would have matched 1 of 1 attempt")
    page.get_by_label("Reason").fill("CHG-7")
    press(page, "Publish")
    row = page.get_by_role("row").filter(has_text="Deny a call when its operation is git.push and it has the")
    expect(row.get_by_role("cell").last).to_have_text("1")
    assert_shown_as_text(page)
    eventually(lambda: ask_hook(workstation)[0] == "deny", "the rule")

    row.get_by_role("link", name="force-push").click()
    page.get_by_label("Then").select_option("ask")
    press(page, "Try it")
    # Someone else publishes while the form is open.
    in_force = api.get("/v1/rules")["rules"]
    api.post("/v1/rules", {"rules": in_force[1:]})
    press(page, "Publish")
    expect(page.get_by_role("alert")).to_contain_text("published other rules meanwhile")

    page.goto(f"{api.url}/rules/versions/3")
    expect(page.get_by_role("row").filter(has_text=in_force[0]["name"])).to_contain_text("Removed")
    page.goto(f"{api.url}/rules/versions/2")
    expect(page.locator("main")).to_contain_text("by ada: CHG-7")
    page.get_by_text("Publish again…").click()
    press(page, "Publish again")
    assert api.get("/v1/rules")["rules"] == in_force

    eventually(lambda: workstation.host()["rules_version"] == 4, "the host to acknowledge")
    page.goto(f"{api.url}/hosts")
    expect(page.get_by_role("row").filter(has_text=workstation.name)).to_contain_text("Version 4")
