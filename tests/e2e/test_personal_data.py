"""All that is held about a person: who asks, who fetches, and what the file has."""

from playwright.sync_api import expect

from harness.console import MARKUP, press
from harness.rules import FORCED_PUSH, work


def test_compliance_asks_and_the_person_or_an_investigator_fetches(own_server, new_workstation, tmp_path):
    theirs, others = (new_workstation(own_server, owner=owner) for owner in ("operator", "analyst"))
    for workstation in (theirs, others):
        work(workstation, FORCED_PUSH)
        assert workstation.agent().deploy(approve=True).ok
    sentences = [it["sentence"] for it in theirs.actions()]
    others.wait_until_shipped()
    file = tmp_path / "data.html"
    fetch = ["personal-data", "fetch", "--out", file]
    assert "has not asked" in own_server.run("operator", *fetch, status=1).stderr

    ask = ["personal-data", "request", "--person", "Operator", "--reason", "request 88", "--json"]
    request = own_server.run("compliance", *ask).json()["id"]
    for role in ("compliance", "admin", "analyst"):
        own_server.run(role, *fetch, request, status=1)
    assert not file.exists()
    own_server.run("operator", *fetch)
    text = file.read_text()
    assert [it in text for it in sentences] == [True, True]
    assert others.name not in text and "End of the file" in text
    own_server.run("investigator", "personal-data", "fetch", request, "--out", tmp_path / "again.html")

    reads = own_server.api("admin").items("/v1/history", kind="personal_data.read")
    assert [(it["by"], it["reason"]) for it in reads] == [
        (by, "request 88") for by in ("investigator", "operator")
    ]


def test_one_button_gives_a_file_that_a_browser_reads(own_server, new_workstation, browser, tmp_path):
    workstation = new_workstation(own_server, ready=False)
    workstation.name = MARKUP
    workstation.set_up("http://127.0.0.1:9", owner="operator")
    work(workstation, FORCED_PUSH)
    workstation.wait_until_shipped()
    page = browser.signed_in(own_server.api("compliance"), "/people/operator")
    page.get_by_text("All that is held…").click()
    page.get_by_label("Reason").fill("request 88")
    press(page, "Ask for their file")
    expect(page.get_by_role("row").last).to_contain_text("For them, or an investigator")

    page = browser.signed_in(own_server.api("operator"), "/personal-data")
    with page.expect_download() as download:
        press(page, "Download")
    download.value.save_as(tmp_path / "data.html")
    page.goto((tmp_path / "data.html").as_uri())
    expect(page.locator("summary").filter(has_text="acme/shop").first).to_contain_text(MARKUP)
    assert page.locator("#injected").count() == 0
