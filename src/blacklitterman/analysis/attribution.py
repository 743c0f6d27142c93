"""The attribution of tilts and tracking error to views, constraints and costs, as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blacklitterman.analysis.multipliers import GradientDecomposition, decompose_gradient
from blacklitterman.analysis.reasons import Reasons
from blacklitterman.analysis.theil import TheilTest, compute_theil_test
from blacklitterman.analysis.view_attribution import (
    MANDATE_KINDS,
    ViewAttribution,
    get_view_attribution,
)
from blacklitterman.errors import InputError
from blacklitterman.formatting.numbers import format_significant
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.linalg import assemble_matrix, to_dense
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import Constraint
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.validation import size_limits
from blacklitterman.validation.size_limits import validate_size

NETTED_LABEL = "Limits, netted"
# Constraints that offset more weight than this in one asset are uninformative individually.
_MAX_OFFSETTING_WEIGHT = 0.5
# The split by multipliers must reproduce each tilt to a ten-thousandth of a basis point.
_MAX_RESIDUAL_WEIGHT = 1e-8


class Contributions(NamedTuple):
    """An asset × cause matrix. `kinds` maps each column's label to its kind, views first."""

    kinds: dict[str, str]
    values: FloatArray


class Exposures(NamedTuple):
    """Rows labeled (classification, group), with the columns benchmark, portfolio and active."""

    labels: list[tuple[str, str]]
    values: FloatArray


@dataclass(frozen=True, eq=False)
class Attribution:
    """The arrays behind an `Explanation`. Each is computed on first use."""

    portfolio: Portfolio

    @cached_property
    def theil_test(self) -> TheilTest:
        return compute_theil_test(self.portfolio.posterior)

    @property
    def by_view(self) -> ViewAttribution:
        return get_view_attribution(self.portfolio)

    @cached_property
    def reasons(self) -> Reasons:
        return Reasons(self.portfolio)

    @cached_property
    def view_columns(self) -> Contributions:
        """`by_view`, with the parts of the mandate summed in one column."""
        return self.merge_mandate_columns(self.by_view.values)

    @property
    def destabilizing_constraints(self) -> list[Constraint]:
        """The constraints under which the split by view is unreliable for a single asset."""
        core = self.portfolio._core
        return [c for c in core.problem.constraints if c.destabilizes_attribution(core.weights)]

    def merge_mandate_columns(self, values: FloatArray) -> Contributions:
        """Label the columns of an array like `by_view.values`, and sum those of the mandate."""
        view_labels = self.portfolio.posterior._core.labels
        columns: dict[tuple[str, str], FloatArray] = {}
        for cause, column in zip(self.by_view.causes, values.T, strict=True):
            kind = "mandate" if cause.kind in MANDATE_KINDS else cause.kind
            key = view_labels[cause.view_indices[0]] if kind == "view" else kind, kind
            columns[key] = columns.get(key, 0.0) + column
        return Contributions(make_labels_unique(columns), np.column_stack([*columns.values()]))

    def compute_risk_contributions(self, contributions: FloatArray) -> FloatArray:
        """Return the part of the tracking error from each column of a split of the tilts."""
        core = self.portfolio._core
        marginal_risk = core.problem.distribution.covariance.matvec(core.tilts)
        return marginal_risk @ contributions / (self.portfolio.tracking_error or 1.0)

    @cached_property
    def gradients(self) -> GradientDecomposition:
        return decompose_gradient(self.portfolio)

    @cached_property
    def view_contributions(self) -> FloatArray:
        """Asset × view: each view's term of τP'z."""
        core = self.portfolio.posterior._core
        update, view_count, row_count = core.update, len(core.labels), len(core.active_rows)
        validate_size(
            view_count * len(update.Pi),
            size_limits.MAX_CELL_COUNT,
            "views × assets",
            "Combine the views on single assets into one View.alphas.",
            "explain",
        )
        multipliers = assemble_matrix(
            core.row_view_indices.tolist(),
            range(row_count),
            (update.tau * update.z).tolist(),
            (view_count, row_count),
        )
        return to_dense(multipliers @ update.P).T

    @cached_property
    @single_threaded_numpy_blas
    def tilt_contributions(self) -> Contributions:
        """Each cause's contribution to each tilt, by the optimality conditions."""
        posterior, tilts = self.portfolio.posterior, self.portfolio._core.tilts
        gradients = self._sum_gradients_by_cause()
        covariance, view_directions = posterior.market._core.covariance, self.view_contributions
        if risk_update := posterior._core.risk_update:
            problem = self.portfolio._core.problem
            alphas = covariance.matvec(view_directions) + risk_update.split_alphas(
                len(posterior.views), problem.benchmark, problem.risk_aversion
            )
            covariance = risk_update.covariance
            view_directions = covariance.solve(alphas)
        elif covariance.singular:
            view_directions = covariance.solve(covariance.matvec(view_directions))
        gradient_matrix = np.array(list(gradients.values())).reshape(len(gradients), len(tilts)).T
        values = np.hstack([view_directions, -covariance.solve(gradient_matrix)])
        # Adding 0.0 converts -0.0 to 0.0.
        values, causes = values / posterior.market.risk_aversion + 0.0, list(gradients)
        if covariance.singular:
            null_space_tilts = tilts - covariance.solve(covariance.matvec(tilts))
            values = np.column_stack([values, null_space_tilts])
            causes.append(("riskless", "riskless"))
        residuals = np.abs(tilts - values.sum(axis=1))
        if not residuals.max() <= _MAX_RESIDUAL_WEIGHT:
            name = posterior.market._core.universe.names[int(residuals.argmax())]
            raise InputError(
                f"the split by multipliers must sum to each tilt, but misses that of {name!r} by "
                f"{format_significant(100 * residuals.max(), 2)} points, because some combination "
                "of the assets has almost no risk. Read by_view, or remove near-duplicate assets.",
                "explain.weights",
            )
        view_causes = [(label, "view") for label in posterior._core.labels]
        return Contributions(make_labels_unique([*view_causes, *causes]), values)

    @cached_property
    def netted_contributions(self) -> Contributions:
        """`tilt_contributions`, with an asset's offsetting constraints summed in a last column.

        In a nearly riskless asset, each constraint can contribute thousands of percentage points.
        """
        kinds, values = self.tilt_contributions
        view_count = len(self.portfolio.posterior._core.labels)
        constraint_values = values[:, view_count:]
        net = constraint_values.sum(axis=1)
        is_netted = np.abs(constraint_values).sum(axis=1) - np.abs(net) > 2 * _MAX_OFFSETTING_WEIGHT
        label = NETTED_LABEL
        while label in kinds:
            label += "'"
        columns = [
            values[:, :view_count],
            np.where(is_netted[:, None], 0.0, constraint_values),
            net * is_netted + 0.0,
        ]
        return Contributions(kinds | {label: "netted"}, np.column_stack(columns))

    @cached_property
    def exposures(self) -> Exposures:
        """The exposures to each group, numeric column and factor."""
        core, market = self.portfolio._core, self.portfolio.posterior.market
        weights, groups = np.array([core.benchmark, core.weights]), market._core.symbols.groups
        labels: list[tuple[str, str]] = []
        rows = [np.zeros((0, 2))]
        for name, classification in groups.classifications.items():
            labels += [(name, group) for group in classification.labels]
            rows.append(np.array([classification.sum_by_group(row) for row in weights]).T)
        for name, column in groups.characteristics.items():
            labels.append(("column", name))
            rows.append((weights @ column)[None])
        if market.factors is not None:
            labels += [("factor", name) for name in market.factors._core.factor_names.names]
            rows.append((weights @ market.factors._core.exposures).T)
        values = np.concatenate(rows)
        return Exposures(labels, np.column_stack([values, values[:, 1] - values[:, 0]]))

    def _sum_gradients_by_cause(self) -> dict[tuple[str, str], FloatArray]:
        """Return the gradient of each cause that is not a view, keyed by (label, kind)."""
        gradients: dict[tuple[str, str], FloatArray] = {}
        for multiplier in self.gradients.constraints:
            key = multiplier.constraint.cause, "limit"
            gradients[key] = gradients.get(key, 0.0) + multiplier.gradient
        prior_alpha = self.portfolio._core.problem.distribution.prior_alpha
        for kind, gradient in (
            ("prior", None if prior_alpha is None else -prior_alpha),
            ("cost", self.gradients.cost),
            ("objective", self.gradients.objective),
        ):
            if gradient is not None:
                gradients[kind, kind] = gradient
        return gradients


def make_labels_unique(causes: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the kind by label for (label, kind) pairs. A repeated label gets its kind appended."""
    kinds: dict[str, str] = {}
    for label, kind in causes:
        while label in kinds:
            label += f" ({kind})"
        kinds[label] = kind
    return kinds
