"""Views as strategists word them, and compound returns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.stats import lognorm, norm

import blacklitterman as bl
from tests.wordings import MARKET, VOLATILITIES, mutate_texts

WORDINGS = {
    "Japan beats US equities by 3%": [
        "We expect Japan to outperform US equities by 3%",
        "In our view, we believe that Japan will beat US equities by 300bp.",
        "Japan will return 3% more than US equities",
        "Japan will have an excess return of 3% over US equities",
    ],
    "Gold returns 7%": ["View 1: Gold will return 7%", "Base case: we expect Gold to gain 7%."],
    "Japan returns 6.25% over cash": [
        "Japan will have an absolute excess return of 6.25%",
        "Japan should deliver an annual excess return of 625bp",
    ],
    "(Japan, Gold) beats (Treasuries, High yield) by 3%": [
        "Japan and Gold will outperform Treasuries and High yield by 3%"
    ],
    "(Japan, Gold, High yield) trails Treasuries by 1%": [
        "Japan, Gold, and High yield will lag Treasuries by 1%"
    ],
    "Japan trails equilibrium by 0.6%": [
        "Japan will return 60 basis points less than equilibrium",
        "Japan earns 0.6% below the equilibrium a year",
    ],
    "Japan beats market by 2%": ["Japan will outperform by 2%"],
    "Bonds trails market by 1%": ["Bonds are expected to underperform by 1%"],
    "Japan beats US equities by 2%": [
        "Japan will outperform US equities by about 2% with 70% confidence",
        "Japan beats US equities by roughly 2% (confidence: 70%)",
        "Japan - US equities == 0.02",
        "Japan minus US equities = 2%",
    ],
    "Japan beats Gold by at most -1%": ["Japan - Gold <= -1%"],
    "Japan beats US equities by 2% per quarter": [
        "Japan will outperform US equities by 2% over the next three months",
        "Over the next quarter, we expect Japan to outperform US equities by 2%",
    ],
    "Gold returns 8%": [
        "Gold returns 4% in the next 6 months",
        "Gold returns 8% annualized over the next 6 months",
        "Gold returns 8% a year arithmetic over the next 10 years",
    ],
    "US equities returns 7% compound": [
        "US equities will return 7% annualized over the next 10 years",
        "US equities will return 7% a year over the next 10-15 years",
        "US equities will have a CAGR of 7% over the next decade",
        "US equities will compound at 7%",
        "US equities returns 7% (geometric)",
        "US equities returns 14.49% cumulative over two years",
    ],
    "Gold returns 3% to 9%": ["Gold returns 6% ± 3%", "Gold returns 6 +/- 3%"],
    "Gold returns -4%": ["Gold will decline 4%", "Gold is expected to fall by 400bp"],
    "Gold returns at most -4%": ["Gold will lose at least 4%"],
    "Gold returns -6% to -2%": ["Gold will drop 2-6%"],
    "High yield beats Treasuries by 0%": [
        "High yield will perform in line with Treasuries",
        "We expect High yield to keep pace with Treasuries over the next year",
    ],
    "slightly overweight Equities": [
        "We remain slightly overweight in equities",
        "We are modestly overweight Equities.",
    ],
    "prefer Japan to European equities": [
        "We prefer Japan over European equities",
        "We continue to favour Japan over European equities",
        "We stay underweight European equities relative to Japan",
    ],
    "Japan beats US equities by at most 0%": [
        "Japan will not outperform US equities",
        "We expect Japan not to beat US equities",
    ],
    "Gold trails Japan by at most 0%": ["Gold won't underperform Japan"],
    "Japan beats Gold by at most 1%": ["Japan is not expected to beat Gold by more than 1%"],
    "Gold returns at least 9%": ["Gold will not return less than 9%"],
    "Gold trails Japan": ["Gold will return less than Japan", "Gold < Japan"],
}
TEXTS = [text for texts in WORDINGS.values() for text in texts]


def compile_text(text):
    return bl.blend(MARKET, text)._core.matrix


def assert_same_rows(text, expected_text):
    actual, expected = compile_text(text), compile_text(expected_text)
    assert_allclose(actual.picks, expected.picks, atol=1e-12)
    assert_allclose(actual.targets, expected.targets, rtol=1e-7, atol=1e-9)
    assert actual.views[0].inequality == expected.views[0].inequality
    assert actual.views[0].stdev == pytest.approx(expected.views[0].stdev)


@pytest.mark.parametrize(
    ("text", "standard_form"), [(text, form) for form, texts in WORDINGS.items() for text in texts]
)
def test_wording_equals_standard_form(text, standard_form):
    assert compile_text(text).views[0].kind.restate(MARKET._core.symbols) == standard_form
    assert_same_rows(text, standard_form)


def test_text_sets_name_and_confidence():
    view = bl.View("View 1: Gold will return 7% with 70% confidence")
    assert (view.name, view.confidence) == ("View 1", 0.7)
    prior = MARKET.equilibrium["Gold"]
    posterior = bl.blend(MARKET, view)
    assert posterior.excess_returns["Gold"] == pytest.approx(prior + 0.7 * (0.04 - prior))
    assert list(posterior.targets.index) == ["View 1"]
    assert bl.View(view.text, name="Bullion", confidence=0.7).name == "Bullion"


@pytest.mark.parametrize("option", [{"confidence": 0.6}, {"stdev": "2%"}])
def test_confidence_in_text_conflicts_with_parameter(option):
    with pytest.raises(bl.InputError, match="Keep one"):
        bl.View("Gold returns 7% with 70% confidence", **option)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("Gold returns 7% over the next 10 years", "annual or cumulative"),
        ("Gold returns 7% over the next 6-12 months", "no single length"),
        ("Gold returns 7% over the coming years", "no single length"),
        ("Gold returns 1% per month compound", "must be annual"),
        ("Gold returns -100% compound", "above -100%"),
        ("Gold beats Japan by 300% compound", "above -100%"),
        ("Gold beats Japan by 20% cumulative over 5 years", "per year"),
        ("Gold beats Japan over the next 5 years", "Add a number"),
        ("Japan will not outperform Gold by 2%", "two readings"),
        ("Japan will not perform in line with Gold", "two readings"),
        ("Gold will decline -4%", "two readings"),
        ("Gold will fall to 4%", "expected a return"),
        ("Gold == 0.07", "total return"),
        ("Gold returns 6% ± -3%", "must be positive"),
        ("Gold returns 3% to 9% with 90% confidence", "Set probability"),
        ("Gold returns 7% with 70 confidence", "unitless"),
        ("Europe: Equities will return 7%", "named 'Europe: Equities'"),
        ("Gold beats " * 900, "at most 8"),
    ],
)
def test_ambiguous_wording_is_rejected(text, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        bl.blend(MARKET, text)


@pytest.mark.parametrize(
    "text",
    [
        "Japan will never outperform US equities",
        "Japan fails to beat Gold",
        "We do not expect Japan to outperform Gold",
        "Not our view: Japan beats Gold",
        "Non-US equities returns 5%",
        "Short Treasuries returns 5%",
        "Japn hardly beats Gold",
        "We are not overweight Japan",
        "Japan fails Gold",
    ],
)
def test_hint_never_drops_negation(text):
    with pytest.raises(bl.InputError) as exc_info:
        bl.blend(MARKET, text)
    assert "Did you mean" not in str(exc_info.value)


@pytest.mark.parametrize(
    ("text", "expected_hint"),
    [
        ("Gold < 5%", "at most 5%"),
        ("5% < Gold", "at least 5%"),
        ("Gold < Japan by 2%", "A trails B"),
        ("Japan overperforms Gold", "'outperforms'"),
        ("Gold underpreforms Japan", "'underperforms'"),
    ],
)
def test_hint_keeps_direction(text, expected_hint):
    with pytest.raises(bl.InputError, match=expected_hint):
        bl.blend(MARKET, text)


def compute_growth_rate(mean, volatility):
    """Return the median return of the lognormal distribution with these moments."""
    shape = brentq(lambda s: lognorm.std(s) / lognorm.mean(s) - volatility / (1 + mean), 1e-3, 2)
    return (1 + mean) / lognorm.mean(shape) - 1


@pytest.mark.parametrize(
    ("text", "expected_return"),
    [
        ("US equities returns 7% compound", 0.083100),
        ("Japan returns 8% CAGR", 0.118194),
        ("Japan returns 5% geometric over cash", 0.118194),
        ("Japan beats cash by 5% compound", 0.118194),
    ],
)
def test_compound_return_is_converted_with_volatility(text, expected_return):
    assert compile_text(text).targets[0] + 0.03 == pytest.approx(expected_return, abs=1e-6)


def test_compound_range_of_group_is_converted_at_both_ends():
    matrix = compile_text("Equities returns 4% to 10% compound")
    volatility = (matrix.picks[0] @ MARKET.covariance.to_numpy() @ matrix.picks[0]) ** 0.5
    ends = norm.interval(0.8, matrix.targets[0] + 0.03, matrix.views[0].stdev)
    assert_allclose([compute_growth_rate(end, volatility) for end in ends], [0.04, 0.1])


def test_compound_spread_converts_each_side_with_own_volatility():
    japan, treasuries = (
        compute_growth_rate(MARKET.equilibrium[name] + 0.03, VOLATILITIES[name])
        for name in ("Japan", "Treasuries")
    )
    neutral = bl.blend(MARKET, f"Japan beats Treasuries by {japan - treasuries:.12f} compound")
    assert_allclose(neutral.excess_returns, MARKET.equilibrium, atol=1e-9)
    target = compile_text("Japan beats Treasuries by 2% compound").targets[0]
    assert compile_text("Treasuries beats Japan by -2% compound").targets[0] == pytest.approx(
        -target
    )
    alpha_target = compile_text("Japan trails equilibrium by 1% compound").targets[0]
    assert compute_growth_rate(alpha_target + 0.03, 0.3) == pytest.approx(japan - 0.01)


@pytest.mark.parametrize("text", ["US equities returns 7% compound", "US equities returns 8.31%"])
def test_absolute_view_is_shown_on_both_bases(text):
    printed = " ".join(str(bl.blend(MARKET, text)).split())
    assert f"{text} 50% 8.3%" in printed
    assert f"As a compound return, {text!r} is 7.0%." in printed


def test_mutated_text_is_rejected_or_restated_faithfully():
    accepted_count = 0
    for text in mutate_texts(TEXTS, 2000, seed=1):
        try:
            matrix = compile_text(text)
        except bl.InputError:
            continue
        accepted_count += 1
        assert np.isfinite(matrix.targets).all(), text
        assert_same_rows(text, matrix.views[0].kind.restate(MARKET._core.symbols))
    assert accepted_count > 100
