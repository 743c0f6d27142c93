"""Limits as investment policy statements word them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from blacklitterman.optimization.constraints.parser import (
    compile_limit_text,
    relax_limit_text,
    restate_limit_text,
)
from tests.wordings import MARKET, WEIGHTS, mutate_texts

SYMBOLS = MARKET._core.symbols
WORDINGS = {
    "Japan <= 15%": [
        "No more than 15% in Japan",
        "Not more than 15% of the portfolio may be invested in Japan.",
        "A maximum of 15% in Japan",
        "Japan should be no more than 15% of the portfolio",
        "Japan may be at most 15%",
    ],
    "Japan <= 10% * Equities": [
        "Japan shall not exceed 10% of Equities",
        "No more than 10% of Equities in Japan",
        "Japan <= 10% of Equities",
    ],
    "Bonds >= 30%": [
        "Bonds must not fall below 30%",
        "At least 30% in Bonds",
        "Bonds may not be less than 30% of total assets",
    ],
    "30% <= Bonds <= 42%": [
        "Bonds between 30% and 42%",
        "Bonds shall be between 30 and 42 percent",
        "Between 30% and 42% in Bonds",
        "Bonds: minimum 30%, maximum 42%",
        "Bonds max 42% and min 30%",
        "Bonds no less than 30% and no more than 42%",
        "Bonds: 30-42%",
        "Bonds 36% ± 6%",
    ],
    "Gold <= 3%": [
        "Gold at most 3%",
        "Exposure to Gold is capped at 300bp",
        "Gold cannot exceed 3%",
    ],
    "Gold = 0%": ["No Gold", "No exposure to gold", "Gold is not permitted"],
    "-5% <= active Equities <= 5%": [
        "Equities within ±5% of benchmark",
        "Equities must stay within +/- 500bp of the benchmark weight",
    ],
    "active Japan <= 2%": ["Japan <= benchmark + 2%", "Japan at most 2% above benchmark"],
    "active Japan >= -2%": ["Japan >= benchmark - 2%", "Japan no more than 2% below its benchmark"],
    "active Gold <= 2%": ["Gold shall not exceed the benchmark by more than 2%"],
    "active Gold >= -2%": ["Gold shall not fall below its benchmark weight by more than 2%"],
    "Japan >= 0.5 * benchmark": ["Japan >= 0.5 * benchmark", "Japan >= 0.5 x benchmark"],
    "Japan >= 50% * benchmark": ["Japan at least 50% of its benchmark weight"],
    "(Japan, Gold) <= 20%": ["Japan and Gold combined at most 20%"],
}
TEXTS = [text for texts in WORDINGS.values() for text in texts]


def compile_text(text):
    """Return a row of coefficients and bounds for each comparison."""
    rows = compile_limit_text(text, SYMBOLS, WEIGHTS.to_numpy())
    return np.array([[*row.coefficients, row.lower, row.upper] for row in rows])


@pytest.mark.parametrize(
    ("text", "formula"), [(text, formula) for formula, texts in WORDINGS.items() for text in texts]
)
def test_wording_equals_formula(text, formula):
    assert restate_limit_text(text, SYMBOLS) == formula
    assert_allclose(compile_text(text), compile_text(formula), atol=1e-12)


@pytest.mark.parametrize(
    ("view", "limit", "expected_weight"),
    [
        ("Japan returns -20%", "Japan >= 0.5 * benchmark", 0.05),
        ("Japan returns 40%", "Japan at most 1.5 times benchmark", 0.15),
        ("Japan returns -20%", "Japan - benchmark >= -2%", 0.08),
        ("Japan returns 40%", "No Japan", 0),
    ],
)
def test_worded_limit_binds(view, limit, expected_weight):
    portfolio = bl.optimize(bl.blend(MARKET, view), bl.Mandate(limits=[limit]))
    assert portfolio.weights["Japan"] == pytest.approx(expected_weight, abs=1e-9)


@pytest.mark.parametrize("text", TEXTS)
def test_relaxed_wording_has_wider_bounds(text):
    rows, relaxed = (
        compile_text(text),
        compile_text(relax_limit_text(text, SYMBOLS, 0.01, is_rate=True)),
    )
    if len(rows) == len(relaxed):
        assert_allclose(relaxed[:, -2:], rows[:, -2:] + [-0.01, 0.01], atol=1e-12)
    else:
        assert_allclose(relaxed[:, -1], [0.01, 0.01])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("Gold 3%", "a limit needs"),
        ("Gold -3% is prohibited", "a limit needs"),
        ("Gold may exceed 3%", "a limit needs|named"),
        ("Japan and Gold at most 20%", "their total"),
        ("No more than 10% of Equities in Gold", "two readings"),
        ("Bonds between 42% and 30%", "above the maximum"),
        ("Bonds min 30%, min 42%", "named"),
        ("Gold at most 3", "unitless"),
        ("Japan <= benchmark + 0.5", "unitless"),
        ("Japan <= Gold + benchmark", "'benchmark' requires"),
        ("active Japan <= benchmark", "'benchmark' requires"),
        ("No more than 5% in any single asset", "max_weight"),
        ("Cash at least 2%", "cash_bounds"),
        ("No more than 15% in Japn", "Did you mean 'Japan'"),
    ],
)
def test_ambiguous_wording_is_rejected(text, expected_message):
    with pytest.raises(bl.InputError, match=expected_message) as exc_info:
        compile_text(text)
    assert exc_info.value.location.limit == text


@pytest.mark.parametrize(
    "text", ["No Gold above 5%", "No Gold > 5%", "Not Gold <= 5%", "Equities ex Japan at most 40%"]
)
def test_hint_never_drops_negation(text):
    with pytest.raises(bl.InputError) as exc_info:
        compile_text(text)
    assert "Did you mean" not in str(exc_info.value)


def test_mutated_text_is_rejected_or_restated_faithfully():
    accepted_count = 0
    for text in mutate_texts(TEXTS, 2000, seed=1):
        try:
            rows = compile_text(text)
        except bl.InputError:
            continue
        accepted_count += 1
        assert_allclose(
            rows, compile_text(restate_limit_text(text, SYMBOLS)), atol=1e-9, err_msg=text
        )
    assert accepted_count > 100
