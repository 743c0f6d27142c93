"""The text renderer and the HTML renderer of blocks."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

from blacklitterman.errors import Message, SettingFormatter, format_python_setting
from blacklitterman.formatting.blocks import (
    Block,
    NotesBlock,
    TableBlock,
    replace_control_characters,
)

# Fixed, so that the output does not depend on the terminal.
_LINE_WIDTH_CHARS = 100
# A longer cell is truncated, so that one long label does not widen the whole table.
_MAX_CELL_WIDTH_CHARS = 48
# An HTML column with a longer cell gets a minimum width, so that it has several words on a line.
_MAX_SHORT_TEXT_CHARS = 24
# Notebooks right-align every cell, and do not load the report's style sheet.
_NOTEBOOK_STYLE = "<style>.blacklitterman table .text { text-align: left; }</style>"


class Printable(ABC):
    """Base class of results that print as text in a terminal and as HTML in a notebook."""

    @abstractmethod
    def _build_blocks(self) -> list[Block]:
        """Return the blocks to display, in order."""

    def __repr__(self) -> str:
        return render_text(self._build_blocks())

    def _repr_html_(self) -> str:
        body = render_html(self._build_blocks())
        return f'<div class="blacklitterman">{_NOTEBOOK_STYLE}{body}</div>'


def render_text(
    blocks: Sequence[Block], setting_formatter: SettingFormatter = format_python_setting
) -> str:
    """Return the blocks as plain text, separated by blank lines.

    `setting_formatter` formats the settings in each paragraph or note that is a `Message`.
    """
    texts = (_render_text_block(block, setting_formatter) for block in blocks)
    return "\n\n".join(filter(None, texts))


def render_html(blocks: Sequence[Block]) -> str:
    """Return the blocks as escaped HTML. An empty block produces no element."""
    return "\n".join(map(_render_html_block, blocks))


def escape_html(text: str) -> str:
    """Return `text` with markup escaped and control characters replaced."""
    return escape(replace_control_characters(text))


def render_element(tag: str, text: str, css_class: str = "") -> str:
    """Return an HTML element that contains the escaped `text`, or "" if `text` is empty."""
    attribute = f' class="{css_class}"' if css_class else ""
    return f"<{tag}{attribute}>{escape_html(text)}</{tag}>" if text else ""


def _render_text_block(block: Block, formatter: SettingFormatter) -> str:
    match block:
        case str():
            return _wrap_text(Message(block, formatter=formatter))
        case NotesBlock():
            notes = (Message(item, formatter=formatter) for item in block.items)
            return "\n".join(_wrap_text(note, "- ") for note in notes)
        case TableBlock():
            return _render_text_table(block)


def _render_text_table(table: TableBlock) -> str:
    rows = [
        [_truncate_cell(replace_control_characters(cell)) for cell in row]
        for row in (table.header, *table.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [
        "  ".join(
            cell.ljust(widths[i]) if i in table.text_columns else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
    return "\n".join([*lines, _wrap_text(table.footer)]).rstrip()


def _truncate_cell(cell: str) -> str:
    return cell if len(cell) <= _MAX_CELL_WIDTH_CHARS else cell[: _MAX_CELL_WIDTH_CHARS - 3] + "..."


def _wrap_text(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        replace_control_characters(text),
        _LINE_WIDTH_CHARS,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
    )


def _render_html_block(block: Block) -> str:
    match block:
        case str():
            return render_element("p", block)
        case NotesBlock():
            items = "".join(render_element("li", item) for item in block.items)
            return items and f'<ul class="notes">{items}</ul>'
        case TableBlock():
            return render_html_table(block) if block.rows else ""


def render_html_table(table: TableBlock, *, is_sortable: bool = False) -> str:
    """Return the table as escaped HTML. With `is_sortable`, each heading is a button."""

    def format_class(column: int) -> str:
        if column not in table.text_columns:
            return ""
        is_long = any(len(row[column]) > _MAX_SHORT_TEXT_CHARS for row in table.rows)
        return ' class="text sentence"' if is_long else ' class="text"'

    classes = [format_class(column) for column in range(len(table.header))]

    def render_row(cells: Sequence[str], tag: str, attributes: str = "") -> str:
        template = '<button type="button">{}</button>' if is_sortable and tag == "th" else "{}"
        elements = (
            f"<{tag}{attributes}{css_class}>{template.format(escape_html(cell))}</{tag}>"
            for css_class, cell in zip(classes, cells, strict=True)
        )
        return f"<tr>{''.join(elements)}</tr>"

    head = render_row(table.header, "th", ' scope="col"')
    body = "".join(render_row(row, "td") for row in table.rows)
    return (
        f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table>'
        f"{render_element('p', table.footer, 'footer')}</div>"
    )
