"""`review_performance`: what a portfolio earned after its decision, and why."""

import datetime
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from blacklitterman.analysis.attribution import Attribution, make_labels_unique
from blacklitterman.analysis.explanation import validate_portfolio
from blacklitterman.analysis.review_prices import ReviewPrices, select_review_prices
from blacklitterman.analysis.review_summary import build_review_blocks
from blacklitterman.analysis.view_outcomes import RiskObservation, convert_to_view_basis
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.model.risk_summary import compute_risk_figures
from blacklitterman.model.views.base import CompiledView
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.validation.labels import ByName

# A smaller weight is solver error.
_WEIGHT_TOLERANCE = 1e-10
# An asset without specific risk has this fraction of the largest variance in the regression.
_MIN_SPECIFIC_VARIANCE_RATIO = 1e-6
# A tail view is about one year, so a period within this many years of that has an outcome.
_TAIL_HORIZON_TOLERANCE_YEARS = 0.02


@dataclass(frozen=True, eq=False)
class ReviewCore:
    """The arrays behind a `PerformanceReview`. Returns are for the whole period."""

    attribution: Attribution
    prices: ReviewPrices

    @property
    def years(self) -> float:
        return float(self.prices.elapsed_years[-1])

    @cached_property
    def cash_returns(self) -> FloatArray:
        """The cumulative return on cash, by date."""
        risk_free = self.attribution.portfolio.posterior.market.risk_free or 0.0
        return np.asarray((1 + risk_free) ** self.prices.elapsed_years - 1)

    @cached_property
    def excess_paths(self) -> FloatArray:
        """The cumulative returns over cash, date × asset, with 0 for an asset without prices."""
        return np.nan_to_num(self.prices.growth - 1 - self.cash_returns[:, None])

    @property
    def excess_returns(self) -> FloatArray:
        return np.asarray(self.excess_paths[-1])

    @cached_property
    def is_priced(self) -> FloatArray:
        """1 for an asset that has prices, and 0 for one that does not."""
        return np.asarray(np.isfinite(self.prices.growth[-1]), float)

    def compute_view_record(self, view: CompiledView) -> tuple[float, ...]:
        """Return the view's annual forecast and prior, its outcome, and whether it was a hit."""
        posterior, growth = self.attribution.portfolio.posterior, self.prices.growth
        matrix = posterior._core.matrix
        picks = view.risk.picks if view.risk else matrix.picks[view.rows]
        if risk := view.risk:
            if risk.is_tail:
                is_whole_year = abs(self.years - 1) <= _TAIL_HORIZON_TOLERANCE_YEARS
                growth = growth[[0, -1] if is_whole_year else [0]]
            with np.errstate(all="ignore"):
                returns = np.nan_to_num(growth[1:] / growth[:-1] - 1) @ risk.picks.T
            prior_figure = compute_risk_figures(posterior._core, risk)[0]
            periods_per_year = (len(self.prices.dates) - 1) / self.years
            record: tuple[float, ...]
            record = RiskObservation(risk, prior_figure, returns).compute_record(periods_per_year)
        else:
            targets, priors = matrix.targets[view.rows], picks @ posterior.market._core.prior
            rows = np.array([targets, priors, picks @ self.excess_returns])
            totals = rows @ view.kind.get_outcome_weights(view, targets - priors)
            record = convert_to_view_basis(view, totals.tolist(), self.cash_returns[-1], self.years)
        is_unpriced = (picks**2 @ (1 - self.is_priced)).any()
        return (*record[:2], math.nan, math.nan) if is_unpriced else record


@dataclass(frozen=True, eq=False, repr=False)
class PerformanceReview(Printable):
    """The result of `review_performance`.

    Returns are decimals for the whole period, before costs and without rebalancing. In each table,
    `contribution` sums to `active_return`.
    """

    _core: ReviewCore

    @property
    def portfolio(self) -> Portfolio:
        """The portfolio that is reviewed."""
        return self._core.attribution.portfolio

    @property
    def start(self) -> datetime.date:
        """The date of the first close."""
        return self._core.prices.dates[0].date()

    @property
    def end(self) -> datetime.date:
        """The date of the last close."""
        return self._core.prices.dates[-1].date()

    @property
    def returns(self) -> pd.DataFrame:
        """The cumulative return of the `portfolio` and the `benchmark`, and `active`, by date."""
        core, weights = self._core, self.portfolio._core
        portfolio, benchmark = (
            core.excess_paths @ item + core.cash_returns
            for item in (weights.weights, weights.benchmark)
        )
        columns = {"portfolio": portfolio, "benchmark": benchmark, "active": portfolio - benchmark}
        return pd.DataFrame(columns, core.prices.dates)

    @property
    def portfolio_return(self) -> float:
        """The total return of the weights. Cash earns the market's `risk_free`."""
        return self.benchmark_return + self.active_return

    @property
    def benchmark_return(self) -> float:
        """The total return of the benchmark."""
        return self._benchmark_excess_return + float(self._core.cash_returns[-1])

    @property
    def active_return(self) -> float:
        """`portfolio_return` minus `benchmark_return`."""
        return float(self.portfolio._core.tilts @ self._core.excess_returns)

    @property
    def expected_active_return(self) -> float:
        """The active return that the posterior expected for a period of this length."""
        return self.portfolio.active_return * self._core.years

    @property
    def active_stdev(self) -> float:
        """The predicted standard deviation of `active_return`, from the tracking error."""
        return self.portfolio.tracking_error * math.sqrt(self._core.years)

    @property
    def by_view(self) -> pd.Series[float]:
        """What each column of ``explain(portfolio).by_view`` earned."""
        kinds, values = self._core.attribution.view_columns
        index = pd.Index(list(kinds), name="cause")
        return pd.Series(self._core.excess_returns @ values, index, name="contribution")

    @property
    def by_asset(self) -> pd.DataFrame:
        """Each asset's `tilt`, `return` and `contribution`, with a last row for any cash.

        A contribution is the tilt times the asset's return over the benchmark's.
        """
        core, tilts = self._core, self.portfolio._core.tilts
        names = self.portfolio.posterior.market._core.universe.names
        contributions = tilts * (core.excess_returns - self._benchmark_excess_return)
        rows = np.column_stack([tilts, core.prices.growth[-1] - 1, contributions + 0.0]).tolist()
        labels = [(name, "asset") for name in names]
        if cash_row := self._cash_row:
            labels, rows = [*labels, ("Cash", "cash")], [*rows, cash_row]
        index = pd.Index(list(make_labels_unique(labels)), name="asset")
        return pd.DataFrame(rows, index, ["tilt", "return", "contribution"])

    @property
    def by_group(self) -> pd.DataFrame:
        """By classification and group: `tilt`, `allocation`, `selection` and `contribution`.

        `allocation` is the tilt times the group's return in the benchmark over the benchmark's
        (Brinson-Fachler), and `selection` is the remainder. Each classification has the whole.
        """
        core, labels, rows = self.portfolio._core, [], []
        relative_returns = self._core.excess_returns - self._benchmark_excess_return
        groups = self.portfolio.posterior.market._core.symbols.groups
        for name, classification in groups.classifications.items():
            tilts, weights, earnings, totals = (
                classification.sum_by_group(values)
                for values in (
                    core.tilts,
                    core.benchmark,
                    core.benchmark * relative_returns,
                    core.tilts * relative_returns,
                )
            )
            # A group outside the benchmark has no return there, so all of it is allocation.
            allocations = np.divide(tilts * earnings, weights, out=totals.copy(), where=weights > 0)
            labels += [(name, label) for label in classification.labels]
            rows += np.column_stack([tilts, allocations, totals - allocations, totals]).tolist()
            if cash_row := self._cash_row:
                labels.append((name, "Cash (uninvested)"))
                rows.append([cash_row[0], cash_row[2], 0.0, cash_row[2]])
        index = pd.MultiIndex.from_tuples(labels, names=["classification", "group"])
        return pd.DataFrame(rows, index, ["tilt", "allocation", "selection", "contribution"], float)

    @property
    def by_factor(self) -> pd.DataFrame:
        """Each factor's active `exposure`, `return` and `contribution`, and the "specific" rest.

        Factor returns come from a regression across the assets, weighted by inverse specific
        variance. Without a factor model the one factor is the benchmark, and exposure is beta.
        """
        core, market = self.portfolio._core, self.portfolio.posterior.market
        if market.factors is None:
            covariances = core.problem.distribution.covariance.matvec(core.benchmark)
            names, exposures = ["benchmark"], covariances[:, None] / (covariances @ core.benchmark)
            returns = np.array([self._benchmark_excess_return])
        else:
            model = market.factors._core
            names, exposures = model.factor_names.names, model.exposures
            floor = _MIN_SPECIFIC_VARIANCE_RATIO * market._core.covariance.diagonal.max()
            scales = self._core.is_priced / np.sqrt(np.maximum(model.specific_variances, floor))
            returns = np.linalg.lstsq(
                scales[:, None] * exposures, scales * self._core.excess_returns
            )[0]
        active = core.tilts @ exposures
        rows = np.column_stack([active, returns, active * returns]).tolist()
        rows.append([math.nan, math.nan, self.active_return - active @ returns])
        labels = make_labels_unique([*((name, "factor") for name in names), ("specific", "rest")])
        index = pd.Index(list(labels), name="factor")
        return pd.DataFrame(rows, index, ["exposure", "return", "contribution"])

    @property
    def views(self) -> pd.DataFrame:
        """Each view's `forecast`, `prior` and `outcome` for the period, and whether it was a `hit`.

        An annual return is scaled to the period's length, and a figure of risk stays annual. `hit`
        is 1 if the outcome is on the forecast's side of the prior, or meets a bound, and else 0.
        It is NaN for a view without a direction or an outcome.
        """
        posterior, rows = self.portfolio.posterior._core, []
        for view in posterior.matrix.views:
            forecast, prior, outcome, hit = self._core.compute_view_record(view)
            scale = 1.0 if view.risk else self._core.years
            rows.append((scale * forecast, scale * prior, outcome, hit))
        index = pd.Index(posterior.labels, name="view")
        return pd.DataFrame(rows, index, ["forecast", "prior", "outcome", "hit"], float)

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on the prices, on cash, and on the split by view."""
        notes = [*self._core.prices.notes, *self._core.attribution.by_view.notes]
        if self._cash_row and self.portfolio.posterior.market.risk_free is None:
            notes.append("The market has no cash rate, so cash is taken to earn nothing.")
        return tuple(notes)

    @property
    def _benchmark_excess_return(self) -> float:
        return float(self.portfolio._core.benchmark @ self._core.excess_returns)

    @property
    def _cash_row(self) -> list[float]:
        """The weight, return and contribution of cash, or nothing if fully invested."""
        if abs(cash := self.portfolio.cash) <= _WEIGHT_TOLERANCE:
            return []
        return [cash, self._core.cash_returns[-1], -cash * self._benchmark_excess_return]

    def _build_blocks(self) -> list[Block]:
        return build_review_blocks(self)


def review_performance(
    portfolio: Portfolio,
    prices: pd.DataFrame,
    *,
    start: str | datetime.date | None = None,
    end: str | datetime.date | None = None,
    fx: pd.DataFrame | None = None,
    currencies: str | ByName | None = None,
) -> PerformanceReview:
    """Measure what a portfolio's weights earned against the benchmark, and split that by cause.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`, or the `portfolio` of a stored run.
    prices : DataFrame
        Adjusted closes, date × asset.
    start : str or date, optional
        The weights are bought at the last close on or before it. The default is the market's
        `as_of`, and it is required if the market has none.
    end : str or date, optional
        The default is the last date of `prices`.
    fx : DataFrame, optional
        Exchange rates, date × pair. They are required if the market has a base currency and a
        price is in another. The market's hedge ratios apply.
    currencies : str, Series or mapping of asset to str, optional
        The currency of each asset's `prices`, where it differs from that of the market's prices.

    Returns
    -------
    PerformanceReview

    Raises
    ------
    InputError
        If `start` is before the market's last price, or if `prices` or `fx` do not cover the period
        for an asset of the portfolio or its benchmark.

    Examples
    --------
    >>> review = bl.review_performance(portfolio, prices, end="2025-03-31")
    >>> review.by_view.sum()
    """
    validate_portfolio(portfolio, "review_performance")
    attribution, core = Attribution(portfolio), portfolio._core
    weights = np.column_stack([core.weights, core.benchmark, attribution.by_view.values])
    is_required = np.abs(weights).max(axis=1) > _WEIGHT_TOLERANCE
    review_prices = select_review_prices(
        portfolio.posterior.market, prices, is_required, (start, end), fx, currencies
    )
    return PerformanceReview(ReviewCore(attribution, review_prices))
