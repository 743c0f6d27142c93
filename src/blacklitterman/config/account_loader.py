"""Loading of a spec's [account] table."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from blacklitterman.config.market_loader import MarketLoader
from blacklitterman.config.schema import AccountSettings
from blacklitterman.errors import InputError
from blacklitterman.io.holdings import Holdings, read_holdings
from blacklitterman.model.market import Market
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.trading.account import Account, convert_account
from blacklitterman.trading.alignment import remove_unmanaged, validate_unmanaged
from blacklitterman.trading.options import parse_asset_selection
from blacklitterman.trading.planner import plan_trades
from blacklitterman.trading.price_check import validate_account_prices
from blacklitterman.trading.trades import Trades, TradeUnit
from blacklitterman.validation.labels import LabelIndex

HOLDINGS_KEYS = ("holdings", "name", "mandates", "columns", "cash", "lots")
"""The keys of [account] that are not keywords of `plan_trades`."""


@dataclass(frozen=True, eq=False)
class LoadedAccount:
    """An account, with the unit of its holdings file and the reader's notes."""

    account: Account
    unit: TradeUnit
    settings: AccountSettings
    notes: tuple[str, ...]

    @classmethod
    def from_settings(cls, settings: AccountSettings, loader: MarketLoader) -> Self:
        """Read the holdings. Those by value or by weight become shares with a price of 1."""
        assets = tuple(loader.assets)
        holdings = _load_holdings(settings, loader, assets)
        validate_holdings_settings(settings, holdings)
        account = build_account(holdings, _resolve_cash(settings, holdings), settings, loader)
        if unmanaged := parse_asset_selection(settings.unmanaged or False, "unmanaged"):
            universe = LabelIndex.from_labels(assets, "market")
            validate_unmanaged(unmanaged, universe)
            account = remove_unmanaged(account, universe, unmanaged)
        return cls(account, holdings.unit, settings, account.notes)

    def validate_prices(self, market: Market) -> None:
        """Raise InputError if a price is far from its last close in `market`."""
        accept_prices = self.settings.accept_prices or False
        validate_account_prices(self.account._core, market._core, accept_prices)

    def plan_trades(self, portfolio: Portfolio) -> Trades:
        """Return the trades to `portfolio`, in the unit of the holdings."""
        options = self.settings.to_keywords(*HOLDINGS_KEYS)
        core = plan_trades(portfolio, self.account, **options)._core
        return Trades(replace(core, unit=self.unit))


def validate_holdings_settings(settings: AccountSettings, holdings: Holdings) -> None:
    """Raise InputError for a key that does not apply to the unit or the columns of `holdings`."""
    if settings.lots is not None and (holdings.unit != "shares" or "lots" in holdings.table):
        reason = "have a lots column" if "lots" in holdings.table else "have no shares"
        message = f"cannot be set, because the holdings {reason}. Remove this key."
        raise InputError(message, "account.lots")
    if settings.min_trade and holdings.unit == "weight":
        raise InputError(
            "is an amount of money, but the holdings are weights. Use band, or list the holdings "
            "by value.",
            "account.min_trade",
        )


def build_account(
    holdings: Holdings, cash: float, settings: AccountSettings, loader: MarketLoader
) -> Account:
    """Return the account of `holdings`, in the market's base currency."""
    lots = settings.lots
    if settings.mandates is not None and isinstance(lots, dict):
        # One table serves all accounts, and each has prices for only some of its assets.
        absent_assets = set(loader.assets).difference(holdings.table.index)
        lots = {asset: size for asset, size in lots.items() if asset not in absent_assets}
    account = holdings.build_account(tuple(loader.assets), cash, lots)
    if loader.settings.base_currency is None:
        return account
    return convert_account(account, loader.market)


def _load_holdings(
    settings: AccountSettings, loader: MarketLoader, assets: tuple[str, ...]
) -> Holdings:
    """Return the contents of the holdings file, or empty holdings for a cash-only account."""
    if settings.holdings is not None:
        return loader.read_files(
            read_holdings,
            settings.holdings,
            assets=assets,
            name=settings.name,
            columns=settings.columns,
            market=None if loader.settings.base_currency is None else loader.market,
        )
    if unused_keys := [key for key in ("name", "columns") if getattr(settings, key) is not None]:
        raise InputError(f"{unused_keys[0]} applies to a holdings file. Set holdings.", "account")
    if settings.cash is None:
        message = 'holdings or cash is required. Set holdings = "holdings.csv", or cash.'
        raise InputError(message, "account")
    return Holdings("money", pd.DataFrame({"amount": pd.Series(dtype=float)}), None, ())


def _resolve_cash(settings: AccountSettings, holdings: Holdings) -> float:
    """Return the cash from the key, from the holdings file, or as the remainder of the weights."""
    if holdings.unit == "weight":
        if settings.cash:
            raise InputError(
                "cannot be set, because the holdings are weights and cash is 100% minus their "
                "sum. Remove this key, or list the holdings by value.",
                "account.cash",
            )
    elif settings.cash is not None and holdings.cash is not None:
        raise InputError(
            f"cannot be combined with the cash row of the holdings ({holdings.cash:,.2f}). Remove "
            "the key or the row.",
            "account.cash",
        )
    return settings.cash or holdings.cash_balance
