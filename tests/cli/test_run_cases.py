"""End-to-end tests of ``bl run`` on inputs that commonly produce silently wrong results."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.cli.commands import (
    MARKET,
    UNCONSTRAINED,
    capture_run_error,
    format_views,
    is_close,
    run_cli,
    run_json,
    write_spec,
)

BASE_VIEW = format_views("A returns 10%")
PRIOR_RETURNS, POSTERIOR_RETURNS = (0.06, 0.033375, 0.00975), (0.08, 0.039375, 0.01075)
PRICES_MARKET = 'prices = "history.csv"\nuniverse = "universe.csv"\nrisk_free = 0\n'
RETURNS_MARKET = PRICES_MARKET.replace("prices", "returns")


def simulate_returns(day_count=500, assets="ABC", drift=0.0):
    noise = np.random.default_rng(1).normal(0, 0.01, (day_count, len(assets)))
    dates = pd.bdate_range("2018-01-01", periods=day_count, name="Date")
    return pd.DataFrame(noise - noise.mean(axis=0) + drift, dates, list(assets))


def compound_returns(returns):
    return 100 * (1 + returns).cumprod()


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"universe": "asset,cap\nC,200\nA,500\nB,300"},
        {"universe": "asset,weight\nB,30\nA,50\nC,20"},
        {"covariance": ",C,A,B\nB,.003,.012,.0225\nC,.01,.002,.003\nA,.002,.04,.012"},
        {"covariance": ",a,b,c\na,.04\nb,.012,.0225\nc,.002,.003,.01"},
    ],
)
def test_results_are_invariant_to_order_scale_and_case(tmp_path, files):
    results = run_json(write_spec(tmp_path, BASE_VIEW, UNCONSTRAINED, **files))
    assert is_close(results["equilibrium"], PRIOR_RETURNS, 1e-12)
    assert is_close(results["excess_returns"], POSTERIOR_RETURNS, 1e-12)
    assert is_close(results["weights"], (0.7, 0.3, 0.2), 1e-12)
    assert is_close(results["benchmark"], (0.5, 0.3, 0.2), 1e-12)
    assert is_close(results["volatilities"], (0.2, 0.15, 0.1), 1e-12)


@pytest.mark.parametrize("row", ["B,", "B,NaN", "B,-3", "B,3\nB,3", ""])
def test_invalid_cap_error_names_asset(tmp_path, row):
    assert re.search(
        r"\bB\b", capture_run_error(write_spec(tmp_path, universe=f"asset,cap\nA,5\n{row}\nC,2"))
    )


def test_total_return_view_subtracts_risk_free_rate(tmp_path):
    market = MARKET.replace("= 0", '= "3%"')
    results = run_json(write_spec(tmp_path, BASE_VIEW, UNCONSTRAINED, market=market))
    assert is_close(results["excess_returns"], np.array([0.095, 0.064875, 0.04]) - 0.03)
    assert is_close(results["weights"], (0.55, 0.3, 0.2))
    results = run_json(write_spec(tmp_path, market=market))
    assert is_close(results["excess_returns"], PRIOR_RETURNS, 1e-12)
    assert is_close(results["weights"], (0.5, 0.3, 0.2), 1e-12)


@pytest.mark.parametrize(
    ("confidence", "mean"),
    [("1", 0.1), ("1.0", 0.1), ('"100%"', 0.1), ("0.75", 0.09), ('"75%"', 0.09), ("0", 0.06)],
)
def test_confidence_interpolates_between_prior_and_view(tmp_path, confidence, mean):
    path = write_spec(tmp_path, format_views("A returns 10%", extra=f"confidence = {confidence}"))
    assert run_json(path)["excess_returns"]["A"] == pytest.approx(mean)


def test_contradictory_certain_views_are_listed_in_error(tmp_path):
    texts = ["A beats B by 2%", "B beats C by 2%", "A beats C by 1%"]
    message = capture_run_error(write_spec(tmp_path, format_views(*texts, extra="confidence = 1")))
    assert all(text in message for text in texts)
    path = write_spec(tmp_path, format_views(*texts[:2], "A beats C by 4%", extra="confidence = 1"))
    means = run_json(path)["excess_returns"]
    assert means["A"] - means["C"] == pytest.approx(0.04)


@pytest.mark.parametrize(
    ("tables", "weights"),
    [
        ((format_views("A returns -20%"), UNCONSTRAINED), (-0.8, 0.3, 0.2)),
        ((format_views("A returns -10%"),), (0, 0.318868, 0.681132)),
        (
            (BASE_VIEW, UNCONSTRAINED, "[optimize]\npredictive = true"),
            (0.685250, 0.285714, 0.190476),
        ),
        ((format_views("A beats C by 2%"), UNCONSTRAINED), (0.368478, 0.3, 0.331522)),
        ((BASE_VIEW, '[mandate]\nlimits = ["A <= 2 * B"]'), (0.645242, 0.322621, 0.032136)),
    ],
)
def test_weights_are_never_rescaled(tmp_path, tables, weights):
    results = run_json(write_spec(tmp_path, *tables))
    assert is_close(results["weights"], weights)
    assert results["cash"] == pytest.approx(1 - sum(weights), abs=2e-6)


def test_view_below_equilibrium_is_reported_as_bearish(tmp_path):
    text = run_cli("run", write_spec(tmp_path, format_views("A beats C by 2%"), UNCONSTRAINED)).text
    assert re.search(r"bearish on A, as equilibrium .*implies 5\.0%", text)
    path = write_spec(tmp_path, format_views("A returns 20%", "B returns 4%"))
    assert run_json(path)["excess_returns"]["B"] == pytest.approx(0.047487, abs=1e-6)


def test_infeasible_mandate_exits_with_code_3_and_remedy_is_feasible(tmp_path):
    message = capture_run_error(write_spec(tmp_path, '[mandate]\nmax_weight = "30%"'), exit_code=3)
    assert "90%" in message
    assert "33.4%" in message
    assert run_json(write_spec(tmp_path, '[mandate]\nmax_weight = "33.4%"'))


@pytest.mark.parametrize(
    ("table", "suggestion"),
    [
        (format_views("Tec beats Energy by 2%"), "'Tech'"),
        (format_views("AA returns 8%"), "'A'"),
        ('[mandate]\nlimits = ["Enrgy <= 10%"]', "'Energy'"),
        ('[mandate]\nmax_wieght = "50%"', "'max_weight'"),
        ('[mandat]\nmax_weight = "50%"', "'mandate'"),
        (format_views("A returns 8%", extra="confidance = 0.6"), "'confidence'"),
        ("[mandate]\nmax_weight = 15", '"15%"'),
        (format_views("A returns 8%", extra="confidence = 60"), '"60%"'),
        (format_views("A returns 8.5"), "8.5%"),
    ],
)
def test_typo_error_suggests_correction(tmp_path, table, suggestion):
    message = capture_run_error(write_spec(tmp_path, table))
    assert suggestion in message
    assert message.startswith("Error: spec.toml, ")


@pytest.mark.parametrize(
    ("market", "history", "cause"),
    [
        (RETURNS_MARKET, compound_returns(simulate_returns()), "like prices"),
        (PRICES_MARKET, simulate_returns(), "like returns"),
        (RETURNS_MARKET, 100 * simulate_returns(), "percent"),
    ],
    ids=["prices as returns", "returns as prices", "percent as decimals"],
)
def test_wrong_history_type_is_detected(tmp_path, market, history, cause):
    assert cause in capture_run_error(write_spec(tmp_path, market=market, history=history))


def test_negative_price_error_names_asset_and_date(tmp_path):
    prices = compound_returns(simulate_returns(4)).assign(B=[100, 101, -5, 102])
    assert re.search(
        "B: .*2018-01-03",
        capture_run_error(write_spec(tmp_path, market=PRICES_MARKET, history=prices)),
    )


def test_short_history_preserves_risk_estimates_of_all_assets(tmp_path):
    returns = simulate_returns(2000)
    returns["C"] = 0.9 * returns["A"] + 0.19**0.5 * returns["C"]
    full_prices = compound_returns(returns)
    expected = run_json(write_spec(tmp_path, market=PRICES_MARKET, history=full_prices))
    truncated_prices = full_prices.assign(C=full_prices["C"].iloc[1500:])
    results = run_json(write_spec(tmp_path, market=PRICES_MARKET, history=truncated_prices))
    # A volatility from 500 days has a 3% standard error. The correlated asset A removes most of it.
    for key in ("volatilities", "equilibrium"):
        assert results[key] == pytest.approx(expected[key], rel=0.05)
    assert results["volatilities"]["A"] == pytest.approx(expected["volatilities"]["A"], rel=1e-3)
    assert any(re.search(r"\bC\b", note) for note in results["notes"])


def test_more_assets_than_observations_fails_only_with_sample_estimator(tmp_path):
    market = 'returns = "history.csv"\nweights = "equal"\n'
    history = simulate_returns(12, [f"S{i}" for i in range(20)])
    weights = run_json(write_spec(tmp_path, market=market, history=history))["weights"]
    assert list(weights.values()) == pytest.approx([0.05] * 20)
    assert "singular" in capture_run_error(
        write_spec(tmp_path, market=market + 'estimator = "sample"')
    )


def test_negative_historical_risk_aversion_is_rejected(tmp_path):
    market = PRICES_MARKET + 'risk_aversion = "historical"'
    assert "negative" in capture_run_error(
        write_spec(tmp_path, market=market, history=compound_returns(simulate_returns(drift=-1e-3)))
    )


def find_suggested_lines(message):
    return re.findall(r"^(?:exclude|accept_jumps) ?=.*", message, re.MULTILINE)


def test_each_suggested_setting_resolves_price_jump_error(tmp_path):
    prices = compound_returns(simulate_returns())
    prices.iloc[300:, 1] /= 2
    message = capture_run_error(write_spec(tmp_path, market=PRICES_MARKET, history=prices))
    assert re.search(f"B: .*{prices.index[300]:%Y-%m-%d}", message)
    exclude_line, accept_line = find_suggested_lines(message)
    assert list(run_json(write_spec(tmp_path, market=PRICES_MARKET + exclude_line))["weights"]) == [
        "A",
        "C",
    ]
    for line in (accept_line, "accept_jumps = true", "history_from = { B = 2019-03-01 }"):
        assert is_close(
            run_json(write_spec(tmp_path, market=PRICES_MARKET + line))["weights"], (0.5, 0.3, 0.2)
        )


def test_stale_asset_is_rejected_or_excluded_from_equal_weights(tmp_path):
    prices = compound_returns(simulate_returns())
    prices.iloc[400:, 1] = np.nan
    assert "B: stopped" in capture_run_error(
        write_spec(tmp_path, market=PRICES_MARKET, history=prices)
    )
    results = run_json(write_spec(tmp_path, market='prices = "history.csv"\nweights = "equal"'))
    assert results["weights"] == pytest.approx({"A": 0.5, "C": 0.5})
    assert any(re.search(r"\bB\b", note) for note in results["notes"])


def test_trades_never_overdraw_the_cash(tmp_path):
    holdings = "asset,shares,price\nA,80,100\nB,20,50\nC,50,20"
    path = write_spec(
        tmp_path, '[account]\nholdings = "holdings.csv"\ncost = "10bp"', holdings=holdings
    )
    trades = run_json(path)["trades"]
    assert is_close(trades["shares"], (-30, 40, 49), 0)
    assert (trades["fees"], trades["cash"]) == pytest.approx((5.98, 14.02))
    assert re.search(r"A sell 30 100\.00 .* 14\.02", run_cli("run", path).text)


def test_trades_open_short_position(tmp_path):
    mandate = '[mandate]\nlong_only = false\nlimits = ["A = 80%", "B = 50%"]'
    account = '[account]\nholdings = "holdings.csv"\ncash = 10000'
    path = write_spec(
        tmp_path, mandate, account, holdings="asset,shares,price\nA,0,100\nB,0,50\nC,0,20"
    )
    assert is_close(run_json(path)["trades"]["shares"], (80, 100, -150), 0)


def test_tickers_that_resemble_literals_stay_strings(tmp_path):
    names = ["NA", "NAN", "ON", "TRUE", "0700", "BRK-B"]
    path = write_spec(
        tmp_path,
        format_views("NA beats 0700 by 2%", "TRUE returns 5%", "BRK-B beats (ON, NAN) by 1%"),
        '[account]\nholdings = "holdings.csv"',
        market=PRICES_MARKET,
        history=compound_returns(simulate_returns(assets=names)),
        universe="asset,cap\n" + "".join(f"{name},1\n" for name in names),
        holdings="asset,shares,price\n" + "".join(f"{name},100,10\n" for name in names),
    )
    results = run_json(path)
    assert list(results["weights"]) == list(results["trades"]["shares"]) == names
    assert set(names) <= set(run_cli("run", path).text.split())


@pytest.mark.parametrize("alphas", ['{ A = "2%", B = 0, C = -0.01 }', '"alphas.csv"'])
def test_alphas_are_relative_to_equilibrium(tmp_path, alphas):
    path = write_spec(
        tmp_path, f"[[views]]\nalphas = {alphas}", alphas="asset,alpha\nA,2%\nB,0\nC,-1%"
    )
    assert is_close(run_json(path)["excess_returns"], (0.069258, 0.034204, 0.004963))


def test_indefinite_correlations_error_suggests_repair(tmp_path):
    market = """
        correlations = "correlations.csv"
        volatilities = { A = "20%", B = "15%", C = "10%" }
        weights = { A = 50, B = 30, C = 20 }
    """
    message = capture_run_error(
        write_spec(tmp_path, market=market, correlations=",A,B,C\nA,1\nB,.9,1\nC,.9,.2,1")
    )
    assert "not positive semidefinite" in message
    assert "set repair = true" in message
    assert "repaired" in run_cli("run", write_spec(tmp_path, "repair = true", market=market)).text


@pytest.mark.parametrize(
    "covariance", [",A,B,C\nA,.04\nB,.04,.04\nC,.01,.01,.02", ",A,B,C\nA,.04\nB,.01,.02\nC,0,0,0"]
)
def test_duplicate_and_riskless_assets_keep_benchmark_weights(tmp_path, covariance):
    path = write_spec(tmp_path, covariance=covariance, universe="asset,weight\nA,20\nB,25\nC,55")
    assert is_close(run_json(path)["weights"], (0.2, 0.25, 0.55), 1e-9)


@pytest.mark.parametrize(
    ("prices", "benchmark", "min_asset_count"),
    [
        ("us1500_prices.csv.gz", 'universe = "{}/us1500_universe.csv"', 1450),
        ("sp500_with_gaps_prices.csv.gz", 'weights = "equal"', 450),
    ],
)
def test_large_real_files_need_at_most_one_suggested_setting(
    tmp_path, real_data, prices, benchmark, min_asset_count
):
    market = (
        f'prices = "{real_data.as_posix()}/{prices}"\n{benchmark.format(real_data.as_posix())}\n'
    )
    view = format_views("AAPL beats MSFT by 3%")
    first_run = run_cli("run", write_spec(tmp_path, view, market=market))
    suggested_line = find_suggested_lines(first_run.stderr)[0] if first_run.exit_code else ""
    weights = run_json(write_spec(tmp_path, view, market=market + suggested_line))["weights"]
    assert len(weights) >= min_asset_count
    assert sum(weights.values()) == pytest.approx(1)
    assert min(weights.values()) >= 0
