"""Parsing and compilation of views."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

import blacklitterman as bl
from tests.problems import build_random_market, get_dense_covariance


def build_market(names, groups=None):
    covariance = pd.DataFrame(0.01 + np.diag(np.linspace(0.02, 0.05, len(names))), names, names)
    caps = pd.Series(np.arange(1.0, len(names) + 1), names)
    groups = None if groups is None else pd.DataFrame(groups, names)
    return bl.Market(covariance, caps, groups=groups, risk_free="2%")


def compile_view(market, view):
    """Return the view's nonzero picks and its target, each as `pytest.approx`."""
    posterior = bl.blend(market, view)
    picks = posterior.picks.iloc[0]
    return pytest.approx(picks[picks != 0].to_dict()), pytest.approx(posterior.targets.iloc[0])


GROUPS = {"sector": ["Tech", "Tech", "Energy", "Other"], "region": ["US", "EU", "Other", "US"]}
MARKET = build_market(list("ABCD"), GROUPS | {"duration": [0.5, 1, 2, 3]})
EQUILIBRIUM_RETURNS = MARKET.equilibrium


@pytest.mark.parametrize(
    ("text", "picks", "target"),
    [
        ("A returns 8%", {"A": 1}, 0.06),
        ("  a RETURNS +8 % a year. ", {"A": 1}, 0.06),
        ("A returns 0.08", {"A": 1}, 0.06),
        ("A returns 8,5%", {"A": 1}, 0.065),
        ("A returns −150bp", {"A": 1}, -0.035),
        ("A returns 1% per month", {"A": 1}, 0.10),
        ("A returns 4% over cash", {"A": 1}, 0.04),
        ("A returns 1% over cash per quarter", {"A": 1}, 0.04),
        ("A beats cash by 4%", {"A": 1}, 0.04),
        ("A beats B by 0.6% per week", {"A": 1, "B": -1}, 0.312),
        ("A outperforms B by 1bp/day", {"A": 1, "B": -1}, 0.0252),
        ("A trails B by 2%", {"A": -1, "B": 1}, 0.02),
        ("A beats equilibrium by 1%", {"A": 1}, EQUILIBRIUM_RETURNS["A"] + 0.01),
        ("A trails equilibrium by 1%", {"A": 1}, EQUILIBRIUM_RETURNS["A"] - 0.01),
        ("Tech beats Energy by 3%", {"A": 1 / 3, "B": 2 / 3, "C": -1}, 0.03),
        ("(A, C) returns 5%", {"A": 0.25, "C": 0.75}, 0.03),
        ("(Tech, A, Energy) returns 5%", {"A": 1 / 6, "B": 2 / 6, "C": 3 / 6}, 0.03),
        ("A beats the market by 1%", {"A": 0.9, "B": -0.2, "C": -0.3, "D": -0.4}, 0.01),
        ("region:Other beats sector:Other by 1%", {"C": 1, "D": -1}, 0.01),
        ("A returns 5% to 11%", {"A": 1}, 0.06),
        ("A returns 5 to 11%", {"A": 1}, 0.06),
        ("A returns at least 5%", {"A": 1}, 0.03),
        ("A returns at most 3%", {"A": -1}, -0.01),
        ("A trails B by at least 1%", {"A": -1, "B": 1}, 0.01),
        # The margin is the smaller of 0.05 √v and 0.1 δv, with v = 0.03.
        (
            "A trails equilibrium",
            {"A": -1},
            0.003 * MARKET.risk_aversion - EQUILIBRIUM_RETURNS["A"],
        ),
        ("C < B < A", {"A": 1, "B": -1}, 0),
        ("A will outperform B by 300 basis points p.a.", {"A": 1, "B": -1}, 0.03),
        ("A is expected to lag B by 2pp over the next 12 months", {"A": -1, "B": 1}, 0.02),
        ("A to return 4% per annum above cash", {"A": 1}, 0.04),
        ("A returns 5-11% annually", {"A": 1}, 0.06),
        ("A returns between 5% and 11%", {"A": 1}, 0.06),
        ("A returns more than 5%", {"A": 1}, 0.03),
        ("A returns less than 3%", {"A": -1}, -0.01),
    ],
)
def test_text_compiles_to_picks_and_target(text, picks, target):
    assert compile_view(MARKET, text) == (picks, target)


@pytest.mark.parametrize(("probability", "expected_probability"), [(None, 0.8), ("95%", 0.95)])
def test_range_covers_stated_probability(probability, expected_probability):
    view = bl.View("A returns 5% to 11%", probability=probability)
    stdev = bl.blend(MARKET, view).view_covariance.iloc[0, 0] ** 0.5
    assert norm.cdf(0.03 / stdev) - norm.cdf(-0.03 / stdev) == pytest.approx(expected_probability)


def test_stdev_sets_view_variance():
    posterior = bl.blend(MARKET, bl.View("A returns 8%", stdev="3%"))
    assert posterior.view_covariance.iloc[0, 0] == pytest.approx(0.0009)


def test_picks_accept_group_names():
    view = bl.View.on({"Tech": 3, "A": -1, "D": -2}, "1%")
    assert compile_view(MARKET, view) == ({"B": 2, "D": -2}, 0.01)


SPECIAL_NAMES = [
    "NA",
    "NAN",
    "ON",
    "TRUE",
    "0700",
    "BRK-B",
    "7203.T",
    "US Large Growth",
    "Absolute Returns",
]
SPECIAL_NAMES += [
    "Dr beats Co",
    "Stand by Me",
    "Govt >10y",
    "Smith, Jones",
    "(Old) Fund",
    "Cash",
    "a:b",
    "=1+1",
]


@pytest.mark.parametrize("name", SPECIAL_NAMES)
def test_special_names_parse_without_quotes(name):
    market = build_market([*SPECIAL_NAMES, "Z"])
    assert compile_view(market, f"{name} returns 8%") == ({name: 1}, 0.06)
    assert compile_view(market, f"{name} beats Z by 1%") == ({name: 1, "Z": -1}, 0.01)
    assert compile_view(market, f'Z beats "{name}" by 1%') == ({name: -1, "Z": 1}, 0.01)
    assert compile_view(market, f"Z > {name}")[0] == {name: -1, "Z": 1}
    assert set(compile_view(market, f"({name}, Z) returns 8%")[0].expected) == {name, "Z"}
    portfolio = bl.optimize(
        bl.blend(market),
        bl.Mandate(limits=[f"{name} + 0 * Z <= 0.1%"] if name != "0700" else ["0700 <= 0.1%"]),
    )
    assert portfolio.weights[name] == pytest.approx(0.001)


def test_name_matching_ticker_and_group_prefix_is_ambiguous():
    market = build_market(["TECH", "MSFT", "T"], {"sector": ["Health", "Technology", "Telecom"]})
    for call in (
        lambda: bl.blend(market, "Tech beats T by 3%"),
        lambda: bl.optimize(bl.blend(market), bl.Mandate(limits="Tech <= 20%")),
    ):
        with pytest.raises(bl.InputError, match="asset:TECH or sector:Technology"):
            call()
    assert compile_view(market, "TECH beats t by 3%") == ({"TECH": 1, "T": -1}, 0.03)


@pytest.mark.parametrize(
    ("text", "stance"),
    [
        ("A trails the market by 9%", "bearish on A"),
        ("A trails B by -9%", "bullish on A"),
        ("A < B", "bearish on A"),
        ("A trails B by at most -9%", "bullish on A"),
        ("A trails equilibrium by 1%", "bearish on A"),
    ],
)
def test_stance_refers_to_first_subject(text, stance):
    assert bl.explain(bl.optimize(bl.blend(MARKET, text))).views["stance"].item() == stance


def test_ambiguous_text_requires_quotes():
    market = build_market(["A", "B", "C", "A beats B", "B beats C", "A, B", "market"])
    for text in ("A beats B beats C by 1%", "(A, B) returns 5%"):
        with pytest.raises(bl.InputError, match="two ways"):
            bl.blend(market, text)
    with pytest.raises(bl.InputError, match="asset:market or benchmark"):
        bl.blend(market, "A beats market by 1%")
    assert compile_view(market, '"A beats B" beats C by 1%') == ({"A beats B": 1, "C": -1}, 0.01)
    assert compile_view(market, 'A beats "market" by 1%') == ({"A": 1, "market": -1}, 0.01)


@pytest.mark.parametrize(
    ("text", "expected_span", "expected_message"),
    [
        ("Enrgy returns 8%", "Enrgy", "Did you mean 'Energy'"),
        ("A beats Tehc by 2%", "Tehc", "Did you mean 'Tech'"),
        ("(A, Enrgy) beats B by 2%", "Enrgy", "Did you mean 'Energy'"),
        ("A > Enrgy > B", "Enrgy", "Did you mean 'Energy'"),
        ("A baets B by 2%", "baets", "Did you mean 'beats'"),
        ("A returns eight", "eight", "expected a return"),
        ("A beats B by lots", "lots", "expected a return"),
        ("A returns 8% per fortnight", "per", "'per day'"),
        ("A beats B by 2% over cash", "over cash", "Remove"),
        ("A returns 11% to 5%", "11% to 5", "lower number"),
        ("A returns 0.05 to 11%", "0.05", "unitless"),
        ("A returns 1,250bp", ",250bp", "expected the end"),
        ("Other returns 8%", "Other", "sector:Other or region:Other"),
        ("A > 5%", " 5%", "at least 5%"),
        ("A > B by 2%", " B by 2%", "A beats B by 2%"),
        ("A beats B by 0.5", "0.5", '"0.5%"'),
        ("A returns -5-3%", "-5-3", "Write a range"),
        ("A returns 5% and 7%", "5% and 7", "Write a range"),
        ("A returns between 5%", "5", "Write a range"),
        ("A returns 1% p.a. over cash per month", "per month", "specified twice"),
        ("A and B > C", "A and B", "as a basket"),
        ("sector returns 5%", "sector", "a classification"),
    ],
)
def test_parse_error_underlines_invalid_span(text, expected_span, expected_message):
    with pytest.raises(bl.InputError) as exc_info:
        bl.blend(MARKET, text)
    message, excerpt, underline = str(exc_info.value).split("\n")
    assert expected_message in message
    assert excerpt[underline.index("^") : len(underline)] == expected_span


@pytest.mark.parametrize(
    ("build_view", "expected_message"),
    [
        (lambda: "A beats A by 1%", "same assets"),
        (lambda: "(US, EU, C) beats market by 1%", "same assets"),
        (lambda: "duration returns 1%", "numeric column"),
        (lambda: "equilibrium beats A by 1%", "come last"),
        (lambda: "hello there", "needs a verb"),
        (lambda: bl.View("A returns 5% to 9%", confidence=0.5), "already determines"),
        (lambda: bl.View("A returns 5%", probability=0.5), "only to a range"),
        (lambda: bl.View("A returns 5%", confidence=0.5, stdev=0.1), "Keep one"),
        (lambda: bl.View("A returns 5%", confidence="120%"), "from 0 to 100%"),
        (lambda: bl.View("A returns 5%", start="2024-01-01"), "market has none"),
        (lambda: bl.View("A returns 5%", start="2024-02-01", end="2024-01-01"), "Swap"),
        (lambda: bl.View.on({"E": 1}, 0.05), "no asset"),
        (lambda: bl.View.on({"Tech": 3, "A": -1, "B": -2}, 0.05), "cancel"),
        (lambda: bl.View.alphas({"E": 0.01}), "not in the market"),
        (lambda: {"A": 0.05}, "View.alphas"),
    ],
)
def test_invalid_view_is_rejected(build_view, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        bl.blend(MARKET, build_view())


def test_dated_view_applies_only_within_date_range():
    log_returns = np.random.default_rng(0).normal(0, 0.01, (300, 2))
    prices = pd.DataFrame(
        100 * np.exp(log_returns.cumsum(0)),
        pd.bdate_range(end="2024-06-28", periods=300),
        ["A", "B"],
    )
    market = bl.Market.from_prices(prices, "equal")
    active = bl.View("A beats B by 9%", start="2024-06-28", end="2024-06-28")
    expired, future = (
        bl.View("B beats A by 9%", end="2024-06-27"),
        bl.View("B beats A by 5%", start="2024-07-29"),
    )
    posterior = bl.blend(market, [expired, active, future])
    assert posterior.views == (active,)
    assert sum("not live on 2024-06-28" in note for note in posterior.notes) == 2


def test_factor_view_uses_minimum_variance_mimicking_portfolio():
    market = build_random_market(np.random.default_rng(4), 30, "factor")
    posterior = bl.blend(market, "F1 returns 2%")
    exposures, covariance = market.covariance.exposures.to_numpy(), get_dense_covariance(market)
    factor_count = exposures.shape[1]
    kkt_matrix = np.block(
        [[covariance, exposures], [exposures.T, np.zeros((factor_count, factor_count))]]
    )
    expected = np.linalg.solve(kkt_matrix, np.eye(30 + factor_count)[31])[:30]
    assert_allclose(posterior.picks.iloc[0], expected, atol=1e-12)
    assert posterior.targets.iloc[0] == 0.02


def test_view_on_collinear_factor_is_rejected():
    exposures = pd.DataFrame(
        {"All": 1.0, "Left": [1, 1, 0, 0], "Right": [0, 0, 1, 1]}, list("ABCD")
    )
    factor_covariance = pd.DataFrame(0.01 * np.eye(3), exposures.columns, exposures.columns)
    market = bl.Market(
        bl.FactorCovariance(exposures, factor_covariance, dict.fromkeys("ABCD", 0.04)), "equal"
    )
    with pytest.raises(bl.InputError, match="exposed to Left alone"):
        bl.blend(market, "Left returns 2%")


TOKENS = [
    *"ABCD()<>,:\"'%-+*=",
    "returns",
    "beats",
    "trails",
    "by",
    "to",
    "at",
    "least",
    "over",
    "cash",
    *("will", "between", "and", "p.a.", "more than"),
]
TOKENS += [
    "market",
    "equilibrium",
    "per",
    "week",
    "Tech",
    "Other",
    "region",
    "5%",
    "0.1",
    "1e999",
    "active",
    "<=",
]
RANDOM_TEXT = st.lists(st.sampled_from(TOKENS) | st.text(max_size=3), max_size=9).map(" ".join)


@settings(max_examples=600)
@given(RANDOM_TEXT)
def test_arbitrary_text_parses_or_raises_input_error(text):
    with contextlib.suppress(bl.InputError):
        assert np.isfinite(bl.blend(MARKET, text).excess_returns).all()
    with contextlib.suppress(bl.InputError, bl.InfeasibleError):
        assert bl.optimize(bl.blend(MARKET), bl.Mandate(limits=[text])).cash == pytest.approx(0)
