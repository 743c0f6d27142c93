"""Conversion of a spec's mandate keys, which may refer to a file of volumes, to a `Mandate`."""

from typing import Any

from blacklitterman.config.market_loader import MarketLoader
from blacklitterman.io.matrices import read_column
from blacklitterman.io.parsing.column_aliases import TRADED_VALUE
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.validation.label_matching import match_labels


def build_mandate(keywords: dict[str, Any], loader: MarketLoader) -> Mandate:
    """Return the mandate with those keys."""
    impact = dict(keywords.get("impact", {}))
    if isinstance(path := impact.get("volumes"), str):
        volumes = loader.read_files(
            read_column,
            path,
            aliases=TRADED_VALUE,
            column_name="traded_value",
            columns=impact.pop("columns", None),
        )
        volumes = match_labels(volumes, loader.assets, "index")
        keywords = keywords | {"impact": impact | {"volumes": volumes}}
    return Mandate(**keywords)
