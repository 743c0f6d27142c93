"""The computation of the orders that rebalance accounts to a target."""

from collections.abc import Iterable, Sequence

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.lot_rounding import RoundingProblem, round_orders
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.trading.account import Account
from blacklitterman.trading.alignment import AccountAligner, AlignedAccount, validate_unmanaged
from blacklitterman.trading.options import TradeOptions
from blacklitterman.trading.summary import format_breach_note
from blacklitterman.trading.target import Target
from blacklitterman.trading.trades import Trades, TradesCore, TradeUnit
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.scalars import Rate

# A cash shortfall below this fraction of the gross value is floating-point error.
_RELATIVE_CASH_TOLERANCE = 1e-12
# A restriction that moves a weight by less than this is solver error, and gets no note.
_MIN_BLOCKED_WEIGHT = 1e-5


def plan_trades(
    portfolio: Portfolio | ByName,
    account: Account,
    *,
    cost: Rate | ByName | None = None,
    accept_prices: Iterable[object] | bool = False,
    min_trade: float = 0,
    band: Rate = 0,
    unmanaged: Iterable[object] | bool = False,
) -> Trades:
    """Compute the whole-lot orders that rebalance an account to a target.

    Cash ends at zero or more, unless `portfolio` borrows. The account then borrows no more than
    `portfolio` does. No order violates a restriction of its mandate, such as ``do_not_buy``.

    Parameters
    ----------
    portfolio : Portfolio, or mapping or Series of asset to rate
        The target. Weights by asset must sum to at most 100%.
    account : Account
        The current positions, prices, cash and lot sizes.
    cost : rate or mapping of asset to rate, optional
        The fee as a fraction of the traded value, such as ``"10bp"``. The default is the cost in
        the portfolio's mandate, or 0 for weights by asset.
    accept_prices : sequence of str or bool, default False
        Assets whose prices are right, although far from the last close of the history that the
        portfolio's market was built from. True accepts all, as for a history of index levels.
    min_trade : float, default 0
        The minimum value of an order. It is waived to close a position, and where cash would
        otherwise end below zero.
    band : rate, default 0
        An asset whose weight is within this distance of its target is not traded, with the
        exceptions of `min_trade`.
    unmanaged : sequence of str or bool, default False
        Holdings outside the target's assets that are neither traded nor counted in the account's
        value. True selects all such holdings.

    Returns
    -------
    Trades
        The orders, the fees, and the cash and weights after trading.

    Raises
    ------
    InputError
        If a held asset is not in the target, a target asset has no price, a price is far from
        its last close, or the account cannot raise enough cash.

    Examples
    --------
    >>> account = Account({"A": 100}, {"A": 100, "B": 50})
    >>> plan_trades({"A": "60%", "B": "40%"}, account).shares.to_dict()
    {'A': -40.0, 'B': 80.0}
    """
    options = TradeOptions.from_keywords(cost, accept_prices, min_trade, band, unmanaged)
    target = Target.from_portfolio(portfolio, options)
    validate_unmanaged(options.unmanaged, target.universe)
    if isinstance(account, Account) and not isinstance(options.accept_prices, bool):
        account._core.universe.get_positions(list(options.accept_prices), "account.accept_prices")
    aligned_account = AccountAligner(target, options).align_account(account)
    [result] = plan_batch(target, [aligned_account], options)
    if isinstance(result, InputError):
        raise result
    return result


def plan_batch(
    target: Target,
    accounts: Sequence[AlignedAccount],
    options: TradeOptions,
    unit: TradeUnit = "shares",
) -> list[Trades | InputError]:
    """Return the trades of each of `accounts`, or the reason that it cannot be traded."""
    share_counts = np.array([account.share_counts for account in accounts]) + 0.0
    prices = make_read_only(np.array([account.prices for account in accounts]))
    initial_cash = np.array([account.cash for account in accounts])
    account_values = (share_counts * prices).sum(axis=1) + initial_cash
    reserve_weight, nonzero_prices = target.reserve_weight, np.where(prices > 0, prices, 1.0)
    min_cash = account_values * min(reserve_weight, 0)
    # An asset that cannot be bought requires no price.
    is_unpriced = (prices == 0) & np.where(
        target.weights > 0, target.can_buy, target.can_sell & (target.weights < 0)
    )
    problem = RoundingProblem(
        current_shares=share_counts,
        target_shares=target.weights * account_values[:, None] / nonzero_prices * (prices > 0),
        prices=nonzero_prices,
        lot_sizes=np.array([account.lot_sizes for account in accounts]),
        fee_rates=target.cost_rates,
        can_buy=target.can_buy,
        can_sell=target.can_sell,
        budgets=initial_cash - account_values * reserve_weight,
        max_budgets=initial_cash - min_cash,
        min_order_value=options.min_trade,
        band_values=options.band * account_values,
    )
    orders = make_read_only(round_orders(problem))

    fees = (np.abs(orders) * prices * target.cost_rates).sum(axis=1)
    cash = initial_cash - (orders * prices).sum(axis=1) - fees
    tolerances = _RELATIVE_CASH_TOLERANCE * account_values * max(1, np.abs(target.weights).sum())
    is_overdrawn, lacks_prices = cash < min_cash - tolerances, is_unpriced.any(axis=1)
    final_share_counts = make_read_only(share_counts + orders)
    final_values = np.where(is_overdrawn, 1.0, account_values - fees)
    final_weights = final_share_counts * prices / final_values[:, None]
    initial_weights = share_counts * prices / account_values[:, None]
    gaps = target.weights - initial_weights
    is_blocked = (np.abs(gaps) > _MIN_BLOCKED_WEIGHT) & ~np.where(
        gaps > 0, target.can_buy, target.can_sell
    )
    has_blocked_assets = is_blocked.any(axis=1)
    has_thresholds = bool(options.min_trade or options.band)

    def build_trades(row: int, account: AlignedAccount) -> Trades | InputError:
        if lacks_prices[row]:
            return _build_price_error(target.universe.index[is_unpriced[row]])
        if is_overdrawn[row]:
            return _build_cash_error(target, fees[row], min_cash[row] - cash[row])
        notes, breaches = list(account.notes), []
        if reserve_weight < 0:
            notes.append(f"The portfolio borrows, so cash ends at {cash[row]:,.2f}.")
        if has_blocked_assets[row]:
            names = format_list(target.universe.index[is_blocked[row]])
            notes.append(f"The mandate's restrictions prevent trading {names} to the target.")
        for constraint, breach in target.find_breaches(initial_weights[row], final_weights[row]):
            breaches.append((constraint.label, breach))
            has_omissions = has_thresholds or bool(has_blocked_assets[row])
            notes.append(format_breach_note(constraint, breach, has_omissions=has_omissions))
        core = TradesCore(
            universe=target.universe,
            orders=orders[row],
            final_share_counts=final_share_counts[row],
            prices=prices[row],
            target_weights=target.weights,
            fees=float(fees[row]),
            cash=float(cash[row] if reserve_weight < 0 else max(cash[row], 0.0)),
            unit=unit,
            breaches=tuple(breaches),
            notes=tuple(notes),
            quotes=account.quotes,
        )
        return Trades(core)

    return [build_trades(row, account) for row, account in enumerate(accounts)]


def _build_price_error(assets: Iterable[object]) -> InputError:
    return InputError(
        "every asset with a nonzero target weight requires a price, which is missing for "
        f"{format_list(assets)}. Add the current price, with 0 shares if the asset is not held.",
        "account.prices",
    )


def _build_cash_error(target: Target, fees: float, shortfall: float) -> InputError:
    if fees >= shortfall and target.can_sell.all():
        message = f"the fees of {fees:,.2f} exceed the cash that the account can raise. Check cost."
        return InputError(message, "cost")
    return InputError(
        f"the cash is {shortfall:,.2f} short after every sale that the restrictions and lot sizes "
        "allow. Add cash, or remove a restriction.",
        "account.cash",
    )
