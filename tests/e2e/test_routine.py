"""Routine reads, from the real hook to both verifiers."""

from harness.console import press
from harness.reports import clean_reports
from harness.rules import alerts, work
from independent.verifier import Verifier


def test_routine_reads_expire_early_and_every_verifier_agrees(own_server, new_workstation, browser):
    workstation = new_workstation(own_server)
    work(
        workstation, "ls", "cat README.md | wc -l", "touch notes", "curl https://docs.example.com", "cat .env"
    )
    assert alerts(workstation) == []
    terms = ("retention", "set", "--keep", "12mo", "--requirement", "A test", "--owner", "dana")
    assert (
        "longer than `keep`" in own_server.run("compliance", *terms, "--keep-routine", "2y", status=2).stderr
    )
    assert "routine reads for 1ms" in own_server.run("compliance", *terms, "--keep-routine", "1ms").stdout
    own_server.api("compliance").post("/v1/retention/runs", wait="true")

    left = [(it["action"]["operation"], it["action"]["signals"][:1]) for it in workstation.actions()]
    assert left == [("file.write", []), ("http", []), ("file.read", ["credential_read"])]
    assert [it["retention"]["expired"] for it in clean_reports(own_server)] == [4, 4]
    bundle, trust = own_server.dir / "acme.bundle", own_server.trust_file()
    assert Verifier(bundle.read_bytes(), trust.read_text()).gone == {"expired": 4}

    page = browser.signed_in(own_server.api("compliance"), "/retention")
    page.get_by_label("Period", exact=True).fill("13mo")
    page.get_by_label("Requirement").fill("A test")
    press(page, "Preview")
    press(page, "Set this policy")
    assert own_server.api("compliance").get("/v1/retention")["policy"]["keep_routine"] == "1ms"
