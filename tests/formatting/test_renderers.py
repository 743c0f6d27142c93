"""The text and HTML renderers of blocks."""

from blacklitterman.errors import Message, Setting, format_toml_setting
from blacklitterman.formatting.blocks import NotesBlock
from blacklitterman.formatting.renderers import render_html, render_text


def test_setting_formatter_selects_the_syntax_of_notes():
    blocks = [NotesBlock([Message(t"Set {Setting('repair', True)}."), "Keep log=True."])]
    assert render_text(blocks) == "- Set repair=True.\n- Keep log=True."
    assert render_text(blocks, format_toml_setting) == "- Set repair = true.\n- Keep log=True."


def test_html_is_escaped_and_empty_blocks_are_omitted():
    assert render_html(["<b>", "", NotesBlock([])]).strip() == "<p>&lt;b&gt;</p>"
