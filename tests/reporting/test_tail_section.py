"""The charts and text on tail risk, and CVaR in a run's files."""

import numpy as np
import pytest

import blacklitterman as bl
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.runs.serialization import serialize_run
from tests.optimization.test_cvar import VIEWS, build_market, build_monthly_market


@pytest.fixture
def portfolio(covariance):
    posterior = bl.blend(build_market(covariance), VIEWS)
    return bl.optimize(posterior, bl.Mandate(cvar="10%", cash_bounds=(0, 1)))


def test_loss_chart_marks_each_cvar(portfolio):
    figure = bl.charts.losses(portfolio)
    benchmark_area, area, benchmark_line, line = figure.data
    returns = portfolio.posterior.scenarios @ portfolio.posterior.market.weights
    assert benchmark_line.x[0] == pytest.approx(-np.sort(returns)[:100].mean())
    assert line.x[0] == pytest.approx(0.1)
    assert [sum(area.y), sum(benchmark_area.y)] == pytest.approx([1, 1], abs=0.005)
    assert f"against {format_percent((returns < 0).mean(), 0)}" in figure.layout.meta["caption"]


def test_contributions_and_cash_sum_to_the_cvar(portfolio):
    figure = bl.charts.cvar_contributions(portfolio)
    cash_part = -0.02 * portfolio.cash
    assert sum(figure.data[1].x) + cash_part == pytest.approx(portfolio.cvar)
    assert f"Cash contributes {format_percent(cash_part)}" in figure.layout.meta["caption"]


def test_report_gives_the_spread_over_seeds(portfolio, tmp_path):
    html = bl.write_report(portfolio, tmp_path / "report.html", draws=5).read_text()
    for text in ("Tail risk", "Over 8 seeds", "Lowest over seeds", "CVaR (95%, one year)"):
        assert text in html


def test_report_on_few_scenarios_gives_no_figure_from_them(tmp_path):
    portfolio = bl.optimize(bl.blend(build_monthly_market(120), VIEWS))
    html = bl.write_report(portfolio, tmp_path / "report.html", draws=5, risk=[]).read_text()
    assert "would rest on 6 of the 120 scenarios" in html
    assert "lognormal, because too few scenarios" in html
    with pytest.raises(bl.InputError, match="6 of the 120"):
        bl.decompose_risk(portfolio)


@pytest.mark.parametrize("name", ["min_cvar", "MinCVaR", "min CVaR"])
def test_spec_sets_the_limit_and_the_objective(covariance, tmp_path, name):
    covariance.to_csv(tmp_path / "covariance.csv")
    (tmp_path / "spec.toml").write_text(
        '[market]\ncovariance = "covariance.csv"\nweights = { A = 0.5, B = 0.3, C = 0.2 }\n'
        'scenario_count = 1000\n[mandate]\ncvar = "40%"\ncvar_level = "90%"\n'
        f'[optimize]\nobjective = "{name}"\n'
    )
    portfolio = bl.load(tmp_path / "spec.toml").run()
    assert (portfolio.objective, portfolio.mandate.cvar) == (bl.MinCVaR("95%"), 0.4)
    assert any("cash earns nothing" in note for note in portfolio.notes)
    record = serialize_run(portfolio, None, ())
    assert [record[key] for key in ("cvar", "cvar_level", "cvar_period")] == [
        portfolio.cvar,
        0.9,
        "year",
    ]
