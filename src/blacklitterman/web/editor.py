"""Conversion between one revision of a spec and the form of the live page."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from blacklitterman.config.spec import Spec
from blacklitterman.config.view_loader import ViewEntry
from blacklitterman.errors import Error, InputError, Setting, format_toml_setting
from blacklitterman.io.paths import split_sheet_name
from blacklitterman.optimization.constraints.base import Slider
from blacklitterman.optimization.constraints.cash import FULLY_INVESTED
from blacklitterman.optimization.mandate import MANDATE_OPTIONS, Mandate, build_context
from blacklitterman.optimization.objectives import DEFAULT_OBJECTIVE, OBJECTIVE_TYPES
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.web.forms import MEASURES, Form, ViewFields, format_rate

_UNBOUNDED_CASH = [-math.inf, math.inf]
_UNCONSTRAINED_KEYS = {"long_only": False, "cash_bounds": _UNBOUNDED_CASH}
_VIEW_TEXT_KEYS = ("name", "start", "end")


def compute_revision(text: str, spec: Spec) -> str:
    """Return the hash of a spec's text and of its files of views, whose rows the form edits."""
    digest = hashlib.sha256(text.encode())
    for view in spec.settings.views:
        # An unreadable file is reported when its views are loaded.
        with suppress(OSError):
            if view.file is not None:
                path, _ = split_sheet_name(spec._core.loader.resolve_paths(view.file))
                digest.update(Path(path).read_bytes())
    return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Editor:
    """Converts between a `Form` and `file_spec`, which was parsed from `text`.

    A field that still has its initial value leaves its key exactly as the spec has it.
    """

    text: str
    file_spec: Spec
    mandate_name: str | None = None

    @cached_property
    def revision(self) -> str:
        """The hash of the spec, as it was when this was first read."""
        return compute_revision(self.text, self.file_spec)

    @cached_property
    def spec(self) -> Spec:
        """The spec with the named mandate selected."""
        name = self.mandate_name
        return self.file_spec if name is None else self.file_spec.select_mandate(name)

    @cached_property
    def _portfolio(self) -> Portfolio | None:
        """The portfolio of the unedited spec, or None if it has an error."""
        with suppress(Error):
            return self.spec.run()
        return None

    @property
    def view_entries(self) -> tuple[ViewEntry, ...]:
        """The spec's views, indexed by `ViewFields.origin`."""
        return self.spec._core.view_entries

    @cached_property
    def _mandate_keys(self) -> dict[str, Any]:
        """The [mandate] keys, with ``group_active`` flattened to one key per classification."""
        settings = self.spec.settings.mandate
        keys = settings.to_keywords("unconstrained", "group_active")
        keys |= {
            f"group_active.{name}": limit for name, limit in (settings.group_active or {}).items()
        }
        return _UNCONSTRAINED_KEYS | keys if settings.unconstrained else keys

    @cached_property
    def initial_form(self) -> Form:
        """The form of the unedited spec, which may be invalid or infeasible."""
        objective_name = self.spec.settings.optimize.objective or DEFAULT_OBJECTIVE._spec_name
        with suppress(Error):
            objective_name = (self.spec.objective() or DEFAULT_OBJECTIVE)._spec_name
        is_invested, revision = False, self.revision
        with suppress(Error):
            bounds = self._mandate_keys.get("cash_bounds", FULLY_INVESTED)
            is_invested = Mandate(cash_bounds=bounds).cash_bounds == FULLY_INVESTED
        return Form(
            revision=revision,
            file_revision=revision,
            mandate_name=self.mandate_name,
            views=[self._build_view_fields(index) for index in range(len(self.view_entries))],
            rates={key: format_rate(self._mandate_keys.get(key)) for key, *_ in self.sliders},
            limits=self._mandate_keys.get("limits", []),
            long_only=self._mandate_keys.get("long_only", True),
            invested=is_invested,
            objective=objective_name,
            levels=self._build_objective_levels(objective_name),
        )

    def _build_view_fields(self, origin: int) -> ViewFields:
        entry = self.view_entries[origin]
        settings, text = entry.settings, entry.settings.view
        if text is None:
            text = "A view given as numbers"
            with suppress(Error):
                text = self.spec._core.build_view(entry).text
        measure = next((key for key in MEASURES if getattr(settings, key) is not None), MEASURES[0])
        return ViewFields.model_validate(
            {"origin": origin, "text": text, "measure": measure}
            | {"level": format_rate(getattr(settings, measure))}
            | {key: str(getattr(settings, key) or "") for key in _VIEW_TEXT_KEYS}
        )

    def _build_objective_levels(self, selected_name: str) -> dict[str, str]:
        """Return each objective's level. An unset target starts at the portfolio's own figure."""
        keys = self.spec.settings.optimize.to_keywords()
        defaults = {}
        if portfolio := self._portfolio:
            total_return = portfolio.excess_return + (portfolio.posterior.market.risk_free or 0)
            # Rounded toward the feasible side, to the sliders' step.
            defaults["volatility"] = math.ceil(1000 * portfolio.volatility) / 1000
            defaults["total_return"] = math.floor(1000 * total_return) / 1000
        levels = {}
        for name, objective_type in OBJECTIVE_TYPES.items():
            if parameter := objective_type._parameter:
                default = defaults.get(parameter.name, parameter.initial / 100)
                is_missing = name == selected_name and parameter.is_required
                levels[name] = format_rate(keys.get(parameter.name, "" if is_missing else default))
        return levels

    def build_layout(self) -> dict[str, Any]:
        """Return the initial form, and the metadata from which the page builds its fields."""
        objectives = [
            {
                "name": name,
                "title": objective_type._title,
                "parameter": objective_type._parameter and objective_type._parameter._asdict(),
            }
            for name, objective_type in OBJECTIVE_TYPES.items()
        ]
        names = self.spec.market()._core.universe.names
        return {
            "form": self.initial_form.model_dump(),
            "sliders": [
                slider._asdict() | {"is_table": self._is_table(slider.key)}
                for slider in self.sliders
            ],
            "objectives": objectives,
            "origins": [{"is_text": item.settings.view is not None} for item in self.view_entries],
            "example_assets": [names[0], names[-1]],
            "mandate_names": self.file_spec.mandate_names,
            "other_limits": [
                format_toml_setting(Setting(key, value))
                for key, value in self._mandate_keys.items()
                if key not in (*self.initial_form.rates, "limits", "long_only")
                and (key, value) != ("cash_bounds", _UNBOUNDED_CASH)
            ],
        }

    def _is_table(self, key: str) -> bool:
        return isinstance(self._mandate_keys.get(key), dict)

    @cached_property
    def sliders(self) -> list[Slider]:
        """The rate fields, scaled for the spec's portfolio, or else for the benchmark."""
        if portfolio := self._portfolio:
            context, weights = portfolio._core.problem.context, portfolio._core.weights
            values = {name: getattr(portfolio.mandate, name) for name in MANDATE_OPTIONS}
        else:
            market = self.spec.market()
            weights = market._core.weights
            holdings = None if self.spec.settings.account is None else weights
            context = build_context(Mandate(), market, holdings)
            values = {"group_active": self.spec.settings.mandate.group_active}
        sliders = {
            slider.key: slider
            for name, option in MANDATE_OPTIONS.items()
            if context.holdings is not None
            or not option.requires_holdings
            or name in self._mandate_keys
            for slider in option.build_sliders(
                values.get(name),
                context if context.holdings is not None else replace(context, holdings=weights),
                weights,
            )
        }
        if "cvar" in self._mandate_keys:
            sliders.setdefault("cvar", Slider("cvar", MANDATE_OPTIONS["cvar"].title, 100))
        return list(sliders.values())

    def apply_form(self, form: Form) -> Spec:
        """Return a copy of the spec with the values of `form`. No file is read."""
        return self.spec.replace(
            views=[self.build_view_table(fields) for fields in form.views],
            mandate=self.build_mandate_table(form),
            optimize=self.build_optimize_table(form),
        )

    def build_optimize_table(self, form: Form) -> dict[str, Any]:
        """Return the keys of [optimize]."""
        keys, initial = self.spec.settings.optimize.to_keywords(), self.initial_form
        if form.objective != initial.objective:
            for kind in OBJECTIVE_TYPES.values():
                keys.pop(kind._parameter.name if kind._parameter else "objective", None)
            if form.objective != DEFAULT_OBJECTIVE._spec_name:
                keys["objective"] = form.objective
        level = form.levels.get(form.objective, "")
        kind = OBJECTIVE_TYPES.get(form.objective, type(DEFAULT_OBJECTIVE))
        is_edited = form.objective != initial.objective or level != initial.levels.get(
            form.objective
        )
        if kind._parameter and is_edited:
            keys[kind._parameter.name] = level.strip() or None
        return _drop_unset_keys(keys)

    def build_view_table(self, fields: ViewFields) -> dict[str, Any]:
        """Return the keys of the [[views]] table of `fields`."""
        keys: dict[str, Any] = {"view": ""}
        initial = ViewFields(origin=None, text="")
        if fields.origin is not None:
            if fields.origin >= len(self.view_entries):
                raise InputError("the page was loaded from a different spec. Reload the page.")
            keys = self.view_entries[fields.origin].settings.to_keywords()
            initial = self.initial_form.views[fields.origin]
        if "view" in keys:
            keys["view"] = fields.text
        elif fields.text != initial.text:
            raise InputError("a file of views changed after this draft was stored. Press Reset.")
        if (fields.measure, fields.level) != (initial.measure, initial.level):
            keys |= dict.fromkeys(MEASURES) | {fields.measure: fields.level.strip() or None}
        for key in _VIEW_TEXT_KEYS:
            if (text := getattr(fields, key)) != getattr(initial, key):
                keys[key] = text.strip() or None
        return _drop_unset_keys(keys)

    def has_mandate_edits(self, form: Form) -> bool:
        """Return whether a field under Limits differs from the spec."""
        names = ("rates", "limits", "long_only", "invested")
        return any(getattr(form, name) != getattr(self.initial_form, name) for name in names)

    def build_mandate_table(self, form: Form) -> dict[str, Any]:
        """Return the keys of [mandate], merged with those of the named mandate."""
        if not self.has_mandate_edits(form):
            return self.spec.settings.mandate.to_keywords()
        keys, initial = dict(self._mandate_keys), self.initial_form
        for key, initial_text in initial.rates.items():
            if (text := form.rates.get(key, "")) != initial_text and not self._is_table(key):
                keys[key] = text.strip() or None
        if form.limits != initial.limits:
            keys["limits"] = [text for text in form.limits if text.strip()] or None
        if form.long_only != initial.long_only:
            keys["long_only"] = None if form.long_only else False
        if form.invested != initial.invested:
            keys["cash_bounds"] = None if form.invested else _UNBOUNDED_CASH
        mandate: dict[str, Any] = {}
        for key, value in _drop_unset_keys(keys).items():
            keyword, _, name = key.partition(".")
            if keyword == "group_active":
                mandate.setdefault(keyword, {})[name] = value
            else:
                mandate[key] = value
        return {"unconstrained": True} if mandate == _UNCONSTRAINED_KEYS else mandate

    def format_setting(self, setting: Setting) -> str:
        """Return a suggested setting by its field's label, or as TOML if it has no field."""
        if setting == Setting("cash_bounds", FULLY_INVESTED):
            return '"Fully invested"'
        labels = {slider.key: slider.label for slider in self.sliders}
        if setting.name in labels and (text := format_rate(setting.value)):
            return f'"{labels[setting.name]}" to {text}'
        return format_toml_setting(setting)


def _drop_unset_keys(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}
