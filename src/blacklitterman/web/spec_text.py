"""Application of a form to the text of a spec, which keeps its comments and layout."""

from collections.abc import Mapping, MutableMapping
from typing import Any

import tomlkit
from tomlkit.items import AoT, Table

from blacklitterman.errors import InputError
from blacklitterman.web.editor import Editor
from blacklitterman.web.forms import Form

type Keys = dict[str, Any]

# Marks the header of a removed view. tomlkit would delete the comments below it with the table.
_REMOVAL_MARKER = "blacklitterman: removed view"
# The values with which a named mandate cancels a key of [mandate].
_NEUTRAL_VALUES = {"long_only": True, "cash_bounds": [0, 0], "limits": []}


def apply_form_to_text(editor: Editor, form: Form) -> str:
    """Return the text of the editor's spec, with only the edited keys changed."""
    document = tomlkit.parse(editor.text)
    _update_views(document, editor, form)
    _update_mandate(document, editor, form)
    old_keys = editor.spec.settings.optimize.to_keywords()
    if (new_keys := editor.build_optimize_table(form)) != old_keys:
        _update_table(document.setdefault("optimize", tomlkit.table()), old_keys, new_keys)
    lines = tomlkit.dumps(document).splitlines(keepends=True)
    return "".join(line for line in lines if _REMOVAL_MARKER not in line)


def _update_mandate(document: tomlkit.TOMLDocument, editor: Editor, form: Form) -> None:
    old_keys, new_keys = (
        editor.spec.settings.mandate.to_keywords(),
        editor.build_mandate_table(form),
    )
    if new_keys == old_keys:
        return
    if (name := editor.mandate_name) is None:
        _update_table(document.setdefault("mandate", tomlkit.table()), old_keys, new_keys)
        return
    shared_keys = editor.file_spec.settings.mandate.to_keywords("unconstrained")
    if editor.file_spec.settings.mandate.unconstrained:
        old_keys = document["mandates"][name].unwrap()
    for key in () if new_keys.get("unconstrained") else shared_keys.keys() - new_keys.keys():
        if key not in _NEUTRAL_VALUES:
            raise InputError(
                f"{key} is set in [mandate] for all mandates, so [mandates.{name}] cannot remove "
                "it. Enter a looser value, or move the key in the file."
            )
        new_keys[key] = _NEUTRAL_VALUES[key]
    _update_table(document["mandates"][name], old_keys, new_keys)


def _update_table(table: MutableMapping[str, Any], old_keys: Keys, new_keys: Keys) -> None:
    """Apply the difference between `old_keys` and `new_keys` to `table`."""
    trailing_items = _pop_trailing_items(table)
    for key in old_keys.keys() - new_keys.keys():
        table.pop(key, None)
    for key, value in new_keys.items():
        if value == old_keys.get(key):
            continue
        if isinstance(value, dict) and isinstance(table.get(key), Mapping):
            _update_table(table[key], old_keys.get(key, {}), value)
        elif isinstance(value, list) and isinstance(table.get(key), list):
            _update_array(table[key], value)
        else:
            table[key] = _convert_value(value)
    _append_items(table, trailing_items)


def _update_array(array: list[Any], values: list[Any]) -> None:
    """Set `array` to `values` item by item, so that each comment stays with its item."""
    for index in reversed(range(len(array))):
        if len(array) > len(values) and array[index] not in values:
            del array[index]
    while len(array) > len(values):
        del array[len(array) - 1]
    for index, value in enumerate(values):
        if index == len(array):
            array.append(_convert_value(value))
        elif array[index] != value:
            array[index] = _convert_value(value)


def _convert_value(value: Any) -> Any:
    """Return a dictionary as an inline table, and any other value unchanged."""
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _convert_value(item) for key, item in value.items()})
    return table


def _pop_trailing_items(table: object) -> list[Any]:
    """Remove the comments and blank lines after the last key, which describe what follows."""
    items: list[Any] = []
    while isinstance(table, Table) and table.value.body and table.value.body[-1][0] is None:
        items.insert(0, table.value.body.pop())
    return items


def _append_items(table: object, items: list[Any]) -> None:
    if isinstance(table, Table):
        table.value.body.extend(items)


def _group_view_tables(editor: Editor, form: Form) -> list[list[Keys]]:
    """Return the tables that replace each of the spec's [[views]], and last the new views.

    The rows of a views file become tables if one is edited, because that file is never written.
    """
    tables = {item.origin: editor.build_view_table(item) for item in form.views}
    groups, first_origin = [], 0
    for index, settings in enumerate(editor.spec.settings.views):
        entries = editor.spec._core.load_view_entries(index)
        origins = range(first_origin, first_origin + len(entries))
        first_origin = origins.stop
        group = [tables[origin] for origin in origins if origin in tables]
        is_unchanged = group == [entry.settings.to_keywords() for entry in entries]
        groups.append([settings.to_keywords()] if is_unchanged else group)
    return [*groups, [editor.build_view_table(item) for item in form.views if item.origin is None]]


def _update_views(document: tomlkit.TOMLDocument, editor: Editor, form: Form) -> None:
    old_tables = [settings.to_keywords() for settings in editor.spec.settings.views]
    *groups, new_tables = _group_view_tables(editor, form)
    if not new_tables and groups == [[keys] for keys in old_tables]:
        return
    views = document.get("views")
    if views is not None and not isinstance(views, AoT):
        tables = [keys for group in (*groups, new_tables) for keys in group]
        _update_array(views, [keys["view"] if keys.keys() == {"view"} else keys for keys in tables])
        return
    if views is None:
        document["views"] = AoT([_create_view_table(keys) for keys in new_tables])
        return
    for index in reversed(range(len(groups))):
        table, group = views[index], groups[index]
        _update_table(table, old_tables[index], group[0] if group else {})
        if not group:
            table.comment(_REMOVAL_MARKER)
        added_tables = [*group[1:], *(new_tables if index == len(groups) - 1 else ())]
        trailing_items = _pop_trailing_items(table)
        for offset, keys in enumerate(added_tables, 1):
            table = _create_view_table(keys)
            views.insert(index + offset, table)
        _append_items(table, trailing_items)


def _create_view_table(keys: Keys) -> Table:
    table = tomlkit.table()
    table.update({key: _convert_value(value) for key, value in keys.items()})
    table.trivia.indent = "\n"
    return table
