"""A loaded spec, and the steps that turn it into a portfolio."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from blacklitterman.config.account_batch_loader import LoadedAccountBatch, requires_holdings
from blacklitterman.config.account_loader import LoadedAccount
from blacklitterman.config.mandate_loader import build_mandate
from blacklitterman.config.market_loader import MarketLoader
from blacklitterman.config.objective_loader import load_objective
from blacklitterman.config.schema import SchemaModel, SpecSchema
from blacklitterman.config.schema_errors import combine_errors, locate_view_table, validate_tables
from blacklitterman.config.toml import find_path_keys, format_spec, read_toml
from blacklitterman.config.view_loader import ViewEntry, expand_view_table, get_reader_notes
from blacklitterman.errors import Error, InputError, Location, Message, format_toml_setting
from blacklitterman.formatting.phrases import format_list, format_suggestion
from blacklitterman.io.paths import File, split_sheet_name
from blacklitterman.io.series_files import expand_paths
from blacklitterman.model.inference import blend
from blacklitterman.model.market import Market
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.views.view import View
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.objectives import Objective
from blacklitterman.optimization.optimizer import optimize
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.trading.account import Account
from blacklitterman.trading.batch import AccountTrades
from blacklitterman.trading.trades import Trades

type Table = Mapping[str, Any] | SchemaModel


def load(path: File) -> Spec:
    """Read a spec file, and validate its keys and their types.

    The data files that the spec refers to are read on first use.

    Parameters
    ----------
    path : str or path-like
        The TOML file. Relative paths in it are resolved against its directory.

    Returns
    -------
    Spec

    Raises
    ------
    InputError
        If the file is unreadable or is not TOML, or if a key is unknown or has the wrong type.

    Examples
    --------
    >>> portfolio = load("examples/idzorek.toml").run()
    """
    spec, errors = read_spec(Path(path))
    if errors:
        raise combine_errors(errors)
    return spec


def read_spec(path: Path) -> tuple[Spec, list[InputError]]:
    """Return the spec without its invalid keys, and an error for each invalid key."""
    settings, errors = validate_tables(read_toml(path), path.name)
    return Spec(SpecCore(path, settings, MarketLoader(settings.market, path.parent))), errors


@dataclass(frozen=True, eq=False)
class SpecCore:
    """The internals of a `Spec`. Copies share `loader`, and so its cache of parsed files."""

    path: Path
    settings: SpecSchema
    loader: MarketLoader
    mandate_name: str | None = None
    """The named mandate that `Spec.select_mandate` merged into [mandate]."""

    @contextmanager
    def locate_errors(self, source: Location | None = None) -> Iterator[None]:
        """Format suggested settings as TOML, and locate errors in `source`, or else in the spec."""
        try:
            yield
        except Error as error:
            error.message = Message(error.message, formatter=format_toml_setting)
            table = (error.location.parameter or "").partition(".")[0]
            if self.mandate_name and (error.location.limit or table in ("mandate", "objective")):
                detail = f"in [mandates.{self.mandate_name}]"
                error.location = replace(error.location, detail=detail)
            if not error.location.file:
                source = source or replace(error.location, file=self.path.name)
                error.location = replace(
                    error.location,
                    file=source.file,
                    position=source.position,
                    view_index=source.view_index,
                )
            raise

    def load_view_entries(self, table_index: int) -> list[ViewEntry]:
        """Return the entries of the [[views]] table at `table_index`."""
        location = locate_view_table(self.path.name, table_index)
        with self.locate_errors():
            return expand_view_table(self.settings.views[table_index], location, self.loader)

    @cached_property
    def view_entries(self) -> tuple[ViewEntry, ...]:
        """One entry for each view, with views files expanded to their rows."""
        table_indices = range(len(self.settings.views))
        return tuple(entry for index in table_indices for entry in self.load_view_entries(index))

    def build_view(self, entry: ViewEntry) -> View:
        """Return the view of `entry`, and locate any error at the entry."""
        with self.locate_errors(entry.location):
            return entry.build_view(self.loader)

    @cached_property
    def loaded_account(self) -> LoadedAccount | None:
        """The account, or None if the spec has no [account] table or has many accounts."""
        if self.settings.account is None or self.settings.account.mandates is not None:
            return None
        with self.locate_errors():
            return LoadedAccount.from_settings(self.settings.account, self.loader)

    @cached_property
    def account_batch(self) -> LoadedAccountBatch | None:
        """The accounts, if [account] assigns them to mandates."""
        if self.settings.account is None or self.settings.account.mandates is None:
            return None
        with self.locate_errors():
            if not (self.settings.mandates or self.mandate_name):
                message = (
                    "requires named mandates. Add a [mandates.NAME] table, or remove this key."
                )
                raise InputError(message, "account.mandates")
            return LoadedAccountBatch.from_settings(self.settings.account, self.loader)


@dataclass(frozen=True, eq=False, repr=False)
class Spec:
    """The result of `load`.

    Each method reads only the files that it needs, and each file is read once. An error is located
    in the spec or in the data file that caused it.
    """

    _core: SpecCore

    def __repr__(self) -> str:
        return f"Spec({str(self._core.path)!r})"

    @property
    def settings(self) -> SpecSchema:
        """The validated keys by table, such as ``settings.market.tau``. An unset key is None."""
        return self._core.settings

    @property
    def files(self) -> list[Path]:
        """The path of the spec, followed by that of each file that it refers to."""
        paths = [
            split_sheet_name(file)[0]
            for table, key in find_path_keys(self.settings.to_keywords())
            for _, file in expand_paths(self._core.loader.resolve_paths(table[key]))
        ]
        return list(dict.fromkeys([self._core.path, *paths]))

    def market(self) -> Market:
        """Return the `Market` of the [market] table."""
        with self._core.locate_errors():
            return self._core.loader.market

    def views(self) -> list[View]:
        """Return one `View` for each [[views]] table, or for each row of its file."""
        return [self._core.build_view(entry) for entry in self._core.view_entries]

    def posterior(self) -> Posterior:
        """Return the `Posterior` that blends `market` with `views`."""
        market, views = self.market(), self.views()
        entries = zip(views, self._core.view_entries, strict=True)
        locations = {view.label: entry.location for view, entry in entries}
        try:
            return blend(market, views)
        except Error as error:
            with self._core.locate_errors(locations.get(error.location.view)):
                raise

    def mandate(self) -> Mandate:
        """Return the `Mandate` of the [mandate] table."""
        keywords = self.settings.mandate.to_keywords("unconstrained")
        with self._core.locate_errors():
            if self.mandate_names:
                raise InputError(
                    f"the spec has the named mandates {format_list(self.mandate_names)}. Select "
                    "one with --mandate NAME, or in Python with select_mandate.",
                    "mandates",
                )
            if not self.settings.mandate.unconstrained:
                return build_mandate(keywords, self._core.loader)
            if keywords:
                raise InputError(
                    f"unconstrained = true cannot be combined with {format_list(keywords)}. Remove "
                    "one. To allow short positions under constraints, set long_only = false.",
                    "mandate",
                )
            return Mandate.unconstrained()

    @property
    def mandate_names(self) -> tuple[str, ...]:
        """The name of each [mandates.NAME] table."""
        return tuple(self.settings.mandates or ())

    def select_mandate(self, name: str) -> Self:
        """Return a copy whose only mandate is [mandate], overridden by [mandates.NAME].

        Parameters
        ----------
        name : str
            One of `mandate_names`.

        Returns
        -------
        Spec
        """
        if name not in self.mandate_names:
            remedy = (
                format_suggestion(name, self.mandate_names) if self.mandate_names else "Add it."
            )
            with self._core.locate_errors():
                raise InputError(f"there is no table [mandates.{name}]. {remedy}", "mandates")
        shared, own = self.settings.mandate, (self.settings.mandates or {})[name]
        # The key unconstrained excludes all others, so it is not merged with them.
        if not (own.unconstrained or (shared.unconstrained and own.to_keywords())):
            own = shared.model_copy(update=own.to_keywords())
        settings = self.settings.model_copy(update={"mandate": own, "mandates": None})
        return type(self)(replace(self._core, settings=settings, mandate_name=name))

    def run_mandates(self) -> dict[str, Portfolio]:
        """Optimize one posterior under each named mandate.

        Returns
        -------
        dict of str to Portfolio
            By name, in the order of the spec.
        """
        posterior = self.posterior()
        return {
            name: self.select_mandate(name)._optimize_posterior(posterior)
            for name in self.mandate_names
        }

    def objective(self) -> Objective | None:
        """Return the objective of the [optimize] table, or None for the default objective."""
        with self._core.locate_errors():
            return load_objective(self.settings.optimize.to_keywords("predictive"))

    def account(self) -> Account | None:
        """Return the `Account`, or None if there is no [account] table.

        Holdings by value or by weight are represented as shares with a price of 1.
        """
        loaded_account = self._core.loaded_account
        return None if loaded_account is None else loaded_account.account

    def holdings(self) -> pd.Series[float] | None:
        """Return the account's current weights by asset, or None if there is no account.

        With many accounts, a mandate that requires holdings starts from its benchmark.
        """
        if requires_holdings(self.settings.mandate) and self._core.account_batch:
            benchmark = self.mandate().benchmark
            return pd.Series(benchmark) if benchmark else self.market().weights
        account = self.account()
        return None if account is None else account.weights

    def run(self) -> Portfolio:
        """Optimize the posterior under the spec's mandate and objective.

        Returns
        -------
        Portfolio

        Raises
        ------
        InputError
            If a setting or a data file is invalid.
        InfeasibleError
            If no portfolio satisfies the mandate.
        SolverError
            If no solution passes verification.
        """
        return self._optimize_posterior(None)

    def _optimize_posterior(self, posterior: Posterior | None) -> Portfolio:
        # An invalid mandate is reported before the data files are read.
        mandate, objective = self.mandate(), self.objective()
        posterior, holdings = posterior or self.posterior(), self.holdings()
        predictive = bool(self.settings.optimize.predictive)
        with self._core.locate_errors():
            # Wrong prices give wrong holdings, which turnover and costs depend on.
            if loaded_account := self._core.loaded_account:
                loaded_account.validate_prices(posterior.market)
            return optimize(
                posterior, mandate, objective=objective, holdings=holdings, predictive=predictive
            )

    def trades(self, portfolio: Portfolio) -> Trades | None:
        """Compute the orders that rebalance the account to a portfolio.

        Parameters
        ----------
        portfolio : Portfolio
            The target, usually the result of `run`.

        Returns
        -------
        Trades or None
            The orders in the unit of the holdings file, or None if there is no account.
        """
        loaded_account = self._core.loaded_account
        with self._core.locate_errors():
            return None if loaded_account is None else loaded_account.plan_trades(portfolio)

    def rebalance_accounts(self, portfolios: Mapping[str, Portfolio]) -> AccountTrades | None:
        """Compute the orders of each account that ``account.mandates`` assigns to a mandate.

        Parameters
        ----------
        portfolios : mapping of str to Portfolio
            The result of `run_mandates`.

        Returns
        -------
        AccountTrades or None
            None if that key is not set. Its ``errors`` are the accounts that cannot be traded.
        """
        batch = self._core.account_batch
        with self._core.locate_errors():
            return None if batch is None else batch.plan_trades(portfolios)

    def notes(self) -> tuple[str, ...]:
        """Return the readers' notes on the views and the holdings. See also `Market.notes`."""
        core = self._core
        view_notes = dict.fromkeys(
            note for table in self.settings.views for note in get_reader_notes(table, core.loader)
        )
        if batch := core.account_batch:
            return (*view_notes, *batch.collect_notes(self.settings, core.mandate_name))
        return (*view_notes, *(core.loaded_account.notes if core.loaded_account else ()))

    def replace(
        self,
        *,
        views: Sequence[Table | str] | None = None,
        mandate: Table | None = None,
        optimize: Table | None = None,
    ) -> Self:
        """Return a copy with whole tables replaced. No file is read again.

        Parameters
        ----------
        views : sequence of str or mapping, optional
            The new views, each as text or as the keys of a [[views]] table.
        mandate, optimize : mapping, optional
            The keys of the new table. A key whose value is None is unset.

        Returns
        -------
        Spec

        Raises
        ------
        InputError
            If a key is unknown or has the wrong type.

        Examples
        --------
        >>> capped = load("examples/sector_etfs.toml").replace(mandate={"max_weight": "40%"})
        """
        tables = self.settings.to_keywords()
        if views is not None:
            tables["views"] = [
                view if isinstance(view, str) else _drop_unset_keys(view) for view in views
            ]
        for name, table in (("mandate", mandate), ("optimize", optimize)):
            if table is not None:
                tables[name] = _drop_unset_keys(table)
        settings, errors = validate_tables(tables, self._core.path.name)
        if errors:
            raise combine_errors(errors)
        return type(self)(replace(self._core, settings=settings))

    def to_toml(self, folder: Path | None = None) -> str:
        """Return the settings as the text of a spec file, without comments.

        Parameters
        ----------
        folder : Path, optional
            The directory in which the text will be saved. Paths are rewritten relative to it. By
            default they are unchanged.

        Returns
        -------
        str
        """
        return format_spec(self.settings, self._core.loader, folder)


def _drop_unset_keys(table: Table) -> dict[str, Any]:
    if isinstance(table, SchemaModel):
        return table.to_keywords()
    return {key: value for key, value in table.items() if value is not None}
