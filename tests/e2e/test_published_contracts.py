"""A published contract becomes a tool once it is accepted, and no local copy takes its place."""

from contextlib import closing

from harness.destination import Destination
from harness.process import CONTRACTS, eventually

ORIGINAL = CONTRACTS / "start_deployment.toml"


def offered(workstation, names):
    eventually(lambda: workstation.status()["published_contracts"] == names, "the published contracts")


def test_it_reaches_its_hosts_waits_for_their_word_and_cannot_be_weakened(
    own_server, new_workstation, destination, tmp_path
):
    workstation, other = new_workstation(own_server, host_labels=["Release"]), new_workstation(own_server)
    strict, renamed = tmp_path / "strict.toml", tmp_path / "renamed.toml"
    strict.write_text(ORIGINAL.read_text().replace('approval = "session"', 'approval = "call"'))
    renamed.write_text(ORIGINAL.read_text().replace('"start_deployment"', '"ship"'))
    for _ in range(2):
        said = own_server.run("admin", "contract", "publish", strict, "--host-label", "release").stdout
        assert "version 1 of start_deployment" in said
    offered(workstation, ["start_deployment"])

    agent = workstation.agent()
    assert agent.tools() == [] and "contract accept" in agent.deploy().error["message"]
    for weaker in (ORIGINAL, renamed):
        assert "has published version 1" in workstation.run("contract", "add", weaker, status=1).stderr
    shown = workstation.run("contract", "accept", status=1).stdout
    assert "(changed)" in shown and f"only at {destination.url}" in shown
    assert destination.requests == [] and agent.tools() == []

    workstation.run("contract", "accept", "--yes")
    assert agent.deploy(approve=True).ok
    assert "No published contract is new" in workstation.run("contract", "accept").stdout
    assert other.status()["published_contracts"] == [] and other.agent().deploy(approve=True).ok

    own_server.run("admin", "contract", "withdraw", "start_deployment")
    offered(workstation, [])
    assert "withdrawn" in agent.deploy().error["message"]
    causes = [it["result"].get("cause") for it in workstation.actions()]
    assert causes == ["not_as_published", None, "not_as_published"]
    assert own_server.api("admin").items("/v1/contracts") == [] and own_server.verify()["ok"]


def test_it_cannot_name_a_place_for_a_secret(own_server, new_workstation, destination):
    text, admin, workstation = ORIGINAL.read_text(), own_server.api("admin"), new_workstation(own_server)
    with closing(Destination()) as elsewhere:
        place = elsewhere.url.removeprefix("http://")
        for start in [elsewhere.url, f"@{place}"]:
            refusal = admin.request("POST", "/v1/contracts", {"text": text.replace('"/v1', f'"{start}/v1')})
            assert refusal.status == 400 and place not in refusal.body["detail"], start
        admin.post("/v1/contracts", {"text": text.replace('"/v1', '"//localhost/v1')})
        offered(workstation, ["start_deployment"])
        workstation.run("contract", "accept", "--yes")
        workstation.agent().deploy(approve=True)
    # Python's server drops the second slash.
    assert [it.path for it in destination.requests] == ["/localhost/v1/projects/storefront/deployments"]
