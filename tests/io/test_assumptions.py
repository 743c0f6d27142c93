"""Tests of `read_assumptions`. Inline data is synthetic."""

import numpy as np
import pytest

import blacklitterman as bl

LAYOUTS = {
    "lower triangle": "asset,return,volatility,A,B,C\nA,7%,16%,1\nB,4%,5%,.2,1\nC,3%,15%,.1,.3,1",
    "no diagonal": "asset,return,volatility,A,B\nA,7,16\nB,4,5,.2\nC,3,15,.1,.3",
    "numbered columns": "asset,return,risk,1,2,3\nA,7,16,1\nB,4,5,.2,1\nC,3,15,.1,.3,1",
    "correlations in percent": (
        "asset,return,risk,a,b,c\nA,7,16,100\nB,4,5,20,100\nC,3,15,10,30,100"
    ),
    "matrix in another order": (
        "x,mu,sigma,,x,C,A,B\nA,.07,.16,,C,1\nB,.04,.05,,A,.1,1\nC,.03,.15,,B,.3,.2,1"
    ),
    "matrix below": (
        "x;Rendite;Volatilität\nA;7,0;16\nB;4,0;5\nC;3,0;15\n\nCorrelations\n;A;B;C\nA;1\nB;0,2;1\n"
        "C;0,1;0,3;1"
    ),
    "two header rows": (
        ",Expected return,,Risk,Correlations\nx,Geometric,Arithmetic,,A,B,C\nA,6,7,16,1\n"
        "B,3.9,4,5,.2,1\nC,2,3,15,.1,.3,1"
    ),
    "a row of units": (
        "asset,return,volatility,A,B,C\n,%,%,,,\nA,7,16,1\nB,4,5,.2,1\nC,3,15,.1,.3,1"
    ),
    "a title": (
        ",Our return and risk outlook\nx,return,risk,A,B,C\nA,7,16,1\nB,4,5,.2,1\nC,3,15,.1,.3,1"
    ),
    "group titles": (
        "asset,return,risk,A,B,C\nEquity\nA,7,16,1\nOther\nB,4,5,.2,1\nC,3,15,.1,.3,1\n"
        "Average,4.7,12\n\nSource: a bank"
    ),
    "two editions": (
        "x,Return 2029,Return 2030,Excess return,Risk,A,B,C\nA,9,7,5,16,1\nB,9,4,2,5,.2,1\n"
        "C,9,3,1,15,.1,.3,1"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_yields_the_same_assumptions(write_table, layout):
    assumptions = bl.read_assumptions(write_table(LAYOUTS[layout]))
    assert assumptions.expected_returns.to_dict() == pytest.approx(
        {"A": 0.07, "B": 0.04, "C": 0.03}
    )
    np.testing.assert_allclose(assumptions.volatilities, [0.16, 0.05, 0.15])
    np.testing.assert_allclose(
        assumptions.correlations, [[1, 0.2, 0.1], [0.2, 1, 0.3], [0.1, 0.3, 1]]
    )


@pytest.mark.parametrize("header", ["x,CAGR,risk,A,B", ",Compound,,,\nx,return,risk,A,B"])
def test_compound_return_is_the_growth_rate_of_a_lognormal(write_table, header):
    assumptions = bl.read_assumptions(write_table(f"{header}\nA,7%,17%,1\nB,8%,30%,0,1"))
    gross_returns = 1 + assumptions.expected_returns
    log_means = (
        np.log(gross_returns) - np.log1p((assumptions.volatilities / gross_returns) ** 2) / 2
    )
    np.testing.assert_allclose(np.expm1(log_means), [0.07, 0.08])
    assert "to arithmetic returns" in assumptions.notes[0]
    assert "8.31%" in repr(assumptions)


def test_compound_return_is_derived_from_an_arithmetic_one(write_table):
    assumptions = bl.read_assumptions(write_table("x,return,risk,A\nA,8.31%,17%,1"))
    assert assumptions.compound_returns["A"] == pytest.approx(0.07, abs=1e-5)


def test_separate_matrix_is_matched_by_name(write_table):
    matrix_path = write_table(",z,b,a\nz,1\nb,0,1\na,.9,.2,1", "matrix.csv")
    path = write_table("x,return,risk\nA,7,16\nB,4,5")
    correlations = bl.read_assumptions(path, correlations=matrix_path).correlations
    assert correlations.to_dict() == {"A": {"A": 1, "B": 0.2}, "B": {"A": 0.2, "B": 1}}
    with pytest.raises(bl.InputError, match=r"matrix\.csv: D is not in the correlation matrix"):
        bl.read_assumptions(write_table("x,return,risk\nA,7,16\nD,4,5"), correlations=matrix_path)


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        ("x,return,risk\nA,7,16\nB,4,5", {}, "no correlation matrix.*correlations="),
        ("x,Annualized return,risk,A\nA,7,16,1", {}, "compound or an arithmetic return"),
        ("x,5y return,10y return,risk,A\nA,7,6,16,1", {}, "each of '5y return' and '10y return'"),
        ("x,Real return,risk,A\nA,7,16,1", {}, "no column is recognized as the return"),
        ("x,return,risk,A\nA,0.07,16,1", {}, "unit is ambiguous"),
        ("x,return (%),risk (%),A\nA,0.07,0.16,1", {}, "unit is ambiguous"),
        ("x,return,risk,A\nA,7,16,1", {"unit": "decimal"}, "implausible"),
        ("x,return,risk,A,B\nA,.07,.16,1\nB,.04,.05,0,1", {"unit": "percent"}, "below 0.5%"),
        ("x,return,risk,A,B\nA,n/a,n/a,1\nB,4,5,0,1", {}, "missing for A"),
        ("x,return,risk,A,B\nA,high,16,\nB,4,5,0,1", {}, "'high' in column 'return'"),
        ("x,return,risk,A,B\nA,7,16,1,.3\nB,4,5,.2,1", {}, "not symmetric"),
        ("x,return,risk,A,B\nA,7,16,1\nB,4,5,1.2,1", {}, "between -1 and 1"),
        ("x,return,risk,A,B\nA,7,-16,1\nB,4,5,0,1", {}, "implausible"),
    ],
)
def test_invalid_assumptions_raise_input_error(write_table, text, options, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        bl.read_assumptions(write_table(text), **options)
