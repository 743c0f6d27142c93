"""The colors, Plotly template, axes and label escaping that all charts share."""

import html
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

from blacklitterman.formatting.blocks import replace_control_characters

type Json = dict[str, Any]

INK, MUTED, RULE, GRID = "#16222f", "#5b6877", "#b4bdc8", "#e8ecf0"
# Each color has one meaning in all charts. They differ in lightness, for grayscale printing.
PORTFOLIO, BENCHMARK, HISTORY = "#174a7c", "#a3aebb", "#e0a030"
GAIN, LOSS = "#1b8577", "#c2503c"
SERIES = ("#174a7c", "#2aa198", "#7b5ea7", "#6cb2e2", "#5c8a3a", "#c9739f", "#0d6560", "#a9a3e0")
# Warmer and lighter than SERIES, so that constraints are distinguishable from views.
CONSTRAINT_SERIES = ("#f0c36a", "#e59380", "#b89f80", "#f6dfc0", "#c47a4a", "#f2bcc4", "#a5615f")

_AXIS = {
    "automargin": True,
    "gridcolor": GRID,
    "zerolinecolor": RULE,
    "zerolinewidth": 1,
    "fixedrange": True,
    "tickangle": 0,
    "tickfont": {"color": MUTED},
    "title": {"font": {"size": 12, "color": MUTED}, "standoff": 10},
}
TEMPLATE: Json = {
    "layout": {
        "font": {
            "family": "-apple-system, BlinkMacSystemFont, 'Segoe UI', Roboto, Arial, sans-serif",
            "size": 12,
            "color": INK,
        },
        "colorway": list(SERIES),
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 8, "r": 16, "t": 8, "b": 8},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "legend": {
            "orientation": "h",
            "traceorder": "normal",
            "x": 0,
            "xref": "container",
            "y": 1,
            "yref": "container",
            "yanchor": "top",
        },
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": RULE, "font": {"color": INK}},
    }
}


@lru_cache(maxsize=1024, typed=True)
def escape_label(text: Hashable, max_length: int = 44) -> str:
    """Truncate user text, and escape what Plotly would parse as HTML, TeX or a template."""
    label = _truncate_text(replace_control_characters(str(text)), max_length)
    return html.escape(label, quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def shorten_labels(labels: Sequence[str], max_length: int) -> list[str]:
    """Truncate `labels` so that they stay distinct, by eliding the start that several share."""
    results = []
    for label in labels:
        result = _truncate_text(label, max_length)
        twins = [x for x in labels if x != label and _truncate_text(x, max_length) == result]
        if twins:
            # The tail starts at the first word that differs from the most similar label.
            shared = next(
                label[:length]
                for length in range(len(label), -1, -1)
                if any(twin.startswith(label[:length]) for twin in twins)
            )
            head = _truncate_text(label, max_length // 3)
            start = max(shared.rfind(" ") + 1, len(shared) - max_length // 3)
            result = head + _truncate_text(label[start:], max_length - len(head))
        results.append(result)
    return results


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1].rstrip() + "…"


def build_percent_axis(title: str = "", *, signed: bool = False, **attributes: Any) -> Json:
    """Return an axis that displays decimals as percentages."""
    return {
        "title": {"text": title},
        "tickformat": ",.3~%",
        "hoverformat": "+,.2%" if signed else ",.2%",
        **attributes,
    }


def apply_opacity(color: str, opacity: float) -> str:
    """Convert ``#rrggbb`` to a CSS ``rgba()`` color."""
    red, green, blue = bytes.fromhex(color[1:])
    return f"rgba({red},{green},{blue},{opacity})"
