"""The manual's examples print the documented output; links and the reference are complete."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import blacklitterman as bl

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A Python block, and the text block that follows it directly, if there is one.
EXAMPLE_PATTERN = re.compile(
    r"^```python\n((?:(?!```).*\n)*)```\n(?:\n```text\n((?:(?!```).*\n)*)```)?", re.M
)


def collect_examples():
    for page in PAGES:
        if examples := EXAMPLE_PATTERN.findall(page.read_text(encoding="utf-8")):
            needs_peer = any(re.search("skfolio|pypfopt|cvxpy", code) for code, _ in examples)
            yield pytest.param(examples, id=page.name, marks=[pytest.mark.peer] * needs_peer)


@pytest.mark.parametrize("examples", list(collect_examples()))
def test_examples_print_expected_output(examples, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, expected in examples:
        exec(code, namespace)
        printed = capsys.readouterr().out
        assert not expected or printed.split() == expected.split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_reference_lists_exactly_the_public_names():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = re.findall(r"^::: blacklitterman\.(\S+)$", reference, re.M)
    assert sorted(names) == sorted([*bl.__all__, "interop.skfolio.BlackLittermanPrior"])


def test_api_index_mentions_every_public_name():
    index = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in bl.__all__ if f"`{name}`" not in index] == []


def test_run_does_not_import_slow_modules():
    slow_modules = "plotly", "starlette", "pymc", "dask", "arviz", "scipy.stats", "scipy.optimize"
    code = (
        "import sys, blacklitterman as bl; "
        "str(bl.load('examples/he_litterman.toml').run()); "
        f"print([name for name in {slow_modules} if name in sys.modules])"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.stdout.strip() == "[]", result.stderr
