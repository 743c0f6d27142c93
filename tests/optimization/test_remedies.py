"""Every remedy that is offered makes the whole mandate feasible."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blacklitterman as bl
from tests.problems import build_random_case


def apply_remedies(options, remedies):
    """Return the keywords of `Mandate` with each remedy in place of the setting it names."""
    options = {**options, "limits": list(options.get("limits", ()))}
    for label, value in sorted(remedies.items(), key=lambda item: item[0] == "long_only"):
        if label == "long_only":
            options |= {"long_only": False, "min_weight": value}
        elif label in options["limits"]:
            options["limits"][options["limits"].index(label)] = value
        elif label.startswith("group_active."):
            options["group_active"] = options["group_active"] | {label.partition(".")[2]: value}
        else:
            options[label] = value
    return options


def assert_remedies_work(posterior, mandate_options, **options):
    """Return the mandate's error, after solving under each remedy; None if it is feasible."""
    try:
        bl.optimize(posterior, bl.Mandate(**mandate_options), **options)
    except bl.InfeasibleError as caught:
        error = caught
    except bl.InputError:
        return None
    else:
        return None
    assert error.remedies
    alternatives = [{label: value} for label, value in error.remedies.items()]
    for remedies in [dict(error.remedies)] if error.remedies_are_joint else alternatives:
        changed = dict(options)
        if "TargetRisk" in remedies:
            changed["objective"] = bl.TargetRisk(remedies.pop("TargetRisk"))
        mandate = bl.Mandate(**apply_remedies(mandate_options, remedies))
        try:
            bl.optimize(posterior, mandate, **changed)
        except bl.InputError as unsolved:
            # A feasible mandate may still have no highest Sharpe ratio.
            assert "beat cash" in unsolved.message or "unbounded" in unsolved.message  # noqa: PT017
    return error


@settings(max_examples=250)
@given(st.integers(0, 2**32))
def test_remedies_make_a_random_mandate_feasible(seed):
    case = build_random_case(seed, max_asset_count=25)
    assert_remedies_work(case.posterior, case.settings, **case.options)


def test_two_separate_conflicts_get_one_joint_remedy(market):
    options = {"max_weight": "30%", "limits": ["A >= 10%", "A <= 5%"]}
    error = assert_remedies_work(bl.blend(market), options)
    assert error.remedies_are_joint
    assert "These changes together" in error.message


def test_remedy_keeps_cash_fixed_under_max_sharpe(market):
    error = assert_remedies_work(bl.blend(market), {"max_weight": "30%"}, objective=bl.MaxSharpe())
    assert error.remedies["cash_bounds"] == pytest.approx((0.1, 0.1))


@pytest.mark.parametrize("tracking_error", ["2%", 0])
def test_real_sector_remedies(real_data, tracking_error):
    prices = bl.read_prices(real_data / "sector_etf_daily_prices.csv")
    market = bl.Market.from_prices(prices, bl.read_universe(real_data / "sector_etf_universe.csv"))
    options = {"max_weight": "30%", "tracking_error": tracking_error}
    if tracking_error:
        assert assert_remedies_work(
            bl.blend(market), options | {"limits": ["XLV + XLP + XLU >= 45%"]}
        )
    else:
        remedy = assert_remedies_work(bl.blend(market), options).remedies["tracking_error"]
        capped = bl.optimize(bl.blend(market), bl.Mandate(max_weight="30%"))
        assert capped.tracking_error <= remedy < 1.01 * capped.tracking_error
