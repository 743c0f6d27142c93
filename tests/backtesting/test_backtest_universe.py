"""Backtests with a changing universe, and view performance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from tests import simulated

COMPLETE_PRICES = simulated.simulate_prices(900, 5)
PRICES = COMPLETE_PRICES.copy()
PRICES.loc[:"2016-09-14", "D"] = PRICES.loc["2017-05-11":, "E"] = np.nan
GROUPS = {"A": "Old", "B": "Old", "C": "Mixed", "D": "New", "E": "Mixed"}


def run_backtest(views=(), prices=PRICES, caps="equal", **options):
    return bl.backtest(prices, caps, views, window="1y", groups=GROUPS, **options)


def has_note(result, *fragments):
    return any(all(fragment in note for fragment in fragments) for note in result.notes)


def test_new_asset_requires_twenty_returns():
    result = run_backtest()
    assert result.weights.D.ne(0).idxmax() == pd.Timestamp("2016-10-31")
    assert has_note(result, "Entered", "D (2016-10-31)")


def test_delisted_asset_is_sold_at_last_price_outside_turnover_limit():
    result = run_backtest(mandate=bl.Mandate(turnover="1%", cost="10bp"), start="2017-04-01")
    initial_weights = result.weights.loc["2017-04-28"]
    position_values = initial_weights * PRICES.ffill().loc["2017-05-31"] / PRICES.loc["2017-04-28"]
    assert (1 + result.returns["2017-05"]).prod() == pytest.approx(position_values.sum())
    holdings, rebalance = (
        position_values / position_values.sum(),
        result.rebalances.loc["2017-05-31"],
    )
    assert not result.weights.E["2017-05-31":].any()
    assert rebalance.forced == pytest.approx(holdings.E)
    assert rebalance.turnover <= holdings.E + 0.01 + 1e-9
    assert rebalance.cost == pytest.approx(
        0.001 * (result.weights.loc["2017-05-31"] - holdings).abs().sum()
    )
    assert has_note(result, "Left the universe", "E (2017-05-31)")


def test_portfolio_without_views_tracks_changing_benchmark():
    result = run_backtest()
    assert_allclose(result.returns, result.benchmark_returns, atol=1e-14)


def test_forward_filled_prices_do_not_prevent_delisting():
    assert_allclose(run_backtest(["A beats B by 3%"], PRICES.ffill()).weights["2017-05-31":].E, 0)


def test_missing_cap_is_holiday_or_removal_and_zero_cap_is_investable():
    caps = COMPLETE_PRICES.copy()
    caps.loc["2016-06-30", "A"] = caps.loc["2017":, "B"] = np.nan
    caps["C"] = 0.0
    result = run_backtest(["C beats equilibrium by 3%"], COMPLETE_PRICES, caps)
    assert result.benchmark_weights.A.all()
    assert not result.weights.B["2017":].any()
    assert (result.weights.C > 0).all()


def test_views_lapse_when_required_assets_are_absent():
    views = [
        "E beats A by 5%",
        "(B, E) beats A by 5%",
        bl.View.on({"E": 1, "B": -1}, 0.05, name="picks"),
        "Mixed beats Old by 2%",
        "New beats Old by 2%",
        bl.View.alphas({"A": 0.01, "E": 0.02}, name="alphas"),
    ]
    result = run_backtest(views)
    dates = result.weights.index
    count_with_e, count_with_d = (dates < "2017-05-31").sum(), (dates >= "2016-10-31").sum()
    assert result.views.rebalances.tolist() == [count_with_e] * 3 + [
        len(dates),
        count_with_d,
        len(dates),
    ]
    assert has_note(result, "Lapsed", "'E beats A by 5%' (from 2017-05-31")


def test_constraints_hold_as_universe_changes():
    mandate = bl.Mandate(
        max_weight={"E": "10%", "D": "15%"},
        limits=["A + E <= 30%", "active B <= 1%", "New <= 12%"],
        group_active={"sector": {"New": "20%", "Old": "9%"}},
        cost=dict.fromkeys("ABCDE", "1bp"),
    )
    result = run_backtest(["Old beats Mixed by 20%"], mandate=mandate)
    weights, tilts = result.weights, result.weights - result.benchmark_weights
    slack = [
        0.1 - weights.E,
        0.3 - weights.A - weights.E,
        0.01 - tilts.B,
        0.12 - weights.D,
        0.09 - (tilts.A + tilts.B).abs(),
    ]
    assert np.min(slack) > -1e-9
    assert weights.A.iloc[-1] > 0.25


def test_limit_requiring_absent_asset_is_infeasible():
    with pytest.raises(bl.InfeasibleError, match="on 2017-05-31, none of the assets in 'E >= 5%'"):
        run_backtest(mandate=bl.Mandate(limits=["E >= 5%"]))


@pytest.mark.parametrize("rebalance", ["monthly", "quarterly"])
def test_view_is_held_from_its_start_to_its_end(rebalance):
    views = [
        bl.View("A beats B by 9%", start="2016-07-01", end="2016-09-30"),
        bl.View("A beats B by 9%", start="2016-10-09", end="2016-10-20"),
    ]
    result = run_backtest(views, rebalance=rebalance)
    is_tilted = (result.returns - result.benchmark_returns).abs() > 1e-12
    held = [is_tilted["2016-07-02":"2016-10-03"], is_tilted["2016-10-11":"2016-10-21"]]
    assert all(period.all() for period in held)
    assert is_tilted.sum() == sum(map(len, held))
    assert not has_note(result, "hindsight")
    assert has_note(run_backtest(["A beats B by 9%"]), "hindsight")


def test_listed_rebalance_dates_are_not_extended():
    dates = ["2016-06-30", "2016-12-30"]
    view = bl.View("A beats B by 9%", start="2016-07-01", end="2016-09-30")
    result = run_backtest([view], rebalance=dates)
    assert list(result.weights.index.strftime("%Y-%m-%d")) == dates
    assert has_note(result, "never used")


@pytest.mark.parametrize(
    ("view", "forecast", "pick", "over_cash"),
    [
        ("A returns 9%", 0.09, [1, 0], False),
        ("A returns 9% over cash", 0.09, [1, 0], True),
        ("A returns at most 1%", 0.01, [1, 0], False),
        ("A trails B by 3%", 0.03, [-1, 1], False),
        ("Old returns 7% to 11%", 0.09, [0.5, 0.5], False),
        ("A beats B by at least 0%", 0, [1, -1], False),
    ],
)
def test_view_performance_uses_stated_basis(view, forecast, pick, over_cash):
    result = run_backtest([view], COMPLETE_PRICES, risk_free="3%")
    period_bounds = result.weights.index.append(COMPLETE_PRICES.index[-1:])
    total_return = (COMPLETE_PRICES.loc[period_bounds].pct_change()[["A", "B"]] @ pick).sum()
    total_return -= over_cash * 0.03 * (period_bounds[-1] - period_bounds[0]).days / 365.25
    performance = result.views.iloc[0]
    assert performance.forecast == pytest.approx(forecast)
    assert performance.outcome == pytest.approx(total_return / result.years)


def test_perfect_foresight_has_hit_rate_of_one():
    monthly_prices = simulated.simulate_prices(80, 5, freq="ME")
    next_returns = monthly_prices.pct_change().shift(-1).iloc[12:-1]
    views = [
        bl.View.alphas(np.sign(row) / 100, start=day, end=day)
        for day, row in next_returns.iterrows()
    ]
    performance = run_backtest(
        views, monthly_prices, risk_aversion=0.01, mandate=bl.Mandate(max_active="5%")
    ).views
    assert (performance.hit_rate == 1).all()
    assert_allclose(performance.forecast, 0.01)
    assert_allclose(performance.outcome, 12 * next_returns.abs().mean(axis=1), atol=1e-4)


@pytest.mark.parametrize(
    ("mandate", "views"),
    [
        (bl.Mandate.unconstrained(), ["A beats B by 4%", "C returns 5%", "A beats B by 1%"]),
        (
            bl.Mandate(long_only=False, cash_bounds=(None, None), tracking_error="1%"),
            ["A beats B by 4%", "C returns 9%"],
        ),
        (
            bl.Mandate(max_active="2%"),
            [
                bl.View.alphas(dict(zip("ABCDE", [0.03, 0, -0.02, 0.01, 0], strict=True))),
                "A beats B by 1%",
            ],
        ),
    ],
)
def test_contributions_sum_to_benchmark_gap_when_benchmark_meets_mandate(mandate, views):
    result = run_backtest(
        views,
        simulated.simulate_prices(80, 5, freq="ME"),
        mandate=mandate,
        risk_free="1%",
        risk_aversion=200,
    )
    returns = result.summary()["return"]
    assert result.views.contribution.sum() == pytest.approx(returns.portfolio - returns.benchmark)
    assert_allclose(result.contributions.sum(), result.views.contribution, atol=1e-15)


def test_alpha_contribution_equals_benchmark_gap_in_large_universe():
    prices = simulated.convert_to_prices(
        np.random.default_rng(0).normal(0, 0.05, (15, 11_000)), "ME"
    )
    alphas = bl.View.alphas(prices.iloc[3].rank(pct=True) / 1000)
    result = bl.backtest(prices, "equal", alphas, estimator="factor", window=12)
    gap = (1 + result.returns).prod() ** 4 - (1 + result.benchmark_returns).prod() ** 4
    assert result.views.contribution.item() == pytest.approx(gap, abs=1e-9)


def test_halted_asset_keeps_active_weight():
    prices = COMPLETE_PRICES.copy()
    prices.loc["2017-03-21":, "A"] *= 1.3
    prices.loc["2017-03-21":"2017-03-31", "A"] = np.nan
    view = bl.View("A beats B by 20%", start="2017-03-25", end="2017-05-10")
    result = run_backtest([view], prices)
    tilts = (result.weights - result.benchmark_weights).A
    assert tilts["2017-03-27"] == pytest.approx(0, abs=1e-12)
    assert tilts["2017-04-28"] > 0.1
    assert has_note(result, "kept its tilt", "A (2017-03-27")
    result_without_views = run_backtest([], prices)
    assert_allclose(
        result_without_views.returns, result_without_views.benchmark_returns, atol=1e-14
    )


def test_halted_asset_trades_if_mandate_requires_it():
    prices = COMPLETE_PRICES.copy()
    prices.loc["2017-03-21":"2017-03-31", "A"] = np.nan
    result = run_backtest([], prices, mandate=bl.Mandate(limits="A = 30%"))
    assert_allclose(result.weights.A, 0.3)
    assert has_note(result, "Traded at a stale price", "A (2017-03-31)")
