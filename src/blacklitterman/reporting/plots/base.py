"""`Chart`, which notebooks, reports and the live page all draw.

A chart is plain lists and dicts in Plotly's schema. Only `Chart.to_figure` imports Plotly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from blacklitterman.reporting.plots.theme import TEMPLATE, Json, escape_label

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# A standalone figure draws its own title, which a report puts in the caption.
_TITLE_HEIGHT_PIXELS = 50


@dataclass(frozen=True)
class Chart:
    """`title` and `caption` are plain text. User text in the other fields needs `escape_label`."""

    title: str
    data: Sequence[Json]
    layout: Mapping[str, Any]
    caption: str = ""
    height: int = 340
    is_blank: bool = False
    """Whether it has nothing to show, so that a report omits it."""

    def to_json(self) -> Json:
        """Return the data and layout for a browser, which adds `TEMPLATE`."""
        return {"data": self.data, "layout": {**self.layout, "height": self.height}}

    def to_figure(self) -> Figure:
        """Return a standalone Plotly figure, with a title and the caption in ``layout.meta``."""
        from plotly.graph_objects import Figure

        figure = Figure(list(self.data), {**self.layout, "template": TEMPLATE})
        title = {"text": f"<b>{escape_label(self.title, 120)}</b>", "x": 0.01, "font": {"size": 15}}
        return figure.update_layout(
            title=title | {"yref": "container", "y": 1, "yanchor": "top", "pad": {"t": 16}},
            legend={"y": 0.01, "yanchor": "bottom"},
            margin={"t": _TITLE_HEIGHT_PIXELS},
            height=self.height + _TITLE_HEIGHT_PIXELS,
            meta={"caption": self.caption},
        )
