"""An account: its share counts, current prices and cash."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.currency_conversion import MarketCurrency
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.market import Market
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.trading.conversion import (
    Quote,
    convert_core,
    describe_conversion,
    infer_price_currencies,
    resolve_currency,
)
from blacklitterman.validation.currencies import (
    SHARED_SIGNS,
    parse_currency_code,
    parse_currency_table,
    validate_account_currencies,
)
from blacklitterman.validation.labels import ByName, LabelIndex, split_items
from blacklitterman.validation.scalars import parse_rate, validate_type


@dataclass(frozen=True, eq=False)
class AccountCore:
    """The internals of an `Account`. Arrays are read-only, in the order of `universe`."""

    universe: LabelIndex
    share_counts: FloatArray
    prices: FloatArray
    lot_sizes: FloatArray
    cash: float
    quotes: Mapping[str, Quote] = field(default_factory=dict)
    """The price of each asset before its conversion to the base currency."""

    @property
    def is_by_value(self) -> bool:
        """Whether every price is 1, which represents holdings by value or by weight."""
        return bool((self.prices == 1).all())

    @property
    def holding_count(self) -> int:
        """The number of assets with a nonzero position."""
        return int(np.count_nonzero(self.share_counts))


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Account:
    """The current positions and cash of an account, in one currency.

    Parameters
    ----------
    shares : mapping or Series of asset to float
        The share count of each position, negative for a short. An omitted asset is not held.
    prices : mapping or Series of asset to float
        The current price of every asset that is held or may be bought.
    cash : float, default 0
        The cash balance.
    lots : float, or mapping or Series of asset to float, default 1
        The lot size in shares, for all assets or by asset. An omitted asset has a lot size of 1,
        and 0 allows fractional shares.
    currency : str, optional
        The currency of the prices and the cash. `plan_trades` converts them if the market has
        another `base_currency`.
    notes : sequence of str, default ()
        What a reader did to the file that the account comes from.

    Attributes
    ----------
    currency : str or None
        A code such as ``"EUR"``, or a sign that several currencies share, such as ``"$"``.
    notes : tuple of str
        The `notes` argument.

    Raises
    ------
    InputError
        If a price is missing or not positive, the prices are in several currencies, a lot size is
        negative, or the total value is not positive.

    Examples
    --------
    >>> Account({"A": 80}, {"A": 100.0, "B": 50.0}, cash=2000).weights.to_dict()
    {'A': 0.8}
    """

    currency: str | None
    notes: tuple[str, ...]
    _core: AccountCore

    def __init__(
        self,
        shares: ByName,
        prices: ByName,
        cash: float = 0,
        lots: float | ByName = 1,
        *,
        currency: str | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        core = _build_core(shares, prices, cash, lots)
        stated_currency = validate_account_currencies(prices, core.universe.names)
        self._initialize_attributes(core, currency or stated_currency, notes)

    @classmethod
    def from_local_prices(
        cls,
        shares: ByName,
        prices: ByName,
        market: Market,
        cash: float = 0,
        lots: float | ByName = 1,
        *,
        currencies: str | ByName | None = None,
    ) -> Self:
        """Return an account in a market's base currency, from prices in several currencies.

        Parameters
        ----------
        shares, prices, lots
            As for `Account`, with each price in the asset's own currency.
        market : Market
            A market that has a `base_currency`. The rates of its `as_of` are used.
        cash : float, default 0
            The cash balance, in the base currency.
        currencies : str, or mapping or Series of asset to str, optional
            The currency of each price that is not in the currency of the market's history.

        Examples
        --------
        >>> account = Account.from_local_prices({"Toyota": 300}, {"Toyota": 2850.0}, market, 1000)
        """
        currency = require_market_currency(market)
        core = _build_core(shares, prices, cash, lots)
        names = core.universe.names
        codes = parse_currency_table(currencies, names, "account.currencies")
        core.universe.get_positions(list(codes), "account.currencies")
        recorded = prices.attrs.get("currencies", {}) if isinstance(prices, pd.Series) else {}
        codes = currency.price_currencies | recorded | codes
        if missing_names := [name for name in names if name not in codes]:
            message = f"the market has no currency for {format_list(missing_names)}. Add each."
            raise InputError(message, "account.currencies")
        local_codes = [resolve_currency(codes[name], name, currency) for name in names]
        return cls._from_conversion(core, local_codes, currency.base_currency, currency, ())

    @classmethod
    def _from_conversion(
        cls,
        core: AccountCore,
        codes: Sequence[str],
        cash_code: str,
        currency: MarketCurrency,
        notes: Sequence[str],
    ) -> Self:
        notes = [*notes, *describe_conversion([*codes, cash_code], currency)]
        account = object.__new__(cls)
        account._initialize_attributes(
            convert_core(core, codes, cash_code, currency), currency.base_currency, notes
        )
        return account

    def _initialize_attributes(
        self, core: AccountCore, currency: str | None, notes: Sequence[str]
    ) -> None:
        vars(self).update(_core=core, currency=currency, notes=tuple(notes))
        if self.value <= 0:
            message = (
                f"the total value must be positive, not {self.value:,.2f}. Set shares or cash."
            )
            raise InputError(message, "account")

    @property
    def shares(self) -> pd.Series[float]:
        """The share counts, by asset."""
        return self._core.universe.to_series(self._core.share_counts, "shares")

    @property
    def prices(self) -> pd.Series[float]:
        """The current prices, by asset."""
        return self._core.universe.to_series(self._core.prices, "price")

    @property
    def cash(self) -> float:
        """The cash balance."""
        return self._core.cash

    @property
    def value(self) -> float:
        """The market value of the positions plus the cash."""
        return float(self._core.share_counts @ self._core.prices + self.cash)

    @property
    def weights(self) -> pd.Series[float]:
        """Each nonzero position as a fraction of `value`. `optimize` takes it as `holdings`."""
        core = self._core
        weights = core.universe.to_series(core.share_counts * core.prices / self.value, "weight")
        return weights.iloc[np.flatnonzero(core.share_counts)]

    def __repr__(self) -> str:
        return (
            f"Account({self._core.holding_count:,} holdings and {self.cash:,.2f} in cash, "
            f"worth {self.value:,.2f})"
        )


def require_market_currency(market: Market) -> MarketCurrency:
    """Return the currencies of `market`, which must have a base currency."""
    if (currency := validate_type(market, Market, "market")._core.currency) is None:
        message = "has no base_currency to convert to. Build it from prices, with base_currency."
        raise InputError(message, "market")
    return currency


def convert_account(account: Account, market: Market) -> Account:
    """Return `account` in the base currency of `market`, or unchanged if that has none."""
    currency, core = market._core.currency, account._core
    if currency is None or account.currency == currency.base_currency:
        return account
    if account.currency is None:
        codes, cash_code = infer_price_currencies(core, market._core), currency.base_currency
    else:
        code = account.currency
        code = code if code in SHARED_SIGNS else parse_currency_code(code, "account.currency")
        cash_code = resolve_currency(code, "the account", currency)
        codes = [cash_code] * len(core.universe)
    return Account._from_conversion(core, codes, cash_code, currency, account.notes)


def attach_quotes(account: Account, quotes: Mapping[str, Quote]) -> Account:
    """Return `account` with the local prices from which its own were converted."""
    result = object.__new__(Account)
    result._initialize_attributes(
        replace(account._core, quotes=quotes), account.currency, account.notes
    )
    return result


def _build_core(shares: ByName, prices: ByName, cash: float, lots: float | ByName) -> AccountCore:
    labels, _ = split_items(prices, "account.prices")
    universe = LabelIndex.from_labels(labels, "account.prices", "the account's prices")
    return AccountCore(
        universe=universe,
        prices=make_read_only(_parse_prices(prices, universe)),
        lot_sizes=make_read_only(_parse_lot_sizes(lots, universe)),
        cash=_parse_cash(cash),
        share_counts=make_read_only(universe.align_values(shares, "account.shares", fill=0.0)),
    )


def _parse_prices(prices: ByName, universe: LabelIndex) -> FloatArray:
    values = universe.align_values(prices, "account.prices")
    if (is_invalid := values <= 0).any():
        pairs = zip(universe.index[is_invalid], values[is_invalid], strict=True)
        invalid_prices = format_list(f"{price:g} for {asset}" for asset, price in pairs)
        message = f"must be positive, not {invalid_prices}. Set the current price."
        raise InputError(message, "account.prices")
    return values


def _parse_lot_sizes(lots: float | ByName, universe: LabelIndex) -> FloatArray:
    if isinstance(lots, (Mapping, pd.Series)):
        lot_sizes = universe.align_values(lots, "account.lots", fill=1.0)
    else:
        lot_size = parse_rate(lots, "account.lots", max_unitless_value=math.inf)
        lot_sizes = np.full(len(universe), lot_size)
    if (lot_sizes < 0).any():
        raise InputError(f"must be zero or more, not {lot_sizes.min():g}.", "account.lots")
    return lot_sizes


def _parse_cash(cash: object) -> float:
    if isinstance(cash, str):
        message = f"must be a numeric amount of money, such as 25000, not {cash!r}."
        raise InputError(message, "account.cash")
    return parse_rate(cash, "account.cash", max_unitless_value=math.inf)
