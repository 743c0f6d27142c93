"""What a run stores so that it can be solved again: its market, views, holdings and orders."""

import datetime

import pandas as pd

from blacklitterman.model.inference import blend
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.views.base import ViewKind
from blacklitterman.model.views.kinds import AlphasView, PicksView
from blacklitterman.model.views.scores import ScoresView
from blacklitterman.model.views.view import View, replace_view
from blacklitterman.runs.loading import STATE_VERSION
from blacklitterman.runs.market_state import deserialize_market, serialize_market
from blacklitterman.runs.serialization import Record
from blacklitterman.trading.conversion import Quote
from blacklitterman.trading.trades import Trades, TradesCore
from blacklitterman.validation.labels import LabelIndex

_VIEW_KEYS = ("text", "confidence", "stdev", "probability", "name")
_VIEW_DATE_KEYS = ("start", "end")


def serialize_state(posterior: Posterior, trades: Trades | None) -> Record:
    """Return JSON values and arrays. The mandates and holdings are in each decision's record."""
    views = (*posterior.views, *posterior._core.inactive_views)
    return {
        "version": STATE_VERSION,
        "market": serialize_market(posterior.market),
        "views": [_serialize_view(view) for view in views],
        "trades": trades and _serialize_trades(trades._core),
    }


def deserialize_posterior(state: Record) -> Posterior:
    """Blend the stored views on the stored market."""
    return blend(deserialize_market(state["market"]), list(map(_deserialize_view, state["views"])))


def deserialize_trades(record: Record) -> Trades:
    """Return the orders as they were issued."""
    core = TradesCore(
        universe=LabelIndex(pd.Index(record["assets"]), record["assets"], "the market"),
        orders=record["orders"],
        final_share_counts=record["final_share_counts"],
        prices=record["prices"],
        target_weights=record["target_weights"],
        fees=record["fees"],
        cash=record["cash"],
        unit=record["unit"],
        breaches=tuple(map(tuple, record["breaches"])),
        notes=tuple(record["notes"]),
        quotes={name: Quote(currency, price) for name, currency, price in record["quotes"]},
    )
    return Trades(core)


def _serialize_trades(core: TradesCore) -> Record:
    return {
        "assets": core.universe.names,
        "orders": core.orders,
        "final_share_counts": core.final_share_counts,
        "prices": core.prices,
        "target_weights": core.target_weights,
        "fees": core.fees,
        "cash": core.cash,
        "unit": core.unit,
        "breaches": core.breaches,
        "notes": core.notes,
        "quotes": [(name, *quote) for name, quote in core.quotes.items()],
    }


def _serialize_view(view: View) -> Record:
    record = {key: getattr(view, key) for key in (*_VIEW_KEYS, *_VIEW_DATE_KEYS)}
    match view._kind:
        case PicksView() as kind:
            record |= {"picks": kind.picks, "target": kind.target}
        case AlphasView() as kind:
            record["alphas"] = kind.alphas
        case ScoresView() as kind:
            record["scores"] = (kind.names, kind.days, kind.values, kind.information_coefficient)
    return record


def _deserialize_view(record: Record) -> View:
    fields = {key: record[key] for key in _VIEW_KEYS}
    fields |= {k: record[k] and datetime.date.fromisoformat(record[k]) for k in _VIEW_DATE_KEYS}
    return replace_view(object.__new__(View), **fields, _kind=_deserialize_kind(record))


def _deserialize_kind(record: Record) -> ViewKind | None:
    """Return None for a view in words, which `blend` parses."""
    if "picks" in record:
        return PicksView(tuple(map(tuple, record["picks"])), record["target"])
    if "alphas" in record:
        return AlphasView(tuple(map(tuple, record["alphas"])))
    if "scores" in record:
        names, days, values, information_coefficient = record["scores"]
        return ScoresView(tuple(names), days, values, information_coefficient)
    return None
