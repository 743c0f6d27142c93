"""Tests of saving a form to its spec, and of the draft."""

import stat
import sys

import pytest

import blacklitterman as bl
from blacklitterman.web import panels
from blacklitterman.web.field_errors import run_form
from blacklitterman.web.forms import Form, FormError
from blacklitterman.web.workspace import Workspace
from tests.cli import commands

COMMENTED_TABLES = """
# First view
[[views]]
view = "A returns 10%"   # from research

# Second view
[[views]]
view = 'B returns 2%'
stdev = 0.04

# Limits
[mandate]
max_weight = 0.7   # policy
limits = [
  "B >= 5%",  # floor
  "C <= 40%",  # cap
]

# End
"""
NAMED_MANDATES = """
[mandate]
max_weight = "90%"
[mandates.low]
max_active = "1%"
[mandates.high]
max_active = "20%"
"""


def open_workspace(path, mandate_name=None):
    workspace = Workspace(bl.load(path), mandate_name)
    return workspace, workspace.open_file().initial_form.model_dump()


def find_errors(workspace, form):
    with pytest.raises(FormError) as caught:
        run_form(workspace.get_editor(Form(**form)), Form(**form))
    return caught.value.errors


@pytest.fixture
def spec_path(tmp_path):
    return commands.write_spec(tmp_path, COMMENTED_TABLES)


def test_save_without_edits_keeps_bytes(spec_path):
    spec_path.write_bytes(content := spec_path.read_text().replace("\n", "\r\n").encode())
    workspace, form = open_workspace(spec_path)
    workspace.save_form(Form(**form))
    assert spec_path.read_bytes() == content
    form["rates"]["max_weight"] = "60%"
    workspace.save_form(Form(**form))
    assert spec_path.read_bytes() == content.replace(b"0.7 ", b'"60%" ')


def test_save_changes_only_edited_lines(spec_path):
    original = spec_path.read_text()
    workspace, form = open_workspace(spec_path)
    form["views"][0]["level"] = "60%"
    form["views"].append({"text": "C returns 3%", "name": "New"})
    form["rates"]["max_active"] = "15%"
    del form["limits"][0]
    workspace.save_form(Form(**form))
    assert spec_path.read_text() == (
        original.replace("research\n", 'research\nconfidence = "60%"\n')
        .replace("0.04\n", '0.04\n\n[[views]]\nview = "C returns 3%"\nname = "New"\n')
        .replace('  "B >= 5%",  # floor\n', "")
        .replace("cap\n]\n", 'cap\n]\nmax_active = "15%"\n')
    )


@pytest.mark.parametrize("kept_indices", [[0], [1], []])
def test_removing_views_keeps_comment_lines(spec_path, kept_indices):
    workspace, form = open_workspace(spec_path)
    form["views"] = [form["views"][index] for index in kept_indices]
    workspace.save_form(Form(**form))
    assert [view.text for view in bl.load(spec_path).views()] == [
        view["text"] for view in form["views"]
    ]
    assert all(f"# {text}" in spec_path.read_text() for text in ("Second view", "Limits", "End"))


@pytest.mark.parametrize(
    ("prefix", "tables"),
    [
        ("", ""),
        ('views = ["A returns 9%", { view = "B returns 1%", confidence = 0.3 }]\n', ""),
        ("mandate.max_weight = 0.9\n", '[[views]]\nfile = "views.csv"'),
        (
            "",
            "[[views]]\ntarget = 0.05\n[views.picks]\nB = 1\n[mandate.group_active]\nSector = 0.3",
        ),
        ("", '[[views]]\nview = "A returns 9%"\n[mandate]\n[[views]]\nview = "B returns 1%"'),
        ("", commands.UNCONSTRAINED),
        ("", '[optimize]\nobjective = "robust"\np = 0.52\npredictive = true'),
    ],
)
def test_saved_spec_reproduces_form_in_any_layout(tmp_path, prefix, tables):
    path = commands.write_spec(tmp_path, tables, views="view\nB returns 5%\nA returns 9%\n")
    path.write_text(prefix + path.read_text())
    workspace, form = open_workspace(path)
    for view in form["views"][:1]:
        view["level"] = "80%"
    form["views"].append({"text": "C returns 3%"})
    form["rates"]["max_active"] = "15%"
    form |= {"objective": "target_risk", "limits": ["B >= 5%"]}
    form["levels"]["target_risk"] = "14%"
    _, expected = run_form(workspace.get_editor(Form(**form)), Form(**form))
    workspace.save_form(Form(**form))
    assert bl.load(path).run().weights.to_dict() == pytest.approx(expected.weights.to_dict())


def test_keys_without_fields_are_kept(tmp_path):
    market = f'returns = "{(commands.EXAMPLES / "sector_etf_weekly.csv").as_posix()}"\n'
    path = commands.write_spec(
        tmp_path,
        commands.format_views("XLK beats XLP by 9% with 70% confidence", "XLE volatility is 40%"),
        '[mandate]\ncvar = "30%"\ncvar_level = 0.9\ndo_not_hold = ["XLU"]\nholding_years = 2',
        '[optimize]\nobjective = "min_cvar"\n[risk]\n[projection]\nyears = 5',
        '[[stress_tests]]\nshocks = { XLK = "-20%" }',
        market=f'{market}unit = "percent"\nweights = "equal"\nrisk_free = 0',
    )
    original = path.read_text()
    workspace, form = open_workspace(path)
    form["rates"]["max_weight"] = "40%"
    result = run_form(workspace.get_editor(Form(**form)), Form(**form))
    statuses = panels.build_live_update(*result)["views"]
    assert [status["isLevelInText"] for status in statuses] == [True, False]
    for name in ("tail", "decomposition", "projection", "stress"):
        assert "The spec has no" not in panels.build_collapsible_panel(name, *result)["html"]
    workspace.save_form(Form(**form))
    assert path.read_text().replace('max_weight = "40%"\n', "") == original


def test_named_mandate_is_saved_in_its_own_table(tmp_path):
    path = commands.write_spec(tmp_path, NAMED_MANDATES)
    workspace, form = open_workspace(path, "high")
    form["rates"]["max_weight"] = ""
    with pytest.raises(bl.InputError, match="for all mandates"):
        workspace.save_form(Form(**form))
    form["rates"]["max_weight"] = "60%"
    workspace.save_form(Form(**form))
    spec = bl.load(path)
    limits = [spec.select_mandate(name).mandate().max_weight for name in ("low", "high")]
    assert limits == [0.9, 0.6]


def test_save_rejects_file_changed_on_disk(spec_path):
    workspace, form = open_workspace(spec_path)
    spec_path.write_text(changed_text := spec_path.read_text().replace("0.7", "0.6"))
    with pytest.raises(bl.InputError, match="changed on disk"):
        workspace.save_form(Form(**form))
    assert spec_path.read_text() == changed_text


def test_row_added_to_views_file_is_not_lost(tmp_path):
    (views_path := tmp_path / "views.csv").write_text("view\nA beats B by 2%\n")
    path = commands.write_spec(tmp_path, '[[views]]\nfile = "views.csv"')
    workspace, form = open_workspace(path)
    form["views"][0]["text"] = "A beats B by 3%"
    workspace.write_draft(Form(**form))
    views_path.write_text("view\nA beats B by 2%\nC beats B by 1%\n")
    with pytest.raises(bl.InputError, match="changed on disk"):
        workspace.save_form(Form(**form))
    with pytest.raises(bl.InputError, match="file of views has changed"):
        Workspace(bl.load(path)).read_draft()
    assert len(workspace.open_file().initial_form.views) == 2


def test_export_rejects_account_without_price(tmp_path):
    holdings = "asset,shares,price\nA,10,100\nB,10,100\n"
    path = commands.write_spec(tmp_path, '[account]\nholdings = "holdings.csv"', holdings=holdings)
    workspace, form = open_workspace(path)
    with pytest.raises(bl.InputError, match="price"):
        workspace.export_form(Form(**form))


def test_draft_is_private_and_is_deleted_without_edits(spec_path):
    workspace, form = open_workspace(spec_path)
    workspace.write_draft(draft := Form(**form | {"limits": ["invalid"]}))
    assert Workspace(bl.load(spec_path)).read_draft() == draft
    assert sys.platform == "win32" or stat.S_IMODE(workspace.draft_path.stat().st_mode) == 0o600
    workspace.write_draft(Form(**form))
    assert not workspace.draft_path.exists()


def test_draft_keeps_dates_when_views_are_swapped_on_disk(tmp_path):
    market = f'returns = "{(commands.EXAMPLES / "sector_etf_weekly.csv").as_posix()}"\n'
    market += 'unit = "percent"\nweights = "equal"'
    expired = commands.format_views("XLK beats XLP by 9%", extra="end = 2020-01-01")
    live = commands.format_views("XLE beats XLU by 30%", extra="start = 2020-01-01")
    workspace, form = open_workspace(commands.write_spec(tmp_path, expired, live, market=market))
    workspace.write_draft(Form(**form | {"new_view": "XLE"}))
    workspace = Workspace(bl.load(commands.write_spec(tmp_path, live, expired, market=market)))
    draft = workspace.read_draft()
    _, portfolio = run_form(workspace.get_editor(draft), draft)
    assert [view.text for view in portfolio.posterior.views] == ["XLE beats XLU by 30%"]
    assert draft.file_revision != workspace.read_file_revision()


def test_every_invalid_field_has_one_error(spec_path):
    workspace, form = open_workspace(spec_path)
    form["views"][0]["text"] = "Z returns 1%"
    form["views"][1]["level"] = "1"
    form["rates"] |= {"max_active": "0.5", "max_weight": "abc"}
    form["limits"][1] = "Enrgy <= 5%"
    fields = [name for error in find_errors(workspace, form) for name in error.fields]
    assert sorted(fields) == ["limit.1", "max_active", "max_weight", "view.0", "view.1"]


@pytest.mark.parametrize(
    ("tables", "field"),
    [
        ('[mandate]\nmax_weight = "10%"', "max_weight"),
        ('[[views]]\nview = "Z returns 1%"', "view.0"),
        ('[optimize]\nobjective = "target_risk"', "objective"),
    ],
)
def test_invalid_spec_opens_with_field_error(tmp_path, tables, field):
    workspace, form = open_workspace(commands.write_spec(tmp_path, tables))
    assert workspace.open_file().build_layout()["sliders"]
    (error,) = find_errors(workspace, form)
    assert field in error.fields
