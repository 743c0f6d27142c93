"""One allocation problem, formulated for each peer. Input arrays are built outside the timing."""

import clarabel
import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from pypfopt import EfficientFrontier
from skfolio.optimization import MeanRisk, ObjectiveFunction
from skfolio.prior import BasePrior, ReturnDistribution

import blacklitterman as bl


class FixedMomentsPrior(BasePrior):
    """A skfolio prior with a fixed mean and covariance, so that no estimation is timed."""

    def __init__(self, mu, covariance):
        self.mu, self.covariance = np.asarray(mu), np.asarray(covariance)

    def __sklearn_clone__(self):
        return self

    def fit(self, X, y=None, **_):
        self.return_distribution_ = ReturnDistribution(self.mu, self.covariance, np.asarray(X))
        return self


class AllocationWorkload:
    """A long-only problem with asset and sector limits, plus any other `mandate_options`."""

    def __init__(
        self, posterior: bl.Posterior, mandate_options: dict, holdings: pd.Series | None = None
    ):
        self.posterior, self.mandate_options, self.holdings = posterior, mandate_options, holdings
        market = posterior.market
        self.mu, self.w0 = posterior.excess_returns.to_numpy(), market.weights.to_numpy()
        self.asset_count = len(self.mu)
        self.delta = market.risk_aversion
        self.max_weight = mandate_options["max_weight"]
        self.sectors = pd.get_dummies(market.groups["sector"]).to_numpy(float).T
        max_active_weight = mandate_options["group_active"]["sector"]
        self.sector_lower = self.sectors @ self.w0 - max_active_weight
        self.sector_upper = self.sectors @ self.w0 + max_active_weight
        self.G = np.vstack([self.sectors, -self.sectors])
        self.h = np.r_[self.sector_upper, -self.sector_lower]
        self.current_weights = None if holdings is None else holdings.to_numpy()
        self.cost, self.factor_model = mandate_options.get("cost", 0), market.factors
        if self.factor_model is None:
            self.Sigma = market.covariance.to_numpy().copy()
            self.root = np.linalg.cholesky(self.Sigma).T
        else:
            self.loadings = self.factor_model.exposures.to_numpy() @ np.linalg.cholesky(
                self.factor_model.factor_covariance
            )
            self.specific_variances = self.factor_model.specific_variance.to_numpy().copy()

    def run_ours(self):
        # Clear the cached covariance sketch, because the peers cannot reuse work between solves.
        vars(self.posterior.market._core.covariance).pop("_sketch", None)
        mandate = bl.Mandate(**self.mandate_options)
        return bl.optimize(self.posterior, mandate, holdings=self.holdings).weights

    def _compute_variance(self, w):
        return (
            w @ self.Sigma @ w
            if self.factor_model is None
            else np.sum((w @ self.loadings) ** 2) + self.specific_variances @ w**2
        )

    def compute_utility(self, w):
        costs = self.cost * np.abs(w - self.current_weights).sum() if self.cost else 0
        return self.mu @ w - costs - self.delta / 2 * self._compute_variance(w)

    def compute_violations(self, w):
        violations = [-w, w - self.max_weight, self.G @ w - self.h, [abs(w.sum() - 1)]]
        if "turnover" in self.mandate_options:
            violations.append(
                [np.abs(w - self.current_weights).sum() / 2 - self.mandate_options["turnover"]]
            )
            violations.append(
                [
                    self._compute_variance(w - self.w0) ** 0.5
                    - self.mandate_options["tracking_error"]
                ]
            )
        return np.concatenate(violations).clip(0)

    def check_outputs(self, our_weights, peer_weights):
        """Return whether our weights are feasible and have at least the peer's utility.

        The tolerance includes the peer's total constraint violation, which bounds its gain because
        every multiplier is well below 1.
        """
        our_weights, peer_weights = np.asarray(our_weights), np.asarray(peer_weights)
        tolerance = 1e-10 + self.compute_violations(peer_weights).sum()
        is_no_worse = (
            self.compute_utility(our_weights) >= self.compute_utility(peer_weights) - tolerance
        )
        return self.compute_violations(our_weights).max() <= 1e-8 and is_no_worse

    def _build_active_constraints(self, w):
        if "turnover" not in self.mandate_options:
            return []
        return [
            cp.norm(self.root @ (w - self.w0)) <= self.mandate_options["tracking_error"],
            cp.norm1(w - self.current_weights) <= 2 * self.mandate_options["turnover"],
        ]

    def run_cvxpy(self, solver=None):
        w = cp.Variable(self.asset_count, bounds=[0, self.max_weight])
        utility = self.mu @ w - self.delta / 2 * cp.quad_form(w, self.Sigma, assume_PSD=True)
        if self.cost:
            utility -= self.cost * cp.norm1(w - self.current_weights)
        constraints = [cp.sum(w) == 1, self.G @ w <= self.h, *self._build_active_constraints(w)]
        cp.Problem(cp.Maximize(utility), constraints).solve(solver)
        return w.value

    def run_pypfopt(self):
        model = EfficientFrontier(self.mu, self.Sigma, weight_bounds=(0, self.max_weight))
        model.add_constraint(lambda w: self.G @ w <= self.h)
        if self.cost:
            model.add_objective(lambda w: self.cost * cp.norm1(w - self.current_weights))
            for i in range(2):
                model.add_constraint(lambda w, i=i: self._build_active_constraints(w)[i])
        return list(model.max_quadratic_utility(self.delta).values())

    def run_skfolio(self, **options):
        if self.cost:
            options |= {
                "transaction_costs": self.cost,
                "previous_weights": self.current_weights,
                "add_constraints": lambda w: self._build_active_constraints(w),
            }
        model = MeanRisk(
            **{"objective_function": ObjectiveFunction.MAXIMIZE_UTILITY} | options,
            risk_aversion=self.delta / 2,
            prior_estimator=FixedMomentsPrior(self.mu, self.Sigma),
            max_weights=self.max_weight,
            left_inequality=self.G,
            right_inequality=self.h,
        )
        return model.fit(np.zeros((2, self.asset_count))).weights_

    def run_clarabel(self):
        """Call Clarabel directly. The variables are weights, factor exposures and trade sizes."""
        asset_count, eye = self.asset_count, sp.eye_array(self.asset_count)
        factor_count = 0 if self.factor_model is None else self.loadings.shape[1]
        trade_count = asset_count if self.cost else 0

        def build_block_row(w=None, y=None, trades=None):
            row_count = next(part.shape[0] for part in (w, y, trades) if part is not None)
            parts = zip((w, y, trades), (asset_count, factor_count, trade_count), strict=True)
            return sp.hstack(
                [
                    sp.coo_array((row_count, column_count) if block is None else block)
                    for block, column_count in parts
                ]
            )

        equalities = [(build_block_row(np.ones((1, asset_count))), [1])]
        equalities += (
            [
                (
                    build_block_row(self.loadings.T, -sp.eye_array(factor_count)),
                    np.zeros(factor_count),
                )
            ]
            if factor_count
            else []
        )
        inequalities = [
            (build_block_row(-eye), np.zeros(asset_count)),
            (build_block_row(eye), np.full(asset_count, self.max_weight)),
            (build_block_row(self.G), self.h),
        ]
        cone_rows = []
        if trade_count:
            inequalities += [
                (build_block_row(eye, None, -eye), self.current_weights),
                (build_block_row(-eye, None, -eye), -self.current_weights),
            ]
        if "turnover" in self.mandate_options:
            inequalities.append(
                (
                    build_block_row(trades=np.ones((1, asset_count))),
                    [2 * self.mandate_options["turnover"]],
                )
            )
            cone_rows = [
                (
                    build_block_row(np.zeros((1, asset_count))),
                    [self.mandate_options["tracking_error"]],
                )
            ]
            root = sp.diags_array(np.sqrt(self.specific_variances)) if factor_count else self.root
            cone_rows.append((build_block_row(root), root @ self.w0))
            cone_rows += (
                [(build_block_row(y=sp.eye_array(factor_count)), self.w0 @ self.loadings)]
                if factor_count
                else []
            )
        hessian_blocks = (
            [sp.diags_array(self.specific_variances), sp.eye_array(factor_count)]
            if factor_count
            else [sp.triu(sp.coo_array(self.Sigma))]
        )
        P = self.delta * sp.block_diag(
            [*hessian_blocks, sp.coo_array((trade_count, trade_count))], "csc"
        )
        cone_types = (clarabel.ZeroConeT, clarabel.NonnegativeConeT, clarabel.SecondOrderConeT)
        groups = zip(cone_types, (equalities, inequalities, cone_rows), strict=True)
        cones = [cone_type(sum(len(b) for _, b in rows)) for cone_type, rows in groups if rows]
        A, b = zip(*equalities, *inequalities, *cone_rows, strict=True)
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        q = np.r_[-self.mu, np.zeros(factor_count), np.full(trade_count, self.cost)]
        solver = clarabel.DefaultSolver(
            P, q, sp.vstack(A, "csc"), np.concatenate(b), cones, settings
        )
        return solver.solve().x[:asset_count]

    def get_general_peers(self):
        """Return the general-purpose peers. cvxpy runs with its default solver and Clarabel."""
        peers = {
            "PyPortfolioOpt": self.run_pypfopt,
            "skfolio": self.run_skfolio,
            "cvxpy": self.run_cvxpy,
        }
        return (
            peers if self.cost else peers | {"cvxpy, Clarabel": lambda: self.run_cvxpy("CLARABEL")}
        )
