"""A monthly backtest with the sample covariance of three years of daily returns at each step.

Each peer receives the same views and mandate, and computes only the weights. Our time also includes
data validation, the ledger and the view performance statistics.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import blacklitterman as bl
from benchmarks.harness import Benchmark

# Three years of trading days.
WINDOW_DAYS = 756
# Five years of monthly rebalances.
STEP_COUNT = 60
# The same for us and for the peers. TAU is our default.
RISK_AVERSION, TAU = 2.5, 0.05


class BacktestWorkload:
    """Simulated prices, proportional market caps, and one relative view per ten assets."""

    def __init__(self, asset_count: int) -> None:
        rng, day_count = np.random.default_rng(asset_count), WINDOW_DAYS + 22 * STEP_COUNT
        factor_returns = rng.standard_normal((day_count, 3)) @ (
            rng.normal([[1], [0], [0]], 0.3, (3, asset_count))
        )
        returns = 0.0003 + 0.01 * (
            factor_returns
            + rng.uniform(0.7, 1.5, asset_count) * rng.standard_normal((day_count, asset_count))
        )
        self.asset_names = [f"S{i}" for i in range(asset_count)]
        dates = pd.bdate_range("2010-01-01", periods=day_count)
        self.prices = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates, self.asset_names)
        self.market_caps = self.prices * rng.lognormal(0, 0.7, asset_count)
        self.pairs = rng.permutation(asset_count)[: 2 * max(asset_count // 10, 2)].reshape(-1, 2)
        self.Q = rng.integers(1, 6, len(self.pairs)) / 100
        self.P = np.eye(asset_count)[self.pairs[:, 0]] - np.eye(asset_count)[self.pairs[:, 1]]
        self.max_weight = min(0.25, 5 / asset_count)
        self.dates = self.run_ours().index

    def run_ours(self) -> pd.DataFrame:
        views = [
            f"S{a} beats S{b} by {q:.0%}" for (a, b), q in zip(self.pairs, self.Q, strict=True)
        ]
        mandate = bl.Mandate(max_weight=self.max_weight)
        return bl.backtest(
            self.prices,
            self.market_caps,
            views,
            mandate=mandate,
            window=WINDOW_DAYS,
            estimator="sample",
            risk_aversion=RISK_AVERSION,
        ).weights

    def iterate_windows(self) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        returns, market_caps = self.prices.pct_change(), self.market_caps.to_numpy()
        for row in returns.index.get_indexer(self.dates):
            yield (
                returns.iloc[row - WINDOW_DAYS + 1 : row + 1],
                market_caps[row] / market_caps[row].sum(),
            )

    def compute_posterior_moments(
        self, returns: pd.DataFrame, w0: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        Sigma = 252 * np.cov(returns.to_numpy().T)
        Pi, V = RISK_AVERSION * Sigma @ w0, self.P @ Sigma @ self.P.T
        view_multipliers = np.linalg.solve(V + np.diag(V.diagonal()), self.Q - self.P @ Pi)
        return Pi + Sigma @ self.P.T @ view_multipliers, Sigma

    def run_cvxpy(self) -> np.ndarray:
        import cvxpy as cp

        w, weight_rows = cp.Variable(len(self.asset_names)), []
        for window in self.iterate_windows():
            mu, Sigma = self.compute_posterior_moments(*window)
            utility = mu @ w - RISK_AVERSION / 2 * cp.quad_form(w, cp.psd_wrap(Sigma))
            cp.Problem(cp.Maximize(utility), [cp.sum(w) == 1, w >= 0, w <= self.max_weight]).solve()
            weight_rows.append(w.value)
        return np.array(weight_rows)

    def run_compiled_cvxpy(self) -> np.ndarray:
        """Run the backtest with one compiled problem, updating only its parameters."""
        import cvxpy as cp

        asset_count = len(self.asset_names)
        w = cp.Variable(asset_count)
        mu = cp.Parameter(asset_count)
        root = cp.Parameter((asset_count, asset_count))
        utility = mu @ w - RISK_AVERSION / 2 * cp.sum_squares(root @ w)
        problem = cp.Problem(cp.Maximize(utility), [cp.sum(w) == 1, w >= 0, w <= self.max_weight])
        weight_rows = []
        for window in self.iterate_windows():
            mu.value, Sigma = self.compute_posterior_moments(*window)
            root.value = np.linalg.cholesky(Sigma).T
            problem.solve(cp.CLARABEL)
            weight_rows.append(w.value)
        return np.array(weight_rows)

    def run_pypfopt(self) -> np.ndarray:
        from pypfopt import BlackLittermanModel, EfficientFrontier, risk_models

        weight_rows = []
        for returns, w0 in self.iterate_windows():
            Sigma = risk_models.sample_cov(returns, returns_data=True)
            Pi = RISK_AVERSION * Sigma @ w0
            mu = BlackLittermanModel(Sigma, pi=Pi, P=self.P, Q=self.Q, tau=TAU).bl_returns()
            frontier = EfficientFrontier(mu, Sigma, weight_bounds=(0, self.max_weight))
            weight_rows.append(list(frontier.max_quadratic_utility(RISK_AVERSION).values()))
        return np.array(weight_rows)

    def run_skfolio(self) -> np.ndarray:
        from skfolio.moments import EquilibriumMu
        from skfolio.optimization import MeanRisk, ObjectiveFunction
        from skfolio.prior import BlackLitterman, EmpiricalPrior

        views = [
            f"S{a} - S{b} == {q / 252:.15f}" for (a, b), q in zip(self.pairs, self.Q, strict=True)
        ]
        weight_rows = []
        for returns, w0 in self.iterate_windows():
            prior = EmpiricalPrior(mu_estimator=EquilibriumMu(RISK_AVERSION, w0))
            model = MeanRisk(
                ObjectiveFunction.MAXIMIZE_UTILITY,
                risk_aversion=RISK_AVERSION / 2,
                # skfolio optimizes with Σ + M. A tiny τ reduces that to Σ and keeps the mean.
                prior_estimator=BlackLitterman(views, prior_estimator=prior, tau=1e-6),
                max_weights=self.max_weight,
            )
            weight_rows.append(model.fit(returns).weights_)
        return np.array(weight_rows)

    def check_outputs(self, our_weights: pd.DataFrame, peer_weights: np.ndarray) -> bool:
        """Return whether our weights are always feasible, no worse, and close to the peer's."""
        for window, w, peer_w in zip(
            self.iterate_windows(), our_weights.to_numpy(), peer_weights, strict=True
        ):
            mu, Sigma = self.compute_posterior_moments(*window)
            utility_difference = mu @ (w - peer_w) - RISK_AVERSION / 2 * (
                w @ Sigma @ w - peer_w @ Sigma @ peer_w
            )
            is_feasible = (
                abs(w.sum() - 1) < 1e-9 and w.min() > -1e-9 and w.max() < self.max_weight + 1e-9
            )
            # A peer can gain up to 1 unit of utility per unit of constraint violation.
            peer_violation = (
                abs(peer_w.sum() - 1) + np.abs(peer_w - peer_w.clip(0, self.max_weight)).sum()
            )
            if (
                not is_feasible
                or utility_difference < -1e-12 - peer_violation
                or np.abs(w - peer_w).max() > 0.01
            ):
                return False
        return True


def generate_rows() -> Iterator[Benchmark]:
    for asset_count, target_speedup in (10, 10), (100, 5):
        workload = BacktestWorkload(asset_count)
        peers = {
            "cvxpy": workload.run_cvxpy,
            "PyPortfolioOpt": workload.run_pypfopt,
            "skfolio": workload.run_skfolio,
        }
        compiled_peers = {"cvxpy": workload.run_compiled_cvxpy}
        step_counts = dict.fromkeys(["ours", *peers], len(workload.dates))
        for label, selected_peers in (
            ("Backtest step", peers),
            ("Backtest step, cvxpy compiled once", compiled_peers),
        ):
            yield Benchmark(
                label,
                asset_count,
                workload.run_ours,
                selected_peers,
                target_speedup,
                workload.check_outputs,
                step_counts,
            )
