"""Conversion of a spec to the arguments of `backtest`."""

from dataclasses import replace
from typing import Any

from blacklitterman.config.account_batch_loader import requires_holdings
from blacklitterman.config.market_loader import MarketLoader
from blacklitterman.config.spec import Spec
from blacklitterman.errors import InputError
from blacklitterman.io.time_series import read_caps
from blacklitterman.model.benchmark import Weights
from blacklitterman.validation.label_matching import match_labels


def build_backtest_arguments(spec: Spec) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return ``(prices, caps, views)`` and the keywords. [backtest] overrides [market]."""
    loader, backtest = get_loader_with_benchmark(spec), spec.settings.backtest
    with spec._core.locate_errors():
        if loader.risk_source != "prices":
            message = f"a backtest requires prices by date, not {loader.risk_source}. Set prices."
            raise InputError(message, "market")
        options = loader.build_options()
        prices = (loader.read_table if backtest.caps else loader.read_matched_table)("prices")
        loader.reject_unused_columns()
    options["end"] = options.pop("as_of", None)
    options |= {
        "mandate": spec.mandate(),
        "objective": spec.objective(),
        "predictive": bool(spec.settings.optimize.predictive),
    }
    return (prices, load_caps(spec), spec.views()), options | backtest.to_keywords(
        "caps", "columns", "sweep"
    )


def load_caps(spec: Spec) -> Weights:
    """Return the caps by date from [backtest], or else the constant weights from [market]."""
    loader, market = spec._core.loader, spec.settings.market
    columns = spec.settings.backtest.columns
    if spec.settings.backtest.caps is None:
        with spec._core.locate_errors():
            if columns is not None:
                raise InputError("applies to the file of caps. Set caps.", "backtest.columns")
            return loader.benchmark.weights
    paths = loader.resolve_paths(spec.settings.backtest.caps)
    with spec._core.locate_errors():
        caps = read_caps(
            paths, columns=columns, date_order=market.date_order, decimal=market.decimal
        )
        return match_labels(caps, loader.read_table("prices").columns, "columns")


def get_loader_with_benchmark(spec: Spec) -> MarketLoader:
    """Return the spec's loader, with placeholder weights if only [backtest] has a benchmark."""
    loader = spec._core.loader
    if _has_only_backtest_benchmark(spec):
        return replace(loader, settings=loader.settings.model_copy(update={"weights": "equal"}))
    return loader


def is_backtest_only(spec: Spec) -> bool:
    """Return whether only a backtest supplies the benchmark or holdings that `spec` requires."""
    settings = spec.settings
    lacks_holdings = requires_holdings(settings.mandate) and settings.account is None
    has_backtest = bool(settings.backtest.to_keywords())
    return (has_backtest and lacks_holdings) or _has_only_backtest_benchmark(spec)


def _has_only_backtest_benchmark(spec: Spec) -> bool:
    market = spec.settings.market
    return bool(spec.settings.backtest.caps) and market.universe is None and market.weights is None
