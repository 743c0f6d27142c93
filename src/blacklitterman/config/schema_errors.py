"""Validation of a spec's tables against the schema, with one error for each invalid key."""

import copy
import functools
import operator
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from blacklitterman.config.schema import ARRAY_TABLE_NAMES, TABLE_MODELS, SpecSchema
from blacklitterman.errors import Error, InputError, Location
from blacklitterman.formatting.phrases import format_suggestion

type KeyPath = tuple[Any, ...]
"""The names and list indices that lead to a key, such as ``("views", 0, "stdev")``."""


def validate_tables(
    tables: Mapping[str, Any], file_name: str
) -> tuple[SpecSchema, list[InputError]]:
    """Return the settings without their invalid keys, and an error for each invalid key."""
    valid_tables = copy.deepcopy(dict(tables))
    try:
        return SpecSchema.model_validate(valid_tables), []
    except ValidationError as error:
        error_types = {_get_key_path(item["loc"]): item["type"] for item in error.errors()}
    errors = []
    for key_path, error_type in error_types.items():
        *parent_keys, key = key_path
        parent: Any = functools.reduce(operator.getitem, parent_keys, valid_tables)
        if error_type == "extra_forbidden":
            message = _format_unknown_key(key_path)
        else:
            message = _format_invalid_type(key_path, parent[key])
        errors.append(InputError(message, _locate_key(key_path, file_name)))
        if isinstance(key, int):
            # Deleting a list item would shift the indices of the later views.
            parent[key] = {}
        else:
            del parent[key]
    return SpecSchema.model_validate(valid_tables), errors


def combine_errors(errors: Sequence[Error]) -> Error:
    """Return the only error in `errors`, or an `InputError` that lists all of them in order."""
    if len(errors) == 1:
        return errors[0]
    lines = [f"{number}. {error}" for number, error in enumerate(errors, 1)]
    return InputError("\n".join([f"the spec has {len(errors):,} errors.", *lines]))


def locate_view_table(file_name: str, index: int) -> Location:
    """Return the location of the [[views]] table at zero-based `index`. It prints one-based."""
    return Location(file_name, f"views[{index + 1}]", view_index=index)


def _get_key_path(pydantic_location: tuple[int | str, ...]) -> KeyPath:
    """Return the prefix of a pydantic location that names a key, without any union member."""
    return pydantic_location[: 3 if pydantic_location[0] in (*ARRAY_TABLE_NAMES, "mandates") else 2]


def _locate_key(key_path: KeyPath, file_name: str) -> Location:
    if key_path[0] == "views" and len(key_path) > 1:
        location = locate_view_table(file_name, key_path[1])
        return replace(location, position=".".join([location.position, *key_path[2:]]))
    if key_path[0] == "stress_tests" and len(key_path) > 1:
        key_path = (f"stress_tests[{key_path[1] + 1}]", *key_path[2:])
    return Location(file_name, parameter=".".join(map(str, key_path)))


def _get_parent_fields(key_path: KeyPath) -> dict[str, FieldInfo]:
    """Return the fields of the table that contains the key."""
    return (TABLE_MODELS[key_path[0]] if len(key_path) > 1 else SpecSchema).model_fields


def _format_unknown_key(key_path: KeyPath) -> str:
    key, is_top_level = str(key_path[-1]), len(key_path) == 1
    # A top-level "view" is more likely a misspelling of [[views]] than a misplaced key.
    if not (is_top_level and key == "view"):
        for table_name, model in TABLE_MODELS.items():
            if key in model.model_fields:
                is_array = table_name in ARRAY_TABLE_NAMES
                header = f"[[{table_name}]]" if is_array else f"[{table_name}]"
                return f"the key {key} belongs under {header}. Move it to that table."
    suggestion = format_suggestion(key, _get_parent_fields(key_path))
    return f"unknown {'table' if is_top_level else 'key'}. {suggestion}"


def _format_invalid_type(key_path: KeyPath, value: object) -> str:
    # The second key under [mandates] is a mandate's name.
    is_mandate = key_path[0] == "mandates" and len(key_path) == 2
    field = (
        SpecSchema.model_fields["mandates"]
        if is_mandate
        else _get_parent_fields(key_path).get(key_path[-1])
    )
    expected = (field and field.description) or f"a table with the header [{key_path[0]}]"
    received = str(value).lower() if isinstance(value, bool) else reprlib.repr(value)
    return f"must be {expected}, not {received}."
