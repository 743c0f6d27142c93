"""Market impact and the cost of borrowing, from the optimum to the spec and the ledger."""

import json
from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from blacklitterman.cli.main import main
from blacklitterman.solvers import conic
from blacklitterman.solvers.active_set.backend import ActiveSetBackend
from blacklitterman.solvers.cardinality import solver as cardinality_solver
from tests import simulated
from tests.problems import build_random_case

PRICES = simulated.simulate_prices(400, 6)
WEIGHTS = pd.Series([0.3, 0.25, 0.2, 0.15, 0.07, 0.03], PRICES.columns)
HOLDINGS = pd.Series(1 / 6, PRICES.columns)
VOLUMES = 2e8 * WEIGHTS
IMPACT = bl.MarketImpact(VOLUMES, 1e8)
VIEWS = ["A beats F by 30%", "B beats C by 3%"]
POSTERIOR = bl.blend(bl.Market.from_prices(PRICES, WEIGHTS, risk_free="2%"), VIEWS)
IMPACT_RATES = POSTERIOR.market.volatilities * np.sqrt(1e8 / VOLUMES / 252)
SETTINGS = {"long_only": False, "impact": IMPACT, "borrow_cost": "1%", "cost": "10bp"}


def build_impact_case(seed):
    case, rng = build_random_case(seed, 60), np.random.default_rng(seed)
    assets = case.posterior.market.assets
    volumes = pd.Series(rng.lognormal(17, 1.5, len(assets)), assets)
    if seed % 4:
        case.settings["impact"] = bl.MarketImpact(volumes, 10 ** rng.uniform(6, 10), 0.7)
    if seed % 4 < 2:
        borrow_rates = pd.Series(rng.uniform(0, 0.02, len(assets)), assets)
        case.settings |= {"borrow_cost": borrow_rates, "long_only": False}
    return case


def compute_annual_cost(weights):
    trades = (weights - HOLDINGS).abs()
    return 0.001 * trades.sum() + IMPACT_RATES @ trades**1.5 - 0.01 * weights.clip(upper=0).sum()


@pytest.mark.peer
@pytest.mark.parametrize("seed", range(48))
def test_random_mandate_matches_conic_model(seed):
    import cvxpy as cp

    from tests.optimization.oracle import Oracle
    from tests.optimization.test_against_cvxpy import assert_matches_oracle

    case = build_impact_case(seed)
    if not isinstance(case.options["objective"], bl.MaxSharpe):
        assert_matches_oracle(case)
        return
    try:
        weights = case.optimize().weights.to_numpy()
    except bl.InfeasibleError:
        assert Oracle(case).compute_min_relaxation() > 1e-9
        return
    # No portfolio has a net return above the optimal ratio times its volatility.
    oracle, variable = Oracle(case), cp.Variable(len(weights))
    ratio = oracle.build_objective(cp.Constant(weights)).value
    surplus = oracle.build_net_return(variable) - ratio * cp.norm(oracle.risk_root @ variable)
    limits = [x <= 0 for group in oracle.build_constraints(variable).values() for x in group]
    assert cp.Problem(cp.Maximize(surplus), limits).solve("CLARABEL") <= 1e-7
    assert oracle.compute_max_violation(weights) <= 1e-8


@pytest.mark.parametrize("impact", [IMPACT, None])
@pytest.mark.parametrize(
    ("limits", "objective"),
    [
        ({"turnover": "35%", "gross": "101%", "tracking_error": "4%"}, None),
        ({"do_not_trade": ["B"], "max_weight": "40%"}, bl.MaxSharpe()),
        ({"cvar": "21%"}, None),
        ({}, bl.MinCVaR()),
        ({}, bl.TargetReturn("9%")),
    ],
)
def test_backends_agree(monkeypatch, impact, limits, objective):
    mandate = bl.Mandate(**SETTINGS | limits | {"impact": impact})
    options = {"objective": objective, "holdings": HOLDINGS}
    with monkeypatch.context() as patch:
        if not (impact and isinstance(objective, bl.MinCVaR)):
            patch.setattr(conic, "solve_conic", None)
        weights = bl.optimize(POSTERIOR, mandate, **options).weights
    monkeypatch.setattr(ActiveSetBackend, "supports", staticmethod(lambda _: False))
    assert_allclose(bl.optimize(POSTERIOR, mandate, **options).weights, weights, atol=1e-5)


def test_single_asset_trades_until_marginal_impact_equals_marginal_utility():
    market = bl.Market(pd.DataFrame([[0.04]], ["A"], ["A"]), {"A": 1}, risk_aversion=2.5)
    mandate = bl.Mandate(
        cash_bounds=(0, 1), impact=bl.MarketImpact({"A": 1e6}, 9e6), holding_years=2
    )
    weight = bl.optimize(bl.blend(market), mandate, holdings={"A": 0.2}).weights.item()
    rate = 0.2 / 252**0.5 * 3 / 2
    assert 1.5 * rate * (weight - 0.2) ** 0.5 == pytest.approx(2.5 * 0.04 * (1 - weight), abs=1e-12)


def test_explanation_frontier_and_draws_include_costs():
    mandate = bl.Mandate(**SETTINGS)
    portfolio = bl.optimize(POSTERIOR, mandate, holdings=HOLDINGS)
    assert portfolio.weights.min() < 0
    explanation = bl.explain(portfolio)
    assert_allclose(explanation.weights.sum(axis=1), portfolio.tilts, atol=1e-10)
    assert_allclose(explanation.by_view.sum(axis=1), portfolio.tilts, atol=1e-10)
    frontier = bl.frontier(POSTERIOR, mandate, holdings=HOLDINGS, points=4)
    costs = [compute_annual_cost(point.weights) for point in frontier]
    assert_allclose(frontier.summary().eval("excess_return - net_return"), costs, atol=1e-12)
    free_portfolio = bl.optimize(POSTERIOR, bl.Mandate(long_only=False))
    spreads = [bl.sample(x, draws=50, seed=0).weights.std() for x in (portfolio, free_portfolio)]
    assert (spreads[0] < spreads[1]).all()


def test_borrow_cost_needs_no_holdings_and_leaves_long_portfolio_unchanged():
    mandate = bl.Mandate(long_only=False, borrow_cost="20%")
    assert_allclose(
        bl.optimize(POSTERIOR, mandate).weights, bl.optimize(POSTERIOR).weights, atol=1e-10
    )
    assert_allclose(bl.optimize(bl.blend(POSTERIOR.market), mandate).weights, WEIGHTS)


@pytest.mark.parametrize("impact", [IMPACT, None])
@pytest.mark.parametrize("uses_branching", [True, False])
def test_limit_on_names_matches_enumeration(monkeypatch, impact, uses_branching):
    def compute_utility(**limits):
        mandate = bl.Mandate(**SETTINGS | {"impact": impact}, **limits)
        portfolio = bl.optimize(POSTERIOR, mandate, holdings=HOLDINGS)
        risk = POSTERIOR.market.risk_aversion / 2 * portfolio.volatility**2
        net_return = portfolio._core.problem.compute_net_return(portfolio.weights.to_numpy())
        return net_return - risk, portfolio.optimality_gap

    if not uses_branching:
        monkeypatch.setattr(cardinality_solver, "_MAX_DIRECT_ASSET_COUNT", 0)
        monkeypatch.setattr(cardinality_solver, "_NODE_BUDGETS", {})
    optimum = max(compute_utility(do_not_hold=x)[0] for x in combinations(PRICES.columns, 3))
    utility, gap = compute_utility(max_names=3)
    assert utility == pytest.approx(optimum, abs=1e-10)
    assert gap == 0 if uses_branching else gap >= 0


def test_ledger_charges_impact_and_borrowing():
    result = bl.backtest(
        PRICES, WEIGHTS, VIEWS, mandate=bl.Mandate(**SETTINGS), window="1y", fixed_mix=True
    )
    start, end = result.weights.index[:2]
    weights, prices = result.weights.iloc[0], PRICES.loc[start:end]
    market = bl.Market.from_prices(PRICES.loc[:start], WEIGHTS, window="1y")
    trades = (weights - WEIGHTS).abs()
    cost = 0.001 * trades.sum() + market.volatilities * np.sqrt(1e8 / VOLUMES / 252) @ trades**1.5
    positions = prices / prices.iloc[0] * weights
    values = positions.sum(axis=1)
    years = prices.index.to_series().diff().dt.days / 365.25
    fees = 0.01 * (-positions.clip(upper=0).sum(axis=1) / values).shift() * years
    assert fees.sum() > 0
    assert result.rebalances.cost.iloc[0] == pytest.approx(cost + fees.sum(), rel=1e-9)
    expected = values.iloc[-1] * (1 - cost) * (1 - fees).prod()
    assert (1 + result.returns.loc[:end]).prod() == pytest.approx(expected, rel=1e-12)


def test_sale_of_delisted_asset_pays_impact():
    caps = PRICES * WEIGHTS
    caps.iloc[330:, 0] = np.nan
    result = bl.backtest(PRICES, caps, mandate=bl.Mandate(impact=IMPACT), window="1y")
    sale = result.rebalances.query("forced > 0").iloc[0]
    assert sale.cost > 0.9 * IMPACT_RATES["A"] * sale.forced**1.5


@pytest.mark.parametrize(
    ("impact", "holdings", "message"),
    [
        ({"volumes": VOLUMES * 0, "portfolio_value": 1}, HOLDINGS, "above 0; got 0 for A"),
        ({"volumes": VOLUMES[1:], "portfolio_value": 1}, HOLDINGS, "missing from this input"),
        ({"volumes": PRICES, "portfolio_value": 1}, HOLDINGS, "Average it"),
        ({"volumes": VOLUMES, "portfolio_value": -1}, HOLDINGS, "portfolio_value"),
        ({"volumes": VOLUMES}, HOLDINGS, "got the keys volumes"),
        (IMPACT, None, "Give holdings"),
    ],
)
def test_invalid_impact_raises(impact, holdings, message):
    with pytest.raises(bl.InputError, match=message):
        bl.optimize(POSTERIOR, bl.Mandate(impact=impact), holdings=holdings)


def test_spec_reads_volumes_and_stored_run_restores_them(tmp_path):
    PRICES.rename_axis("date").to_csv(tmp_path / "prices.csv")
    VOLUMES.rename("traded value").rename_axis("asset").to_csv(tmp_path / "volumes.csv")
    holdings = pd.DataFrame({"shares": 100_000, "price": PRICES.iloc[-1].round(2)})
    holdings.rename_axis("asset").to_csv(tmp_path / "holdings.csv")
    (tmp_path / "spec.toml").write_text(
        f'views = {json.dumps(VIEWS)}\n[market]\nprices = "prices.csv"\nweights = "equal"\n'
        '[account]\nholdings = "holdings.csv"\n[mandate]\nlong_only = false\nborrow_cost = "1%"\n'
        'cost = "10bp"\nimpact = { volumes = "volumes.csv", portfolio_value = 100_000_000 }\n'
    )
    assert bl.load(tmp_path / "spec.toml").mandate() == bl.Mandate(**SETTINGS)
    with suppress(SystemExit):
        main(["run", str(tmp_path / "spec.toml"), "--out", str(tmp_path / "output")])
    assert bl.load_run(tmp_path / "output").portfolio.mandate == bl.Mandate(**SETTINGS)
