"""A changed record fails verification at its own sequence number."""

import pytest

from harness.evidence import stored_records
from harness.stored_log import overwrite

pytestmark = pytest.mark.full_set_up


def broken_at(report):
    assert report["ok"] is False
    return [(problem["kind"], problem["host"], problem["sequence"]) for problem in report["problems"]]


def flipped(record):
    return record[:-1] + bytes([record[-1] ^ 1])


def test_a_changed_or_removed_record_fails_on_the_workstation(workstation):
    assert workstation.agent().deploy(approve=True).ok
    assert workstation.gateway.stop() == 0
    workstation.passphrase_file.unlink()  # verifying takes no key
    host, records = workstation.host()["id"], workstation.records()
    report = workstation.run("verify", "--json").json()
    assert (report["ok"], report["records"], report["problems"]) == (True, len(records), [])

    with workstation.journal() as journal:
        store = "update records set record = ? where sequence = ?"
        for sequence, record in records.items():
            journal.execute(store, [flipped(record), sequence])
            report = workstation.run("verify", "--json", status=1).json()
            assert broken_at(report) == [("broken_chain", host, sequence)]
            journal.execute(store, [record, sequence])
        workstation.run("verify")

        journal.execute("delete from records where sequence = 3")
        assert broken_at(workstation.run("verify", "--json", status=1).json()) == [("broken_chain", host, 3)]


def test_a_changed_record_fails_on_the_server(own_server, new_workstation):
    workstation, bystander = new_workstation(own_server), new_workstation(own_server)
    agent = workstation.agent()
    assert agent.deploy(approve=True).ok
    # A backlog arrives as one batch, so that some records lie far from a signed head.
    own_server.stop()
    assert all(agent.deploy().ok for _ in range(3))
    own_server.up()
    workstation.wait_until_shipped()
    bystander.wait_until_shipped()
    assert own_server.verify()["ok"]
    host, records = workstation.host()["id"], stored_records(workstation)
    assert len({it.leaf for it in records}) < len(records)

    with own_server.database() as database:
        for it in records:
            overwrite(database, it.record, flipped(it.record))
            assert broken_at(own_server.verify()) == [("broken_chain", host, it.sequence)]
            assert own_server.verify("globex")["ok"]
            overwrite(database, flipped(it.record), it.record)
