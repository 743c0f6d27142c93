"""The Black-Litterman posterior as a skfolio prior estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.estimators import IMPUTATION_SEED, Estimator
from blacklitterman.estimation.frequency import Frequency, parse_period, to_day_numbers
from blacklitterman.estimation.step_series import find_first_dated_day, parse_dated_caps
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.estimation.unsmoothing import Unsmoothing
from blacklitterman.model.benchmark import Weights
from blacklitterman.model.inference import Views, blend
from blacklitterman.model.market import Market
from blacklitterman.numerics.imputation.imputer import impute_returns
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.dates import Date
from blacklitterman.validation.labels import ByName, LabelIndex, parse_cells, validate_frame
from blacklitterman.validation.scalars import PERIODS_PER_YEAR, Rate, parse_bool

try:
    from skfolio.prior import BasePrior, ReturnDistribution
except ModuleNotFoundError as error:
    error.add_note('Install it with: pip install "blacklitterman[skfolio]"')
    raise

# Caps are often published quarterly, so only older ones get a note.
_MAX_CAP_AGE_DAYS = 100


class BlackLittermanPrior(BasePrior):  # type: ignore[misc]
    """A skfolio prior estimator that blends views with the market equilibrium.

    Inputs are annual. The moments passed to skfolio are per row of ``X``, and the mean includes
    `risk_free`, as skfolio expects.

    Parameters
    ----------
    views : str, View or a sequence of them, default ()
        As in `blend`.
    weights : mapping, pandas.Series, pandas.DataFrame or "equal", default "equal"
        The benchmark's weights or caps. From a date × asset table, `fit` uses the latest row on or
        before the last date of ``X``.
    risk_aversion : float or "historical", optional
        As in `Market.from_returns`.
    sharpe_ratio : float, optional
        The benchmark's Sharpe ratio, as in `Market.from_returns`.
    premium, risk_free : float or str, optional
        The annual market risk premium and cash rate, as in `Market.from_returns`.
    tau : float, default 0.05
        The ratio of the prior covariance of the mean to the covariance of returns.
    groups : mapping or pandas.DataFrame, optional
        The asset classifications that views may name.
    estimator : str or callable, default "shrunk"
        The covariance estimator.
    predictive : bool, default False
        Whether the covariance includes the posterior uncertainty of the mean.
    options : mapping, optional
        Other keywords of `Market.from_returns`, except ``unit`` and ``log``.

    Attributes
    ----------
    posterior_ : Posterior
        The fitted posterior, in annual units.
    return_distribution_ : skfolio.prior.ReturnDistribution
        The mean, covariance and scenarios. An excluded asset has NaN moments.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : numpy.ndarray
        The column labels of ``X``.

    Examples
    --------
    >>> MeanRisk(prior_estimator=BlackLittermanPrior(["XLK beats XLP by 9%"], weights=caps))
    """

    def __init__(
        self,
        views: Views = (),
        weights: Weights = "equal",
        *,
        risk_aversion: float | str | None = None,
        premium: Rate | None = None,
        sharpe_ratio: float | None = None,
        risk_free: Rate | None = None,
        tau: float = 0.05,
        groups: ByName | pd.DataFrame | None = None,
        estimator: Estimator = "shrunk",
        predictive: bool = False,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.views = views
        self.weights = weights
        self.risk_aversion = risk_aversion
        self.premium = premium
        self.sharpe_ratio = sharpe_ratio
        self.risk_free = risk_free
        self.tau = tau
        self.groups = groups
        self.estimator = estimator
        self.predictive = predictive
        self.options = options

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        """Estimate the market from `X`, and blend the views.

        Parameters
        ----------
        X : pandas.DataFrame
            Simple decimal returns, date × asset.
        y : None
            Ignored.

        Returns
        -------
        BlackLittermanPrior
            This estimator, fitted.
        """
        table, options = (
            TimeSeriesTable.from_frame(validate_frame(X, "X"), "returns", []),
            dict(self.options or {}),
        )
        if options.keys() & {"unit", "log"}:
            raise InputError(
                '"unit" and "log" are not supported, because skfolio reads X as simple decimal '
                "returns. Remove them, and convert X.",
                "options",
            )
        if table.dates is not None and options.get("as_of") is None:
            # A fold must not see a view that starts after its last date.
            options["as_of"] = table.dates[-1]
        market = Market.from_returns(
            X,
            _select_benchmark(self.weights, table, options.get("as_of")),
            risk_aversion=self.risk_aversion,
            premium=self.premium,
            sharpe_ratio=self.sharpe_ratio,
            risk_free=self.risk_free,
            tau=self.tau,
            groups=self.groups,
            estimator=self.estimator,
            **options,
        )
        self.posterior_ = blend(market, self.views)
        distribution = self.posterior_._core.distribution
        annual_covariance = (
            distribution.predictive_covariance
            if parse_bool(self.predictive, "predictive")
            else distribution.covariance
        )
        rows_per_year = _infer_rows_per_year(table, options)

        column_indices = LabelIndex.from_labels(X.columns, "X").get_positions(
            market._core.universe.names, "X"
        )
        column_count, returns = X.shape[1], parse_cells(X, "X")
        mean, covariance = (
            np.full(column_count, np.nan),
            np.full((column_count, column_count), np.nan),
        )
        mean[column_indices] = (distribution.mean + (market.risk_free or 0.0)) / rows_per_year
        covariance[np.ix_(column_indices, column_indices)] = (
            annual_covariance.to_dense() / rows_per_year
        )
        if (unsmooth := options.get("unsmooth")) is not None:
            returns = _unsmooth_scenarios(table, unsmooth, options.get("period"))
        if np.isnan(returns[:, column_indices]).any():
            # skfolio's tail measures use these as scenarios, and zeros would understate risk.
            returns[:, column_indices] = impute_returns(returns[:, column_indices]).draw_returns(
                np.random.default_rng(IMPUTATION_SEED)
            )
        self.n_features_in_, self.feature_names_in_ = column_count, X.columns.to_numpy(dtype=object)
        self.return_distribution_ = ReturnDistribution(mean, covariance, returns)
        return self


def _infer_rows_per_year(table: TimeSeriesTable, options: Mapping[str, Any]) -> float:
    if table.dates is None:
        return PERIODS_PER_YEAR[parse_period(options["period"], "period")]
    return Frequency.from_table(table, None).periods_per_year


def _select_benchmark(weights: Weights, table: TimeSeriesTable, as_of: Date | None) -> Weights:
    """Return undated `weights` unchanged, or else the latest caps known on the last date used."""
    if not isinstance(weights, pd.DataFrame) or "weight" in weights.columns:
        return weights
    dates = (table if as_of is None else table.truncate_after(as_of)).require_dates("weights")
    notes: list[str] = []
    (caps, assets), last_day = parse_dated_caps(weights, notes), to_day_numbers(dates)[-1:]
    assert caps is not None
    if (row_index := caps.find_rows(last_day)[0]) < 0:
        raise InputError(
            f"the caps begin after the last return, on {dates[-1]:%Y-%m-%d}. Provide earlier caps.",
            "weights",
        )
    if last_day[0] < find_first_dated_day(caps):
        raise InputError(
            f"the caps on {dates[-1]:%Y-%m-%d} appear to be copied from a later date, because the "
            "weights never change or only begin to change much later. That would introduce "
            "look-ahead bias. Provide the caps of each date. If these weights are a policy mix, "
            "pass one row, as in weights=caps.iloc[0].",
            "weights",
        )
    if (age_days := last_day[0] - caps.days[row_index]) > _MAX_CAP_AGE_DAYS:
        notes.append(f"The caps are {age_days:,.0f} days older than the last return.")
    latest_caps = pd.Series(caps.values[row_index], assets).dropna()
    latest_caps.attrs = {**weights.attrs, "notes": notes}
    return latest_caps


def _unsmooth_scenarios(table: TimeSeriesTable, unsmooth: object, period: object) -> FloatArray:
    """Return the rows of `table` after `unsmooth`, for skfolio's tail measures."""
    unsmoothing = Unsmoothing.from_option(unsmooth, LabelIndex.from_labels(table.names, "X"))
    frequency = Frequency.from_table(table, period)
    if frequency.period != frequency.native_period:
        # A stated coefficient describes the resampled returns, so that of the rows is estimated.
        unsmoothing = Unsmoothing(dict.fromkeys(unsmoothing.coefficients))
    return unsmoothing.correct_returns(table.values, table.names)[0]
