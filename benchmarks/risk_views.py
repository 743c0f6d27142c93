"""Entropy pooling against fortitudo.tech, and views on risk against skfolio."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import rel_entr

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import Benchmark, time_function

# (scenario count, asset count, view count): the targets for pooling and for blend.
TARGET_SPEEDUPS = {(1_500, 10, 5): (4, 5), (10_000, 50, 20): (3, 20), (100_000, 100, 50): (10, 100)}
# The residual of a view, relative to its scale, up to which a peer's answer counts as a solution.
PEER_TOLERANCE = 1e-3


def build_scenarios(scenario_count: int, asset_count: int) -> pd.DataFrame:
    """Return Student-t scenarios of a month, with the covariance of the largest stocks."""
    covariance, rng = workloads.build_market(asset_count).covariance, np.random.default_rng(0)
    returns = rng.multivariate_normal(np.zeros(asset_count), covariance / 12, scenario_count)
    returns *= np.sqrt(6 / rng.chisquare(8, (scenario_count, 1)))
    # skfolio parses a hyphen in a name as a minus sign.
    return pd.DataFrame(returns.clip(-0.95), columns=[f"a{i}" for i in range(asset_count)])


def build_pooling_rows(returns: np.ndarray, view_count: int):
    """Return rows and values for views on means, second moments and tail probabilities in turn."""
    rows, values, rng = [], [], np.random.default_rng(0)
    for index, column in enumerate(returns.T[:view_count]):
        row = (column, column**2, 1.0 * (column < np.quantile(column, 0.05)))[index % 3]
        rows.append(row)
        values.append(row.mean() + 0.05 * row.std() * rng.normal())
    return np.array(rows), np.array(values)


def run_fortitudo(prior, A, b, G, h):
    from fortitudo.tech import entropy_pooling

    A, b = np.vstack([np.ones(len(prior)), A]), np.r_[1, b]
    return entropy_pooling(prior[:, None], A, b[:, None], G, h[:, None])[:, 0]


def run_tuned_fortitudo(prior, A, b, G, h):
    """Call fortitudo.tech with standardized rows and its faster method, L-BFGS-B."""
    from fortitudo.tech import entropy_pooling

    rows = np.vstack([np.ones(len(prior)), A, G])
    rows[1:] -= np.r_[b, h][:, None]
    rows[1:] /= rows[1:].std(axis=1, keepdims=True)
    values, split = np.eye(len(rows), 1), len(b) + 1
    arguments = rows[:split], values[:split], rows[split:], values[split:]
    return entropy_pooling(prior[:, None], *arguments, method="L-BFGS-B")[:, 0]


def build_pooling_benchmarks(table: pd.DataFrame, view_count: int, target_speedup: float):
    rows, values = build_pooling_rows(table.to_numpy(), view_count)
    prior, split = np.full(len(table), 1 / len(table)), view_count * 3 // 5
    A, b, G, h = rows[:split], values[:split], rows[split:], values[split:]

    def check_outputs(ours, peer):
        # The peer's entropy can be lower by what it gains from missing the views.
        is_feasible = np.abs(A @ ours - b).max() < 1e-10 and (G @ ours - h).max() < 1e-10
        entropies = [rel_entr(q / q.sum(), prior).sum() for q in (ours, peer)]
        return is_feasible and entropies[0] <= entropies[1] + PEER_TOLERANCE

    for name, run_peer, target in (
        ("fortitudo.tech", run_fortitudo, target_speedup),
        ("fortitudo.tech, tuned", run_tuned_fortitudo, 1),
    ):
        yield Benchmark(
            f"Entropy pooling, {len(table):,} scenarios, {view_count} views",
            table.shape[1],
            partial(bl.solve_entropy_pooling, prior, (A, b), (G, h)),
            {name: partial(run_peer, prior, A, b, G, h)},
            target,
            check_outputs,
        )


def run_blend_benchmarks(table: pd.DataFrame, view_count: int, target_speedup: float):
    """Yield the time of `blend`, with a note on the time that includes building the market."""
    from skfolio.prior import EntropyPooling

    names, correlation_count = table.columns, view_count * 2 // 5
    volatilities = (1.1 * table.std() * 12**0.5).round(3)[: view_count - correlation_count]
    pairs = [(names[-2 * k - 1], names[-2 * k - 2]) for k in range(correlation_count)]
    correlations = {(a, b): round(table[a].corr(table[b]) - 0.1, 2) for a, b in pairs}
    texts = [f"{name} volatility is {value:.1%}" for name, value in volatilities.items()]
    texts += [f"correlation of {a} and {b} is {value}" for (a, b), value in correlations.items()]

    def build_market():
        return bl.Market.from_scenarios(table, "equal", period="month")

    def run_ours(market):
        return bl.blend(market, [bl.View(text, confidence=1) for text in texts]).covariance

    def run_skfolio():
        model = EntropyPooling(
            variance_views=[f"{name} == {v**2 / 12:.12f}" for name, v in volatilities.items()],
            correlation_views=[f"({a},{b}) == {value}" for (a, b), value in correlations.items()],
        )
        return 12 * model.fit(table).return_distribution_.covariance

    def compute_max_error(covariance):
        frame = pd.DataFrame(covariance, names, names)
        scales = pd.Series(np.sqrt(np.diag(frame)), names)
        errors = [frame[a][b] / scales[a] / scales[b] - rho for (a, b), rho in correlations.items()]
        return max(np.abs(errors).max(), (scales - volatilities).abs().max())

    result = Benchmark(
        f"Views on volatility and correlation, {len(table):,} scenarios, {view_count} views",
        len(names),
        partial(run_ours, build_market()),
        {"skfolio": run_skfolio},
        target_speedup,
        lambda ours, peer: compute_max_error(ours) <= max(compute_max_error(peer), 1e-10),
    ).run()
    speedup = result.peer_seconds / time_function(lambda: run_ours(build_market()))[0]
    yield replace(result, note=f"{speedup:,.1f}× with `from_scenarios`")


def generate_rows():
    for (scenario_count, asset_count, view_count), targets in TARGET_SPEEDUPS.items():
        table = build_scenarios(scenario_count, asset_count)
        yield from build_pooling_benchmarks(table, view_count, targets[0])
        yield from run_blend_benchmarks(table, view_count, targets[1])
