"""Validation of accounts against a target, and their alignment to its assets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.phrases import find_closest_match, format_list, format_subject
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.trading.account import Account, AccountCore, convert_account
from blacklitterman.trading.conversion import Quote
from blacklitterman.trading.options import AssetSelection, TradeOptions
from blacklitterman.trading.price_check import validate_account_prices
from blacklitterman.trading.target import WEIGHT_SUM_TOLERANCE, Target
from blacklitterman.validation.labels import LabelIndex

# The prices of one asset in one export differ by at most this fraction, if all are current.
_SHARED_PRICE_RTOL = 0.01


class AlignedAccount(NamedTuple):
    """An account in the order of a target's assets. An asset without a price has the price 0."""

    share_counts: FloatArray
    prices: FloatArray
    lot_sizes: FloatArray
    cash: float
    currency: str | None
    quotes: Mapping[str, Quote]
    notes: tuple[str, ...]


class _PriceList(NamedTuple):
    """The part of an alignment that depends only on an account's assets and prices."""

    indexer: IntArray
    is_priced: BoolArray
    outside_indices: list[int]
    prices: FloatArray
    notes: list[str]


@dataclass(eq=False)
class AccountAligner:
    """Aligns accounts to `target`. Each distinct list of prices is validated once."""

    target: Target
    options: TradeOptions
    _price_lists: dict[tuple[tuple[str, ...], bytes], _PriceList] = field(default_factory=dict)

    def align_account(self, account: Account) -> AlignedAccount:
        """Return `account` in the base currency, without its unmanaged holdings."""
        if not isinstance(account, Account):
            raise InputError(f"must be an Account, not a {type(account).__name__}.", "account")
        reader_note_count = len(account.notes)
        if self.target.portfolio is not None:
            account = _convert_to_base_currency(account, self.target.portfolio)
        core = account._core
        key = tuple(core.universe.names), core.prices.tobytes()
        if (price_list := self._price_lists.get(key)) is None:
            price_list = self._price_lists[key] = self._align_prices(core)
        if price_list.outside_indices:
            account = remove_unmanaged(account, self.target.universe, self.options.unmanaged)
            core = account._core
            _reject_unknown_holdings(
                core, price_list.outside_indices, self.target.universe, self.options.unmanaged
            )
        return AlignedAccount(
            core.share_counts[price_list.indexer] * price_list.is_priced,
            price_list.prices,
            core.lot_sizes[price_list.indexer],
            core.cash,
            account.currency,
            core.quotes,
            (*account.notes[reader_note_count:], *price_list.notes),
        )

    def _align_prices(self, account: AccountCore) -> _PriceList:
        universe, portfolio = self.target.universe, self.target.portfolio
        indices, accepted = account.universe.positions, self.options.accept_prices
        if not isinstance(accepted, bool):
            accepted = tuple(name for name in accepted if name in indices)
        market = None if portfolio is None else portfolio.posterior.market._core
        notes = validate_account_prices(account, market, accepted)
        indexer = np.array([indices.get(name, -1) for name in universe.names])
        outside_indices = [i for name, i in indices.items() if name not in universe.positions]
        prices = account.prices[indexer] * (indexer >= 0)
        return _PriceList(indexer, indexer >= 0, outside_indices, prices, notes)


def validate_unmanaged(unmanaged: AssetSelection, universe: LabelIndex) -> None:
    """Raise InputError if `unmanaged` names an asset of `universe`."""
    names = () if isinstance(unmanaged, bool) else unmanaged
    if managed_names := [name for name in names if name in universe.positions]:
        raise InputError(
            f"{format_subject(managed_names)} in {universe.source}, and only a holding outside it "
            "can be unmanaged. Use the mandate's do_not_trade instead.",
            "account.unmanaged",
        )


def remove_unmanaged(account: Account, universe: LabelIndex, unmanaged: AssetSelection) -> Account:
    """Return `account` with 0 shares of its unmanaged holdings, and a note that lists them."""
    core = account._core
    indices = [
        index
        for index, name in enumerate(core.universe.names if unmanaged else ())
        if name not in universe.positions
        and core.share_counts[index]
        and (isinstance(unmanaged, bool) or name in unmanaged)
    ]
    if not indices:
        return account
    share_counts = core.share_counts.copy()
    share_counts[indices] = 0
    names = format_list(core.universe.names[index] for index in indices)
    if (value := share_counts @ core.prices + core.cash) <= 0:
        message = f"the value without {names} must be positive, not {value:,.2f}. Add cash."
        raise InputError(message, "account.unmanaged")
    note = f"Unmanaged, so neither traded nor counted in the weights: {names}."
    result = object.__new__(Account)
    result._initialize_attributes(
        replace(core, share_counts=make_read_only(share_counts)),
        account.currency,
        (*account.notes, note),
    )
    return result


def fill_missing_prices(accounts: dict[str, AlignedAccount], universe: LabelIndex) -> None:
    """Give each account the prices that it lacks, where the others in its currency agree."""
    for currency in {account.currency for account in accounts.values()}:
        group = {name: item for name, item in accounts.items() if item.currency == currency}
        prices = np.array([item.prices for item in group.values()])
        if prices.all():
            continue
        # The price 1 in every position represents holdings by value, which have no share prices.
        is_by_value = ((prices == 0) | (prices == 1)).all(axis=1)
        for is_member in (is_by_value, ~is_by_value):
            members = [name for name, flag in zip(group, is_member, strict=True) if flag]
            if members:
                accounts |= _share_prices({name: group[name] for name in members}, universe)


def _share_prices(
    accounts: Mapping[str, AlignedAccount], universe: LabelIndex
) -> dict[str, AlignedAccount]:
    prices = np.array([item.prices for item in accounts.values()])
    lot_sizes = np.array([item.lot_sizes for item in accounts.values()]) * (prices > 0)
    max_prices, min_prices = prices.max(axis=0), np.where(prices > 0, prices, np.inf).min(axis=0)
    is_agreed = (max_prices > 0) & (max_prices <= (1 + _SHARED_PRICE_RTOL) * min_prices)
    is_filled = (prices == 0) & is_agreed
    lot_sizes = np.where(is_filled, lot_sizes.max(axis=0), lot_sizes)
    prices = np.where(is_filled, max_prices, prices)
    quotes = {name: quote for item in accounts.values() for name, quote in item.quotes.items()}
    return {
        name: item._replace(
            prices=prices[row], lot_sizes=lot_sizes[row], quotes={**quotes, **item.quotes}
        )
        for row, (name, item) in enumerate(accounts.items())
    }


def _reject_unknown_holdings(
    account: AccountCore,
    outside_indices: Sequence[int],
    universe: LabelIndex,
    unmanaged: AssetSelection,
) -> None:
    names = account.universe.names
    if not (unknown_assets := [names[i] for i in outside_indices if account.share_counts[i]]):
        return
    candidates = [asset for asset in universe.names if asset not in account.universe.positions]
    match = find_closest_match(unknown_assets[0], candidates)
    hint = f"Did you mean {match!r} for {unknown_assets[0]!r}? " if match else ""
    unmanaged_names = () if isinstance(unmanaged, bool) else unmanaged
    raise InputError(
        t"{format_subject(unknown_assets)} held, but not in {universe.source}. {hint}To sell "
        t"a position, add it to {universe.source} with a weight of 0. To keep it, set "
        t"{Setting('unmanaged', [*unmanaged_names, *unknown_assets])}.",
        "account.shares",
    )


def _convert_to_base_currency(account: Account, portfolio: Portfolio) -> Account:
    """Return `account` in the market's base currency."""
    converted = convert_account(account, portfolio.posterior.market)
    if converted is not account and (holdings := portfolio.holdings) is not None:
        differences = [
            holdings.sub(candidate.weights, fill_value=0).abs().max()
            for candidate in (account, converted)
        ]
        if differences[0] < WEIGHT_SUM_TOLERANCE < differences[1]:
            raise InputError(
                "the prices are in local currencies, so account.weights, from which the portfolio "
                "was optimized, are wrong. Build the account with Account.from_local_prices.",
                "account.prices",
            )
    return converted
