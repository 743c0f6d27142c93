"""`Market`: a covariance, a benchmark, and the returns that make that benchmark optimal."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from blacklitterman.estimation.currency_conversion import MarketCurrency
from blacklitterman.estimation.currency_options import CurrencySettings
from blacklitterman.estimation.last_closes import LastCloses
from blacklitterman.estimation.options import ReturnOptions, WindowOptions
from blacklitterman.estimation.pipeline import estimate_from_prices, estimate_from_returns
from blacklitterman.estimation.return_history import ReturnHistory
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.model.assumption_moments import add_assumed_returns, parse_assumption_moments
from blacklitterman.model.assumptions import Assumptions
from blacklitterman.model.benchmark import (
    Weights,
    is_risk_parity,
    parse_benchmark,
    solve_risk_parity,
)
from blacklitterman.model.cash_rates import resolve_risk_free
from blacklitterman.model.factor_covariance import FactorCovariance
from blacklitterman.model.groups import Groups
from blacklitterman.model.moments import (
    MarketMoments,
    parse_correlation_moments,
    parse_covariance_moments,
)
from blacklitterman.model.options import (
    EquilibriumOptions,
    MomentOptions,
    OwnScenarioOptions,
    PriceHistoryOptions,
    PriorOptions,
    ReturnHistoryOptions,
)
from blacklitterman.model.own_scenarios import parse_scenario_moments
from blacklitterman.model.prior_mean import resolve_prior_mean
from blacklitterman.model.priors import get_prior_name
from blacklitterman.model.scenarios import Scenarios, ScenarioSource
from blacklitterman.model.summary import build_market_blocks
from blacklitterman.model.symbols import SymbolTable
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.currencies import validate_market_currencies
from blacklitterman.validation.label_matching import match_share_classes
from blacklitterman.validation.labels import ByName, LabelIndex, collect_notes
from blacklitterman.validation.matrices import validate_dense_size
from blacklitterman.validation.options import resolve_options, select_options
from blacklitterman.validation.scalars import parse_positive

# A decision is made some days after the last price, and its views are dated from then.
_MAX_VIEW_LEAD_DAYS = 14


@dataclass(frozen=True, eq=False)
class MarketCore:
    """A market's arrays, for the other packages: annual, decimal, in the universe's order."""

    symbols: SymbolTable
    covariance: Covariance
    weights: FloatArray
    equilibrium: FloatArray
    prior: FloatArray
    """The prior's mean over cash. It is the object `equilibrium` unless returns were stated."""
    assumed: FloatArray | None
    """`assumed_returns`, arithmetic and over cash."""
    historical_mean: FloatArray | None
    days_per_year: int
    last_closes: LastCloses | None
    """In the base currency, if there is one."""
    currency: MarketCurrency | None
    max_view_lead_days: int
    """A view that starts up to this many days after `as_of` is live."""
    scenario_source: ScenarioSource

    @cached_property
    def universe(self) -> LabelIndex:
        return self.symbols.universe

    @property
    def has_own_prior(self) -> bool:
        return self.prior is not self.equilibrium

    @property
    def prior_name(self) -> str:
        """The prior's mean in a sentence."""
        return get_prior_name(self.has_own_prior)

    @property
    def prior_heading(self) -> str:
        """The prior's mean as the heading of a column."""
        return "Prior" if self.has_own_prior else "Equilibrium"

    @cached_property
    def factor_directions(self) -> FloatArray:
        """Σ⁻¹X, whose columns span the minimum-variance portfolio for any factor exposures."""
        assert self.symbols.factors is not None
        return self.covariance.solve(self.symbols.factors._core.exposures)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Market(Printable):
    """A covariance and a benchmark, which together give the equilibrium returns.

    Inputs are matched by name. Every attribute is annual and decimal. A rate is a decimal, or
    text with a unit: ``0.04``, ``"4%"`` or ``"400bp"``.

    Parameters
    ----------
    covariance : DataFrame or FactorCovariance
        Asset × asset. One triangle is enough.
    weights : Series, mapping of asset to float, "equal" or "risk_parity"
        The benchmark, as market caps or weights on any scale. With ``"risk_parity"``, all assets
        contribute equal risk.
    sharpe_ratio : float, default 0.35
        The benchmark's annual premium over its volatility, so that δ is this over the volatility.
        Give at most one of `sharpe_ratio`, `risk_aversion` and `premium`.
    risk_aversion : float or "historical", optional
        δ itself. ``"historical"`` is the benchmark's mean excess return over its variance.
    premium : rate, optional
        The benchmark's annual excess return, from which δ follows.
    risk_free : rate or Series, optional
        The annual return on cash. A view on a total return requires it. Of a Series by date, the
        last rate up to the market's `as_of` is used.
    prior_returns : Series or mapping of asset to rate, optional
        Annual total returns that replace the equilibrium as the prior's mean. They require
        `risk_free`. Unless δ is set, it follows from the premium that they give the benchmark.
    assumed_returns : Series or mapping of asset to rate, optional
        Published long-run total returns, in place of `prior_returns`. The prior is the returns
        whose optimum lies between the benchmark and the long-only optimum on these.
    assumption_confidence : rate, default "25%"
        The share of the way from the benchmark to that long-only optimum.
    compound : bool, default False
        Whether `prior_returns` or `assumed_returns` are compound, and are to be converted.
    tau : float, default 0.05
        τ, the ratio of the prior covariance of the annual mean to Σ.
    groups : Series, mapping or DataFrame, optional
        Classifications and numeric characteristics, by asset.
    unit : {"decimal", "percent"}, default "decimal"
        The unit of the returns behind `covariance` and `mean`.
    period : {"day", "week", "month", "quarter", "year"}, optional
        The period of those returns. It is required if no volatility reaches 12% or the median is
        under 4%, and is otherwise a year.
    observations : int, optional
        The number of periods behind the covariance. Sampling the covariance requires it.
    mean : Series or mapping of asset to rate, optional
        Historical mean total returns.
    repair : bool, default False
        Whether to replace correlations that are not positive semi-definite by the nearest that are.
    scenario_count : int, default 20000
        The number of one-year scenarios, which are generated only for a tail view or a CVaR.
    scenario_seed : int, default 0
        The seed of those scenarios.

    Attributes
    ----------
    risk_aversion, tau : float
        The values in effect.
    risk_free, assumption_confidence : float or None
    observations : int or None
    as_of : date or None
        The last date of the history, if the market was estimated from one.
    notes : tuple of str
        What was done to the data.
    """

    risk_aversion: float
    risk_free: float | None
    assumption_confidence: float | None
    tau: float
    observations: int | None
    as_of: datetime.date | None
    notes: tuple[str, ...]
    _core: MarketCore

    def __init__(
        self,
        covariance: pd.DataFrame | FactorCovariance,
        weights: Weights,
        **options: Unpack[MomentOptions],
    ) -> None:
        options = resolve_options(MomentOptions, options, "market")
        moments = parse_covariance_moments(covariance, weights, options)
        vars(self).update(vars(self._from_moments(moments, options, covariance, weights)))

    @classmethod
    def from_correlations(
        cls,
        correlations: pd.DataFrame,
        volatilities: ByName,
        weights: Weights,
        **options: Unpack[MomentOptions],
    ) -> Self:
        """Return a market from correlations and volatilities.

        Parameters
        ----------
        correlations : DataFrame
            Asset × asset. One triangle is enough.
        volatilities : Series or mapping of asset to rate
            In the given `unit` and `period`.
        weights : Series, mapping of asset to float, "equal" or "risk_parity"
            The benchmark.
        **options
            The keywords of `Market`.
        """
        options = resolve_options(MomentOptions, options, "market")
        moments = parse_correlation_moments(correlations, volatilities, weights, options)
        return cls._from_moments(moments, options, correlations, volatilities, weights)

    @classmethod
    def from_assumptions(
        cls, assumptions: Assumptions, weights: Weights, **options: Unpack[PriorOptions]
    ) -> Self:
        """Return a market from published capital market assumptions.

        Parameters
        ----------
        assumptions : Assumptions
            The result of `read_assumptions`. Its expected returns are the `assumed_returns`,
            unless those or `prior_returns` are passed.
        weights : Series, mapping of asset to float, "equal" or "risk_parity"
            The benchmark. Assets that it does not name are left out.
        **options
            `risk_free`, which is required, and the other keywords of `Market` that define the
            prior and the groups.

        Examples
        --------
        >>> market = Market.from_assumptions(read_assumptions("cma.xlsx"), mix, risk_free="3%")
        """
        options = resolve_options(PriorOptions, options, "market")
        moments = parse_assumption_moments(assumptions, weights)
        return cls._from_moments(moments, add_assumed_returns(options, assumptions), weights)

    @classmethod
    def from_prices(
        cls, prices: pd.DataFrame, weights: Weights, **options: Unpack[PriceHistoryOptions]
    ) -> Self:
        """Return a market whose covariance is estimated from adjusted closing prices.

        Parameters
        ----------
        prices : DataFrame
            Date × asset.
        weights : Series, mapping of asset to float, "equal" or "risk_parity"
            The benchmark.
        estimator : {"shrunk", "sample", "ewma", "factor"} or callable, default "shrunk"
            A callable maps a table of returns to the covariance of one period.
        window : str or int, optional
            The length of history to use, such as ``"5y"``, or a number of periods.
        as_of : str or date, optional
            The last date to use.
        period : {"day", "week", "month", "quarter", "year"}, optional
            The period of the returns. The default is the table's own, or a week for daily data
            from markets that close hours apart.
        half_life : str or int, optional
            For ``"ewma"``. The default is a year, and at least 36 periods.
        factors : int, optional
            For ``"factor"``. The default is chosen from the data.
        exclude : sequence of str, default ()
            Assets to leave out.
        history_from : mapping of asset to date, optional
            The first date to use for each named asset.
        accept_jumps : sequence of str or bool, default False
            Assets whose large moves are real, and not unadjusted splits.
        unsmooth : mapping of asset to float, or sequence of str, optional
            Assets whose appraised returns get Geltner's correction. A mapping gives each one's
            smoothing coefficient for one `period`, from 0 to below 1. A sequence estimates it.
        accept_smoothing : sequence of str or bool, default False
            Assets whose smoothed or forward-filled returns are used as they are.
        base_currency : str, optional
            The currency, such as ``"EUR"``, to which prices and caps are converted. Caps are
            converted only if a ``currency`` column beside them states theirs.
        currencies : str, Series or mapping of asset to str, optional
            The currency of each asset's prices, unless its file states it. ``"GBp"`` is pence.
        fx : DataFrame, optional
            Exchange rates, date × pair. ``EURUSD`` is dollars for one euro. Crosses are derived.
        hedge : rate or mapping of asset to rate, default 0
            The share of the currency exposure that is hedged.
        **options
            `sharpe_ratio`, `risk_aversion`, `premium`, `risk_free`, `prior_returns`,
            `assumed_returns`, `assumption_confidence`, `compound`, `tau` and `groups`, as for
            `Market`.
        """
        options = resolve_options(PriceHistoryOptions, options, "market")
        estimation = select_options(WindowOptions, options)
        prices = match_share_classes(prices, weights)
        currency = CurrencySettings.from_options(options, weights, options["groups"], prices)
        estimate = estimate_from_prices(prices, parse_benchmark(weights), currency, **estimation)
        return cls._from_moments(
            MarketMoments.from_estimate(estimate), options, prices, weights, history_name="prices"
        )

    @classmethod
    def from_returns(
        cls, returns: pd.DataFrame, weights: Weights, **options: Unpack[ReturnHistoryOptions]
    ) -> Self:
        """Return a market whose covariance is estimated from total returns.

        Parameters
        ----------
        returns : DataFrame
            Date × asset.
        weights : Series, mapping of asset to float, "equal" or "risk_parity"
            The benchmark.
        unit : {"decimal", "percent"}, default "decimal"
        log : bool, default False
            Whether they are log-returns.
        **options
            The keywords of `from_prices`.
        """
        options = resolve_options(ReturnHistoryOptions, options, "market")
        estimation = select_options(ReturnOptions, options)
        returns = match_share_classes(returns, weights)
        estimate = estimate_from_returns(returns, parse_benchmark(weights), **estimation)
        return cls._from_moments(
            MarketMoments.from_estimate(estimate), options, returns, weights, history_name="returns"
        )

    @classmethod
    def from_scenarios(
        cls, returns: pd.DataFrame, weights: Weights, **options: Unpack[OwnScenarioOptions]
    ) -> Self:
        """Return a market whose covariance and tails are those of the given scenarios.

        The scenarios' means are replaced by the model's expected returns.

        Parameters
        ----------
        returns : DataFrame
            Simple total returns, scenario × asset.
        weights : Series, mapping of asset to float, or "equal"
            The benchmark.
        probabilities : Series, mapping or sequence of float, optional
            One for each scenario, with a sum of 1. The default is equal probabilities.
        period : {"day", "week", "month", "quarter", "year"}, default "year"
            The period of each return. As for `Market`, low volatilities require it.
        unit : {"decimal", "percent"}, default "decimal"
        **options
            `sharpe_ratio`, `risk_aversion`, `premium`, `risk_free`, `tau` and `groups`, as for
            `Market`.
        """
        options = resolve_options(OwnScenarioOptions, options, "market")
        returns = match_share_classes(returns, weights)
        moments = parse_scenario_moments(returns, weights, options)
        return cls._from_moments(moments, options, returns, weights)

    @classmethod
    def _from_moments(
        cls, moments: MarketMoments, options: PriorOptions, *inputs: object, history_name: str = ""
    ) -> Self:
        """Return a market. `inputs` end with the weights, and start with `history_name` if set."""
        if moments.currency is None:
            validate_market_currencies(
                moments.universe.names,
                inputs[-1],
                options["groups"],
                inputs[0] if history_name else None,
                ("market.weights", f"market.{history_name}"),
            )
        groups = Groups.from_input(options["groups"], moments.universe)
        rates = (
            options["prior_returns"],
            options["assumed_returns"],
            options["risk_free"],
            options.get("fx"),
        )
        notes = [*collect_notes(*inputs, options["groups"], *rates), *moments.notes]
        weights = moments.weights
        if is_risk_parity(inputs[-1]):
            weights = solve_risk_parity(moments.covariance, moments.universe.names)
        return cls._from_arrays(
            SymbolTable(moments.universe, groups, moments.factors),
            moments.covariance,
            weights,
            options,
            risk_free=resolve_risk_free(options["risk_free"], moments.as_of, notes),
            observations=moments.observations,
            mean=moments.mean,
            as_of=moments.as_of,
            days_per_year=moments.days_per_year,
            last_closes=moments.last_closes,
            currency=moments.currency,
            history=moments.history,
            own_scenarios=moments.own_scenarios,
            max_view_lead_days=_MAX_VIEW_LEAD_DAYS if options.get("as_of") is None else 0,
            notes=notes,
        )

    @classmethod
    def _from_arrays(
        cls,
        symbols: SymbolTable,
        covariance: Covariance,
        weights: FloatArray,
        options: EquilibriumOptions,
        *,
        risk_free: float | None,
        observations: int | None = None,
        mean: FloatArray | None = None,
        as_of: datetime.date | None = None,
        days_per_year: int,
        last_closes: LastCloses | None = None,
        currency: MarketCurrency | None = None,
        history: ReturnHistory | None = None,
        own_scenarios: Scenarios | None = None,
        max_view_lead_days: int = 0,
        notes: Sequence[str] = (),
    ) -> Self:
        """Return a market from validated annual arrays. `options` must have every key."""
        prior = resolve_prior_mean(options, symbols.universe, covariance, weights, mean, risk_free)
        mean = None if mean is None else make_read_only(mean)
        market = object.__new__(cls)
        vars(market).update(
            risk_aversion=prior.risk_aversion,
            risk_free=risk_free,
            assumption_confidence=prior.assumption_confidence,
            tau=parse_positive(options["tau"], "market.tau"),
            observations=observations,
            as_of=as_of,
            notes=(*notes, *prior.notes, *symbols.groups.notes),
            _core=MarketCore(
                symbols,
                covariance,
                make_read_only(weights),
                prior.equilibrium,
                prior.mean,
                prior.assumed,
                mean,
                days_per_year,
                last_closes,
                currency,
                max_view_lead_days,
                ScenarioSource.from_options(
                    options, covariance, prior.equilibrium, risk_free, history, own_scenarios
                ),
            ),
        )
        return market

    @property
    def assets(self) -> pd.Index[Any]:
        """The names of the assets."""
        return self._core.universe.index.view()

    @property
    def weights(self) -> pd.Series[float]:
        """The benchmark's weights, which sum to 1."""
        return self._core.universe.to_series(self._core.weights, "benchmark")

    @property
    def covariance(self) -> pd.DataFrame | FactorCovariance:
        """Σ, asset × asset, or the factor model if the market was given one."""
        if self.factors is not None:
            return self.factors
        validate_dense_size(len(self._core.universe), "market.covariance")
        return self._core.universe.to_square_frame(self._core.covariance.to_dense())

    @property
    def factors(self) -> FactorCovariance | None:
        """The factor model, if the market was given one."""
        return self._core.symbols.factors

    @property
    def volatilities(self) -> pd.Series[float]:
        """The standard deviation of each asset's return."""
        return self._core.universe.to_series(np.sqrt(self._core.covariance.diagonal), "volatility")

    @property
    def equilibrium(self) -> pd.Series[float]:
        """Π, the excess returns that make the benchmark optimal."""
        return self._core.universe.to_series(self._core.equilibrium, "equilibrium")

    @property
    def prior(self) -> pd.Series[float]:
        """The expected excess returns before any view: `equilibrium`, unless returns are stated."""
        return self._core.universe.to_series(self._core.prior, "prior")

    @property
    def assumed_returns(self) -> pd.Series[float] | None:
        """The assumed total returns, arithmetic, if the market was given any."""
        if (assumed := self._core.assumed) is None:
            return None
        return self._core.universe.to_series(assumed + (self.risk_free or 0.0), "assumed")

    @property
    def historical_returns(self) -> pd.Series[float] | None:
        """The mean total returns of the history, if they are known."""
        mean = self._core.historical_mean
        return None if mean is None else self._core.universe.to_series(mean, "historical")

    @property
    def base_currency(self) -> str | None:
        """The currency to which the prices were converted, if they were."""
        return None if self._core.currency is None else self._core.currency.base_currency

    @property
    def groups(self) -> pd.DataFrame:
        """The classifications and characteristics, asset × column."""
        return self._core.symbols.groups.to_frame(self._core.universe)

    @property
    def premium(self) -> float:
        """The benchmark's expected excess return in equilibrium."""
        return float(self._core.equilibrium @ self._core.weights)

    def _build_blocks(self) -> list[Block]:
        return build_market_blocks(self)
