"""``bl run --out`` writes all of its files or none."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from blacklitterman.io.atomic import write_files
from tests.cli import commands
from tests.fixtures.run_output import read_files
from tests.reporting.helpers import write_standard_spec


def test_input_file_is_never_overwritten(tmp_path):
    market = commands.MARKET.replace("universe.csv", "weights.csv")
    spec = commands.write_spec(tmp_path, market=market, weights=commands.UNIVERSE)
    before = read_files(tmp_path)
    result = commands.run_cli("run", spec, "--out", tmp_path)
    assert (result.exit_code, read_files(tmp_path)) == (2, before)
    assert "input of the run" in result.stderr


def test_output_directory_that_is_a_file_is_rejected(tmp_path):
    spec = commands.write_spec(tmp_path)
    result = commands.run_cli("run", spec, "--out", spec)
    assert result.exit_code == 2
    assert "nothing was changed" in result.stderr


@pytest.mark.parametrize("missing_name", [None, "report.html"])
def test_locked_file_rolls_back_the_other_files(
    tmp_path, previous_output, monkeypatch, missing_name
):
    def replace_unless_locked(source, target, original_replace=Path.replace):
        if target.name == "trades.csv":
            raise PermissionError(13, "Permission denied")
        return original_replace(source, target)

    if missing_name:
        (previous_output / missing_name).unlink()
    before = read_files(previous_output)
    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    assert (
        commands.run_cli("run", write_standard_spec(tmp_path), "--out", previous_output).exit_code
        == 2
    )
    assert read_files(previous_output) == before
    assert len(list(previous_output.iterdir())) == len(before)


def test_crash_during_write_preserves_the_previous_output(tmp_path, previous_output):
    crash_script = (
        "import itertools, os, sys; from blacklitterman.cli.main import main;"
        "calls = itertools.count();"
        "os.fsync = lambda _: next(calls) == 4 and os._exit(9); main(sys.argv[1:])"
    )
    before = read_files(previous_output)
    command = [
        sys.executable,
        "-c",
        crash_script,
        "run",
        write_standard_spec(tmp_path),
        "--out",
        previous_output,
    ]
    assert subprocess.run(command, check=False).returncode == 9
    assert read_files(previous_output) == before
    assert list(previous_output.glob(".writing-*"))
    write_files(previous_output, {"other.txt": b""})
    assert not list(previous_output.glob(".writing-*"))


def test_cleanup_keeps_a_concurrent_write_and_a_user_directory(tmp_path, monkeypatch):
    def write_concurrently(_):
        monkeypatch.undo()
        write_files(tmp_path, {"second.txt": b"2"})

    (tmp_path / ".writing-notes" / "drafts").mkdir(parents=True)
    monkeypatch.setattr(os, "fsync", write_concurrently)
    write_files(tmp_path, {"first.txt": b"1"})
    assert read_files(tmp_path) == {"first.txt": b"1", "second.txt": b"2"}
    assert (tmp_path / ".writing-notes" / "drafts").exists()


def test_staging_directory_inherits_permissions(tmp_path, monkeypatch):
    modes = []
    (tmp_path / "plain").mkdir()
    monkeypatch.setattr(
        os, "fsync", lambda _: modes.extend(p.stat().st_mode for p in tmp_path.glob(".writing-*"))
    )
    write_files(tmp_path, {"file.txt": b""})
    assert modes == [(tmp_path / "plain").stat().st_mode]
