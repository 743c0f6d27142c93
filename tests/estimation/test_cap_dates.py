"""Tables of caps that repeat a later date's values, which gives the benchmark hindsight."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import blacklitterman as bl
from tests import simulated

PRICES = simulated.simulate_prices(96, freq="ME")
CAPS = PRICES * [4, 3, 2, 1]
REPEATED_CAPS = 0 * CAPS + CAPS.iloc[-1]
BACKFILLED_CAPS = CAPS.iloc[60:].reindex(CAPS.index).bfill()
UNDATED_CAPS = {
    "backdated": REPEATED_CAPS.iloc[:1],
    "repeated": REPEATED_CAPS,
    "scaled by an index": REPEATED_CAPS.mul(PRICES.A, axis=0),
}


@pytest.mark.parametrize("caps", UNDATED_CAPS.values(), ids=UNDATED_CAPS)
def test_constant_weights_require_fixed_mix(caps):
    with pytest.raises(bl.InputError, match=r"undated caps.*fixed_mix=True"):
        bl.backtest(PRICES, caps)
    with pytest.raises(bl.InputError, match="undated caps"):
        bl.sweep(PRICES, caps, over={"tau": [0.05]})
    assert_frame_equal(
        bl.backtest(PRICES, caps, fixed_mix=True).weights,
        bl.backtest(PRICES, CAPS.iloc[-1], fixed_mix=True).weights,
    )


def test_repeated_caps_that_are_masked_before_listing_require_fixed_mix():
    caps = REPEATED_CAPS.copy()
    caps.iloc[:50, 0] = np.nan
    with pytest.raises(bl.InputError, match="undated caps"):
        bl.backtest(PRICES, caps)


def test_backfilled_caps_require_a_later_start():
    start = f"{CAPS.index[61]:%Y-%m-%d}"
    with pytest.raises(bl.InputError, match=f'backfilled.*start="{start}"'):
        bl.backtest(PRICES, BACKFILLED_CAPS)
    assert_frame_equal(
        bl.backtest(PRICES, BACKFILLED_CAPS, start=start).weights,
        bl.backtest(PRICES, CAPS, start=start).weights,
    )
    bl.backtest(PRICES, BACKFILLED_CAPS, fixed_mix=True)


def test_yearly_caps_membership_tables_and_policy_changes_are_accepted():
    membership = pd.DataFrame(1.0, CAPS.index, CAPS.columns)
    membership.iloc[:50, 0] = np.nan
    for caps in CAPS.iloc[::12].reindex(CAPS.index).ffill(), membership, CAPS.iloc[[0, 70]]:
        bl.backtest(PRICES, caps)


@pytest.mark.peer
@pytest.mark.parametrize("caps", [REPEATED_CAPS, BACKFILLED_CAPS], ids=["repeated", "backfilled"])
def test_skfolio_prior_rejects_caps_from_a_later_date(caps):
    from blacklitterman.interop.skfolio import BlackLittermanPrior

    returns = PRICES.pct_change().iloc[1:40]
    with pytest.raises(bl.InputError, match="copied from a later date"):
        BlackLittermanPrior(weights=caps).fit(returns)
    BlackLittermanPrior(weights=caps.iloc[0]).fit(returns)
