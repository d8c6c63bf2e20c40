"""An auditor's commands: export, verify offline, compare, disclose."""

import re

import pytest

from harness.evidence import stored_records
from harness.process import run
from harness.stored_log import overwrite

pytestmark = pytest.mark.full_set_up


def verify(server, bundle, *more, status=0, tenant="acme"):
    return run("verify", bundle, "--trust", server.trust_file(tenant), *more, status=status)


def test_a_bundle_verifies_offline_and_says_what_it_proved(server, workstation, tmp_path):
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok
    [first] = workstation.actions()
    early, late, note = tmp_path / "early", tmp_path / "late", tmp_path / "note"
    server.run("compliance", "export", "--out", early)
    printed = server.run("compliance", "checkpoint").stdout
    note.write_bytes(b"\xef\xbb\xbf" + printed.replace("\n", "\r\n").encode())
    assert server.run("compliance", "trust", "export").stdout == server.trust_file().read_text()

    told = verify(server, early).stdout
    assert "Proved:" in told and "no earlier checkpoint was compared" in told
    assert workstation.name.encode() not in early.read_bytes()
    other = verify(server, early, "--json", tenant="globex", status=1).json()
    assert [it["reason"] for it in other["problems"]] == ["other_log"]

    assert agent.deploy().ok
    second = workstation.actions()[1]
    since = ["--since", second["received_at"]]
    server.run("compliance", "export", "--out", late, *since, "--proofs-only", "--checkpoint", early)
    report = verify(server, late, "--checkpoint", early, "--json").json()
    assert (report["present"], report["withheld"] > 0, report["first_leaf"] > 0) == (0, True, True)
    assert any("extends the earlier checkpoint" in it for it in report["proved"])
    behind = verify(server, early, "--checkpoint", late, "--json", status=1).json()
    assert [it["kind"] for it in behind["problems"]] == ["rollback"]

    disclose = ["export", "--out", late, "--disclose", first["id"], "--reason", "a test"]
    assert "investigator" in server.run("compliance", *disclose, status=1).stderr
    server.run("investigator", *disclose)
    disclosed = verify(server, late, "--checkpoint", note, "--json").json()["disclosed"]
    assert len(disclosed) == 2 and "answered 201" in disclosed[1]["sentence"]


def test_what_is_no_bundle_is_refused_with_its_cause(server, tmp_path):
    whole, bad = tmp_path / "whole", tmp_path / "bad"
    server.run("compliance", "export", "--out", whole)
    magic = whole.read_bytes().split(b"\n")[0] + b"\n"
    for content, status, cause in [
        (b"", 2, "is empty"),
        (b"PK\x03\x04" * 50, 2, "not a Countersign bundle"),
        (whole.read_bytes()[:-1], 1, "cut short"),
        (magic + b"\x01\xff\xff\xff\xff", 1, "larger than the limit"),
    ]:
        bad.write_bytes(content)
        refused = verify(server, bad, status=status)
        assert cause in refused.stdout + refused.stderr
        assert "regenerate nothing" not in refused.stdout
    assert "--trust" in run("verify", whole, status=2).stderr
    empty = ["export", "--out", tmp_path / "none", "--until", "2001-01-01"]
    assert "received nothing" in server.run("compliance", *empty, status=2).stderr
    assert sorted(it.name for it in tmp_path.iterdir()) == ["bad", "whole"]


def test_a_failure_names_host_record_and_interval(own_server, new_workstation, tmp_path):
    workstation = new_workstation(own_server)
    workstation.wait_until_shipped()
    host = workstation.host()["id"]
    assert "No findings" in own_server.run("analyst", "findings").stdout
    with own_server.database() as database:
        record = stored_records(workstation)[0].record
        overwrite(database, record, record[::-1])
    own_server.run("compliance", "export", "--out", tmp_path / "bundle")
    for told in (
        verify(own_server, tmp_path / "bundle", status=1).stdout,
        own_server.run("analyst", "verify", "--server", status=1).stdout,
    ):
        assert re.search(rf"host +{host}\n +first broken +record 1\n", told)
        assert re.search(r"interval +20\S+Z to 20\S+Z", told)
        assert "Preserve the storage as it is" in told and "`countersign reconcile`" in told
    listed = own_server.run("analyst", "findings", "--open").stdout
    assert re.search(rf"broken_chain +open +{workstation.name} +1 ", listed)
    assert re.search(
        rf"{workstation.name} +active .* 1 +1 +- +{host}", own_server.run("admin", "hosts").stdout
    )
