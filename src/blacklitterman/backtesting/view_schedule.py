"""Selection of the views that are active on a date, as the universe changes."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blacklitterman.backtesting.data import BacktestData
from blacklitterman.errors import InputError
from blacklitterman.estimation.step_series import MAX_HOLIDAY_DAYS
from blacklitterman.formatting.numbers import format_percent, format_setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.inference import Views, normalize_views
from blacklitterman.model.market import Market
from blacklitterman.model.views.annotations import split_label
from blacklitterman.model.views.compiler import ViewMatrix, compile_views
from blacklitterman.model.views.kinds import AlphasView
from blacklitterman.model.views.view import View, replace_view
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.validation.scalars import Rate

# More would not fit in a table cell.
_MAX_LISTED_ALPHA_COUNT = 3


@dataclass(frozen=True, eq=False)
class ViewSchedule:
    """The views, with the date range and the required assets of each.

    `start_days` and `end_days` are inclusive day numbers. ``required_assets[k]`` has a list of
    asset indices for each symbol in view k, and at least one asset of each list must be in the
    universe. `confidences` has None for a view whose uncertainty is a range or a ``stdev``.
    """

    views: list[View]
    labels: list[str]
    start_days: FloatArray
    end_days: FloatArray
    required_assets: list[list[list[int]]]
    confidences: list[float | None]

    @classmethod
    def from_views(cls, views: Views, full_market: Market) -> Self:
        """Compile each view on the full universe, so a misspelled name is an error, not a lapse."""
        view_list = normalize_views(views)
        matrices = [compile_views(full_market, [view]) for view in view_list]
        confidences = [matrix.views[0].confidence for matrix in matrices]
        start_days, end_days = (
            np.array(
                [
                    unbounded_day if date is None else np.datetime64(date, "D").astype(float)
                    for date in dates
                ]
            )
            for dates, unbounded_day in (
                ([view.start for view in view_list], -np.inf),
                ([view.end for view in view_list], np.inf),
            )
        )
        symbols_by_view = [
            matrix.views[0].kind.get_symbols(full_market._core.symbols) for matrix in matrices
        ]
        required_assets = [
            [full_market._core.symbols.get_member_indices(symbol) for symbol in view_symbols]
            for view_symbols in symbols_by_view
        ]
        static_views = list(map(_to_static_view, matrices))
        return cls(
            static_views,
            _build_unique_labels(view_list),
            start_days,
            end_days,
            required_assets,
            confidences,
        )

    def find_change_rows(self, data: BacktestData) -> IntArray:
        """Return the first close on or after each view's start, and the first after its end.

        A date on which one of the view's assets has a recent gap is skipped, because trading at
        its last price would use news that the market has not yet priced.
        """
        rows = []
        for start, end, groups in zip(
            self.start_days, self.end_days, self.required_assets, strict=True
        ):
            assets = [asset for group in groups for asset in group]
            for day in filter(np.isfinite, (start, end + 1)):
                first_row = int(np.searchsorted(data.days, day))
                ages = data.price_ages[first_row : first_row + MAX_HOLIDAY_DAYS + 1, assets]
                has_gap = ((ages > 0) & (ages <= MAX_HOLIDAY_DAYS)).any(axis=1)
                rows.append(first_row + (int(has_gap.argmin()) if len(has_gap) else 0))
        return np.array(rows, dtype=np.intp)

    @classmethod
    def from_no_views(cls) -> Self:
        return cls([], [], np.zeros(0), np.zeros(0), [], [])

    def replace_confidence(self, confidence: Rate) -> Self:
        """Return a copy with `confidence` in each view that has one. Other views are unchanged."""
        if all(value is None for value in self.confidences):
            raise InputError(
                "sweeping confidence requires a view with a confidence, and there is none. "
                "Add such a view.",
                "sweep.confidence",
            )
        parsed_confidence = View("each view", confidence=confidence).confidence
        pairs = zip(self.views, self.confidences, strict=True)
        return replace(
            self,
            views=[
                view if value is None else replace_view(view, confidence=parsed_confidence)
                for view, value in pairs
            ],
            confidences=[
                None if value is None else parsed_confidence for value in self.confidences
            ],
        )

    def format_numbered_label(self, view_index: int) -> str:
        """Return the view's 1-based number, and its name or else its text."""
        return f"{view_index + 1}. {self.views[view_index].label}"

    def describe_view(self, view_index: int) -> str:
        """Return the view's number, any name, and its own words. Alphas show their largest."""
        view = self.views[view_index]
        text = self.format_numbered_label(view_index) + f": {split_label(view.text)[1]}" * bool(
            view.name
        )
        if not isinstance(view._kind, AlphasView):
            return text
        alphas = sorted(view._kind.alphas, key=lambda pair: -abs(pair[1]))
        items = (f"{name} {format_percent(alpha, signed=True)}" for name, alpha in alphas)
        return f"{text} ({format_list(items, _MAX_LISTED_ALPHA_COUNT)})"

    def describe_confidence(self, view_index: int) -> str:
        """Return the view's confidence, or else its standard deviation or range."""
        view, confidence = self.views[view_index], self.confidences[view_index]
        if confidence is not None:
            return format_setting(confidence)
        return "range" if view.stdev is None else f"sd {format_percent(view.stdev)}"

    def describe_dates(self, view_index: int) -> str:
        """Return the view's date range."""
        start, end = self.views[view_index].start, self.views[view_index].end
        if start and end:
            return f"{start} to {end}"
        return f"from {start}" if start else f"until {end}" if end else "throughout"

    def select_active_views(
        self, day: float, is_member: BoolArray
    ) -> tuple[dict[int, View], list[int]]:
        """Return the views active on `day`, by index, and the indices of those that lapse."""
        active_views, lapsed_indices, is_full_universe = {}, [], is_member.all()
        for view_index in np.flatnonzero(
            (self.start_days <= day) & (day <= self.end_days)
        ).tolist():
            view = self.views[view_index]
            if view._kind and (kind := view._kind.select_day(day)) is not view._kind:
                if kind is None:
                    continue
                view = replace_view(view, _kind=kind)
            is_symbol_present = (
                []
                if is_full_universe
                else [
                    bool(is_member[asset_indices].any())
                    for asset_indices in self.required_assets[view_index]
                ]
            )
            if all(is_symbol_present):
                active_views[view_index] = view
            elif view._kind and (kind := view._kind.restrict(is_symbol_present)):
                active_views[view_index] = replace_view(view, _kind=kind)
            else:
                lapsed_indices.append(view_index)
        return active_views, lapsed_indices


def _build_unique_labels(views: list[View]) -> list[str]:
    """Return unique labels. A duplicate gets its start date, or else its 1-based position."""
    label_counts = Counter(view.label for view in views)
    labels = [
        f"{view.label} (from {view.start})"
        if label_counts[view.label] > 1 and view.start
        else view.label
        for view in views
    ]
    label_counts = Counter(labels)
    return [
        f"{label} ({position})" if label_counts[label] > 1 else label
        for position, label in enumerate(labels, 1)
    ]


def _to_static_view(matrix: ViewMatrix) -> View:
    """Return the matrix's one view, in a form that needs no parsing if its rows never change."""
    compiled = matrix.views[0]
    if kind := compiled.kind.to_static(compiled, matrix.picks, matrix.targets):
        return replace_view(compiled.view, _kind=kind, stdev=compiled.stdev)
    return compiled.view
