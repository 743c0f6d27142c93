"""An independent cvxpy model of the allocation problem, from the manual's definitions."""

import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.stats import norm

import blacklitterman as bl
from tests.problems import get_dense_covariance


def _parse_percent(value):
    return float(value[:-1]) / 100 if isinstance(value, str) else value


def _compute_matrix_root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(np.maximum(values, 0))).T[values > 1e-13]


class Oracle:
    def __init__(self, case):
        self.case, self.market = case, case.posterior.market
        self.benchmark, self.holdings = (
            self.market.weights.to_numpy(),
            case.options["holdings"].to_numpy(),
        )
        self.mean, self.objective = (
            case.posterior.excess_returns.to_numpy(),
            case.options["objective"],
        )
        covariance, picks = get_dense_covariance(self.market), case.posterior.picks.to_numpy()
        cross_covariance = 0.05 * covariance @ picks.T
        mean_covariance = 0.05 * covariance - cross_covariance @ np.linalg.solve(
            picks @ cross_covariance + case.posterior.view_covariance, cross_covariance.T
        )
        self.covariance_root, self.mean_covariance_root = (
            _compute_matrix_root(covariance),
            _compute_matrix_root(mean_covariance),
        )
        self.risk_root = (
            _compute_matrix_root(covariance + mean_covariance)
            if case.options["predictive"]
            else self.covariance_root
        )
        self.shift = np.zeros(len(self.mean))
        if "benchmark" in case.settings:
            client = case.settings["benchmark"].to_numpy()
            self.shift = self.market.risk_aversion * covariance @ (client - self.benchmark)
            self.benchmark = client
        self.cost = np.asarray(case.settings.get("cost", 0)) / case.settings.get("holding_years", 1)

    def _expand_by_asset(self, setting):
        values = pd.Series(
            _parse_percent(setting) if not isinstance(setting, dict) else setting,
            self.market.assets,
            float,
        )
        return np.flatnonzero(values.notna()), values.dropna().to_numpy()

    def build_constraints(self, weights, scale=1, overrides=None):
        """Return expressions that must be <= 0, by label. `scale` homogenizes the bounds."""
        settings = (
            {"long_only": True, "cash_bounds": (0, 0)} | self.case.settings | (overrides or {})
        )
        tilt, (min_cash, max_cash) = weights - scale * self.benchmark, settings["cash_bounds"]
        cash = scale - cp.sum(weights)
        constraints = {
            "cash_bounds": []
            if min_cash is None
            else [scale * min_cash - cash, cash - scale * max_cash]
        }
        if settings["long_only"] is not False:
            constraints["long_only"] = [
                scale * (0 if settings["long_only"] is True else settings["long_only"]) - weights
            ]
        for key, sign, quantity in (
            ("min_weight", -1, weights),
            ("max_weight", 1, weights),
            ("max_active", 1, cp.abs(tilt)),
        ):
            if key in settings and len((pair := self._expand_by_asset(settings[key]))[0]):
                constraints[key] = [sign * quantity[pair[0]] - scale * sign * pair[1]]
        for name, band in settings.get("group_active", {}).items():
            members = pd.get_dummies(self.market.groups[name]).to_numpy(float).T
            constraints[f"group_active.{name}"] = [
                cp.abs(members @ tilt) - scale * settings.get(f"group_active.{name}", band)
            ]
        for text, (coefficients, lower, upper) in self.case.rows.items():
            sides = [(1, upper), (-1, lower)]
            constraints[text] = [
                sign * (coefficients @ weights - scale * bound)
                for sign, bound in sides
                if np.isfinite(bound)
            ]
        norms = {
            "tracking_error": cp.norm(self.covariance_root @ tilt),
            "turnover": cp.norm1(weights - scale * self.holdings) / 2,
            "gross": cp.norm1(weights),
        }
        constraints |= {
            key: [norm_value - scale * settings[key]]
            for key, norm_value in norms.items()
            if key in settings
        }
        if settings.get("unviewed"):
            is_unviewed = ~self.case.posterior.picks.any().to_numpy()
            shares = self.benchmark * is_unviewed / (self.benchmark @ is_unviewed or 1)
            deviations = cp.multiply(is_unviewed, weights) - shares * (is_unviewed @ weights)
            constraints["unviewed"] = [deviations, -deviations]
        if isinstance(self.objective, bl.TargetReturn):
            target = settings.get("TargetReturn", self.objective.total_return)
            constraints["TargetReturn"] = [
                target - self.market.risk_free - self.build_net_return(weights)
            ]
        if isinstance(self.objective, bl.TargetRisk):
            constraints["TargetRisk"] = [
                cp.norm(self.risk_root @ weights)
                - settings.get("TargetRisk", self.objective.volatility)
            ]
        return constraints

    def build_net_return(self, weights, scale=1):
        settings, trades = self.case.settings, cp.abs(weights - scale * self.holdings)
        cost = cp.sum(cp.multiply(self.cost, trades))
        if "borrow_cost" in settings:
            cost += cp.sum(cp.multiply(np.asarray(settings["borrow_cost"]), cp.neg(weights)))
        if impact := settings.get("impact"):
            volumes = pd.Series(impact.volumes)[self.market.assets]
            rates = self.market.volatilities * np.sqrt(impact.portfolio_value / volumes / 252)
            rates *= impact.coefficient / settings.get("holding_years", 1)
            cost += rates.to_numpy() @ trades**1.5
        return self.mean @ weights - cost

    def build_objective(self, weights):
        variance = cp.sum_squares(self.risk_root @ weights)
        utility = self.build_net_return(weights) - self.market.risk_aversion / 2 * variance
        utility += self.shift @ weights
        match self.objective:
            case bl.MinVariance() | bl.TargetReturn():
                return -variance
            case bl.TargetRisk():
                return self.build_net_return(weights)
            case bl.MaxSharpe():
                return self.build_net_return(weights) / cp.sqrt(variance)
            case bl.Robust(p=p):
                return utility - norm.ppf(p) * cp.norm(
                    self.mean_covariance_root @ (weights - self.benchmark)
                )
        return utility

    def compute_max_violation(self, weights):
        constraints = self.build_constraints(cp.Constant(weights))
        return max(
            [
                0,
                *(
                    np.max(expression.value)
                    for expressions in constraints.values()
                    for expression in expressions
                ),
            ]
        )

    def compute_min_relaxation(self, keys=None, overrides=None):
        """Return the smallest uniform relaxation that makes `keys` feasible, or zero."""
        weights, relaxation = cp.Variable(len(self.benchmark)), cp.Variable(nonneg=True)
        constraints = self.build_constraints(weights, overrides=overrides)
        return _solve_problem(
            cp.Minimize(relaxation),
            [
                expression <= relaxation
                for key in (constraints if keys is None else keys)
                for expression in constraints[key]
            ],
        )

    def compute_optimum(self):
        """Return the optimal objective value, or infinity if it is not attained."""
        weights, scale = cp.Variable(len(self.benchmark)), cp.Variable(nonneg=True)
        if not isinstance(self.objective, bl.MaxSharpe):
            return _solve_problem(
                cp.Maximize(self.build_objective(weights)),
                [
                    expression <= 0
                    for expressions in self.build_constraints(weights).values()
                    for expression in expressions
                ],
            )
        build_constraints = [
            expression <= 0
            for expressions in self.build_constraints(weights, scale).values()
            for expression in expressions
        ]
        ratio = _solve_problem(
            cp.Maximize(self.build_net_return(weights, scale)),
            [*build_constraints, cp.norm(self.risk_root @ weights) <= 1, scale <= 1e3],
        )
        return np.inf if ratio > 1e-7 and scale.value < 1e-5 else ratio


def _solve_problem(objective, constraints):
    problem = cp.Problem(objective, constraints)
    for tolerance in (1e-11, 1e-10, 1e-9, 1e-8):
        with warnings.catch_warnings(action="ignore"):
            try:
                problem.solve(
                    "CLARABEL", tol_gap_abs=tolerance, tol_gap_rel=tolerance, tol_feas=tolerance
                )
            except cp.SolverError:
                continue
        if problem.status in ("optimal", "unbounded"):
            break
    return problem.value
