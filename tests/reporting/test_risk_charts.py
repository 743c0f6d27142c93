"""The charts of risk results, and their sections in a report that is written from Python."""

import pytest

import blacklitterman as bl


@pytest.fixture
def portfolio(market):
    return bl.optimize(bl.blend(market, ["A beats B by 5%"]))


def get_trace(figure, name):
    return next(trace for trace in figure.data if trace.name == name)


def get_values_by_label(figure, name):
    trace = get_trace(figure, name)
    return pytest.approx(dict(zip(trace.hovertext, trace.x, strict=True)), abs=1e-9)


def test_charts_plot_the_results(market, portfolio):
    shares = bl.decompose_risk(portfolio).assets["volatility"] / portfolio.volatility
    figure = bl.charts.risk_contributions(portfolio)
    assert get_values_by_label(figure, "Share of volatility") == shares.to_dict()
    stress = bl.stress_test(portfolio, {"A": "-30%"})
    figure = bl.charts.stress(stress)
    assert get_values_by_label(figure, "Return") == stress.returns.to_dict()
    assert get_values_by_label(figure, "Portfolio") == stress.contributions.to_dict()
    figure, alphas = bl.charts.implied_views(market, {"A": 1}), bl.imply_views(market, {"A": 1})
    assert get_values_by_label(figure, "Implied alpha") == alphas.to_dict()
    projection = bl.project_wealth(portfolio, 10, target="7%")
    figure = bl.charts.projection(projection)
    assert get_trace(figure, "Median").y == pytest.approx(projection.percentiles[50].tolist())
    assert get_trace(figure, "At the target return").y[-1] == pytest.approx(1.07**10)


def test_report_has_a_section_for_each_result(portfolio, tmp_path):
    risk = [bl.stress_test(portfolio, {"A": "-30%"})]
    path = bl.write_report(portfolio, tmp_path / "report.html", risk=risk, draws=10)
    report = path.read_text(encoding="utf-8")
    assert "What it risks" in report
    assert "A -30%, a move of 1.5 annual standard deviations" in report
    assert "Projected wealth" not in report


def test_report_rejects_invalid_results(market, portfolio, tmp_path):
    for risk, message in (
        ([bl.decompose_risk(bl.optimize(bl.blend(market, [])))], "another portfolio"),
        ([bl.project_wealth(portfolio, 5)] * 2, "takes one WealthProjection"),
        ([portfolio], "not a Portfolio"),
    ):
        with pytest.raises(bl.InputError, match=message):
            bl.write_report(portfolio, tmp_path / "report.html", risk=risk)
