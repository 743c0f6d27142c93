"""Loading of a spec's [[views]] tables."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from blacklitterman.config.market_loader import MarketLoader, select_exclusive_key
from blacklitterman.config.schema import ViewSettings
from blacklitterman.errors import InputError, Location
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.matrices import read_column
from blacklitterman.io.parsing.grid import normalize_text
from blacklitterman.io.time_series import read_scores
from blacklitterman.io.views import read_views
from blacklitterman.model.views.view import View
from blacklitterman.validation.label_matching import match_labels

# A [[views]] table sets exactly one of these keys.
_DEFINITION_KEYS = ("view", "picks", "alphas", "scores", "file")


@dataclass(frozen=True)
class ViewEntry:
    """The settings of one view, and their location: a [[views]] table or a row of a views file."""

    location: Location
    settings: ViewSettings

    def build_view(self, loader: MarketLoader) -> View:
        """Return the view. `loader` reads its file of alphas, if it has one."""
        settings, options = (
            self.settings,
            self.settings.to_keywords(*_DEFINITION_KEYS, "target", "columns"),
        )
        if (settings.picks is None) != (settings.target is None):
            raise InputError(
                "picks and target require each other. Set both, or write the view as text."
            )
        if settings.columns is not None and not isinstance(settings.alphas or settings.scores, str):
            raise InputError(
                "columns applies only to a file of views, alphas or scores. Remove it."
            )
        if settings.information_coefficient is not None and settings.scores is None:
            raise InputError("information_coefficient applies only to scores. Remove it.")
        if settings.view is not None:
            return View(normalize_text(settings.view), **options)
        if "probability" in options:
            raise InputError(
                "probability applies only to a text view with a range. Use confidence or stdev."
            )
        if settings.picks is not None:
            return View.on(settings.picks, settings.target, **options)
        if isinstance(settings.scores, str):
            return View.scores(_read_scores(settings, loader), **options)
        if settings.scores is not None:
            return View.scores(settings.scores, **options)
        if isinstance(settings.alphas, str):
            return View.alphas(_read_alphas(settings, loader), **options)
        return View.alphas(settings.alphas or {}, **options)


def expand_view_table(
    settings: ViewSettings, location: Location, loader: MarketLoader
) -> list[ViewEntry]:
    """Return the entries of one [[views]] table: the table itself, or the rows of its file."""
    keys = settings.to_keywords()
    if select_exclusive_key(keys, _DEFINITION_KEYS, "view definition", location) != "file":
        return [ViewEntry(location, settings)]
    if other_keys := [key for key in keys if key not in ("file", "columns")]:
        raise InputError(
            f"{format_list(other_keys)} cannot be combined with file. Move it to a column of "
            f"{settings.file}.",
            location,
        )
    rows, _ = _read_views_file(settings, loader)
    return [ViewEntry(row_location, ViewSettings(**row)) for row_location, row in rows.items()]


def get_reader_notes(settings: ViewSettings, loader: MarketLoader) -> list[str]:
    """Return the reader's notes on the file that a [[views]] table refers to."""
    if isinstance(settings.alphas, str):
        return list(_read_alphas(settings, loader).attrs["notes"])
    if isinstance(settings.scores, str):
        return list(_read_scores(settings, loader).attrs["notes"])
    return [] if settings.file is None else _read_views_file(settings, loader)[1]


def _read_views_file(
    settings: ViewSettings, loader: MarketLoader
) -> tuple[dict[Location, dict[str, Any]], list[str]]:
    return loader.read_files(
        read_views, settings.file, columns=settings.columns, date_order=loader.settings.date_order
    )


def _read_scores(settings: ViewSettings, loader: MarketLoader) -> pd.Series[float] | pd.DataFrame:
    scores = loader.read_files(
        read_scores,
        settings.scores,
        columns=settings.columns,
        date_order=loader.settings.date_order,
    )
    if isinstance(scores, pd.DataFrame):
        return match_labels(scores, loader.assets, "columns")
    return match_labels(scores, loader.assets, "index")


def _read_alphas(settings: ViewSettings, loader: MarketLoader) -> pd.Series[float]:
    alphas = loader.read_files(
        read_column,
        settings.alphas,
        aliases=("alpha", "alphas"),
        column_name="alpha",
        columns=settings.columns,
    )
    return match_labels(alphas, loader.assets, "index")
