"""How a view or a limit reaches each asset: directly, or as a substitute, a hedge or funding."""

from typing import NamedTuple

import numpy as np

from blacklitterman.analysis.view_attribution import Cause
from blacklitterman.formatting.numbers import get_min_displayed_weight
from blacklitterman.model.symbols import Symbol
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.optimization.portfolio import Portfolio

# A weight or a row this close to a limit is at it, which allows for an interior-point solution.
ACTIVE_TOLERANCE = 1e-7
# An asset is a substitute, or a hedge, from this multiple of an equal share of a replacement.
_MIN_SUBSTITUTE_RATIO, _MIN_HEDGE_RATIO = 1.0, 2.5
# In a large universe an equal share is too small to relate two assets.
_MIN_EQUAL_SHARE = 0.005
# Each subject costs one solve with the covariance, so only a cause's largest are compared.
_MAX_SUBJECT_COUNT = 20


class Subject(NamedTuple):
    """An asset or group that a cause acts on. `direction` is +1 to buy, −1 to sell, or 0."""

    name: str
    indices: list[int]
    direction: int


class CauseRoles:
    """Describes the part that each asset plays in one column of the split by view."""

    def __init__(self, portfolio: Portfolio, cause: Cause, contributions: FloatArray) -> None:
        self._portfolio, self._cause, self._contributions = portfolio, cause, contributions
        self.directions = self._net_directions = np.zeros(len(contributions))
        """By asset, the sign of the trade that the cause asks for when it acts alone."""
        self.subjects: list[Subject] = []
        if cause.kind == "view":
            self._read_view(cause.view_indices[0])
        elif cause.constraint is not None:
            self._read_limit()
        # Smaller subjects come last, so that an asset's own name replaces that of its group.
        self._subject_by_asset = {
            index: subject
            for subject in sorted(self.subjects, key=lambda subject: -len(subject.indices))
            for index in subject.indices
        }
        self._related_by_sign: dict[int, list[str]] = {}

    def describe_role(self, index: int) -> str:
        """Return a clause on why the cause moves the asset at `index`, in lower case."""
        cause, sign = self._cause, 1 if self._contributions[index] > 0 else -1
        subject = self._subject_by_asset.get(index)
        if cause.kind == "cost":
            if self._portfolio.mandate.borrow_cost:
                return f"{cause.title} {'raises' if sign > 0 else 'lowers'} it"
            return "the cost of trading keeps it nearer to the current holding"
        if cause.kind == "other views":
            return f"{cause.title} together {'raise' if sign > 0 else 'lower'} it"
        if subject or not self.subjects:
            suffix = f" as part of {subject.name}" if subject and len(subject.indices) > 1 else ""
            if self.directions[index] == sign:
                return f"{cause.title} {self.get_verb(sign)} it{suffix}"
            if self._net_directions[index] == sign:
                return (
                    f"{cause.title} {self.get_verb(sign)} it{suffix}, because the other views "
                    "overshoot its forecast"
                )
            if not self.directions.any():
                return f"{cause.title} {'raises' if sign > 0 else 'lowers'} it"
        if sign not in self._related_by_sign:
            self._related_by_sign[sign] = self._describe_indirect_roles(sign)
        return self._related_by_sign[sign][index]

    def get_verb(self, sign: float) -> str:
        """Return the verb for a trade that the cause asks for."""
        verbs = ("buys", "sells") if self._cause.kind == "view" else ("raises", "cuts")
        return verbs[int(sign < 0)]

    def _read_view(self, view_index: int) -> None:
        posterior = self._portfolio.posterior
        core, symbols = posterior._core, posterior.market._core.symbols
        compiled, rows = core.matrix.views[view_index], core.row_view_indices == view_index
        multipliers = core.update.z * rows
        innovations = multipliers if compiled.inequality else core.update.innovation * rows
        # Rounding gives no direction to a view that equals the prior.
        stance = innovations.round(12) @ core.update.P
        self._net_directions = np.sign(multipliers.round(12) @ core.update.P)
        if compiled.risk:
            stance = self._compute_risk_stance(view_index, compiled.risk.picks)
        self.directions = np.sign(stance)

        def build_subject(symbol: Symbol) -> Subject:
            indices = symbols.get_member_indices(symbol)
            return Subject(symbol.name, indices, int(np.sign(stance[indices].sum())))

        self.subjects = [
            build_subject(symbol)
            for symbol in compiled.kind.get_symbols(symbols)
            if symbol.kind in ("asset", "group")
        ]

    def _compute_risk_stance(self, view_index: int, picks: FloatArray) -> FloatArray:
        """Return the picks of a view on risk, each signed by the trade that it asks for."""
        problem = self._portfolio._core.problem
        if (update := problem.posterior._core.risk_update) is None:
            return np.zeros(picks.shape[1])
        view_count, delta = len(problem.posterior.views), problem.risk_aversion
        alphas = update.split_alphas(view_count, problem.benchmark, delta)[:, view_index]
        trades = np.linalg.lstsq(update.covariance.cross_covariance(picks, picks), picks @ alphas)[
            0
        ]
        return np.asarray(trades.round(12) @ picks)

    def _read_limit(self) -> None:
        """Find the assets that the limit forces away from their benchmark weights."""
        assert self._cause.constraint is not None
        problem = self._portfolio._core.problem
        limit = problem.compiled.feasible_set.replace_terms([self._cause.constraint.term])
        benchmark, names = problem.benchmark, problem.context.symbols.universe.names
        gaps = np.clip(benchmark, limit.lower, limit.upper) - benchmark
        activity = limit.A @ benchmark
        row_gaps = np.clip(activity, limit.row_lower, limit.row_upper) - activity
        self.directions = np.sign((gaps + row_gaps @ limit.A).round(12))
        self.subjects = [
            Subject(names[index], [index], int(self.directions[index]))
            for index in np.flatnonzero(self.directions).tolist()
        ]

    def _describe_indirect_roles(self, sign: int) -> list[str]:
        """Return each asset's role if the cause moves it, without naming it, toward `sign`."""
        title, is_view = self._cause.title, self._cause.kind == "view"
        size = len(self._contributions)

        def compute_move(subject: Subject) -> float:
            return subject.direction * float(self._contributions[subject.indices].sum())

        subjects = sorted(self.subjects, key=compute_move, reverse=True)
        threshold = get_min_displayed_weight(size)
        opposite = [s for s in subjects if s.direction == -sign and compute_move(s) >= threshold]
        opposite, opposite_verb = opposite[:_MAX_SUBJECT_COUNT], self.get_verb(-sign)
        roles = np.full(size, f"it balances the other trades that {title} causes", object)
        if opposite:
            action = "takes the proceeds of" if sign > 0 else "pays for"
            others = " and others" * (len(opposite) > 1)
            roles[:] = f"it {action} {opposite[0].name}{others}, which {title} {opposite_verb}"
        # An asset that replaces one that a limit cuts is a substitute, not a hedge.
        action = "hedges" if is_view else "stands in for"
        min_ratio = _MIN_HEDGE_RATIO if is_view else _MIN_SUBSTITUTE_RATIO
        for subject, is_match in self._match_subjects(opposite, min_ratio):
            roles[is_match] = f"it {action} {subject.name}, which {title} {opposite_verb}"
        if is_view:
            capped = [s for s in subjects if s.direction == sign and self._is_capped(s)]
            matches = self._match_subjects(capped[:_MAX_SUBJECT_COUNT], _MIN_SUBSTITUTE_RATIO)
            for subject, is_match in matches:
                roles[is_match] = (
                    f"it stands in for {subject.name}, which {title} {self.get_verb(sign)} as far "
                    "as the limits allow"
                )
        return list(roles)

    def _is_capped(self, subject: Subject) -> bool:
        """Return whether a bound or a linear limit stops `subject` from moving further."""
        core = self._portfolio._core
        limits, weights, indices = core.problem.compiled.feasible_set, core.weights, subject.indices
        bounds = limits.upper if subject.direction > 0 else limits.lower
        if (np.abs(weights - bounds)[indices] <= ACTIVE_TOLERANCE).mean() > 0.5:
            return True
        activity, slopes = limits.A @ weights, subject.direction * limits.A[:, indices].mean(axis=1)
        slack = np.where(slopes > 0, limits.row_upper - activity, activity - limits.row_lower)
        # The budget, whose coefficients are equal, stops no asset relative to another.
        is_selective = np.ptp(limits.A, axis=1) > 0
        return bool((is_selective & (np.abs(slopes) > 0.5) & (slack <= ACTIVE_TOLERANCE)).any())

    def _match_subjects(
        self, subjects: list[Subject], min_ratio: float
    ) -> list[tuple[Subject, BoolArray]]:
        """Return each subject with a mask of the assets that replace it more than any other.

        An asset's share is its weight in the least risky way to replace the subject with the other
        assets. It must be `min_ratio` times an equal share.
        """
        if not subjects:
            return []
        size = len(self._contributions)
        indicators = np.zeros((size, len(subjects) + 1))
        indicators[:, -1] = 1
        for column, subject in enumerate(subjects):
            indicators[subject.indices, column] = 1
        solved = self._portfolio._core.problem.distribution.covariance.solve(indicators)
        # Subtracting the minimum-variance portfolio makes each swap sum to zero.
        swaps = (solved - np.outer(solved[:, -1], solved.sum(axis=0)) / solved[:, -1].sum())[:, :-1]
        amounts = (swaps * indicators[:, :-1]).sum(axis=0)
        shares = -swaps / np.where(amounts > 0, amounts, np.inf) * (1 - indicators[:, :-1])
        is_related = shares.max(axis=1) >= min_ratio * max(1 / size, _MIN_EQUAL_SHARE)
        nearest = shares.argmax(axis=1)
        return [(subject, is_related & (nearest == k)) for k, subject in enumerate(subjects)]
