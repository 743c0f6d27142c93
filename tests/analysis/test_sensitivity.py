"""The confidence dial, against the textbook functions and independent optimizations."""

import numpy as np
import pytest

import blacklitterman as bl

UNCONSTRAINED = bl.Mandate.unconstrained()
VIEWS = [bl.View("A returns 10%", name="boom"), bl.View("C beats B by 1%", stdev="2%")]


def test_zero_confidence_gives_the_benchmark_and_full_confidence_satisfies_the_views(
    market, covariance
):
    dial = bl.confidence_dial(bl.optimize(bl.blend(market, VIEWS), UNCONSTRAINED))
    assert (dial.index[0], dial.index[-1], dial.index.name) == (0, 1, "confidence")
    assert not dial.loc[0].any()
    implied = 2.5 * covariance @ (market.weights + dial.loc[1])
    assert [implied["A"], implied["C"] - implied["B"]] == pytest.approx([0.1, 0.01])


def test_the_dial_scales_the_textbook_omega(market, covariance):
    scales, Sigma, benchmark = (
        [20, 5, 1, 0.25, 0.05],
        covariance.to_numpy(),
        market.weights.to_numpy(),
    )
    portfolio = bl.optimize(bl.blend(market, VIEWS), UNCONSTRAINED)
    dial = bl.confidence_dial(portfolio, confidences=[1 / (1 + s) for s in scales])
    P, Q = np.array([[1.0, 0, 0], [0, -1, 1]]), np.array([0.1, 0.01])
    Pi, Omega = bl.implied_returns(2.5, Sigma, benchmark), bl.omega_proportional(P, 0.05, Sigma)
    means = [bl.black_litterman(Pi, Sigma, 0.05, P, Q, s * Omega)["mu_bl"] for s in scales]
    expected = [bl.mv_weights(mu, Sigma, 2.5) - benchmark for mu in means]
    np.testing.assert_allclose(dial, expected, atol=1e-12)


@pytest.mark.parametrize("objective", [None, bl.MaxSharpe(), bl.TargetRisk(0.13), bl.Robust(0.55)])
@pytest.mark.parametrize("text", ["A returns 12%", "C > B > A"])
def test_dial_uses_the_portfolio_mandate_and_objective(market, objective, text):
    def optimize_at_confidence(confidence):
        posterior = bl.blend(market, [bl.View(text, confidence=confidence), VIEWS[1]])
        mandate = bl.Mandate(max_weight="60%", cost="10bp", tracking_error="3%")
        holdings = {"A": 0.4, "B": 0.4, "C": 0.2}
        return bl.optimize(posterior, mandate, objective=objective, holdings=holdings)

    levels = ["90%", 0, 0.3, 1]
    dial = bl.confidence_dial(optimize_at_confidence(0), text, levels)
    np.testing.assert_allclose(
        dial, [optimize_at_confidence(level).tilts for level in levels], atol=1e-6
    )


def test_view_is_selected_by_name_text_index_or_object(market):
    portfolio = bl.optimize(bl.blend(market, VIEWS))
    first, *others = (
        bl.confidence_dial(portfolio, v) for v in ("boom", VIEWS[0].text, 0, VIEWS[0])
    )
    assert all(first.equals(other) for other in others)
    np.testing.assert_allclose(first.loc[0.5], portfolio.tilts, atol=1e-12)
    assert portfolio.posterior.views == tuple(VIEWS)


def test_dial_ends_at_99_percent_for_inconsistent_views(market):
    portfolio = bl.optimize(bl.blend(market, ["A returns 10%", "A returns 7%"]))
    dial = bl.confidence_dial(portfolio)
    assert dial.index[-1] == 0.99
    assert "'A returns 7%'" in dial.attrs["notes"][0]
    with pytest.raises(bl.InputError, match=r"at a confidence of 100%.*cannot all hold"):
        bl.confidence_dial(portfolio, confidences=[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view": "bom"}, "Did you mean 'boom'"),
        ({"view": 2}, "from 0 to 1"),
        ({"view": -1}, "an integer"),
        ({"confidences": [60]}, '"60%"'),
        ({"confidences": ["120%"]}, "from 0 to 100%"),
        ({"confidences": "50%"}, "must be a list"),
        ({"confidences": []}, "empty"),
    ],
)
def test_invalid_arguments_are_rejected(market, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.confidence_dial(bl.optimize(bl.blend(market, VIEWS)), **options)


def test_dial_requires_a_portfolio_with_views(market):
    with pytest.raises(bl.InputError, match="no views"):
        bl.confidence_dial(bl.optimize(bl.blend(market)))
    with pytest.raises(bl.InputError, match="Call optimize"):
        bl.confidence_dial(bl.blend(market, VIEWS))
