"""A compliance officer's commands, and what an auditor learns from the bundle."""

import hashlib
import re
import shlex
import time
from contextlib import closing
from datetime import datetime
from html import unescape

import pytest

from harness.process import eventually, run
from harness.retention import TERMS, configure, finished_work, keep_for
from harness.witness import Witness, use_witnesses

pytestmark = pytest.mark.full_set_up

FATES = ["kept", "withheld", "expired", "erased", "held", "overdue"]


def officer(server):
    return lambda *arguments, status=0: server.run("compliance", *arguments, status=status)


def export(server, bundle, *options):
    server.run("compliance", "export", "--out", bundle, *options)
    return lambda *more, status=0: run("verify", bundle, "--trust", server.trust_file(), *more, status=status)


def fates(counts):
    return {name: counts[name] for name in FATES if counts[name]}


def text_of(page):
    return " ".join(unescape(re.sub(r"<style>.*</style>|<[^>]+>", " ", page.read_text(), flags=re.S)).split())


def test_expiry_with_a_hold_and_an_erasure_is_proved_to_an_auditor(own_server, new_workstation, tmp_path):
    configure(own_server, check_every="1h")
    ask, bundle, page = officer(own_server), tmp_path / "it's <b>.bundle", tmp_path / "report.html"
    (_, old), (on_hold, held), (_, erased) = (
        finished_work(new_workstation(own_server, owner=owner)) for owner in ("ana", "bo", "cy")
    )
    hold = ask("hold", "place", "--person", "bo", "--reason", "case 17", "--json")
    assert "Warning" not in hold.stderr
    assert re.search(rf"active .* bo +{on_hold.name} +case 17", ask("hold").stdout)

    # Dry runs count, and change nothing.
    shorten = ["retention", "set", "--keep", "1ms", *TERMS]
    erase = ["erase", "request", "--reason", "request 88", "--person"]
    assert f"would erase {erased.personal} records of cy" in ask(*erase, "cy", "--dry-run").stdout
    assert f"and {old.all + erased.all} records would then" in ask(*shorten, "--dry-run").stdout
    assert [len(ask(*it, "--json").json()) for it in (["retention", "policies"], ["erase"])] == [1, 0]
    assert "Nothing is due" in ask("retention", "run").stdout

    assert f"Erased {erased.personal} records of cy" in ask(*erase, "cy").stdout
    assert f"holds end: {held.personal} records" in ask(*erase, "bo").stdout
    assert re.search(rf"deferred +bo +\S+ +0 +{held.personal} ", ask("erase", "list").stdout)
    kept = old.all + held.all + erased.all - erased.personal
    before = export(own_server, bundle)("--json").json()["retention"]
    assert fates(before) == {"kept": kept, "erased": erased.personal, "held": held.all}
    assert "ages" not in before

    assert "Version 2 is in force" in ask(*shorten).stdout
    due = kept - held.all
    assert f"would delete {due} records" in ask("retention", "run", "--dry-run").stdout
    assert re.search(rf"due +{due} records.*\n +held +{held.all} records", ask("retention").stdout)
    assert f"Deleted {due} records" in ask("retention", "run").stdout
    assert re.search(rf"finished +2 +\S+ +{due} +{held.all} +0\n", ask("retention", "runs").stdout)

    verify, expired = export(own_server, bundle), old.all + erased.all
    told = verify("--strict", "--report", page).stdout
    assert re.search(
        rf"\n1 +12mo +\S+( +0){{6}}\n2 +1ms +\S+ +{held.all} +0 +{expired} +0 +{held.all} +0\n", told
    )
    assert re.search(r"ages +claimed", told)
    text = text_of(page)
    assert f"Version 2 1 millisecond {held.all} 0 {expired} 0 {held.all} 0" in text
    assert re.findall(r'class="kind (\w+)', page.read_text()) == (
        ["rules", "policy", "hold", "erasure", "erasure", "policy", "expiry"]
    )
    assert "no witness confirms it" in text and hashlib.sha256(bundle.read_bytes()).hexdigest() in text
    assert not [it for it in ("case 17", "request 88", on_hold.name, str(tmp_path)) if it in text]
    assert not re.search(r"<b>\.bundle|<script|<link|src=|url\(", page.read_text())
    [command] = re.findall(r"<pre>(.*)</pre>", page.read_text())
    again = ["countersign", "verify", bundle.name, "--trust", own_server.trust_file().name, "--strict"]
    assert shlex.split(unescape(command)) == again

    release = ["hold", "release", hold.json()["id"]]
    assert f"Then {held.all} records would expire" in ask(*release, "--dry-run").stdout
    assert "has ended" in ask(*release).stdout
    ask("retention", "run")
    after = export(own_server, bundle)("--json").json()["retention"]
    assert fates(after) == {"expired": expired + held.all}


def test_what_waits_is_visible_and_can_be_cancelled(own_server, new_workstation, tmp_path):
    configure(own_server, waiting_period="1h", shortest="1d")
    ask = officer(own_server)
    workstation, records = finished_work(new_workstation(own_server, owner="ana"))
    assert "at least 1d" in ask("retention", "set", "--keep", "1h", *TERMS, status=2).stderr
    assert "such as 400d" in ask("retention", "set", "--keep", "400", *TERMS, status=2).stderr
    assert "compliance" in own_server.run("admin", "retention", status=1).stderr

    ask("retention", "set", "--keep", "30 Days", *TERMS)
    status = ask("retention", "status").stdout
    assert "kept for 12mo" in status and "shortens the period to 30d" in status
    waiting = ask("erase", "request", "--person", "ana", "--reason", "a test").stdout
    for told in (status, waiting):
        [undo] = re.findall(r"To stop it: countersign (.*)", told)
        assert "is cancelled" in ask(*undo.split()).stdout
        assert "waiting can be cancelled" in ask(*undo.split(), status=1).stderr
    assert re.search(r"\n2 +cancelled +30d .*\n1 +in_force", ask("retention", "policies").stdout)

    placed = ask("hold", "place", "--host", workstation.name, "--since", "2026-03-01", "--reason", "a test")
    [hold] = re.findall(
        rf"Hold (\S+) covers {workstation.name}, and any later host named \S+, from 2026-03-01T",
        placed.stdout,
    )
    assert "The hold ends at" in ask("hold", "release", hold).stdout
    assert "host" in ask("hold", "place", "--host", "nowhere", "--reason", "a test", status=1).stderr
    for misspelt in (["hold", "place", "--host", workstation.name], ["erase", "request", "--dry-run"]):
        assert "no account on any host" in ask(*misspelt, "--person", "anna", "--reason", "a test").stderr
        refused = ask(*misspelt, "--person", "Ana", "--reason", "a test", status=1)
        assert "in another letter case" in refused.stderr

    page = tmp_path / "report.html"
    report = export(own_server, tmp_path / "bundle")("--json", "--report", page).json()
    assert fates(report["retention"]) == {"kept": records.all, "held": records.all}
    for line in ("Version 2 was announced", "Version 2 was cancelled", "Erasure 1 was cancelled"):
        assert line in text_of(page)


def test_overdue_records_are_a_warning_and_fail_only_a_strict_check(own_server, new_workstation, tmp_path):
    configure(own_server, check_every="1h")
    (_, records), bundle, page = finished_work(new_workstation(own_server)), tmp_path / "b", tmp_path / "page"
    keep_for(own_server, "1ms")
    verify = export(own_server, bundle)
    assert f"Overdue for deletion: {records.all} records" in verify("--report", page).stdout
    assert "Verified, with a warning" in text_of(page)
    strict = verify("--strict", "--json", "--report", page, status=1).json()
    assert (strict["ok"], strict["problems"], strict["retention"]["overdue"]) == (False, [], records.all)
    assert "Failed: records were kept too long" in text_of(page)
    assert "runbook" not in own_server.run("analyst", "verify", "--server", "--strict", status=1).stdout

    # A page never vouches for a bundle that fails, nor takes its place.
    whole = bundle.read_bytes()
    assert "overwrite" in verify("--report", tmp_path / "." / "b", status=2).stderr
    assert "cannot write" in verify("--report", tmp_path / "absent/page", status=2).stderr
    assert bundle.read_bytes() == whole
    run("verify", bundle, "--trust", own_server.trust_file("globex"), "--report", page, status=1)
    text = text_of(page)
    assert "do not rely" in text and "another tenant's log" in text and "Timeline" not in text
    assert hashlib.sha256(whole).hexdigest() in text


def test_an_export_for_a_period_verifies_across_an_expiry(own_server, new_workstation, tmp_path):
    configure(own_server, check_every="1h")
    bundle = tmp_path / "bundle"

    def counts(*options):
        return fates(export(own_server, bundle, *options)("--json").json()["retention"])

    def work():
        workstation = new_workstation(own_server)
        enrolled_at = workstation.host()["enrolled_at"]
        return enrolled_at, finished_work(workstation)[1].all

    long_ago, expired = work()
    keep_for(own_server, "1ms")
    own_server.run("compliance", "retention", "run")
    keep_for(own_server, "12mo")
    (march, first), (april, second) = work(), work()

    assert counts() == {"expired": expired, "kept": first + second}
    assert counts("--since", march, "--until", april) == {"kept": first}
    assert counts("--since", april, "--proofs-only") == {"withheld": second}
    assert counts("--until", april, "--proofs-only") == {"expired": expired, "withheld": first}
    assert counts("--since", long_ago, "--until", march) == {"expired": expired}


def test_a_witness_confirms_the_age_of_expired_records(own_server, new_workstation, tmp_path):
    keep_seconds, page, trust = 10, tmp_path / "report.html", own_server.trust_file()
    _, records = finished_work(new_workstation(own_server))
    with closing(Witness(tmp_path, "w1", own_server)) as witness:
        witness.up()
        use_witnesses(own_server, {witness.key: witness.url})
        [cosigned] = eventually(
            lambda: own_server.api("admin").get("/v1/checkpoint")["cosignatures"], "a cosignature"
        )
        # The witness goes by its own clock, so the period must really pass.
        old_enough = datetime.fromisoformat(cosigned["time"]).timestamp() + keep_seconds + 1
        eventually(lambda: time.time() > old_enough, "the period to pass")
        keep_for(own_server, f"{keep_seconds}s")
        compliance = own_server.api("compliance")
        eventually(lambda: compliance.items("/v1/retention/runs"), "the schedule to delete by itself")
        own_server.run("compliance", "retention", "run")
        assert [it["witnesses"] for it in compliance.items("/v1/retention/runs")] == [1]
        own_server.run("compliance", "trust", "export", "--quorum", "1", "--out", trust)
        verify = export(own_server, tmp_path / "bundle")

    retention = verify("--json", "--report", page).json()["retention"]
    assert (retention["ages"], fates(retention)) == ("witnessed", {"expired": records.all})
    assert re.search(r"ages +witnessed\n", verify().stdout)
    assert "Witnesses confirm that the expired records" in text_of(page) and witness.key in text_of(page)

    # A witness counts only for a reader who trusts it.
    trust.write_text(re.sub(r"(?s)witnesses = \[.*quorum = 1", "", trust.read_text()))
    assert verify("--json").json()["retention"]["ages"] == "claimed"
