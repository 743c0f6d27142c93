"""The orders of many accounts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Message, Setting
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.trading.account import Account
from blacklitterman.trading.alignment import (
    AccountAligner,
    AlignedAccount,
    fill_missing_prices,
    validate_unmanaged,
)
from blacklitterman.trading.batch_summary import build_account_blocks, describe_errors
from blacklitterman.trading.options import TradeOptions
from blacklitterman.trading.planner import plan_batch
from blacklitterman.trading.target import Target
from blacklitterman.trading.trades import Trades, TradeUnit
from blacklitterman.validation.labels import ByName, parse_labels
from blacklitterman.validation.scalars import Rate, parse_bool


@dataclass(frozen=True, eq=False)
class AccountTradesCore:
    """The internals of `AccountTrades`. All trades have one universe."""

    trades: Mapping[str, Trades]
    errors: Mapping[str, InputError]
    unit: TradeUnit = "shares"
    mandate_names: Mapping[str, str] = field(default_factory=dict)
    """The named mandate of each account, if the accounts come from a spec."""


@dataclass(frozen=True, eq=False, repr=False)
class AccountTrades(Printable):
    """The result of `rebalance_accounts`. Amounts are as in `Trades`."""

    _core: AccountTradesCore

    @property
    def trades(self) -> dict[str, Trades]:
        """The `Trades` of each account that can be traded, by name."""
        return dict(self._core.trades)

    @property
    def errors(self) -> dict[str, InputError]:
        """The reason that each other account cannot be traded, by name."""
        return dict(self._core.errors)

    def to_frame(self) -> pd.DataFrame:
        """Return all orders as one table.

        Returns
        -------
        DataFrame
            One row per order, indexed by ``account`` and ``asset``, with the columns of
            `Trades.to_frame`.
        """
        cores = [trades._core for trades in self._core.trades.values()]
        assets = cores[0].universe.index if cores else pd.Index([])
        orders, prices, share_counts, targets = (
            np.array([getattr(core, key) for core in cores]).reshape(len(cores), len(assets))
            for key in ("orders", "prices", "final_share_counts", "target_weights")
        )
        cells = rows, columns = np.nonzero(orders)
        account_values = (share_counts * prices).sum(axis=1) + [core.cash for core in cores]
        frame = pd.DataFrame(
            {
                "shares": orders[cells],
                "price": prices[cells],
                "value": orders[cells] * prices[cells],
                "weight": share_counts[cells] * prices[cells] / account_values[rows],
                "target": targets[cells],
            },
            pd.MultiIndex.from_arrays(
                [pd.Index(list(self._core.trades))[rows], assets[columns]],
                names=["account", "asset"],
            ),
        )
        if self._core.unit != "shares":
            return frame.drop(columns=["shares", "price"])
        if len(frame) and any(core.quotes for core in cores):
            names, pairs = cores[0].universe.names, zip(rows, columns, strict=True)
            quotes = [cores[row].quotes.get(names[column], ("", np.nan)) for row, column in pairs]
            frame[["currency", "local_price"]] = pd.DataFrame(quotes, frame.index)
            frame["local_value"] = frame["shares"] * frame["local_price"]
        return frame

    def _build_blocks(self) -> list[Block]:
        return build_account_blocks(self._core)


def rebalance_accounts(
    portfolio: Portfolio | ByName,
    accounts: Mapping[str, Account],
    *,
    cost: Rate | ByName | None = None,
    accept_prices: Iterable[object] | bool = False,
    min_trade: float = 0,
    band: Rate = 0,
    unmanaged: Iterable[object] | bool = False,
    skip_invalid: bool = False,
) -> AccountTrades:
    """Compute the orders that rebalance each of several accounts to one target.

    Each account gets the orders of `plan_trades`, so money never moves between accounts. A price
    that an account lacks comes from the other accounts in its currency, if they agree within 1%.

    Parameters
    ----------
    portfolio : Portfolio, or mapping or Series of asset to rate
        The target.
    accounts : mapping of str to Account
        The accounts by name, as `read_accounts` returns them.
    cost, accept_prices, min_trade, band, unmanaged
        As for `plan_trades`.
    skip_invalid : bool, default False
        Whether an account that cannot be traded is listed in the result's `errors`, instead of
        raising an error.

    Returns
    -------
    AccountTrades
        The trades by account, and one table of all orders.

    Raises
    ------
    InputError
        If an option is invalid or, without `skip_invalid`, an account cannot be traded.

    Examples
    --------
    >>> accounts = {"IRA": Account({"A": 100}, {"A": 100, "B": 50})}
    >>> rebalance_accounts({"A": "60%", "B": "40%"}, accounts).to_frame()["shares"].to_dict()
    {('IRA', 'A'): -40.0, ('IRA', 'B'): 80.0}
    """
    if not isinstance(accounts, Mapping) or not accounts:
        received = "an empty one" if isinstance(accounts, Mapping) else type(accounts).__name__
        message = f"must be a mapping of name to Account, not {received}. Use read_accounts."
        raise InputError(message, "accounts")
    skip_invalid = parse_bool(skip_invalid, "skip_invalid")
    options = TradeOptions.from_keywords(cost, accept_prices, min_trade, band, unmanaged)
    accounts = dict(zip(parse_labels(accounts, "accounts"), accounts.values(), strict=True))
    targets = dict.fromkeys(accounts, Target.from_portfolio(portfolio, options))
    core = plan_accounts(accounts, targets, options)
    if core.errors and not skip_invalid:
        remedy = Message(t"\nTo trade the other accounts, set {Setting('skip_invalid', True)}.")
        raise InputError(Message(describe_errors(core), remedy), "accounts")
    return AccountTrades(core)


def plan_accounts(
    accounts: Mapping[str, Account],
    targets: Mapping[str, Target],
    options: TradeOptions,
    unit: TradeUnit = "shares",
) -> AccountTradesCore:
    """Return the trades of each account to its target. All targets have one market."""
    if not accounts:
        return AccountTradesCore({}, {}, unit)
    aligner = AccountAligner(next(iter(targets.values())), options)
    universe = aligner.target.universe
    validate_unmanaged(options.unmanaged, universe)
    if not isinstance(options.accept_prices, bool):
        universe.get_positions(list(options.accept_prices), "account.accept_prices")
    aligned: dict[str, AlignedAccount] = {}
    results: dict[str, Trades | InputError] = {}
    names_by_target: dict[Target, list[str]] = {}
    for name, account in accounts.items():
        try:
            aligned[name] = aligner.align_account(account)
            names_by_target.setdefault(targets[name], []).append(name)
        except InputError as error:
            results[name] = error
    fill_missing_prices(aligned, universe)
    for target, names in names_by_target.items():
        batch = plan_batch(target, [aligned[name] for name in names], options, unit)
        results.update(zip(names, batch, strict=True))
    return AccountTradesCore(
        {name: item for name in accounts if isinstance(item := results[name], Trades)},
        {name: item for name in accounts if isinstance(item := results[name], InputError)},
        unit,
    )
