"""Validation of a form that reports every invalid field, each with its remedies."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from blacklitterman.config.spec import Spec
from blacklitterman.errors import Error, InfeasibleError, Message, Setting
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.optimization.constraints.cash import FULLY_INVESTED
from blacklitterman.optimization.mandate import Mandate, build_constraints, build_context
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.web.editor import Editor
from blacklitterman.web.forms import (
    FieldError,
    Form,
    FormError,
    Remedy,
    format_rate,
    parse_unitless_number,
)


def run_form(editor: Editor, form: Form) -> tuple[Spec, Portfolio]:
    """Return the edited spec and its portfolio, or raise `FormError` with every error."""
    errors = list(_find_unitless_rates(form))
    run_error = None
    if not errors:
        try:
            spec = editor.apply_form(form)
            return spec, spec.run()
        except InfeasibleError as error:
            raise FormError(convert_error(editor, form, error)) from None
        except Error as error:
            run_error = convert_error(editor, form, error)
    invalid_fields = {name for item in errors for name in item.fields}
    for name, validate_field in _build_field_validators(editor, form):
        if name not in invalid_fields:
            try:
                validate_field()
            except Error as error:
                errors.append(FieldError(_format_message(editor, error), [name]))
    if run_error and not any(
        item.message == run_error.message or item.fields == run_error.fields for item in errors
    ):
        errors.insert(0, run_error)
    raise FormError(*errors)


def validate_no_pending_entry(form: Form) -> None:
    """Raise `FormError` if a view or limit was typed but not added, which a file would omit."""
    errors = [
        FieldError(f'the new {kind} "{text}" is not added. Press "Add {kind}", or clear it.')
        for kind, text in (("view", form.new_view), ("limit", form.new_limit))
        if text.strip()
    ]
    if errors:
        raise FormError(*errors)


def _find_unitless_rates(form: Form) -> Iterator[FieldError]:
    """Yield an error for each rate without a unit: 0.5 could mean 0.5% or 50%."""
    texts = {f"view.{index}": view.level for index, view in enumerate(form.views)}
    texts |= form.rates | {"objective": form.levels.get(form.objective, "")}
    for name, text in texts.items():
        if number := parse_unitless_number(text):
            other = format_setting(number) if abs(number) < 1 else f"{number:g}bp"
            options = [f"{number:g}%", other]
            yield FieldError(
                f"{text.strip()} has no unit. Write {' or '.join(options)}.",
                [name],
                [Remedy(f"Use {option}", {name: option}) for option in options],
            )


def _build_field_validators(editor: Editor, form: Form) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yield each field's name, and a function that validates that field alone."""
    spec, market = editor.spec, editor.spec.market()

    def validate_view(index: int) -> None:
        spec.replace(views=[editor.build_view_table(form.views[index])]).posterior()

    def validate_limit(**keywords: Any) -> None:
        mandate = Mandate(**keywords)
        # The CVaR limit compiles only against a posterior.
        if mandate.cvar is None:
            holdings = None if spec.settings.account is None else market._core.weights
            build_constraints(mandate, build_context(mandate, market, holdings))

    for index in range(len(form.views)):
        yield f"view.{index}", partial(validate_view, index)
    for slider in editor.sliders:
        if text := form.rates.get(slider.key, "").strip():
            keyword, _, name = slider.key.partition(".")
            yield slider.key, partial(validate_limit, **{keyword: {name: text} if name else text})
    for index, text in enumerate(form.limits):
        if text.strip():
            yield f"limit.{index}", partial(validate_limit, limits=[text])
    yield "objective", lambda: spec.replace(optimize=editor.build_optimize_table(form)).objective()


def convert_error(editor: Editor, form: Form, error: Error) -> FieldError:
    """Return `error` in the page's labels, with its fields and remedies."""
    fields = _find_error_fields(error, form)
    message = _format_message(editor, error)
    if not fields and error.place:
        message = f"{error.place}: {message}"
    return FieldError(message, fields, _build_remedies(editor, form, error))


def _format_message(editor: Editor, error: Error) -> str:
    return str(Message(error.message, formatter=editor.format_setting))


def _get_limit_fields(form: Form) -> dict[str, str]:
    """Return the name of each limit's field, by the limit's label."""
    fields = {text.strip(): f"limit.{index}" for index, text in enumerate(form.limits) if text}
    return fields | {key: key for key in form.rates}


def _find_error_fields(error: Error, form: Form) -> list[str]:
    location = error.location
    table_name, _, key = location.parameter.partition(".")
    if location.view_index is not None:
        return [f"view.{location.view_index}"]
    if location.view or table_name in ("view", "views"):
        return ["views"]
    if table_name in ("optimize", "objective"):
        return ["objective"]
    is_mandate_error = isinstance(error, InfeasibleError) or table_name == "mandate"
    labels = {*(error.limits if isinstance(error, InfeasibleError) else ()), location.limit, key}
    fields = [name for label, name in _get_limit_fields(form).items() if label in labels - {""}]
    return (fields or ["mandate"]) if is_mandate_error or location.limit else []


def _build_remedies(editor: Editor, form: Form, error: Error) -> list[Remedy]:
    remedies = []
    if Setting("cash_bounds", FULLY_INVESTED) in error.message.settings:
        remedies.append(Remedy('Set "Fully invested"', {"invested": True}))
    if not isinstance(error, InfeasibleError):
        return remedies
    limit_fields, changes = _get_limit_fields(form), []
    for label, value in error.remedies.items():
        if label in limit_fields and (text := format_rate(value)):
            title = editor.format_setting(Setting(label, value))
            title = f"Set {title}" if label in form.rates else f"Use {text}"
            changes.append(Remedy(title, {limit_fields[label]: text}))
    if not error.remedies_are_joint:
        return remedies + changes
    if changes and len(changes) == len(error.remedies):
        joint_changes = {name: text for item in changes for name, text in item.changes.items()}
        remedies.append(Remedy("Make all of these changes", joint_changes))
    return remedies
