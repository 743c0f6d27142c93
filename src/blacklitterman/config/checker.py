"""Validation of a whole spec that collects every error instead of stopping at the first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from blacklitterman.analysis.implied_views import ImpliedViews
from blacklitterman.config.account_loader import LoadedAccount
from blacklitterman.config.backtest_loader import (
    build_backtest_arguments,
    get_loader_with_benchmark,
    is_backtest_only,
    load_caps,
)
from blacklitterman.config.mandate_loader import build_mandate
from blacklitterman.config.market_loader import MarketLoader
from blacklitterman.config.risk_loader import build_risk_steps, run_risk_analysis
from blacklitterman.config.spec import Spec, read_spec
from blacklitterman.errors import Error, Location
from blacklitterman.io.paths import File
from blacklitterman.model.assumptions import Assumptions
from blacklitterman.model.inference import blend
from blacklitterman.model.market import Market
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.views.compiler import ViewMatrix
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import Constraint
from blacklitterman.optimization.costs import align_holdings
from blacklitterman.optimization.mandate import Mandate, build_constraints, build_context
from blacklitterman.optimization.objectives import Objective
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.trading.batch import AccountTrades
from blacklitterman.validation.matrices import validate_dense_size

if TYPE_CHECKING:
    from blacklitterman.analysis.risk_analysis import RiskAnalysis
    from blacklitterman.backtesting.result import Backtest


class CheckedMandate(NamedTuple):
    """A valid mandate and its constraints. `name` is None for the table [mandate] alone."""

    name: str | None
    mandate: Mandate
    constraints: Sequence[Constraint]


@dataclass
class CheckResult:
    """The valid parts of a spec, and its errors. An absent or invalid part is None or empty."""

    errors: list[Error]
    tables: dict[str, pd.DataFrame | pd.Series] = field(default_factory=dict)
    """The contents of each data file, by [market] key."""
    market: Market | None = None
    """If None, views and constraints were checked against a placeholder market."""
    views: list[tuple[str, ViewMatrix]] = field(default_factory=list)
    """The label of each valid view, and the view compiled alone."""
    posterior: Posterior | None = None
    account: LoadedAccount | None = None
    account_trades: AccountTrades | None = None
    implied_views: ImpliedViews | None = None
    risk: RiskAnalysis | None = None
    mandates: list[CheckedMandate] = field(default_factory=list)
    objective: Objective | None = None
    backtest: Backtest | None = None
    """Set only for a spec that cannot run except as a backtest."""


def check_spec_file(path: File) -> CheckResult:
    """Run every step of the spec at `path` whose inputs are valid."""
    spec, schema_errors = read_spec(Path(path))
    return _SpecChecker(spec, CheckResult([*schema_errors])).run_checks()


@dataclass
class _SpecChecker:
    """Fills in `result`, one table of `spec` at a time."""

    spec: Spec
    result: CheckResult

    def run_checks(self) -> CheckResult:
        spec, result = self.spec, self.result
        loader, backtest_only = get_loader_with_benchmark(spec), is_backtest_only(spec)
        if self._check_data_files(loader) and not backtest_only:
            result.market = self._try_step(spec.market)
        market = result.market or self._try_step(partial(_build_placeholder_market, loader))
        self._check_views(market)
        holdings = market._core.weights if backtest_only and market else self._check_account(market)
        selections = [spec.select_mandate(name) for name in spec.mandate_names] or [spec]
        for selection in selections:
            _SpecChecker(selection, result)._check_mandate(market, holdings)
        result.objective = self._try_step(spec.objective)
        if spec.settings.backtest.caps is not None:
            self._try_step(partial(load_caps, spec))
        if result.errors:
            return result
        if backtest_only:
            for selection in selections:
                result.backtest = self._try_step(partial(_run_backtest, selection))
        elif spec.mandate_names:
            if portfolios := self._try_step(spec.run_mandates):
                self._check_risk(next(iter(portfolios.values())))
                self._check_account_batch(portfolios)
        elif portfolio := self._try_step(spec.run):
            self._try_step(partial(spec.trades, portfolio))
            result.implied_views = ImpliedViews.from_portfolio(portfolio)
            self._check_risk(portfolio)
        return result

    def _try_step[T](self, step: Callable[[], T], location: Location | None = None) -> T | None:
        """Return the result of `step`, or record its error and return None."""
        try:
            with self.spec._core.locate_errors(location):
                return step()
        except Error as error:
            # An invalid file raises the same error in every step that reads it.
            if str(error) not in map(str, self.result.errors):
                self.result.errors.append(error)
            return None

    def _check_risk(self, portfolio: Portfolio) -> None:
        """Run each risk table alone, and then all of them together."""
        results = [self._try_step(step) for step in build_risk_steps(self.spec, portfolio)]
        if all(results):
            self.result.risk = self._try_step(partial(run_risk_analysis, self.spec, portfolio))

    def _check_data_files(self, loader: MarketLoader) -> bool:
        """Read each file of [market], and return whether that raised no error."""
        error_count = len(self.result.errors)
        self._try_step(lambda: loader.risk_source)
        self._try_step(lambda: loader.benchmark)
        for key in loader.data_keys:
            table = self._try_step(partial(loader.read_table, key))
            table = table.expected_returns if isinstance(table, Assumptions) else table
            if isinstance(table, (pd.DataFrame, pd.Series)):
                self.result.tables[key] = table
        return len(self.result.errors) == error_count

    def _check_views(self, market: Market | None) -> None:
        """Blend each view alone, and then all of them together."""
        core, result, error_count = self.spec._core, self.result, len(self.result.errors)
        entries = [
            entry
            for index in range(len(core.settings.views))
            for entry in self._try_step(partial(core.load_view_entries, index)) or ()
        ]
        for entry in entries:
            if self._try_step(partial(core.build_view, entry)) is None or market is None:
                continue
            # Drop the dates: a placeholder market has none, and an inactive view is checked too.
            undated_settings = entry.settings.model_copy(update={"start": None, "end": None})
            view = core.build_view(replace(entry, settings=undated_settings))
            if posterior := self._try_step(partial(blend, market, view), entry.location):
                result.views.append((view.label, posterior._core.matrix))
        if result.market is not None and len(result.errors) == error_count:
            result.posterior = self._try_step(self.spec.posterior)

    def _check_account(self, market: Market | None) -> FloatArray | None:
        """Return the current weights, or the benchmark's if the holdings are invalid."""
        if self.spec.settings.account is None:
            return None
        holdings = None
        self._try_step(lambda: self.spec._core.account_batch)
        if loaded_account := self._try_step(lambda: self.spec._core.loaded_account):
            self.result.account = loaded_account
            if market:
                self._try_step(partial(loaded_account.validate_prices, market))
                weights = loaded_account.account.weights
                holdings = self._try_step(partial(align_holdings, weights, market._core.universe))
        return market._core.weights if holdings is None and market else holdings

    def _check_account_batch(self, portfolios: dict[str, Portfolio]) -> None:
        """Record one error for each account that cannot be traded."""
        trades = self._try_step(partial(self.spec.rebalance_accounts, portfolios))
        self.result.account_trades = trades
        for name, error in trades.errors.items() if trades else ():
            error.location = Location(self.spec._core.path.name, f"account {name!r}")
            self.result.errors.append(error)

    def _check_mandate(self, market: Market | None, holdings: FloatArray | None) -> None:
        """Validate each key and each limit alone, so that one error does not mask another."""
        settings, result = self.spec.settings.mandate, self.result
        error_count = len(result.errors)

        def compile_constraints(mandate: Mandate) -> list[Constraint]:
            assert market is not None
            return build_constraints(mandate, build_context(mandate, market, holdings, views))

        views = [view for _, matrix in result.views for view in matrix.views]
        keywords = settings.to_keywords("unconstrained", "limits")
        single_keywords = [{key: value} for key, value in keywords.items()]
        single_keywords += [{"limits": [limit]} for limit in settings.limits or ()]
        for keyword in single_keywords:
            if (
                mandate := self._try_step(partial(build_mandate, keyword, self.spec._core.loader))
            ) and market:
                self._try_step(partial(compile_constraints, mandate))
        if len(result.errors) > error_count:
            return
        if (mandate := self._try_step(self.spec.mandate)) and market:
            name = self.spec._core.mandate_name
            result.mandates.append(CheckedMandate(name, mandate, compile_constraints(mandate)))


def _build_placeholder_market(loader: MarketLoader) -> Market | None:
    """Return a market with the spec's assets and groups, and an arbitrary covariance."""
    if loader.settings.exposures is not None:
        return None
    weights, groups = loader.benchmark
    assets = loader.assets
    validate_dense_size(len(assets), "market")
    covariance = pd.DataFrame(np.eye(len(assets)) / 100, assets, assets)
    risk_free = None if loader.settings.risk_free is None else 0
    return Market(covariance, weights, groups=groups, risk_free=risk_free, period="year")


def _run_backtest(spec: Spec) -> Backtest:
    from blacklitterman.backtesting.api import backtest

    arguments, options = build_backtest_arguments(spec)
    return backtest(*arguments, **options)
