"""A resolved market, as the record that a run stores. User names are never keys of it."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from blacklitterman.estimation.currency_conversion import MarketCurrency
from blacklitterman.estimation.exchange_rates import ExchangeRates
from blacklitterman.estimation.last_closes import LastCloses
from blacklitterman.estimation.return_history import ReturnHistory
from blacklitterman.model.factor_covariance import FactorCovariance
from blacklitterman.model.groups import Classification, Groups
from blacklitterman.model.market import Market, MarketCore
from blacklitterman.model.scenarios import Scenarios, ScenarioSource
from blacklitterman.model.symbols import SymbolTable
from blacklitterman.numerics.covariance import Covariance, DenseCovariance, LowRankCovariance
from blacklitterman.runs.serialization import Record
from blacklitterman.validation.labels import LabelIndex

_SCALAR_KEYS = ("risk_aversion", "risk_free", "assumption_confidence", "tau", "observations")


def serialize_market(market: Market) -> Record:
    """Return JSON values and arrays. A factor model stays in factor form."""
    core, groups = market._core, market._core.symbols.groups
    closes = core.last_closes
    return {key: getattr(market, key) for key in _SCALAR_KEYS} | {
        "as_of": market.as_of,
        "notes": market.notes,
        "assets": core.universe.names,
        "excluded_assets": sorted(core.universe.excluded_names),
        "classifications": [(k, v.labels, v.codes) for k, v in groups.classifications.items()],
        "characteristics": list(groups.characteristics.items()),
        "covariance": _serialize_covariance(core.covariance),
        "factors": _serialize_factors(market.factors),
        "weights": core.weights,
        "equilibrium": core.equilibrium,
        "prior": core.prior if core.has_own_prior else None,
        "assumed": core.assumed,
        "historical_mean": core.historical_mean,
        "days_per_year": core.days_per_year,
        "max_view_lead_days": core.max_view_lead_days,
        "last_closes": closes and (closes.at_as_of, closes.at_table_end, bool(closes.is_rebased)),
        "currency": core.currency and _serialize_currency(core.currency),
        "scenarios": _serialize_scenario_source(core.scenario_source),
    }


def deserialize_market(record: Record) -> Market:
    """Return the market of `serialize_market`, without applying any default or data check."""
    names, excluded_names = record["assets"], frozenset(record["excluded_assets"])
    universe = LabelIndex(pd.Index(names), names, "the market", excluded_names)
    groups = Groups(
        {name: Classification(labels, codes) for name, labels, codes in record["classifications"]},
        dict(record["characteristics"]),
    )
    covariance, equilibrium = _deserialize_covariance(record["covariance"]), record["equilibrium"]
    core = MarketCore(
        symbols=SymbolTable(universe, groups, _deserialize_factors(record["factors"], names)),
        covariance=covariance,
        weights=record["weights"],
        equilibrium=equilibrium,
        prior=equilibrium if record["prior"] is None else record["prior"],
        assumed=record["assumed"],
        historical_mean=record["historical_mean"],
        days_per_year=record["days_per_year"],
        last_closes=record["last_closes"] and LastCloses(*record["last_closes"]),
        currency=record["currency"] and _deserialize_currency(record["currency"]),
        max_view_lead_days=record["max_view_lead_days"],
        scenario_source=_deserialize_scenario_source(record, covariance),
    )
    market = object.__new__(Market)
    vars(market).update(
        {key: record[key] for key in _SCALAR_KEYS},
        as_of=record["as_of"] and datetime.date.fromisoformat(record["as_of"]),
        notes=tuple(record["notes"]),
        _core=core,
    )
    return market


def _serialize_covariance(covariance: Covariance) -> Record:
    if isinstance(covariance, LowRankCovariance):
        return {
            "loadings": covariance.loadings,
            "specific": covariance.specific,
            "signs": covariance.signs,
        }
    return {"matrix": covariance.to_dense()}


def _deserialize_covariance(record: Record) -> Covariance:
    if "matrix" in record:
        return DenseCovariance(record["matrix"])
    return LowRankCovariance(record["loadings"], record["specific"], record["signs"])


def _serialize_factors(model: FactorCovariance | None) -> Record | None:
    if model is None:
        return None
    return {
        "names": model._core.factor_names.names,
        "exposures": model._core.exposures,
        "covariance": model._core.factor_covariance.matrix,
        "specific_variances": model._core.specific_variances,
    }


def _deserialize_factors(record: Record | None, assets: list[str]) -> FactorCovariance | None:
    if record is None:
        return None
    return FactorCovariance(
        pd.DataFrame(record["exposures"], assets, record["names"]),
        pd.DataFrame(record["covariance"], record["names"], record["names"]),
        pd.Series(record["specific_variances"], assets),
    )


def _serialize_currency(currency: MarketCurrency) -> Record:
    """Return only the rates of the market's date, which convert an account."""
    rates, days = currency.exchange_rates, np.array([currency.day])
    codes = [code for code in rates.chains if code != rates.base_currency]
    pairs = ((code, float(rates.compute_rates(code, days)[0])) for code in codes)
    return {
        "base": rates.base_currency,
        "day": int(currency.day),
        "rates": [pair for pair in pairs if np.isfinite(pair[1])],
        "price_currencies": list(currency.price_currencies.items()),
        "hedge_ratios": list(currency.hedge_ratios.items()),
    }


def _deserialize_currency(record: Record) -> MarketCurrency:
    rates = {code + record["base"]: rate for code, rate in record["rates"]}
    frame = pd.DataFrame(rates, pd.to_datetime([record["day"]], unit="D")) if rates else None
    exchange_rates = ExchangeRates.from_frame(frame, record["base"])
    return MarketCurrency(
        exchange_rates,
        float(record["day"]),
        dict(record["price_currencies"]),
        dict(record["hedge_ratios"]),
    )


def _serialize_scenario_source(source: ScenarioSource) -> Record:
    own, history = source.own_scenarios, source.history
    # The history is stored only if the decision rests on scenarios that were drawn from it.
    is_used = source.is_used and source.is_bootstrapped and own is None
    return {
        "count": source.count,
        "seed": source.seed,
        "history": (history.returns, history.periods_per_year) if history and is_used else None,
        "own": own and (own.returns, own.probabilities, own.period, own.cash_return),
    }


def _deserialize_scenario_source(market: Record, covariance: Covariance) -> ScenarioSource:
    record: dict[str, Any] = market["scenarios"]
    return ScenarioSource(
        covariance=covariance,
        risk_free=market["risk_free"] or 0.0,
        count=record["count"],
        seed=record["seed"],
        history=record["history"] and ReturnHistory(*record["history"]),
        own_scenarios=record["own"] and Scenarios(*record["own"]),
        reference_mean=market["equilibrium"],
    )
