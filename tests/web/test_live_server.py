"""HTTP tests of the live page's server, on a loopback socket."""

import json
import re
import signal
import subprocess
import sys

import pytest

import blacklitterman as bl
from blacklitterman.errors import Setting
from blacklitterman.web import panels
from blacklitterman.web.access import AccessTokens
from blacklitterman.web.editor import Editor
from blacklitterman.web.server import open_listener
from tests.cli import commands
from tests.reporting.helpers import ServerClient, run_server, write_standard_spec


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_server(write_standard_spec(tmp_path_factory.mktemp("live"))) as test_server:
        yield test_server


def download_spec(server, form, directory):
    (directory / "downloads").mkdir(exist_ok=True)
    (directory / "downloads" / "edited.toml").write_text(server.post_form("/spec", form)["text"])
    return bl.load(directory / "downloads" / "edited.toml")


@pytest.mark.parametrize(
    "tables",
    [
        commands.UNCONSTRAINED,
        '[mandate]\nmax_weight = { A = 0.55 }\ncash_bounds = [0, "9%"]\nlong_only = false',
        "[mandate]\nmax_active = 0.0123456\ngroup_active = { Sector = { Tech = 0.01 } }",
        '[optimize]\nobjective = "robust"\np = 0.52\npredictive = true',
        '[optimize]\nobjective = "TargetRisk"\nvolatility = "14%"',
        '[optimize]\nobjective = "max_sharpe"',
        '[mandate]\ncvar = "60%"\ncvar_level = "90%"\n[optimize]\nobjective = "min_cvar"',
        '[optimize]\nobjective = "target_return"\ntotal_return = "5%"',
        '[[views]]\nview = "B returns 5% with 70% confidence"',
        '[[views]]\nfile = "views.csv"',
        '[[views]]\nalphas = "alphas.csv"',
        "[[views]]\npicks = { B = 1 }\ntarget = 0.05\nstdev = 0.02",
    ],
)
def test_unedited_form_reproduces_spec(tmp_path, tables):
    files = {"views": "view,confidence\nB returns 5%,30%\n", "alphas": "asset,alpha\nC,1%\n"}
    path = commands.write_spec(
        tmp_path, commands.format_views("A returns 7% to 12%"), tables, **files
    )
    with run_server(path) as test_server:
        edited = download_spec(test_server, test_server.get_form(), tmp_path)
        assert "errors" not in test_server.post_form("/result", test_server.get_form())
    expected = bl.load(path).run().weights.to_dict()
    assert edited.run().weights.to_dict() == pytest.approx(expected, abs=1e-9)


def test_constraint_can_be_added_to_unconstrained_mandate(tmp_path):
    path = commands.write_spec(
        tmp_path, commands.format_views("A returns 10%"), commands.UNCONSTRAINED
    )
    with run_server(path) as test_server:
        form = test_server.get_form()
        form["rates"]["max_weight"] = "60%"
        portfolio = download_spec(test_server, form, tmp_path).run()
    assert portfolio.mandate == bl.Mandate(False, max_weight="60%", cash_bounds=(None, None))


@pytest.mark.parametrize(
    ("edit_form", "field", "expected_text"),
    [
        (lambda form: form["views"][1].update(text="Z returns 3%"), "view.1", "no asset"),
        (lambda form: form["views"][0].update(level="60"), "view.0", "60%"),
        (lambda form: form["views"][1].update(text=" "), "view.1", "text must be a statement"),
        (lambda form: form["rates"].update(max_weight="30%"), "max_weight", "33.4%"),
        (lambda form: form["rates"].update(max_active="1"), "max_active", "1% or 1bp"),
        (lambda form: form["rates"].update(turnover="lots"), "turnover", "not a rate"),
        (
            lambda form: form["rates"].update({"group_active.sector": "-1%"}),
            "group_active.sector",
            "zero",
        ),
        (lambda form: form["limits"].extend(["", "Enrgy <= 5%"]), "limit.2", "Energy"),
        (lambda form: form["limits"].append("B <= 5%"), "limit.1", "B <= 5%"),
        (
            lambda form: form.update(objective="robust", levels={"robust": "40%"}),
            "objective",
            "0.5",
        ),
    ],
)
def test_an_error_names_its_field(server, edit_form, field, expected_text):
    edit_form(form := server.get_form())
    (error,) = server.post_form("/result", form)["errors"]
    assert field in error["fields"]
    assert expected_text in error["message"]


def test_suggested_setting_is_formatted_as_its_field_label(server):
    form = server.get_form() | {"objective": "max_sharpe", "invested": False}
    message = server.post_form("/result", form)["errors"][0]["message"]
    assert '"Fully invested"' in message
    assert "cash_bounds" not in message


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (Setting("max_weight", 0.4), '"Largest weight" to 40%'),
        (Setting("max_weight", {"A": "40%"}), 'max_weight = { A = "40%" }'),
        (Setting("repair", True), "repair = true"),
    ],
)
def test_format_setting_uses_field_label_or_else_toml(tmp_path, setting, expected):
    spec = bl.load(commands.write_spec(tmp_path))
    assert Editor("", spec).format_setting(setting) == expected


@pytest.mark.parametrize("name", panels.COLLAPSIBLE_PANELS)
def test_each_panel_has_one_drawing_per_chart(server, name):
    panel = server.post_form(f"/panel/{name}", server.get_form())
    assert panel["html"]
    assert panel["html"].count('class="plot"') == len(panel["drawings"])


def test_view_status_reports_equilibrium_and_posterior(tmp_path):
    with run_server(
        commands.write_spec(tmp_path, commands.format_views("A returns 10%"))
    ) as test_server:
        (view_status,) = test_server.post_form("/result", test_server.get_form())["views"]
    assert view_status["text"] == "Bullish on A: equilibrium 6.0%, posterior 8.0%"


def test_expired_view_keeps_its_index(tmp_path):
    market = f'returns = "{(commands.EXAMPLES / "sector_etf_weekly.csv").as_posix()}"\n'
    expired_view = commands.format_views("XLK beats XLP by 9%", extra="end = 2020-01-01")
    tables = expired_view, commands.format_views("XLE beats XLU by 30%")
    path = commands.write_spec(
        tmp_path, *tables, market=f'{market}unit = "percent"\nweights = "equal"'
    )
    with run_server(path) as test_server:
        view_statuses = test_server.post_form("/result", test_server.get_form())["views"]
    assert [view_status["text"][:14] for view_status in view_statuses] == [
        "Not live on th",
        "Bullish on XLE",
    ]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(server, headers, status):
    assert server.send_request("/start", **headers)[0] == status
    assert (
        server.send_request("/result", json.dumps(server.get_form()).encode(), **headers)[0]
        == status
    )


@pytest.mark.parametrize("token", ["", "incorrect", "%C3%A9"])
def test_request_without_token_is_rejected(server, token):
    client, body = ServerClient(server.port, token), json.dumps(server.get_form()).encode()
    responses = [client.send_request(path) for path in ("/", "/start", "/live.js", "/unknown")]
    responses += [client.send_request(path, body) for path in ("/result", "/spec", "/report")]
    assert len(set(responses)) == 1
    assert responses[0][0] == 403


def test_launch_token_redirects_once(tmp_path):
    tokens = AccessTokens()
    with run_server(commands.write_spec(tmp_path), tokens) as test_server:
        client = ServerClient(test_server.port, tokens.create_launch_token())
        assert [client.send_request("/")[0] for _ in range(2)] == [307, 403]


def test_a_request_cannot_name_a_file(server):
    for extra in ({"file": "universe.csv"}, {"alphas": "universe.csv"}):
        form = server.get_form()
        form["views"][0] |= extra
        assert server.send_request("/result", json.dumps(form).encode())[0] == 400
    form = server.get_form() | {"market": {"covariance": "universe.csv"}}
    assert server.send_request("/result", json.dumps(form).encode())[0] == 400
    assert server.send_request("/universe.csv")[0] == server.send_request("/../spec.toml")[0] == 404


def test_server_binds_loopback_and_reports_port_in_use(tmp_path):
    with open_listener(0) as listener:
        address, port = listener.getsockname()
        result = commands.run_cli("serve", write_standard_spec(tmp_path), "--port", port)
    assert (address, result.exit_code) == ("127.0.0.1", 2)
    assert f"cannot listen on port {port}" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="it sends Ctrl+C as a POSIX signal")
def test_the_command_serves_until_interrupted(tmp_path):
    command = [sys.executable, "-m", "blacklitterman", "serve", write_standard_spec(tmp_path)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            port, token = re.search(r":(\d+)/(.+)/", process.stdout.readline()).groups()
            assert ServerClient(int(port), token).send_request("/")[0] == 200
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
        finally:
            process.kill()
