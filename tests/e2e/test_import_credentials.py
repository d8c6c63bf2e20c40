"""`credential import`, on files as each tool writes them."""

import pytest

from harness.broker import BrokeredAgent
from harness.process import attempt
from harness.real_clients import write

FILES = {
    ".config/gh/hosts.yml": "github.com:\n    user: dana\n    oauth_token: gho_MARK0123456789\n",
    ".git-credentials": "https://dana:MARK%2F01234@git.example.com%3a8443\n\nnot a URL\nhttp://a:MARK@plain.example.com\n",
    ".aws/credentials": "[Prod]\naws_access_key_id = AKIA1\naws_secret_access_key=MARK/secret\n",
    ".aws/config": "[profile sso]\nsso_session = acme\n",
    ".kube/config": """contexts:
- {name: staging, context: {cluster: staging, user: dana, namespace: shop}}
- {name: eks, context: {cluster: staging, user: plugin}}
clusters: [{name: staging, cluster: {server: "https://staging.example.com:6443"}}]
users: [{name: dana, user: {token: MARK-token}}, {name: plugin, user: {exec: {command: aws}}}]
""",
}


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"]
)
def test_each_tool_moves_in_with_one_command_and_nothing_is_deleted(workstation, saved):
    agent = BrokeredAgent(workstation)
    workstation.env |= dict.fromkeys(("GH_TOKEN", "GITHUB_TOKEN", "GH_HOST"), "")
    files = {write(agent.home / name, saved(text)): saved(text).encode() for name, text in FILES.items()}
    printed = "".join(
        workstation.run("credential", "import", it).stdout for it in ("gh", "git", "aws", "kubeconfig")
    )
    assert all(str(file) in printed for file in files if file.name != "config" or ".kube" in str(file))
    for left_out in ("Line 3 of", "git-plain.example.com is left out", "sso is left out", "eks is left out"):
        assert left_out in printed
    assert "MARK" not in printed and all(file.read_bytes() == text for file, text in files.items())
    listed = workstation.run("credential", "list", "--json").json()
    assert {it["name"]: it["url"] for it in listed if it["broker"]} == {
        "aws-Prod": "https://amazonaws.com/",
        "gh-github.com": "https://api.github.com/",
        "gh-uploads-github.com": "https://uploads.github.com/",
        "git-github.com": "https://github.com/",
        "git-git.example.com_8443": "https://git.example.com:8443/",
        "kube-staging": "https://staging.example.com:6443/",
    }

    def warning():
        checks = attempt("doctor", "--json", env=workstation.env).json()["checks"]
        return next(it["message"] for it in checks if it["name"] == "secrets")

    assert "in 4 files" in warning()
    for file in files:
        file.unlink()
    assert "no well-known file" in warning()
    workstation.env["AWS_SECRET_ACCESS_KEY"] = workstation.env["GH_TOKEN"] = "MARK"
    told = agent.run('echo "$GH_TOKEN"; cat "$KUBECONFIG" "$AWS_SHARED_CREDENTIALS_FILE"')
    assert all(it in told for it in ("placeholder-gh-github.com", '"current-context":"staging"', "[Prod]"))
    assert not agent.sees("MARK")


def test_a_damaged_file_is_named_without_its_text(workstation):
    agent = BrokeredAgent(workstation)
    assert "no credential of aws" in workstation.run("credential", "import", "aws", status=1).stderr
    write(agent.home / ".kube/config", "users:\n- name: dana\n  user: [MARK\n")
    said = workstation.run("credential", "import", "kubeconfig", status=2).stderr
    assert ".kube/config is not YAML" in said and "MARK" not in said
