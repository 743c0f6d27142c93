"""The keys of every stored or printed record: ``--json``, ``run.json``, the workbook and the CSVs.

Each key is a literal, here or in the registry of mandate keywords or of objectives, so renaming a
class or an attribute cannot change a format. A key may be added; none may be removed or change its
meaning.
"""

# Annotations are not evaluated, so `bl run --json` imports neither sampling nor backtesting.
from __future__ import annotations

import datetime
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pandas as pd

from blacklitterman.errors import Error
from blacklitterman.model.posterior import Posterior
from blacklitterman.optimization.mandate import MANDATE_OPTIONS, limits_positions
from blacklitterman.optimization.market_impact import MarketImpact
from blacklitterman.optimization.objectives import get_objective_arguments
from blacklitterman.optimization.summary import compute_assumed_returns

if TYPE_CHECKING:
    from blacklitterman.analysis.explanation import Explanation
    from blacklitterman.backtesting.result import Backtest
    from blacklitterman.optimization.portfolio import Portfolio
    from blacklitterman.runs.run import Run
    from blacklitterman.runs.verification import Verification
    from blacklitterman.sampling.draws import Draws
    from blacklitterman.trading.trades import Trades

type Record = dict[str, Any]

# Column of the weights table -> key in JSON.
_ASSET_KEYS = {
    "weight": "weights",
    "benchmark": "benchmark",
    "tilt": "tilts",
    "holding": "holdings",
    "equilibrium": "equilibrium",
    "prior": "prior",
    "assumed_return": "assumed_returns",
    "excess_return": "excess_returns",
    "volatility": "volatilities",
    "posterior_volatility": "posterior_volatilities",
}
_RUN_TOTAL_KEYS = (
    "cash",
    "excess_return",
    "volatility",
    "tracking_error",
    "turnover",
    "risk_aversion",
    "premium",
)
_TRADE_COLUMNS = ["shares", "price", "value", "weight", "target"]
_LOCAL_TRADE_COLUMNS = ["currency", "local_price", "local_value"]
_VIEW_COLUMNS = ["stated", "equilibrium", "posterior", "surprise", "confidence", "stdev", "stance"]
_LIMIT_COLUMNS = ["setting", "value", "binds", "price", "where"]
_RISK_COLUMNS = ["tracking_error", "share"]
_CONSISTENCY_KEYS = ["statistic", "degrees", "p_value"]
_DRAW_COLUMNS = ["tilt", "mean", "sd", "lower", "median", "upper", "overweight", "underweight"]


def build_weights_frame(portfolio: Portfolio) -> pd.DataFrame:
    """Return asset × weight, benchmark weight, tilt, holding, annual returns and volatility."""
    market = portfolio.posterior.market
    columns = {
        "weight": portfolio.weights,
        "benchmark": portfolio.benchmark,
        "tilt": portfolio.tilts,
        "holding": portfolio.holdings,
        "equilibrium": market.equilibrium,
        "prior": market.prior if market._core.has_own_prior else None,
        "assumed_return": market.assumed_returns,
        "excess_return": portfolio.posterior.excess_returns,
        "volatility": market.volatilities,
        "posterior_volatility": _get_posterior_volatilities(portfolio.posterior),
    }
    present = {name: column for name, column in columns.items() if column is not None}
    return pd.DataFrame(present).rename_axis("asset")


def _get_posterior_volatilities(posterior: Posterior) -> pd.Series[float] | None:
    """Return the volatilities after the views on risk, or None if no view changes them."""
    if (risk_update := posterior._core.risk_update) is None:
        return None
    return posterior.market._core.universe.to_series(risk_update.covariance.diagonal**0.5, "")


def serialize_scenarios(portfolio: Portfolio) -> Record:
    """Return the scenarios' counts, seed and period, or nothing if the run uses none."""
    if not portfolio._core.problem.uses_scenarios:
        return {}
    scenarios = portfolio._core.problem.distribution.scenarios
    return {
        "scenario_count": len(scenarios.returns),
        "scenario_seed": scenarios.seed,
        "scenario_period": scenarios.period,
        "effective_scenario_count": scenarios.effective_count,
    }


def build_trades_frame(trades: Trades | None) -> pd.DataFrame:
    """Return asset × order. Without an account the frame has columns and no rows."""
    frame = pd.DataFrame(columns=_TRADE_COLUMNS) if trades is None else trades.to_frame()
    frame = frame.filter([*_TRADE_COLUMNS, *_LOCAL_TRADE_COLUMNS])
    return round_order_values(frame, trades._core.unit if trades else "shares").rename_axis("asset")


def round_order_values(frame: pd.DataFrame, unit: str) -> pd.DataFrame:
    """Return a table of orders without the floating-point residue of shares × price."""
    decimals = 10 if unit == "weight" else 6
    return frame.round({"value": decimals, "local_value": decimals})


def serialize_totals(portfolio: Portfolio) -> dict[str, float | None]:
    """Return the scalar figures of the portfolio and its market."""
    market = portfolio.posterior.market
    return {
        "excess_return": portfolio.excess_return,
        "active_return": portfolio.active_return,
        "volatility": portfolio.volatility,
        "tracking_error": portfolio.tracking_error,
        "turnover": portfolio.turnover,
        "cash": portfolio.cash,
        "gross": portfolio.gross,
        "premium": market.premium,
        "risk_free": market.risk_free,
        "risk_aversion": market.risk_aversion,
        "tau": market.tau,
        **_serialize_assumed_returns(portfolio),
        **(
            {"optimality_gap": portfolio.optimality_gap}
            if limits_positions(portfolio.mandate)
            else {}
        ),
    }


def _serialize_assumed_returns(portfolio: Portfolio) -> dict[str, float]:
    if (returns := compute_assumed_returns(portfolio)) is None:
        return {}
    return {"assumed_excess_return": returns[0], "assumed_active_return": returns[0] - returns[1]}


def serialize_cvar(portfolio: Portfolio) -> Record:
    """Return the CVaR with its level and period, or nothing if the run has no CVaR."""
    if not (core := portfolio._core).problem.has_cvar:
        return {}
    return {
        "cvar": portfolio.cvar,
        "benchmark_cvar": core.tail_risk.compute_cvar(core.benchmark),
        "cvar_level": portfolio.cvar_level,
        "cvar_period": portfolio.posterior.scenario_period,
    }


def serialize_settings(portfolio: Portfolio) -> Record:
    """Return ``resolved`` of ``run.json``: the effective settings, as annual decimals."""
    market, objective = portfolio.posterior.market, portfolio.objective
    optional_keys = ("assumption_confidence", "base_currency")
    return {
        "market": {
            "risk_aversion": market.risk_aversion,
            "risk_free": market.risk_free,
            "tau": market.tau,
            "observations": market.observations,
            "as_of": market.as_of,
            **{key: value for key in optional_keys if (value := getattr(market, key)) is not None},
        },
        "mandate": {key: getattr(portfolio.mandate, key) for key in MANDATE_OPTIONS},
        "objective": objective
        and {"name": objective._stored_name, **get_objective_arguments(objective)},
        "predictive": portfolio._core.problem.predictive,
    }


def serialize_results(explanation: Explanation, trades: Trades | None) -> Record:
    """Return ``results`` of ``run.json``."""
    portfolio = explanation.portfolio
    results: Record = (
        serialize_totals(portfolio) | serialize_cvar(portfolio) | _serialize_assets(portfolio)
    )
    results |= serialize_scenarios(portfolio)
    results["views"] = _serialize_rows(explanation.views.filter([*_VIEW_COLUMNS, "prior"]), "view")
    results["limits"] = _serialize_rows(explanation.limits[_LIMIT_COLUMNS], "limit")
    results["consistency"] = explanation.consistency[_CONSISTENCY_KEYS].to_dict()
    results["by_view"] = explanation.by_view.to_dict()
    if explanation._core.by_view.permutation_count:
        results["by_view_errors"] = explanation.by_view_errors.to_dict()
    results["risk_by_view"] = _serialize_rows(explanation.risk_by_view[_RISK_COLUMNS], "cause")
    results["reasons"] = explanation.reasons.to_dict()
    with suppress(Error):
        results["risk"] = _serialize_rows(explanation.risk[_RISK_COLUMNS], "cause")
    if trades is not None:
        results["trades"] = serialize_trades(trades)
    return results


def serialize_run(portfolio: Portfolio, trades: Trades | None, notes: Sequence[str]) -> Record:
    """Return the object that ``bl run --json`` prints."""
    totals, record = serialize_totals(portfolio), _serialize_assets(portfolio)
    record.pop("holdings", None)
    record |= {key: totals[key] for key in _RUN_TOTAL_KEYS} | serialize_cvar(portfolio)
    record |= _serialize_assumed_returns(portfolio) | serialize_scenarios(portfolio)
    if trades is not None:
        record["trades"] = serialize_trades(trades)
    return record | {"notes": collect_run_notes(portfolio, trades, notes)}


def serialize_mandate_runs(portfolios: Mapping[str, Portfolio], notes: Sequence[str]) -> Record:
    """Return the object that ``bl run --json`` prints for several mandates."""
    runs = {name: serialize_run(portfolio, None, notes) for name, portfolio in portfolios.items()}
    return {"mandates": runs}


def build_mandate_weights_frame(portfolios: Mapping[str, Portfolio]) -> pd.DataFrame:
    """Return (mandate, asset) × the columns of `build_weights_frame`."""
    frames = {name: build_weights_frame(portfolio) for name, portfolio in portfolios.items()}
    return pd.concat(frames, names=["mandate"])


def collect_run_notes(
    portfolio: Portfolio, trades: Trades | None, input_notes: Sequence[str]
) -> list[str]:
    """Return the notes on the portfolio, then on the input files, then on the trades."""
    return [*portfolio.notes, *input_notes, *(trades.notes if trades else ())]


def serialize_draws(draws: Draws, notes: Sequence[str]) -> Record:
    """Return the object that ``bl sample --json`` prints."""
    summary = draws.summary()
    record: Record = {
        "draws": len(draws),
        "seed": draws.seed,
        "engine": draws.engine,
        "varied": draws.varied,
        "band": summary.attrs["band"],
    }
    record |= {column: summary[column].to_dict() for column in _DRAW_COLUMNS}
    if (diagnostics := draws.diagnostics) is not None:
        record["diagnostics"] = {
            "r_hat": diagnostics.r_hat,
            "ess": diagnostics.ess,
            "divergences": diagnostics.divergences,
            "chains": diagnostics.chains,
            "draws": diagnostics.draws,
            "sampler": diagnostics.sampler,
        }
    return record | {"notes": [*draws.notes, *notes]}


def serialize_backtest(
    result: Backtest, sweep_runs: pd.DataFrame | None, notes: Sequence[str]
) -> Record:
    """Return the object that ``bl backtest --json`` prints."""
    sweep = None
    if sweep_runs is not None:
        setting_keys = [f"setting.{name}" for name in sweep_runs.index.names]
        sweep = sweep_runs.reset_index(names=setting_keys).to_dict("records")
    return {
        "summary": result.summary().to_dict("index"),
        "views": result.views.join(result.contribution_errors).to_dict("index"),
        "sweep": sweep,
        "notes": [*result.notes, *notes],
    }


def serialize_stored_run(run: Run) -> Record:
    """Return the object that ``bl show --json`` prints."""
    decisions = {
        name: {key: decision[key] for key in ("resolved", "results", "notes")}
        for name, decision in run._core.decisions.items()
    }
    record = {"mandates": decisions} if len(decisions) > 1 else next(iter(decisions.values()))
    return {"created": run.created, "versions": run.versions, **record}


def serialize_verification(result: Verification) -> Record:
    """Return the object that ``bl verify --json`` prints."""
    return {
        "is_intact": result.is_intact,
        "is_reproduced": result.is_reproduced,
        "inputs": result.inputs,
        "outputs": result.outputs,
        "notes": result.notes,
    }


def encode_json(record: Record, indent: int = 2) -> str:
    """Return strict JSON, with null for NaN and infinity and ISO 8601 text for dates."""
    return json.dumps(_to_json_types(record), indent=indent, allow_nan=False)


def _serialize_assets(portfolio: Portfolio) -> Record:
    columns = build_weights_frame(portfolio).items()
    return {_ASSET_KEYS[str(name)]: column.to_dict() for name, column in columns}


def serialize_trades(trades: Trades) -> Record:
    orders: Any = (
        build_trades_frame(trades).filter(["shares", "value", *_LOCAL_TRADE_COLUMNS]).to_dict()
    )
    return {**orders, "fees": trades.fees, "cash": trades.cash}


def _serialize_rows(frame: pd.DataFrame, index_key: str) -> list[Any]:
    return frame.reset_index(names=index_key).to_dict("records")


def _to_json_types(value: Any) -> Any:
    match value:
        case Mapping():
            return {str(key): _to_json_types(item) for key, item in value.items()}
        case MarketImpact():
            return _to_json_types(vars(value))
        case list() | tuple():
            return [_to_json_types(item) for item in value]
        case float():
            return float(value) if math.isfinite(value) else None
        case datetime.date():
            return value.isoformat()
    return value
