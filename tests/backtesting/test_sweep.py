"""Parameter sweeps, and reproducibility across executors."""

import functools
import os
import signal

import pytest
from pandas.testing import assert_frame_equal

import blacklitterman as bl
from tests import simulated

PRICES = simulated.simulate_prices(900, 5)
PRICES.iloc[:400, 3] = float("nan")
VIEWS = ["A beats B by 4%", bl.View("C beats equilibrium by 2%", stdev="3%")]
GRID = {
    "confidence": ["20%", 0.8],
    "risk_aversion": [2, 4],
    "window": ["1y", "2y"],
    "max_active": [None, "3%"],
}
MANDATE = bl.Mandate(cost="10bp")


def estimate_covariance_and_kill_worker_once(marker_path, returns):
    if len(returns) and returns.index[-1].year == 2017 and not marker_path.exists():
        marker_path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return returns.cov()


def test_each_run_matches_backtest_from_common_start():
    table = bl.sweep(PRICES, "equal", VIEWS, over=GRID, mandate=MANDATE, premium="5%")
    assert len(table) == 16
    assert list(table.index.names) == list(GRID)
    for (confidence, risk_aversion, window, max_active), row in table.iterrows():
        expected = bl.backtest(
            PRICES,
            "equal",
            [bl.View(VIEWS[0], confidence=confidence), VIEWS[1]],
            mandate=bl.Mandate(
                cost="10bp", max_active=None if max_active == "None" else max_active
            ),
            risk_aversion=risk_aversion,
            window=window,
            start="2016-12-28",
        )
        assert row.drop("error").to_dict() == pytest.approx(
            expected.summary().loc["portfolio"].to_dict()
        )


def test_failed_run_has_row_with_error():
    over = {"max_weight": ["10%", "50%"], "window": [3, "1y"]}
    table = bl.sweep(PRICES, "equal", VIEWS, over=over, estimator="sample")
    assert table.error.ne("").tolist() == table["return"].isna().tolist() == [True] * 3 + [False]
    assert "max_weight" in table.error["10%", "1y"]
    assert "singular" in table.error["50%", 3]


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({}, "non-empty mapping"),
        ({"confidance": [0.5]}, "Did you mean 'confidence'"),
        ({"window": "3y"}, "list of values"),
        ({"confidence": [60]}, '"60%"'),
        ({"max_weight": [15]}, '"15%"'),
        ({"risk_aversion": [-1]}, "above zero"),
        ({"tau": range(1, 10**9)}, "exceed the limit"),
    ],
)
def test_invalid_grid_raises_before_any_run(over, message):
    with pytest.raises(bl.InputError, match=message):
        bl.sweep(PRICES, "equal", VIEWS, over=over, window="1y")


def test_parallel_sweep_matches_serial_after_worker_failure(executor, tmp_path):
    marker_path = tmp_path / "killed"
    options = {
        "over": GRID,
        "mandate": MANDATE,
        "estimator": functools.partial(estimate_covariance_and_kill_worker_once, marker_path),
    }
    parallel_result = bl.sweep(PRICES, "equal", VIEWS, executor=executor, **options)
    assert marker_path.exists()
    assert_frame_equal(
        parallel_result, bl.sweep(PRICES, "equal", VIEWS, **options), check_exact=True
    )


def test_parallel_backtest_matches_serial_after_worker_failure(executor, tmp_path):
    marker_path = tmp_path / "killed"
    options = {
        "window": "1y",
        "mandate": MANDATE,
        "estimator": functools.partial(estimate_covariance_and_kill_worker_once, marker_path),
    }
    parallel_result = bl.backtest(PRICES, "equal", VIEWS, executor=executor, **options)
    assert marker_path.exists()
    expected = bl.backtest(PRICES, "equal", VIEWS, **options)
    assert_frame_equal(parallel_result.weights, expected.weights, check_exact=True)


def test_estimator_option_applies_only_to_its_estimator():
    common_options = {"window": "1y", "start": "2017-12-01"}
    over = {"estimator": ["sample", "ewma"]}
    runs = bl.sweep(PRICES, "equal", VIEWS, over=over, half_life="3m", **common_options)
    expected = bl.backtest(
        PRICES, "equal", VIEWS, estimator="ewma", half_life="3m", **common_options
    )
    assert runs["error"].tolist() == ["", ""]
    assert runs.loc["ewma", "return"] == pytest.approx(
        expected.summary().loc["portfolio", "return"]
    )
