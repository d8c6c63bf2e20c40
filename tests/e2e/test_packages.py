"""What scripts/package makes of the binary under test. Nothing is installed."""

import subprocess
from pathlib import Path

from harness.process import BINARY, REPOSITORY, environment
from harness.tools import output_of, tool

UNITS = ["countersign-server.service", "countersign-witness.service", "countersign.service"]


def package(kind):
    return Path(output_of(REPOSITORY / "scripts/package", kind, env={"COUNTERSIGN_BIN": str(BINARY)}).strip())


def test_the_demo_passes_from_the_deb_outside_the_checkout(tmp_path):
    dpkg, deb = tool("dpkg-deb"), package("deb")
    assert "libc6" in output_of(dpkg, "--field", deb, "Depends")
    output_of(dpkg, "--extract", deb, tmp_path)
    deb.unlink()
    assert sorted(it.name for it in (tmp_path / "usr/lib/systemd/system").iterdir()) == UNITS
    demo = [tmp_path / "usr/bin/countersign", "demo", "--exit"]
    subprocess.run(demo, cwd=tmp_path, env=environment({"COUNTERSIGN_LOG": "warn"}), check=True)


def test_the_archive_holds_the_program_and_its_manual(tmp_path):
    archive = package("archive")
    output_of("tar", "-xzf", archive, "--strip-components=1", cwd=tmp_path)
    archive.unlink()
    assert output_of(tmp_path / "countersign", "--version").split()[1] in archive.name
    assert [
        it for it in ("LICENSE", "docs/deploying.md", "alerts.yaml") if not (tmp_path / it).exists()
    ] == []
    assert "rustls v" in (tmp_path / "dependencies.txt").read_text()


def test_systemd_takes_each_unit(tmp_path):
    for name in UNITS:
        unit = (REPOSITORY / "packaging/systemd" / name).read_text()
        (tmp_path / name).write_text(unit.replace("ExecStart=countersign", f"ExecStart={BINARY}"))
    check = [tool("systemd-analyze"), "verify", "--recursive-errors=no", *(tmp_path / it for it in UNITS)]
    assert output_of(*check) == ""
