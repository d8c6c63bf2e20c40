"""The commands of docs/tutorial.md print what it shows, and the links in every Markdown file resolve."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from harness import process
from harness.process import BINARY, REPOSITORY, eventually
from harness.service_manager import ServiceManager

FENCED_BLOCK = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)

# Stands in for Claude Code: it runs the hook lines that `setup` wrote, around one shell command.
AGENT = """
import json, pathlib, subprocess

hooks = json.loads((pathlib.Path.home() / ".claude/settings.json").read_text())["hooks"]
call = {"tool_name": "Bash", "tool_use_id": "1", "tool_input": {"command": "git status"}}
events = {"SessionStart": {}, "PreToolUse": call, "PostToolUse": call, "SessionEnd": {}}
for event, fields in events.items():
    report = json.dumps({"hook_event_name": event, "session_id": "1", **fields})
    subprocess.run(hooks[event][0]["hooks"][0]["command"], shell=True, input=report, text=True, check=True)
"""


@dataclass
class Step:
    """An `sh` block of the tutorial, with the `text` block that follows it, if there is one."""

    commands: str
    shown: str = ""

    def matches(self, printed: str) -> bool:
        """Whether `printed` has the lines shown, in order and with any spacing. `…` stands for any text."""
        remaining = (" ".join(line.split()) for line in printed.splitlines())
        expected = [" ".join(line.split()) for line in self.shown.splitlines() if line != "…"]
        patterns = [".*".join(map(re.escape, line.split("…"))) for line in expected]
        return all(any(re.fullmatch(pattern, line) for line in remaining) for pattern in patterns)


def tutorial_steps() -> list[Step]:
    steps: list[Step] = []
    for language, text in FENCED_BLOCK.findall((REPOSITORY / "docs/tutorial.md").read_text()):
        if language == "sh":
            steps.append(Step(text))
        else:
            assert language == "text" and not steps[-1].shown, f"this block would go unchecked:\n{text}"
            steps[-1].shown = text
    return steps


class Terminal:
    """One shell that runs every step, so that variables and background jobs carry over as for the reader."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.home = folder / "home"
        self.home.mkdir()
        (folder / "bin").mkdir()
        (folder / "bin/countersign").symlink_to(BINARY)
        # If `setup` finds no gateway it installs a service, which must not reach the real service manager.
        self.manager = ServiceManager(folder)
        self.env = process.environment(
            {
                "HOME": str(self.home),
                "PATH": f"{folder / 'bin'}:{self.manager.env['PATH']}",
                "CLAUDE_CONFIG_DIR": "",
                "COUNTERSIGN_LOG": "info",
            }
        )
        self.screen = folder / "screen"
        with self.screen.open("ab") as screen:
            self.shell = subprocess.Popen(
                ["bash"],
                env=self.env,
                cwd=self.home,
                stdin=subprocess.PIPE,
                stdout=screen,
                stderr=screen,
                start_new_session=True,
            )

    def run(self, step: Step, *, failures: tuple[int, ...] = ()) -> str:
        """Gives what the step printed. `failures` are the statuses of the commands that should fail."""
        start = self.screen.stat().st_size
        script, failed, done = (self.folder / name for name in ("step", "failed", "done"))
        failed.write_text("")
        done.unlink(missing_ok=True)
        note_failure = shlex.quote(f"echo $? >> {shlex.quote(str(failed))}")
        script.write_text(f"trap {note_failure} ERR\n{step.commands}\ntrap - ERR\n")
        assert self.shell.stdin
        self.shell.stdin.write(
            f". {shlex.quote(str(script))} < /dev/null; : > {shlex.quote(str(done))}\n".encode()
        )
        self.shell.stdin.flush()

        def printed() -> str:
            return self.screen.read_bytes()[start:].decode(errors="replace")

        eventually(done.exists, f"the end of:\n{step.commands}")
        assert tuple(map(int, failed.read_text().split())) == failures, step.commands + printed()
        if "&\n" in step.commands:
            eventually(lambda: step.matches(printed()), f"a background job to print:\n{step.shown}")
        assert step.matches(printed()), f"the tutorial shows:\n{step.shown}\nbut it printed:\n{printed()}"
        return printed()

    def close(self) -> None:
        # The group is the shell and its background jobs. The server's PostgreSQL ends with the server.
        with suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()
        self.manager.close()
        print(self.screen.read_text(errors="replace"))


@pytest.fixture
def terminal(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Terminal]:
    # A short name, since a socket's path has about 100 bytes.
    with closing(Terminal(tmp_path_factory.mktemp("t"))) as terminal:
        yield terminal


@pytest.mark.skipif(sys.platform != "linux", reason="the tutorial is written for Linux")
def test_the_tutorial_works_as_written(terminal: Terminal) -> None:
    steps = iter(tutorial_steps())

    def next_step(command: str) -> Step:
        step = next(steps)
        assert command in step.commands
        return step

    # The binary under test is already on the PATH.
    install = next_step("cargo install --locked --path ")
    assert 'name = "countersign"' in (REPOSITORY / install.commands.split()[-1] / "Cargo.toml").read_text()
    for command in ("mkdir", "countersign server --dev", "countersign whoami"):
        terminal.run(next_step(command))

    # The reader types a passphrase here. Later steps must work without it, with the vault locked.
    passphrase = terminal.folder / "passphrase"
    passphrase.touch(0o600)
    passphrase.write_text("a passphrase for the tutorial\n")
    terminal.run(Step(f"export COUNTERSIGN_PASSPHRASE_FILE={shlex.quote(str(passphrase))}"))
    terminal.run(next_step("countersign enroll"))
    terminal.run(Step("unset COUNTERSIGN_PASSPHRASE_FILE"))

    terminal.run(next_step("countersign gateway"))
    terminal.run(next_step("countersign setup claude-code"))
    assert terminal.manager.files() == []

    # The agent runs in a second terminal, which has none of the first one's variables.
    assert "git status" in next_step("claude -p").commands
    subprocess.run([sys.executable, "-c", AGENT], env=terminal.env, cwd=terminal.home, check=True)

    def recorded() -> str:
        terminal.run(Step("countersign actions --json > actions.json"))
        listing = (terminal.home / "countersign-tutorial/actions.json").read_text()
        return listing if '"completed"' in listing else ""

    listing = eventually(recorded, "the action to reach the server")
    [action] = json.loads(listing)
    assert action["action"]["operation"] == "git.read"
    assert "git status" not in listing
    terminal.run(next_step("countersign actions"))

    [link] = re.findall(r"^http://127\.0\.0\.1:\S+", terminal.run(next_step("/sign-in?token=")), re.MULTILINE)
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    with browser.open(link, timeout=60) as answer:
        assert 'href="/actions"' in answer.read().decode()
    with browser.open(link.split("/sign-in")[0] + "/actions", timeout=60) as answer:
        assert "Reported by the agent" in answer.read().decode()

    terminal.run(next_step("countersign export"))
    terminal.run(next_step("countersign verify first.bundle"))
    terminal.run(next_step("countersign verify damaged.bundle"), failures=(1,))
    terminal.run(next_step("--undo"))
    assert list(steps) == []
    assert [path for path in terminal.home.rglob("*") if path.is_file()] == []


def markdown_files() -> Iterator[Path]:
    for folder, subfolders, names in os.walk(REPOSITORY):
        subfolders[:] = [name for name in subfolders if name not in (".git", "target", "node_modules")]
        yield from (Path(folder, name) for name in names if name.endswith(".md"))


def prose(page: Path) -> str:
    return FENCED_BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings. A repeated heading gets `-1`, `-2` and so on."""
    headings = re.findall(r"^#{1,6} +(.+?) *$", prose(page), re.MULTILINE)
    names = Counter(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {
        f"{name}-{repeat}" if repeat else name for name, count in names.items() for repeat in range(count)
    }


def broken_links(page: Path) -> Iterator[str]:
    without_code = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", without_code):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            yield link


def test_every_relative_link_and_anchor_resolves() -> None:
    pages = list(markdown_files())
    assert REPOSITORY / "docs/tutorial.md" in pages
    assert [f"{page.relative_to(REPOSITORY)}: {link}" for page in pages for link in broken_links(page)] == []


def test_a_broken_link_is_noticed(tmp_path: Path) -> None:
    page = tmp_path / "page.md"
    page.write_text(
        "# What `setup` does\n"
        "[a](#what-setup-does) [`b`](page.md#what-setup-does) [c](https://example.com/x) `[d](code.md)`\n"
        "[e](absent.md) [f](page.md#absent) [g](#comment)\n"
        "```sh\n# comment\n```\n"
    )
    assert list(broken_links(page)) == ["absent.md", "page.md#absent", "#comment"]


def test_the_index_lists_every_page_of_the_manual() -> None:
    index = (REPOSITORY / "docs/README.md").read_text()
    unlisted = [page.name for page in (REPOSITORY / "docs").glob("*.md") if f"]({page.name})" not in index]
    assert unlisted == ["README.md"]
