"""`compare_portfolios`, against direct solves and the properties of its split."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests.problems import build_random_market, build_random_views
from tests.simulated import simulate_prices

NAMES = list("ABCDEF")
RETURNS = simulate_prices(300, 6).pct_change().set_axis(NAMES, axis=1)
COVARIANCE = RETURNS.corr() * np.outer(*[np.linspace(0.14, 0.26, 6)] * 2)
CAPS = pd.Series([30.0, 20, 15, 15, 10, 10], NAMES)
SECTORS = pd.Series(["Tech"] * 3 + ["Energy"] * 3, NAMES, name="sector")
OWN_RETURNS = pd.Series(np.linspace(0.05, 0.09, 6), NAMES)
HOLDINGS = dict.fromkeys(NAMES, 1 / 6)
VIEWS = ["A beats B by 3%", "Energy returns 9%"]
LIMITS = {"max_active": "15%", "cost": "20bp"}


def solve(
    names=NAMES,
    covariance=COVARIANCE,
    caps=CAPS,
    views=VIEWS,
    limits=LIMITS,
    holdings=HOLDINGS,
    objective=None,
    **options,
):
    options = {"risk_free": "2%", "groups": SECTORS} | options
    if "mean" in options:
        options["mean"] = options["mean"][names]
    market = bl.Market(covariance.loc[names, names], caps[names], **options)
    holdings = holdings and {name: holdings[name] for name in names if name in holdings}
    posterior = bl.blend(market, views)
    return bl.optimize(posterior, bl.Mandate(**limits), holdings=holdings, objective=objective)


def compare(old, new):
    """Return the comparison, after a check that each row sums to the change in weight."""
    comparison = bl.compare_portfolios(old, new)
    expected = new.weights.sub(old.weights, fill_value=0)
    assert (comparison.changes.sum(axis=1) - expected).abs().max(skipna=False) < 1e-10
    assert repr(comparison)
    return comparison


def get_filled_columns(comparison):
    return list(comparison.changes.columns[comparison.changes.abs().max() > 1e-9])


@pytest.mark.parametrize(
    "prior",
    [
        {},
        {"risk_aversion": 3},
        {"premium": "5%"},
        {"risk_aversion": "historical", "mean": OWN_RETURNS},
        {"prior_returns": OWN_RETURNS},
        {"assumed_returns": OWN_RETURNS},
    ],
    ids=lambda prior: "-".join(prior),
)
@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"caps": CAPS + 8}, "benchmark"),
        ({"limits": LIMITS | {"benchmark": HOLDINGS}}, "benchmark"),
        ({"covariance": COVARIANCE + 0.01 * np.eye(6)}, "risk model and prior"),
        ({"risk_free": "3%"}, "risk model and prior"),
        ({"groups": SECTORS.mask(SECTORS.index == "C", "Energy")}, "groups"),
        ({"views": ["A beats B by 1%", VIEWS[1]]}, "A beats B by 1%"),
        ({"views": [*VIEWS, "C beats D by 4%"]}, "C beats D by 4%"),
        ({"views": [*VIEWS, "C volatility is 30%"]}, "C volatility is 30%"),
        ({"views": VIEWS[1:]}, VIEWS[0]),
        ({"limits": LIMITS | {"max_active": "2%"}}, "mandate"),
        ({"objective": bl.MinVariance()}, "mandate"),
        ({"holdings": CAPS.div(100).to_dict()}, "holdings"),
        ({"names": list("ABCDE")}, "universe"),
    ],
)
def test_one_change_fills_one_column(prior, change, column):
    old, new = solve(**prior), solve(**prior | change)
    assert get_filled_columns(compare(old, new)) == [column]
    if "views" not in change:
        assert get_filled_columns(compare(new, old)) == [column]


def test_equal_inputs_in_another_order_change_nothing():
    comparison = compare(solve(), solve(names=NAMES[::-1], views=VIEWS[::-1]))
    assert get_filled_columns(comparison) == []
    assert set(comparison.views["status"]) == {"unchanged"}
    assert repr(comparison).startswith("The weights are unchanged.")


@pytest.mark.parametrize(
    "prior", [{}, {"prior_returns": OWN_RETURNS}, {"assumed_returns": OWN_RETURNS}]
)
@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"views": ["A beats B by 1%", VIEWS[1]]}, "A beats B by 1%"),
        ({"covariance": COVARIANCE * 1.3}, "risk model and prior"),
        ({"limits": LIMITS | {"tracking_error": "0.5%"}}, "mandate"),
    ],
)
def test_two_changes_average_both_orders(prior, change, column):
    old, new = solve(**prior), solve(caps=CAPS + 8, **prior | change)
    first = solve(**prior | change).weights - old.weights
    last = new.weights - solve(caps=CAPS + 8, **prior).weights
    assert np.allclose(compare(old, new).changes[column], (first + last) / 2, rtol=0, atol=1e-8)


def test_views_match_by_name_and_then_by_picks():
    old_views = [bl.View("A beats B by 3%", name="Spread"), "C beats D by 1%", "E returns 9%"]
    new_views = ["A beats B by 3%", "D beats C by 2%", bl.View("F returns 8%", name="Spread")]
    comparison = compare(solve(views=old_views), solve(views=new_views))
    assert comparison.views["status"].to_dict() == {
        "A beats B by 3%": "added",
        "D beats C by 2%": "changed",
        "Spread": "changed",
        "E returns 9%": "dropped",
    }


def test_a_reworded_view_is_unchanged_and_a_new_confidence_is_a_change():
    views = [bl.View.on({"B": -1, "A": 1}, "3%"), bl.View(VIEWS[1], confidence="80%")]
    assert list(compare(solve(), solve(views=views)).views["status"]) == ["unchanged", "changed"]


def test_a_view_on_an_entering_or_leaving_asset_has_its_own_column():
    old_inputs, new_inputs = {"names": list("ABCDE")}, {"names": list("ABDEF")}
    old = solve(views=[*VIEWS, "C returns 12%"], **old_inputs)
    new = solve(views=[*VIEWS, "F returns 14%"], **new_inputs)
    comparison = compare(old, new)
    assert (comparison.entered, comparison.left) == (("F",), ("C",))
    assert get_filled_columns(comparison) == ["universe", "F returns 14%", "C returns 12%"]
    expected = new.weights - solve(**new_inputs).weights
    assert np.allclose(comparison.changes["F returns 14%"].drop("C"), expected, rtol=0, atol=1e-8)


def test_limits_that_name_a_leaving_asset_are_not_a_change_of_mandate():
    limits = {"turnover": "12%", "limits": ["Energy <= 45%"]}
    comparison = compare(solve(limits=limits), solve(list("ABCDE"), limits=limits))
    assert get_filled_columns(comparison) == ["universe"]


@pytest.mark.parametrize(
    "build_view",
    [bl.View.alphas, lambda values: bl.View.scores(values, information_coefficient=0.1)],
)
def test_alphas_on_other_assets_are_one_changed_view(build_view):
    old = solve(views=[build_view(pd.Series({"A": 0.01, "B": -0.01, "F": 0.02}))])
    new = solve(list("ABCDE"), views=[build_view(pd.Series({"A": -0.02, "B": 0.0, "C": 0.01}))])
    comparison = compare(old, new)
    assert list(comparison.views["status"]) == ["changed"]
    assert comparison.notes == ()


def test_a_turnover_limit_is_relaxed_where_old_holdings_cannot_reach_a_new_benchmark():
    limits, caps = {"max_active": "2%", "turnover": "3%"}, CAPS[::-1].set_axis(NAMES)
    old, new = (
        solve(caps=item, limits=limits, holdings=item.div(100).to_dict()) for item in (CAPS, caps)
    )
    (note,) = compare(old, new).notes
    assert "is relaxed to its nearest feasible value" in note


def test_a_limit_that_arrives_with_the_holdings_is_the_mandate():
    comparison = compare(solve(limits={}, holdings=None), solve(limits={"turnover": "5%"}))
    assert (get_filled_columns(comparison), comparison.notes) == (["mandate"], ())


def test_a_cvar_limit_and_a_new_benchmark():
    inputs = {"scenario_count": 1000, "views": VIEWS[:1]}
    limits = {"cvar": solve(limits={}, **inputs).cvar * 0.97}
    comparison = compare(solve(limits={}, **inputs), solve(caps=CAPS + 8, limits=limits, **inputs))
    assert (get_filled_columns(comparison), comparison.notes) == (["benchmark", "mandate"], ())


def test_many_changed_views_are_sampled_and_grouped():
    rng = np.random.default_rng(0)
    old, new = (
        bl.optimize(bl.blend(market, build_random_views(rng, market, 12)))
        for market in [build_random_market(rng, 120, "factor")] * 2
    )
    comparison = compare(old, new)
    assert "other views" in comparison.changes
    assert comparison.change_errors.to_numpy().any()
    assert "a sample of" in comparison.notes[0]


def test_invalid_arguments(market):
    with pytest.raises(bl.InputError, match="old: expected a Portfolio"):
        bl.compare_portfolios(market, solve())
    old, new = (solve(list(names), views=[], limits={}) for names in ("ABC", "DEF"))
    with pytest.raises(bl.InputError, match="share at least 1 asset"):
        bl.compare_portfolios(old, new)


def test_market_impact_and_a_limit_on_names_are_part_of_the_mandate():
    def build_limits(volume):
        return {"impact": bl.MarketImpact(dict.fromkeys(NAMES, volume), 1e9), "max_names": 4}

    old = solve(limits=build_limits(1e8))
    assert get_filled_columns(compare(old, solve(limits=build_limits(2e8)))) == ["mandate"]
    comparison = compare(old, solve(list("ABCDE"), caps=CAPS + 8, limits=build_limits(1e8)))
    assert (get_filled_columns(comparison), comparison.notes) == (["benchmark", "universe"], ())
