"""Spec files and a local server for the tests of reports and of the live page."""

import contextlib
import http.client
import json
import shutil
import threading
from pathlib import Path

import pandas as pd
import tomli_w

import blacklitterman as bl
from blacklitterman.web.access import AccessTokens
from blacklitterman.web.server import create_application, create_server, open_listener

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "runs" / "version_1"
# Unescaped, each is interpreted as a spreadsheet formula, HTML, TeX or a template.
INJECTION_NAMES = ["=1+1", "</script><img src=x onerror=alert(1)>", "<b>$x$ %{y} {{7*7}}</b>"]


def write_standard_spec(directory):
    """Write a spec with three assets, two views, four limits and an account."""
    shutil.copytree(
        VERSION_1_DIRECTORY, directory / "inputs", ignore=shutil.ignore_patterns("run.json")
    )
    return directory / "inputs" / "spec.toml"


def write_injection_spec(directory, covariance):
    """Write a spec whose assets, groups and views are named with `INJECTION_NAMES`."""
    names = pd.Index(INJECTION_NAMES, name="asset")
    covariance.set_axis(names).set_axis(INJECTION_NAMES, axis=1).to_csv(
        directory / "covariance.csv"
    )
    columns = {
        "weight": [0.5, 0.3, 0.2],
        "sector": [INJECTION_NAMES[1], INJECTION_NAMES[1], "@SUM(A1)"],
    }
    pd.DataFrame(columns, names).to_csv(directory / "universe.csv")
    pd.DataFrame({"shares": 100, "price": 10}, names).to_csv(directory / "holdings.csv")
    tables = {
        "market": {"covariance": "covariance.csv", "universe": "universe.csv", "risk_free": 0},
        "views": [
            {"view": f"{INJECTION_NAMES[0]} returns 10%"},
            {"view": f"{INJECTION_NAMES[2]} returns 2%", "name": INJECTION_NAMES[1]},
        ],
        "account": {"holdings": "holdings.csv"},
        "sample": {"draws": 50},
    }
    (directory / "spec.toml").write_text(tomli_w.dumps(tables))
    return directory / "spec.toml"


class ServerClient:
    """An HTTP client for the server on a local port."""

    def __init__(self, port, token):
        self.port, self.prefix = port, f"/{token}" if token else ""
        self.url = f"http://127.0.0.1:{port}{self.prefix}/"

    def send_request(self, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET" if body is None else "POST", self.prefix + path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def get_form(self):
        return json.loads(self.send_request("/start")[1])["form"]

    def post_form(self, path, form):
        status, body = self.send_request(path, json.dumps(form).encode())
        assert status == 200
        return json.loads(body)


@contextlib.contextmanager
def run_server(path, tokens=None):
    tokens = tokens or AccessTokens()
    with open_listener(0) as listener:
        server = create_server(create_application(bl.load(path), tokens))
        thread = threading.Thread(target=server.run, args=[[listener]])
        port = listener.getsockname()[1]
        thread.start()
        try:
            yield ServerClient(port, tokens.page)
        finally:
            server.should_exit = True
            thread.join()
