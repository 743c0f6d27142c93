"""`review_performance`, against returns that are computed directly from the prices."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import blacklitterman as bl
from tests.simulated import simulate_prices

NAMES = list("ABCD")
PRICES = simulate_prices(400).set_axis(NAMES, axis=1)
AS_OF, END = PRICES.index[330], PRICES.index[-1]
YEARS = (END - AS_OF).days / 365.25
RETURNS = PRICES.iloc[-1] / PRICES.loc[AS_OF] - 1
CAPS = {"A": 4, "B": 3, "C": 2, "D": 1}
SECTORS = {"A": "Tech", "B": "Tech", "C": "Energy", "D": "Energy"}
VIEWS = ["A beats B by 4%", "Energy returns 3%", "C volatility is 30%"]
FX = pd.DataFrame({"EURUSD": 1.1 * np.exp(np.sin(np.arange(len(PRICES)) / 9) / 20)}, PRICES.index)


def solve(mandate=None, views=VIEWS, caps=CAPS, **options):
    market = bl.Market.from_prices(
        PRICES, caps, as_of=AS_OF, risk_free="2%", groups=SECTORS, **options
    )
    return bl.optimize(bl.blend(market, views), mandate or bl.Mandate(max_active="15%"))


@pytest.mark.parametrize(
    "mandate",
    [
        None,
        bl.Mandate.unconstrained(),
        bl.Mandate(benchmark={"A": 0.5, "B": 0.5}, cash_bounds=("5%", "5%")),
    ],
)
def test_each_split_sums_to_the_realized_active_return(mandate):
    portfolio = solve(mandate)
    review = bl.review_performance(portfolio, PRICES)
    total = portfolio.weights @ RETURNS + portfolio.cash * (1.02**YEARS - 1)
    expected = pytest.approx(total - portfolio.benchmark @ RETURNS, abs=1e-12)
    assert (review.start, review.end) == (AS_OF.date(), END.date())
    assert review.portfolio_return == pytest.approx(total, abs=1e-12)
    assert review.active_return == expected
    assert review.returns["active"].iloc[-1] == expected
    assert review.by_view.sum() == expected
    for table in review.by_asset, review.by_group, review.by_factor:
        assert table["contribution"].sum() == expected
    assert review.by_group[["allocation", "selection"]].to_numpy().sum() == expected
    assert "proves little" in repr(review)


def test_a_view_within_a_group_earns_only_selection():
    portfolio = solve(bl.Mandate(group_active={"sector": 0}), VIEWS[:1])
    review = bl.review_performance(portfolio, PRICES)
    assert np.allclose(review.by_group["allocation"], 0, atol=1e-12)
    assert review.by_view[VIEWS[0]] == pytest.approx(portfolio.tilts @ RETURNS)


def test_forecasts_and_outcomes():
    views = bl.review_performance(solve(), PRICES).views
    assert views["forecast"].tolist() == pytest.approx([0.04 * YEARS, 0.03 * YEARS, 0.3])
    daily = PRICES["C"].loc[AS_OF:].pct_change().dropna()
    outcomes = [
        RETURNS["A"] - RETURNS["B"],
        (2 * RETURNS["C"] + RETURNS["D"]) / 3,
        daily.std() * np.sqrt(len(daily) / YEARS),
    ]
    assert views["outcome"].tolist() == pytest.approx(outcomes)
    is_hit = (views["outcome"] - views["prior"]) * (views["forecast"] - views["prior"]) > 0
    assert views["hit"].tolist() == is_hit.tolist()


def test_the_statement_on_evidence_is_true():
    portfolio = solve(views=VIEWS[:1])
    ratio = portfolio.active_return / portfolio.tracking_error
    text = " ".join(repr(bl.review_performance(portfolio, PRICES)).split())
    assert f"trails the benchmark in {norm.cdf(-ratio * YEARS**0.5):.0%} of such periods" in text
    years = int(np.ceil(4 / ratio**2))
    assert (f"about {years} years" if years <= 100 else "over 100 years") in text


def test_without_views_or_groups(market):
    review = bl.review_performance(bl.optimize(bl.blend(market)), PRICES, start=AS_OF)
    assert review.active_return == pytest.approx(0, abs=1e-12)
    assert review.by_group.empty
    assert review.views.empty
    assert "prove nothing" in " ".join(repr(review).split())
    with pytest.raises(bl.InputError, match="start: is required"):
        bl.review_performance(review.portfolio, PRICES)


def test_a_prior_s_contribution_is_printed_without_views():
    portfolio = solve(views=[], prior_returns={"A": "9%", "B": "4%", "C": "6%", "D": "6%"})
    assert "\nPrior  " in repr(bl.review_performance(portfolio, PRICES))


def test_factor_returns_are_recovered():
    exposures = pd.DataFrame({"level": 1.0, "value": [1, -1, 0.5, 0]}, NAMES)
    covariance = pd.DataFrame(np.diag([0.03, 0.01]), exposures.columns, exposures.columns)
    model = bl.FactorCovariance(exposures, covariance, pd.Series([0.01, 0.02, 0.03, 0.04], NAMES))
    portfolio = bl.optimize(bl.blend(bl.Market(model, CAPS), VIEWS[0]))
    closes = [np.full(4, 100), 100 * (1 + exposures.to_numpy() @ [0.05, -0.02])]
    prices = pd.DataFrame(closes, pd.to_datetime(["2024-03-28", "2024-06-28"]), NAMES)
    table = bl.review_performance(portfolio, prices, start="2024-03-31").by_factor
    assert table["return"].iloc[:2].tolist() == pytest.approx([0.05, -0.02])
    assert table.loc["specific", "contribution"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("prices", "options", "message"),
    [
        (PRICES, {"start": PRICES.index[329]}, "must start on or after the portfolio's last price"),
        (PRICES.loc[:AS_OF], {}, "requires 2 closes"),
        (PRICES, {"end": AS_OF}, "requires 2 closes"),
        (PRICES, {"end": "2030-01-01"}, "end cannot be 2030-01-01"),
        (PRICES.iloc[350:], {}, "Add the earlier prices"),
        (PRICES.drop(columns="B"), {}, "That fails for B"),
        (PRICES.add_prefix("X"), {}, "no price for any asset"),
        (PRICES.reset_index(drop=True), {}, "requires dates"),
        (PRICES.pct_change(), {}, "look like returns"),
        (PRICES, {"fx": FX}, "this one has none"),
    ],
)
def test_invalid_prices_and_dates(prices, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.review_performance(solve(views=VIEWS[:1]), prices, **options)


def test_the_first_close_is_never_before_the_decision():
    review = bl.review_performance(solve(), PRICES.drop(AS_OF))
    assert review.start == PRICES.index[331].date()


def test_a_delisting_and_a_split_are_noted():
    prices = PRICES.copy()
    prices.iloc[360:, 0], prices.iloc[370:, 1] = np.nan, prices.iloc[370:, 1] / 2
    review = bl.review_performance(solve(), prices)
    expected = PRICES["A"].iloc[359] / PRICES["A"][AS_OF] - 1
    assert review.by_asset.loc["A", "return"] == pytest.approx(expected)
    assert review.notes[0].startswith("The prices of A stop")
    assert review.notes[1].startswith("B moved by over")


def test_an_asset_that_is_never_held_requires_no_price():
    portfolio = solve(bl.Mandate(do_not_hold=["D"]), ["D beats A by 1%"], CAPS | {"D": 0})
    review = bl.review_performance(portfolio, PRICES.drop(columns="D"))
    assert review.active_return == pytest.approx(portfolio.tilts @ RETURNS)
    assert review.views["outcome"].isna().all()


def test_prices_are_converted_to_the_base_currency():
    portfolio = solve(base_currency="EUR", currencies="USD", fx=FX)
    with pytest.raises(bl.InputError, match="in EUR, and some prices are in USD"):
        bl.review_performance(portfolio, PRICES)
    with pytest.raises(bl.InputError, match="USD cannot be converted to EUR"):
        bl.review_performance(portfolio, PRICES, fx=FX.loc[:AS_OF])
    converted = PRICES.div(FX["EURUSD"], axis=0)
    expected = portfolio.weights @ (converted.iloc[-1] / converted.loc[AS_OF] - 1)
    for prices, options in (PRICES, {"fx": FX}), (converted, {"currencies": "EUR"}):
        review = bl.review_performance(portfolio, prices, **options)
        assert review.portfolio_return == pytest.approx(expected, abs=1e-12)


def test_the_market_s_hedge_applies():
    portfolio = solve(base_currency="EUR", currencies="USD", fx=FX, hedge="100%")
    review = bl.review_performance(portfolio, PRICES.loc[[AS_OF, END]], fx=FX)
    move = FX["EURUSD"][AS_OF] / FX["EURUSD"][END] - 1
    assert np.allclose(review.by_asset["return"], RETURNS * (1 + move), rtol=0, atol=1e-12)
