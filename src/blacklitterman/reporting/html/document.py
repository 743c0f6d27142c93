"""Sections of text, tables and charts, rendered as one self-contained HTML file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata, resources

from blacklitterman.formatting.blocks import (
    Block,
    NotesBlock,
    TableBlock,
    replace_control_characters,
)
from blacklitterman.formatting.renderers import (
    escape_html,
    render_element,
    render_html,
    render_html_table,
)
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import TEMPLATE


@dataclass(frozen=True)
class Tiles:
    """Key figures, each as (title, value, comparison)."""

    items: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Lead:
    """A lead paragraph, in a large font."""

    text: str


@dataclass(frozen=True)
class Heading:
    """A heading within a section."""

    text: str


@dataclass(frozen=True)
class Placeholder:
    """The replacement for a chart or table that cannot be computed."""

    title: str
    reason: str


@dataclass(frozen=True)
class Findings:
    """Lists of sentences by heading, side by side. An empty list is omitted."""

    columns: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class AssetTable:
    """A table that can be searched and sorted. Its last column is a sentence."""

    table: TableBlock


type Part = Block | Findings | AssetTable | Tiles | Lead | Heading | Placeholder | Chart


@dataclass(frozen=True)
class Section:
    """A numbered section. Empty parts are omitted, and so is a section without parts."""

    title: str
    parts: Sequence[Part]


def render_document(title: str, subtitle: str, sections: Sequence[Section], *, kind: str) -> str:
    """Return the HTML file. `kind`, such as "Allocation report", is displayed above the title.

    All arguments are plain text, which this function escapes.
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    parts = [part for section in sections for part in section.parts]
    return environment.get_template("document.html").render(
        title=replace_control_characters(title),
        subtitle=replace_control_characters(subtitle),
        kind=kind,
        sections=[
            (section.title, render_parts(section.parts)) for section in sections if section.parts
        ],
        version=metadata.version("blacklitterman"),
        styles=read_static_file("page.css"),
        charts=_encode_script_json(serialize_charts(parts)),
        scripts=[build_chart_script(), read_static_file("document.js")],
    )


@cache
def read_static_file(name: str) -> str:
    """Return a style sheet or script of this package."""
    return resources.files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def build_chart_script() -> str:
    """Return plotly.js, the theme, ``drawChart(element, chart)`` and the asset table's script."""
    plotly = resources.files("plotly").joinpath("package_data", "plotly.min.js")
    theme = f"const THEME = {_encode_script_json(TEMPLATE)};"
    scripts = map(read_static_file, ("charts.js", "tables.js"))
    return "\n".join([plotly.read_text(encoding="utf-8"), theme, *scripts])


def render_parts(parts: Sequence[Part]) -> str:
    """Return the parts as HTML, with an empty ``.plot`` element for each chart."""
    return "\n".join(map(_render_part, parts))


def serialize_charts(parts: Sequence[Part]) -> list[object]:
    """Return the JSON of each chart, in the order of the ``.plot`` elements."""
    return [part.to_json() for part in parts if isinstance(part, Chart)]


def _encode_script_json(value: object) -> str:
    """Return JSON that cannot close the ``<script>`` element that contains it."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")


def _render_part(part: Part) -> str:
    match part:
        case Lead():
            return render_element("p", part.text, "lead")
        case Heading():
            return render_element("h3", part.text)
        case Tiles():
            tiles = (
                render_element("dt", title)
                + render_element("dd", value)
                + render_element("dd", comparison, "aside")
                for title, value, comparison in part.items
            )
            return f'<dl class="tiles"><div>{"</div><div>".join(tiles)}</div></dl>'
        case Findings():
            columns = (
                f"<div>{render_parts([Heading(heading), NotesBlock(items)])}</div>"
                for heading, items in part.columns.items()
                if items
            )
            return f'<div class="findings">{"".join(columns)}</div>'
        case AssetTable():
            return (
                '<div class="assets"><p class="search"><input type="search" '
                'aria-label="Search the assets" placeholder="Search by name or group"> '
                f'<span role="status"></span></p>{render_html_table(part.table, is_sortable=True)}'
                "</div>"
            )
        case Placeholder():
            reason = render_element("p", f"Not shown: {part.reason}")
            return f'<div class="missing">{render_element("h3", part.title)}{reason}</div>'
        case Chart():
            caption = render_element("h3", part.title) + render_element("p", part.caption)
            return (
                f"<figure><figcaption>{caption}</figcaption>"
                f'<div class="plot" role="img" aria-label="{escape_html(part.title)}" '
                f'style="height:{part.height}px"></div></figure>'
            )
        case _:
            return render_html([part])
