"""The bundled example: ten sector ETFs and two views."""

import tomllib
from importlib import resources

import pandas as pd

from blacklitterman.model.inference import blend
from blacklitterman.model.market import Market
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.textbook import mv_weights, risk_aversion
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.optimizer import optimize

VIEWS = ("XLK beats XLP by 0.6% per week", "XLE returns 0.2% per week")
MANDATE = Mandate(max_active="5%", tracking_error="2%")


def load_moments() -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """Return the table of sector, weight and mean by asset, the covariance and the week count.

    The moments are of weekly log-returns in percent.
    """
    source = resources.files(__package__).joinpath("sector_etfs.toml")
    example = tomllib.loads(source.read_text(encoding="utf-8"))
    assets = pd.DataFrame.from_dict(example["assets"], orient="index")
    rows = [dict(zip(assets.index, row, strict=False)) for row in assets.pop("covariance")]
    lower_triangle = pd.DataFrame(rows, assets.index)
    return assets, lower_triangle.fillna(lower_triangle.T), example["observations"]


def build_posterior() -> Posterior:
    """Return `VIEWS` blended with the market, at the risk aversion that its history implies."""
    assets, covariance, week_count = load_moments()
    weights = assets["weight"] / assets["weight"].sum()
    variance = weights @ covariance @ weights * (week_count - 1) / week_count
    market = Market(
        covariance,
        weights,
        risk_aversion=risk_aversion(weights @ assets["mean"] / 100, variance / 100**2),
        risk_free=0,
        tau=0.05 * 52,  # 0.05 on the weekly covariance
        groups=assets["sector"],
        observations=week_count,
        mean=assets["mean"],
        unit="percent",
        period="week",
    )
    return blend(market, VIEWS)


def build_comparison(posterior: Posterior) -> pd.DataFrame:
    """Return the weights of five portfolios, from the benchmark to one within `MANDATE`."""
    market = posterior.market
    means, covariance = market.historical_returns, market.covariance
    assert means is not None
    assert isinstance(covariance, pd.DataFrame)
    return pd.DataFrame(
        {
            "Benchmark": market.weights,
            "Mean-variance": mv_weights(means, covariance, market.risk_aversion),
            "Black-Litterman": optimize(posterior, Mandate.unconstrained()).weights,
            "Long-only B-L": optimize(posterior).weights,
            "With limits": optimize(posterior, MANDATE).weights,
        }
    )
