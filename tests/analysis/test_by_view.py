"""`by_view` and `reasons`, against Shapley values from plain re-solves."""

import contextlib

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests.analysis.oracle import average_over_orders, build_subset_solver
from tests.cli import commands
from tests.problems import build_random_case, build_random_market, build_random_views

# Two solves of one problem agree to this if the conic backend solves either.
WEIGHT_TOLERANCE = 2e-6


def assert_matches_oracle(portfolio, solve_subset):
    by_view, view_count = bl.explain(portfolio).by_view, len(portfolio.posterior.views)
    expected = average_over_orders(solve_subset, view_count)
    np.testing.assert_allclose(by_view.iloc[:, :view_count], expected, atol=WEIGHT_TOLERANCE)
    np.testing.assert_allclose(by_view.sum(axis=1), portfolio.tilts, rtol=0, atol=1e-11)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "objective",
    [None, bl.MaxSharpe(), bl.MinVariance(), bl.TargetRisk("25%"), bl.Robust(0.55)],
    ids=str,
)
def test_random_mandate_matches_plain_solves(objective, seed):
    for attempt in range(100):
        case = build_random_case(seed + 1000 * attempt, max_asset_count=40)
        market, views = case.posterior.market, case.posterior.views[:3]
        mandate, options = bl.Mandate(**case.settings), case.options | {"objective": objective}
        solve_subset = build_subset_solver(market, views, mandate, **options)
        # A singular covariance has several optima, so two solves need not agree.
        with contextlib.suppress(bl.InfeasibleError, bl.InputError):
            if len(views) > 1 and not market._core.covariance.singular:
                average_over_orders(solve_subset, len(views))
                break
    portfolio = bl.optimize(bl.blend(market, views), mandate, **options)
    assert_matches_oracle(portfolio, solve_subset)
    np.testing.assert_allclose(
        bl.explain(portfolio).by_view["mandate"],
        solve_subset(frozenset()) - market.weights,
        atol=WEIGHT_TOLERANCE,
    )


@pytest.mark.parametrize(
    ("mandate", "objective"),
    [
        (bl.Mandate(max_weight="55%"), None),
        (bl.Mandate(benchmark={"A": 0.2, "B": 0.4, "C": 0.4}, max_active="15%"), None),
        (bl.Mandate(cvar="20%"), None),
        (bl.Mandate(), bl.MinCVaR()),
        (bl.Mandate(), bl.TargetReturn("4%")),
    ],
)
def test_bounds_and_rankings_are_blended_again(market, mandate, objective):
    """The bound is slack with the first view, and binds without it."""
    views = ["A returns 12%", "A returns at least 7%", "C > B > A"]
    portfolio = bl.optimize(bl.blend(market, views), mandate, objective=objective)
    assert_matches_oracle(
        portfolio, build_subset_solver(market, views, mandate, objective=objective)
    )


@pytest.mark.parametrize("spread", [0.001, 0.04])
@pytest.mark.parametrize(
    "options",
    [
        {"max_weight": 0.08, "group_active": {"sector": 0.03}},
        {"max_active": 0.005},
        {"long_only": False, "max_weight": 0.5},
        {"max_weight": 0.08, "cost": 0.001},
    ],
    ids=str,
)
def test_subsets_from_predicted_active_sets_match_plain_solves(options, spread):
    rng = np.random.default_rng(0)
    market = build_random_market(rng, 90)
    views, mandate = build_random_views(rng, market, 4, spread), bl.Mandate(**options)
    portfolio = bl.optimize(bl.blend(market, views), mandate, holdings=market.weights)
    assert_matches_oracle(
        portfolio, build_subset_solver(market, views, mandate, holdings=market.weights)
    )


def test_own_prior_has_a_column(market, covariance):
    own = bl.Market(
        covariance,
        market.weights,
        prior_returns={"A": 0.05, "B": 0.05, "C": 0.01},
        risk_free=0,
        risk_aversion=market.risk_aversion,
    )
    mandate = bl.Mandate(max_weight="45%")
    by_view = bl.explain(bl.optimize(bl.blend(own, "A returns 10%"), mandate)).by_view
    on_equilibrium, on_prior = (bl.optimize(bl.blend(m), mandate).tilts for m in (market, own))
    assert list(by_view) == ["A returns 10%", "mandate", "prior"]
    np.testing.assert_allclose(by_view["mandate"], on_equilibrium, atol=1e-9)
    np.testing.assert_allclose(by_view["prior"], on_prior - on_equilibrium, atol=1e-9)


def test_unreachable_return_target_is_lowered(market):
    """Without the view, the highest return is that of A alone."""
    portfolio = bl.optimize(bl.blend(market, "A returns 14%"), objective=bl.TargetReturn("8%"))
    explanation = bl.explain(portfolio)
    np.testing.assert_allclose(explanation.by_view["mandate"], [0.5, -0.3, -0.2], atol=1e-7)
    assert "return target is lowered" in " ".join(explanation.sentences())


def test_infeasible_cvar_limit_is_relaxed(market):
    posterior = bl.blend(market, "C returns 12%")
    lowest = bl.optimize(posterior, objective=bl.MinCVaR()).cvar
    explanation = bl.explain(bl.optimize(posterior, bl.Mandate(cvar=round(lowest + 0.005, 4))))
    expected = bl.optimize(bl.blend(market), objective=bl.MinCVaR()).tilts
    # The relaxed limit is rounded outward to three digits, which leaves the weights some room.
    np.testing.assert_allclose(explanation.by_view["mandate"], expected, atol=0.04)
    assert "relaxed to its nearest feasible value" in " ".join(explanation.sentences())


def test_subset_without_a_sharpe_optimum_takes_the_default_objective(market):
    views = [bl.View(f"{name} returns -5%", confidence=1) for name in "ABC"]
    views[0] = bl.View("A returns -5%", confidence="90%")
    views.append(bl.View("A returns 30%", confidence="95%"))

    def solve_subset(indices):
        posterior = bl.blend(market, [views[index] for index in indices])
        with contextlib.suppress(bl.InputError):
            return bl.optimize(posterior, objective=bl.MaxSharpe()).weights.to_numpy()
        return bl.optimize(posterior).weights.to_numpy()

    portfolio = bl.optimize(bl.blend(market, views), objective=bl.MaxSharpe())
    assert_matches_oracle(portfolio, solve_subset)
    assert "replaces the objective" in " ".join(bl.explain(portfolio).sentences())


@pytest.mark.parametrize("view_count", [12, 1000])
def test_sampled_orders_sum_to_the_tilt(view_count):
    rng = np.random.default_rng(view_count)
    market = build_random_market(rng, 501, "factor")
    posterior = bl.blend(market, build_random_views(rng, market, view_count, 0.01))
    portfolio = bl.optimize(posterior, bl.Mandate(max_active="2%"))
    explanation = bl.explain(portfolio)
    assert list(explanation.by_view)[-2:] == ["other views", "mandate"]
    assert explanation.by_view.shape == explanation.by_view_errors.shape == (501, 12)
    np.testing.assert_allclose(explanation.by_view.sum(axis=1), portfolio.tilts, rtol=0, atol=1e-11)
    assert f"{100 * explanation.by_view_errors.max(axis=None):.2g} points" in " ".join(
        explanation.sentences()
    )


def test_a_view_may_be_named_mandate(market):
    portfolio = bl.optimize(bl.blend(market, bl.View("A returns 10%", name="mandate")))
    assert list(bl.explain(portfolio).by_view) == ["mandate", "mandate (mandate)"]


@pytest.fixture
def paired_market():
    """A has the substitute B, and C and D are unrelated to both."""
    matrix = 0.04 * np.eye(4)
    matrix[0, 1] = matrix[1, 0] = 0.036
    return bl.Market(pd.DataFrame(matrix, list("ABCD"), list("ABCD")), "equal", risk_free=0)


@pytest.mark.parametrize(
    ("views", "settings", "asset", "expected"),
    [
        (
            ["A returns 30%"],
            {"max_weight": {"A": 0.26}},
            "B",
            "It stands in for A, which view 1 buys",
        ),
        (["A returns 9%"], {}, "C", "It pays for A, which view 1 buys"),
        (["A returns 2%"], {}, "C", "It takes the proceeds of A, which view 1 sells"),
        (["A returns 9%"], {}, "B", "It hedges A, which view 1 buys"),
        ([], {"max_weight": {"A": 0.1}}, "B", "It stands in for A, which the weight cap"),
        ([], {"limits": ["C + D >= 60%"]}, "C", "The limit “C + D >= 60%” raises it (+5.0)"),
    ],
)
def test_reason_gives_the_role(paired_market, views, settings, asset, expected):
    portfolio = bl.optimize(bl.blend(paired_market, views), bl.Mandate(**settings))
    assert bl.explain(portfolio).reasons[asset].startswith(expected)


def test_tilt_that_opposes_a_view_is_pointed_out(market):
    portfolio = bl.optimize(bl.blend(market, "A returns 10%"), bl.Mandate(max_weight="40%"))
    expected = "A is underweight although view 1 buys it: the weight cap of 40% cuts it (-10.0)."
    assert expected in bl.explain(portfolio).sentences()


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"objective": bl.Robust(0.99)}),
        ({"cost": "5%"}, {"holdings": {"A": 0.4, "B": 0.4, "C": 0.2}}),
    ],
)
def test_room_is_worth_nothing_where_no_trade_pays(market, settings, options):
    portfolio = bl.optimize(bl.blend(market, "A returns 10%"), bl.Mandate(**settings), **options)
    limits = bl.explain(portfolio).limits
    assert not limits.binds.any()
    assert not limits.price.any()


def build_near_singular_market(rng, form):
    """Return near twins, or a factor model with almost no specific variance."""
    assets, factors = [f"S{i}" for i in range(8)], ["F0", "F1", "F2"]
    exposures = rng.normal(0.1, 0.08, (8, 3))
    specific = np.full(8, 10.0 ** rng.uniform(-14, -8))
    if form == "twins":
        exposures[1], specific[2:] = exposures[0], 0.02
        matrix = exposures @ exposures.T + np.diag(specific)
        covariance = pd.DataFrame(matrix, assets, assets)
    else:
        covariance = bl.FactorCovariance(
            pd.DataFrame(exposures, assets, factors),
            pd.DataFrame(np.eye(3), factors, factors),
            pd.Series(specific, assets),
        )
    return bl.Market(
        covariance, pd.Series(rng.uniform(1, 3, 8), assets), risk_free=0, period="year"
    )


@pytest.mark.parametrize("form", ["twins", "factor"])
def test_near_singular_rows_sum_to_the_tilt_or_are_an_error(form):
    error_count = 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        market = build_near_singular_market(rng, form)
        mandate = bl.Mandate(max_active="5%", tracking_error="1%" if seed % 2 else None)
        objective = [None, bl.MaxSharpe(), bl.MinVariance()][seed % 3]
        posterior = bl.blend(market, build_random_views(rng, market, 2))
        portfolio = bl.optimize(posterior, mandate, objective=objective)
        explanation = bl.explain(portfolio)
        np.testing.assert_allclose(explanation.by_view.sum(axis=1), portfolio.tilts, atol=1e-11)
        assert explanation.brief()
        try:
            np.testing.assert_allclose(explanation.weights.sum(axis=1), portfolio.tilts, atol=1e-8)
        except bl.InputError as error:
            error_count += "Read by_view" in str(error)
    assert error_count


def test_run_writes_its_files_without_the_split_by_multipliers(tmp_path, monkeypatch):
    """A negative tolerance makes every split by multipliers an error."""
    from blacklitterman.analysis import attribution
    from blacklitterman.reporting.export import write_run

    monkeypatch.setattr(attribution, "_MAX_RESIDUAL_WEIGHT", -1.0)
    spec = bl.load(commands.write_spec(tmp_path, commands.format_views("A returns 10%")))
    portfolio = spec.run()
    write_run(spec, portfolio, None, tmp_path / "out")
    assert "Tilt by view" in bl.explain(portfolio).brief()
    assert '"by_view"' in (tmp_path / "out" / "run.json").read_text()
    assert "split by shadow prices" not in (tmp_path / "out" / "report.html").read_text()
