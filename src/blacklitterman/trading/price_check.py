"""The comparison of an account's prices with the last closes of the market's history."""

import math
from collections.abc import Iterable

import numpy as np

from blacklitterman.errors import InputError, Message, Setting
from blacklitterman.formatting.phrases import format_count, format_list
from blacklitterman.model.market import MarketCore
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.trading.account import AccountCore
from blacklitterman.trading.options import parse_asset_selection

type AcceptedPrices = Iterable[object] | bool

# A log move up to this size is never suspect.
_MIN_SUSPECT_MOVE = math.log(1.25)
# A larger move is suspect beyond this many standard deviations over the elapsed days.
_MAX_STANDARD_DEVIATIONS = 5
# The elapsed time is inferred up to one month of trading days.
_MAX_ELAPSED_DAYS = 21
# The median of |x| for a standard normal x.
_NORMAL_MEDIAN_DEVIATION = 0.6745
# A crash exceeds any multiple of the earlier volatility, but correlated assets share it. A move is
# market-wide up to this multiple of their median move, both in standard deviations.
_MAX_PEER_MOVE_RATIO = 4
_MIN_PEER_CORRELATION = 0.2
# No fund in March 2020 fell by more than this in a month. Errors of unit are larger.
_MAX_MARKET_WIDE_MOVE = math.log(2.6)
# Moves whose deviation is below this fraction of their mean are one factor, such as an FX rate.
_MIN_CRASH_DISPERSION = 0.07
# A close that is rounded to the cent differs by less than this log move.
_ROUNDED_PRICE_TOLERANCE = 5e-4
# Prices closer than this log move can change rank by chance, and swapping them changes little.
_MIN_PERMUTED_MOVE = 0.05
# If a rebased history matches less than this fraction of the prices, it holds index levels.
_MIN_MATCHING_FRACTION = 0.25
# If most prices are suspect, the history is the likely cause, and a longer list adds nothing.
_MAX_LISTED_PRICE_COUNT = 30


def validate_account_prices(
    account: AccountCore, market: MarketCore | None, accept_prices: AcceptedPrices
) -> list[str]:
    """Raise InputError if a price is suspect and not accepted. Return notes on unchecked prices."""
    accepted_names = _parse_accepted_names(accept_prices, account)
    if market is None or market.last_closes is None or account.is_by_value:
        return []
    names, history = market.universe.names, market.last_closes
    indexer = [account.universe.positions.get(name, -1) for name in names]
    prices = np.append(account.prices, np.nan)[indexer]
    # The account may be priced at `as_of`, or at the end of a table that continues after it.
    closes, is_suspect = min(
        (
            (closes, find_suspect_prices(prices, closes, market))
            for closes in (history.at_table_end, history.at_as_of)
        ),
        key=lambda candidate: int(candidate[1].sum()),
    )
    suspect_indices = [i for i in np.flatnonzero(is_suspect) if names[i] not in accepted_names]
    if not suspect_indices:
        return []
    compared_count = np.count_nonzero(~np.isnan(prices / closes))
    matching_fraction = float(1 - is_suspect.sum() / compared_count)
    if history.is_rebased and matching_fraction < _MIN_MATCHING_FRACTION:
        return ["The account's prices were not checked, because the history holds index levels."]
    descriptions = {
        names[i]: f"{names[i]} ({prices[i]:,.6g} against {closes[i]:,.6g})" for i in suspect_indices
    }
    raise _build_price_error(descriptions, accepted_names, matching_fraction < 1 / 2)


def find_suspect_prices(prices: FloatArray, closes: FloatArray, market: MarketCore) -> BoolArray:
    """Return which prices are implausible, in the market's order. NaN is never suspect."""
    moves = np.log(prices / closes)
    return _find_large_moves(moves, market) | _find_permuted_prices(prices, closes, moves)


def _find_permuted_prices(prices: FloatArray, closes: FloatArray, moves: FloatArray) -> BoolArray:
    """Return which prices are in another asset's row, if the prices are the closes reordered."""
    is_compared = ~np.isnan(moves)
    differences = np.log(np.sort(prices[is_compared]) / np.sort(closes[is_compared]))
    is_permutation = bool((np.abs(differences) < _ROUNDED_PRICE_TOLERANCE).all())
    return (np.abs(moves) > _MIN_PERMUTED_MOVE) & is_permutation


def _find_large_moves(moves: FloatArray, market: MarketCore) -> BoolArray:
    """Return which log moves are too large for the elapsed time, and are not market-wide."""
    sizes = np.abs(moves)
    is_suspect = sizes > _MIN_SUSPECT_MOVE
    if not is_suspect.any():
        return is_suspect
    daily_volatilities = np.sqrt(market.covariance.diagonal / market.days_per_year)
    scores = moves / np.where(daily_volatilities > 0, daily_volatilities, np.nan)
    # Only small moves give the elapsed time, so that wrong prices cannot excuse each other.
    reference_scores = np.abs(scores[~is_suspect & ~np.isnan(scores)])
    elapsed_days: float = _MAX_ELAPSED_DAYS
    if len(reference_scores):
        scale = float(np.median(reference_scores)) / _NORMAL_MEDIAN_DEVIATION
        # Add about one standard error, because a few correlated assets give a noisy estimate.
        scale *= 1 + 1 / math.sqrt(len(reference_scores))
        elapsed_days = min(max(scale**2, 1), _MAX_ELAPSED_DAYS)
    is_suspect &= sizes > _MAX_STANDARD_DEVIATIONS * daily_volatilities * math.sqrt(elapsed_days)
    if np.nanstd(moves) < _MIN_CRASH_DISPERSION * abs(np.nanmean(moves)):
        return is_suspect
    risky_indices = np.flatnonzero(~np.isnan(scores))
    for index in np.flatnonzero(is_suspect & (sizes <= _MAX_MARKET_WIDE_MOVE) & ~np.isnan(scores)):
        is_suspect[index] = not _is_market_wide(int(index), scores, risky_indices, market)
    return is_suspect


def _is_market_wide(
    index: int, scores: FloatArray, risky_indices: IntArray, market: MarketCore
) -> bool:
    """Return whether the assets that are correlated with asset `index` moved with it."""
    unit_vector = np.zeros(len(scores))
    unit_vector[index] = 1
    variances, other_indices = market.covariance.diagonal, risky_indices[risky_indices != index]
    correlations = market.covariance.matvec(unit_vector)[other_indices] / np.sqrt(
        variances[other_indices] * variances[index]
    )
    peer_ratios = np.sort(
        scores[other_indices[correlations > _MIN_PEER_CORRELATION]] / scores[index]
    )
    # The lower median requires a strict majority of the peers. One peer may itself be wrong.
    return len(peer_ratios) > 1 and bool(
        peer_ratios[(len(peer_ratios) - 1) // 2] * _MAX_PEER_MOVE_RATIO >= 1
    )


def _parse_accepted_names(accept_prices: AcceptedPrices, account: AccountCore) -> dict[str, None]:
    selection = parse_asset_selection(accept_prices, "accept_prices")
    if isinstance(selection, bool):
        return dict.fromkeys(account.universe.names if selection else ())
    names = list(selection)
    account.universe.get_positions(names, "account.accept_prices")
    return dict.fromkeys(names)


def _build_price_error(
    descriptions: dict[str, str], accepted_names: Iterable[str], is_majority: bool
) -> InputError:
    count = len(descriptions)
    is_truncated = is_majority and count > _MAX_LISTED_PRICE_COUNT
    listing = format_list(descriptions.values(), _MAX_LISTED_PRICE_COUNT if is_truncated else count)
    setting = Setting("accept_prices", is_truncated or [*accepted_names, *descriptions])
    message = Message(
        t"the account has {format_count(count, 'price')} far from the last close of the history: "
        t"{listing}. Correct the prices, or update the history. If they are "
        t"right, set {setting}."
    )
    if is_majority and not is_truncated:
        setting = Setting("accept_prices", True)
        message = Message(message, t" If the history holds index levels, set {setting}.")
    return InputError(message, "account.prices")
