"""The vertical axis of a chart by asset: all assets, or groups and the largest assets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from blacklitterman.formatting.blocks import MAX_ROW_COUNT
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.model.groups import Classification
from blacklitterman.model.market import Market
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import INK, Json, escape_label, shorten_labels

# Groups, assets and their two headings total MAX_ROW_COUNT.
_MAX_GROUP_COUNT, _MAX_ASSET_COUNT = 14, 14
# A longer tick label leaves too little width for the bars on a phone.
_MAX_TICK_LENGTH = 26
# The width of a phone, at the legend's font size.
_MAX_LEGEND_LENGTH = 52
# A row is off the scale if it is this many times further from the median than any other row.
_OUTLIER_RATIO = 3
# With fewer rows, each one is needed to read the chart.
_MIN_OUTLIER_ROW_COUNT = 15
# The height of the legend and the horizontal axis.
_FRAME_HEIGHT_PIXELS = 84


@dataclass(frozen=True, eq=False)
class AssetAxis:
    """Rows that each represent an asset or a group.

    `membership` is a row × asset indicator matrix. `headings` are keyed by y position.
    """

    names: list[str]
    y_positions: list[int]
    headings: dict[int, str]
    membership: FloatArray
    market_weights: FloatArray
    truncation_note: str = ""

    @classmethod
    def from_values(
        cls, market: Market, values: FloatArray, noun: str, sort_key: FloatArray | None = None
    ) -> Self:
        """Select the largest `values`, in descending order of `sort_key` (default: `values`).

        `noun` names the values in the plural, such as "tilts".
        """
        sort_key = values if sort_key is None else sort_key
        asset_count, weights = len(values), market._core.weights
        grouping = None if asset_count <= MAX_ROW_COUNT else _select_classification(market)
        assets = _select_largest(values, sort_key, _MAX_ASSET_COUNT if grouping else MAX_ROW_COUNT)
        membership = np.equal.outer(assets, np.arange(asset_count)).astype(float)
        names = [market._core.universe.names[i] for i in assets]
        y_positions = list(range(len(assets)))
        if asset_count <= MAX_ROW_COUNT:
            return cls(names, y_positions, {}, membership, weights)
        note = f"Shown here are the {len(assets)} largest {noun} of {asset_count:,}"
        if grouping is None:
            return cls(names, y_positions, {}, membership, weights, f"{note}.")
        title, classification = grouping
        labels, sum_by_group = classification.labels, classification.sum_by_group
        groups = _select_largest(sum_by_group(values), sum_by_group(sort_key), _MAX_GROUP_COUNT)
        count_note = f" ({len(groups)} of {len(labels):,})" * (len(groups) < len(labels))
        return cls(
            [*(labels[group] for group in groups), *names],
            [*range(1, len(groups) + 1), *(y + len(groups) + 2 for y in y_positions)],
            {0: f"By {title}", len(groups) + 1: f"Largest {noun}"},
            np.vstack([np.equal.outer(groups, classification.codes), membership]),
            weights,
            f"{note}, and each {title}{count_note} as a whole.",
        )

    @classmethod
    def from_tilts(cls, portfolio: Portfolio, sort_key: FloatArray | None = None) -> Self:
        """Select the largest tilts, by default from the largest overweight down."""
        return cls.from_values(portfolio.posterior.market, portfolio._core.tilts, "tilts", sort_key)

    def sum_by_row(self, values: FloatArray) -> FloatArray:
        """Sum weights or tilts over each row's assets. The first axis of `values` is the asset."""
        return self.membership @ values

    def average_by_row(self, values: FloatArray) -> FloatArray:
        """Average returns by market weight, or equally in a row that has no market weight."""
        return self.compute_row_weights() @ values

    def compute_row_weights(self) -> FloatArray:
        """Return row × asset: the weights of `average_by_row`, which sum to 1 in each row."""
        has_weight = self.sum_by_row(self.market_weights)[:, None] > 0
        weights = np.where(has_weight, self.membership * self.market_weights, self.membership)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def build_bars(
        self, name: str, values: FloatArray, color: str | list[str], **attributes: Any
    ) -> Json:
        """Return a trace with one horizontal bar per row."""
        marker = {"color": color}
        return self._build_trace("bar", name, values, orientation="h", marker=marker, **attributes)

    def build_markers(
        self, name: str, values: FloatArray, color: str, symbol: str, **attributes: Any
    ) -> Json:
        """Return a trace with one marker per row."""
        outline = {"color": "white", "width": 1}
        marker = {"color": color, "symbol": symbol, "size": 10, "line": outline}
        return self._build_trace(
            "scatter", name, values, mode="markers", marker=marker, **attributes
        )

    def build_intervals(
        self,
        name: str,
        start: FloatArray,
        end: FloatArray,
        color: str | list[str],
        **attributes: Any,
    ) -> Json:
        """Return a trace with a bar from `start` to `end` in each row."""
        hover = "<b>%{hovertext}</b><br>%{fullData.name}: %{base:+.2%} to %{x:+.2%}<extra></extra>"
        return self.build_bars(
            name, end - start, color, base=start.tolist(), hovertemplate=hover, **attributes
        )

    def build_axis(self, tick_labels: Sequence[str] | None = None) -> Json:
        """Return the Plotly axis, labeled with `tick_labels` or with the names and headings."""
        headings = {} if tick_labels else self.headings
        ticks = [*map(escape_label, shorten_labels(tick_labels or self.names, _MAX_TICK_LENGTH))]
        ticks += [f"<b>{escape_label(text, _MAX_TICK_LENGTH)}</b>" for text in headings.values()]
        return {
            "tickvals": [*self.y_positions, *headings],
            "ticktext": ticks,
            "tickfont": {"color": INK},
            "ticklabelstandoff": 6,
            "range": [self.y_positions[-1] + 0.6, -0.6],
            "showgrid": False,
            "zeroline": False,
        }

    def build_chart(
        self,
        title: str,
        traces: Sequence[Json],
        layout: Mapping[str, Any],
        caption: str,
        row_height: int = 24,
    ) -> Chart:
        """Return a chart whose height depends on the row count. `row_height` is in pixels."""
        row_count = max(self.y_positions[-1] + 1, 5)
        # Many rows are compressed, so that the chart fits on a printed page with some text.
        plot_height = min(row_height * row_count, 180 + (row_height - 11) * row_count)
        layout = {"yaxis": self.build_axis(), "bargap": 0.3, **layout}
        caption = f"{caption} {self.truncation_note}".strip()
        return Chart(title, traces, layout, caption, _FRAME_HEIGHT_PIXELS + plot_height)

    @cached_property
    def _hover_labels(self) -> list[str]:
        return [escape_label(name) for name in self.names]

    def _build_trace(
        self, trace_type: str, name: str, values: FloatArray, **attributes: Any
    ) -> Json:
        return {
            "type": trace_type,
            "name": escape_label(name, _MAX_LEGEND_LENGTH),
            "x": (values.round(10) + 0.0).tolist(),
            "y": self.y_positions,
            "hovertext": self._hover_labels,
            "hovertemplate": "<b>%{hovertext}</b><br>%{fullData.name}: %{x}<extra></extra>",
            **attributes,
        }


def compute_axis_range(values: Sequence[float], padding_ratio: float = 0.04) -> list[float]:
    """Return the range of `values`, extended on each side by `padding_ratio` of its width."""
    lower, upper = float(min(values)), float(max(values))
    padding = max(padding_ratio * (upper - lower), 1e-3)
    return [lower - padding, upper + padding]


def clip_outlier(values: FloatArray, names: Sequence[str]) -> tuple[FloatArray, str]:
    """Return rows of returns without the one that would flatten a chart, and a note that names it.

    `values` is row × series. The result has every row if none is an outlier.
    """
    distances = np.abs(values - np.median(values)).max(axis=1)
    if len(distances) < _MIN_OUTLIER_ROW_COUNT:
        return values, ""
    *_, runner_up, index = np.argsort(distances).tolist()
    if not 0 < _OUTLIER_RATIO * distances[runner_up] < distances[index]:
        return values, ""
    figures = " and ".join(format_percent(value) for value in values[index])
    return np.delete(values, index, axis=0), f" {names[index]}, at {figures}, is off the scale."


def _select_largest(values: FloatArray, sort_key: FloatArray, max_count: int) -> IntArray:
    """Return the indices of the `values` of largest magnitude, by descending `sort_key`."""
    indices = np.sort(np.argsort(-np.abs(values).round(10), kind="stable")[:max_count])
    return indices[np.argsort(-sort_key[indices].round(10), kind="stable")]


def _select_classification(market: Market) -> tuple[str, Classification] | None:
    """Return the first classification whose groups all fit, or else the one with the fewest.

    A candidate has at least two groups, and at least two assets per group on average.
    """
    candidates = [
        (name, classification)
        for name, classification in market._core.symbols.groups.classifications.items()
        if 1 < len(classification.labels) <= len(market._core.universe) / 2
    ]
    return min(
        candidates, key=lambda item: max(len(item[1].labels), _MAX_GROUP_COUNT), default=None
    )
