"""`explain`, and the labeled tables of its result."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from blacklitterman.analysis.attribution import Attribution, Contributions
from blacklitterman.analysis.multipliers import get_price_unit
from blacklitterman.analysis.summary import (
    build_brief_blocks,
    build_explanation_blocks,
    describe_findings,
)
from blacklitterman.analysis.tables import format_active_labels
from blacklitterman.errors import InputError
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable, render_text
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.optimization.portfolio import Portfolio


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Printable):
    """The result of `explain`.

    Each table is computed when it is read, and is a copy. Values are annual decimals.

    Attributes
    ----------
    by_view, by_view_errors : DataFrame
        Tilts by view, through the mandate, and their sampling errors.
    reasons : Series
        One sentence for each asset.
    weights, netted, returns : DataFrame
        Tilts by the multipliers of the limits, and changes in expected return by view.
    views, risk_by_view, risk, exposures, limits : DataFrame
        One row for each view, column of `by_view`, column of `weights`, group and limit.
    consistency : Series
        Theil's test of the views against the prior.
    """

    _core: Attribution

    @property
    def portfolio(self) -> Portfolio:
        """The portfolio that is explained."""
        return self._core.portfolio

    @property
    def by_view(self) -> pd.DataFrame:
        """Asset × cause: which view put each tilt there. Each row sums to the asset's tilt.

        A view's column is its Shapley value over re-solves under the same mandate. ``"mandate"``
        is the tilt with no views, and ``"prior"`` is what an own prior adds to it. If there are
        too many views to solve for each, the smallest share the column ``"other views"``.
        """
        return self._to_frame(self._core.view_columns)

    @property
    def by_view_errors(self) -> pd.DataFrame:
        """The standard error of each entry of `by_view`. It is zero unless orders were sampled."""
        return self._to_frame(self._core.merge_mandate_columns(self._core.by_view.standard_errors))

    @property
    def risk_by_view(self) -> pd.DataFrame:
        """For each column of `by_view`, its part of the `tracking_error` and its `share` of it."""
        return self._to_risk_frame(self._core.view_columns)

    @property
    def reasons(self) -> pd.Series[str]:
        """By asset, one sentence on why it has its weight. Views are numbered from 1."""
        assets = self.portfolio.posterior.market.assets
        sentences = [self._core.reasons.describe_asset(index) for index in range(len(assets))]
        return pd.Series(sentences, assets, str, "reason")

    @property
    def views(self) -> pd.DataFrame:
        """One row for each view.

        The columns are its `stated`, `equilibrium` and `posterior` values, `surprise` (stated
        minus prior), `confidence` and `stdev` (NaN if not applicable), and `stance`. If the prior
        is not the equilibrium, the column `prior` is added.
        """
        posterior = self.portfolio.posterior._core
        rows = [
            (
                view.stated,
                view.equilibrium,
                view.posterior,
                view.stated - view.prior,
                math.nan if view.compiled.confidence is None else view.compiled.confidence,
                math.nan if view.compiled.stdev is None else view.compiled.stdev,
                view.stance,
            )
            for view in posterior.summaries
        ]
        columns = [
            "stated",
            "equilibrium",
            "posterior",
            "surprise",
            "confidence",
            "stdev",
            "stance",
        ]
        frame = pd.DataFrame(rows, pd.Index(posterior.labels, name="view"), columns)
        if self.portfolio.posterior.market._core.has_own_prior:
            frame.insert(2, "prior", np.array([view.prior for view in posterior.summaries]))
        return frame

    @property
    @single_threaded_numpy_blas
    def returns(self) -> pd.DataFrame:
        """Asset × view. Each row sums to the posterior return minus the prior return."""
        posterior = self.portfolio.posterior
        changes = posterior.market._core.covariance.matvec(self._core.view_contributions)
        if risk_update := posterior._core.risk_update:
            changes += risk_update.split_mean_shift(len(posterior.views))
        return pd.DataFrame(changes, posterior.market.assets, posterior._core.labels, copy=False)

    @property
    def weights(self) -> pd.DataFrame:
        """Asset × cause, by the multipliers of the limits. Each row sums to the asset's tilt.

        A cause is a view, a limit, the trading cost, the objective or a riskless combination of
        assets. Reading it raises `InputError` if the covariance is too near singular for that.
        """
        return self._to_frame(self._core.tilt_contributions)

    @property
    def netted(self) -> pd.DataFrame:
        """`weights`, with the limits that offset in an asset summed in a last column."""
        return self._to_frame(self._core.netted_contributions)

    @property
    def causes(self) -> pd.Series[str]:
        """The kind of each cause: "view", "limit", "cost", "objective" or "riskless"."""
        return pd.Series(self._core.tilt_contributions.kinds, name="kind", dtype=str)

    @property
    def risk(self) -> pd.DataFrame:
        """For each column of `weights`, its part of the `tracking_error` and its `share` of it.

        A cause that reduces the tracking error has negative values.
        """
        return self._to_risk_frame(self._core.tilt_contributions)

    @property
    def exposures(self) -> pd.DataFrame:
        """The `benchmark`, `portfolio` and `active` exposure to each group, column and factor."""
        labels, values = self._core.exposures
        index = pd.MultiIndex.from_tuples(labels, names=["classification", "group"])
        return pd.DataFrame(values, index, ["benchmark", "portfolio", "active"], copy=True)

    @property
    def limits(self) -> pd.DataFrame:
        """Each limit's `setting`, the portfolio's `value`, whether it `binds`, `price` and `where`.

        `price` is the shadow price: the gain in `price_unit` per unit of relaxation. At 0.02,
        relaxing the limit by one percentage point gains 2 bp a year.
        """
        scale, multipliers = get_price_unit(self.portfolio).scale, self._core.gradients.constraints
        rows = [
            (
                multiplier.constraint.describe(multiplier.constraint.value),
                multiplier.constraint.evaluate(self.portfolio._core.weights),
                multiplier.is_binding,
                scale * multiplier.price * multiplier.is_binding
                if multiplier.constraint.has_shadow_price
                else math.nan,
                format_active_labels(multiplier),
            )
            for multiplier in multipliers
        ]
        index = pd.Index([multiplier.constraint.label for multiplier in multipliers], name="limit")
        frame = pd.DataFrame(rows, index, ["setting", "value", "binds", "price", "where"])
        return frame if rows else frame.astype({"value": float, "binds": bool, "price": float})

    @property
    def price_unit(self) -> str:
        """The quantity that the shadow prices in `limits` measure, such as "Sharpe ratio"."""
        return get_price_unit(self.portfolio).name

    @property
    def consistency(self) -> pd.Series[float]:
        """Theil's test: the `statistic`, its `degrees` of freedom and its `p_value`.

        A small p-value means that the views are incompatible with the prior.
        """
        index = ["statistic", "degrees", "p_value"]
        return pd.Series(list(self._core.theil_test), index, float, "consistency")

    def sentences(self) -> list[str]:
        """Describe the findings in words.

        Returns
        -------
        list of str
            The largest tilts, those that oppose a view, the binding limits and Theil's test.
        """
        return describe_findings(self._core)

    def brief(self) -> str:
        """Return the short form that ``bl run`` prints below the portfolio.

        Returns
        -------
        str
            The ten largest tilts by view, and the findings.
        """
        return render_text(build_brief_blocks(self._core))

    def _to_frame(self, contributions: Contributions) -> pd.DataFrame:
        assets = self.portfolio.posterior.market.assets
        return pd.DataFrame(contributions.values, assets, list(contributions.kinds), copy=True)

    def _to_risk_frame(self, contributions: Contributions) -> pd.DataFrame:
        risks = self._core.compute_risk_contributions(contributions.values)
        values = np.column_stack([risks, risks / (self.portfolio.tracking_error or 1.0)])
        index = pd.Index(list(contributions.kinds), name="cause")
        return pd.DataFrame(values, index, ["tracking_error", "share"])

    def _build_blocks(self) -> list[Block]:
        return build_explanation_blocks(self._core)


def explain(portfolio: Portfolio) -> Explanation:
    """Attribute each expected return to the views, and each tilt to the views and the mandate.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.

    Returns
    -------
    Explanation
        Tables that are computed when they are read.

    Raises
    ------
    InputError
        If `portfolio` is not a `Portfolio`.

    Examples
    --------
    >>> explanation = bl.explain(portfolio)
    >>> tilts = explanation.by_view.sum(axis=1)
    """
    validate_portfolio(portfolio, "explain")
    return Explanation(Attribution(portfolio))


def validate_portfolio(value: object, location: str) -> None:
    """Raise `InputError` if `value` is not a `Portfolio`."""
    if not isinstance(value, Portfolio):
        message = f"expected a Portfolio, not a {type(value).__name__}. Call optimize first."
        raise InputError(message, location)
