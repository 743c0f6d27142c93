"""Loading of a spec's [market] table. Each file is read once."""

import re
from collections.abc import Callable, Collection, Container
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import pandas as pd

from blacklitterman.config.schema import MarketSettings
from blacklitterman.errors import InputError, LocationLike, Setting
from blacklitterman.formatting.phrases import format_list, format_suggestion
from blacklitterman.io.assumptions import read_assumptions
from blacklitterman.io.matrices import read_column, read_exposures, read_matrix
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_selector import Columns, SharedColumns
from blacklitterman.io.parsing.grid import normalize_text
from blacklitterman.io.rates import read_cash_rates, read_exchange_rates
from blacklitterman.io.scenarios import ScenarioTable, read_scenarios
from blacklitterman.io.time_series import read_prices, read_returns
from blacklitterman.io.universe import read_universe
from blacklitterman.model.assumptions import Assumptions
from blacklitterman.model.benchmark import WEIGHTING_RULES, Weights
from blacklitterman.model.factor_covariance import FactorCovariance
from blacklitterman.model.market import Market
from blacklitterman.model.options import (
    MomentOptions,
    OwnScenarioOptions,
    PriceHistoryOptions,
    PriorOptions,
    ReturnHistoryOptions,
)
from blacklitterman.validation.label_matching import match_labels
from blacklitterman.validation.options import get_declarations
from blacklitterman.validation.scalars import UNIT_SCALES, parse_choice


class _RiskSource(NamedTuple):
    """The [market] keys that apply to one source of the covariance."""

    data_keys: tuple[str, ...]
    """The required keys, in the order of the constructor's positional arguments."""
    option_keys: tuple[str, ...]
    """The keyword arguments of the `Market` constructor."""
    reader_keys: tuple[str, ...] = ()


class Benchmark(NamedTuple):
    """The benchmark weights, and the table of classifications if there is one."""

    weights: Weights
    groups: pd.DataFrame | None


_COMMON_KEYS = ("universe", "weights", "weight_column", "columns", "date_order", "decimal")
_MOMENT_KEYS = tuple(get_declarations(MomentOptions))
_RISK_SOURCES = {
    "prices": _RiskSource(
        ("prices",), tuple(get_declarations(PriceHistoryOptions)), ("price_column",)
    ),
    "returns": _RiskSource(("returns",), tuple(get_declarations(ReturnHistoryOptions))),
    "covariance": _RiskSource(("covariance",), _MOMENT_KEYS),
    "correlations": _RiskSource(("correlations", "volatilities"), _MOMENT_KEYS),
    "assumptions": _RiskSource(
        ("assumptions",), tuple(get_declarations(PriorOptions)), ("correlations", "unit")
    ),
    "scenarios": _RiskSource(("scenarios",), tuple(get_declarations(OwnScenarioOptions))),
    "exposures": _RiskSource(
        ("exposures", "factor_covariance", "specific_variance"),
        tuple(key for key in _MOMENT_KEYS if key != "repair"),
    ),
}
# The keywords of `Market` whose value a spec can read from a file.
_FILE_OPTION_KEYS = ("mean", "prior_returns", "assumed_returns", "risk_free", "fx")
_DATA_KEYS = (
    *(key for source in _RISK_SOURCES.values() for key in source.data_keys),
    *_FILE_OPTION_KEYS,
)
FILE_KEYS = (*_DATA_KEYS, "universe")
# A file's extension, and any sheet. It distinguishes a file from a rate such as "4.5%".
_EXTENSION_PATTERN = re.compile(r"\.[A-Za-z]\w*(#.*)?\s*$")
_COLUMN_FILE_KEYS = (
    "universe",
    "prices",
    "returns",
    "exposures",
    "volatilities",
    "specific_variance",
    "assumptions",
    *_FILE_OPTION_KEYS,
)
# For each key that names a file with one value per asset: the column's name and accepted headers.
_VECTOR_COLUMNS = {
    "volatilities": ("volatility", column_aliases.VOLATILITY),
    "specific_variance": ("specific_variance", column_aliases.SPECIFIC_VARIANCE),
    "mean": ("mean", ("mean", *column_aliases.RETURN)),
    "prior_returns": ("return", ("priorreturn", "prior", "expectedreturn", *column_aliases.RETURN)),
    "assumed_returns": ("return", ("assumedreturn", "expectedreturn", *column_aliases.RETURN)),
}


@dataclass(frozen=True, eq=False)
class MarketLoader:
    """A [market] table, the base directory of the spec's paths, and a cache of parsed files."""

    settings: MarketSettings
    directory: Path
    _file_cache: dict[Any, Any] = field(default_factory=dict)

    def resolve_paths(self, files: Any) -> Any:
        """Resolve a path, or a list or table of paths, against `directory`."""
        return map_paths(files, self._resolve_path)

    def _resolve_path(self, file: str) -> Path:
        # A spec written on Windows must also load on other systems.
        path = Path(file.strip().replace("\\", "/"))
        return path.expanduser() if path.parts[:1] == ("~",) else self.directory / path

    def read_files[T](self, reader: Callable[..., T], files: Any, **options: Any) -> T:
        """Return the result of `reader` for `files`, cached by all arguments."""
        cache_key = (reader, repr(files), repr(options))
        if cache_key not in self._file_cache:
            self._file_cache[cache_key] = reader(
                self.resolve_paths(files), decimal=self.settings.decimal, **options
            )
        result: T = self._file_cache[cache_key]
        return result

    def get_columns(self, key: str) -> Columns:
        """Return the headings for the file of `key`: its own table, or else the shared entries."""
        columns = self.settings.columns or {}
        if isinstance(own_columns := columns.get(key), dict):
            return own_columns
        shared_columns = {role: text for role, text in columns.items() if isinstance(text, str)}
        # The cache is shared with copies of this loader, which do not read the files again.
        result: Columns = self._file_cache.setdefault(SharedColumns, SharedColumns(shared_columns))
        return result

    def reject_unused_columns(self) -> None:
        """Raise an error for an entry of ``columns`` that no file read so far has used."""
        shared_columns = self._file_cache.get(SharedColumns, SharedColumns({}))
        for key, value in (self.settings.columns or {}).items():
            if isinstance(value, dict):
                if key not in _COLUMN_FILE_KEYS or getattr(self.settings, key) is None:
                    file_keys = [name for name in _COLUMN_FILE_KEYS if getattr(self.settings, name)]
                    suggestion = format_suggestion(key, file_keys)
                    message = f"{key!r} is not a file of [market] that has headings. {suggestion}"
                    raise InputError(message, "market.columns")
            elif key not in shared_columns.used_roles:
                raise InputError(
                    f"no file of [market] has the {key} column {value!r}. Correct "
                    "the entry, or move it to the table that names its file.",
                    "market.columns",
                )

    @cached_property
    def risk_source(self) -> str:
        """The key that supplies the covariance. Raises if the other keys do not apply to it."""
        keys = self.settings.to_keywords()
        # Beside assumptions, correlations names their matrix.
        source_keys = keys.keys() - ({"correlations"} if "assumptions" in keys else set())
        name = select_exclusive_key(source_keys, _RISK_SOURCES, "risk source", "market")
        source = _RISK_SOURCES[name]
        if missing_keys := [key for key in source.data_keys if key not in keys]:
            message = f"{name} is incomplete. Also set {format_list(missing_keys)}."
            raise InputError(message, "market")
        valid_keys = {*source.data_keys, *source.option_keys, *source.reader_keys, *_COMMON_KEYS}
        if is_path("risk_free", self.settings.risk_free):
            valid_keys.add("risk_free_unit")
        if "fx" in keys:
            valid_keys.add("fx_base_currency")
        if unused_keys := [key for key in keys if key not in valid_keys]:
            message = f"{format_list(unused_keys)} would have no effect on {name}. Remove it."
            raise InputError(message, "market")
        return name

    @cached_property
    def benchmark(self) -> Benchmark:
        """The weights and groups, from the universe file or from the inline keys."""
        settings = self.settings
        if (settings.universe is None) == (settings.weights is None):
            state = "neither is set" if settings.universe is None else "both are set"
            raise InputError(
                f"the benchmark requires exactly one of universe and weights, but {state}. Set "
                'universe = "universe.csv", or weights = { A = 60, B = 40 }, or weights = "equal".',
                "market",
            )
        inline_groups = self._parse_inline_groups()
        if settings.universe is None:
            return Benchmark(self._parse_inline_weights(), inline_groups)
        universe = self.read_files(
            read_universe,
            settings.universe,
            weight_column=settings.weight_column,
            columns=self.get_columns("universe"),
        )
        file_groups = universe.drop(columns="weight")
        if file_groups.columns.empty:
            return Benchmark(universe["weight"], inline_groups)
        if inline_groups is not None:
            raise InputError(
                f"cannot be combined with the classifications in {settings.universe}. Move all "
                "classifications to that file.",
                "market.groups",
            )
        return Benchmark(universe["weight"], file_groups)

    def _parse_inline_weights(self) -> Weights:
        weights = self.settings.weights
        if isinstance(weights, dict):
            return {normalize_text(asset): weight for asset, weight in weights.items()}
        rule = str(weights).strip().lower()
        if rule not in WEIGHTING_RULES:
            raise InputError(
                f'must be "equal", "risk_parity" or a table. For a file, set '
                f'universe = "{weights}".',
                "market.weights",
            )
        return cast("Weights", rule)

    def _parse_inline_groups(self) -> pd.DataFrame | None:
        groups: dict[str, Any] | None = self.settings.groups
        if not groups:
            return None
        is_nested = isinstance(next(iter(groups.values())), dict)
        return pd.DataFrame(groups if is_nested else {"sector": groups}).rename(
            index=normalize_text
        )

    @property
    def assets(self) -> list[str]:
        """The asset names of the universe, before exclusions."""
        weights = self.benchmark.weights
        if not isinstance(weights, str):
            return list(weights.keys())
        table = self.read_table(self.risk_source)
        if isinstance(table, Assumptions):
            return list(table.volatilities.index)
        return list(table.index if self.risk_source == "exposures" else table.columns)

    @property
    def data_keys(self) -> list[str]:
        """The keys that are set and that `read_table` accepts."""
        return [key for key in _DATA_KEYS if getattr(self.settings, key) is not None]

    def read_table(self, key: str) -> Any:
        """Return the file contents or inline table of `key`, with its labels unchanged."""
        settings, value = self.settings, getattr(self.settings, key)
        date_order, unit = settings.date_order, settings.unit or "decimal"
        in_percent = unit.strip().lower() == "percent"
        columns = self.get_columns(key)
        match key:
            case "prices":
                return self.read_files(
                    read_prices,
                    value,
                    price_column=settings.price_column,
                    columns=columns,
                    date_order=date_order,
                )
            case "returns":
                return self.read_files(
                    read_returns, value, unit=unit, columns=columns, date_order=date_order
                )
            case "correlations":
                return self.read_files(read_matrix, value, correlations=True)
            case "covariance" | "factor_covariance":
                return self.read_files(read_matrix, value, in_percent=in_percent)
            case "assumptions":
                matrix_file = settings.correlations and self.resolve_paths(settings.correlations)
                return self.read_files(
                    read_assumptions,
                    value,
                    correlations=matrix_file,
                    unit=settings.unit,
                    columns=columns,
                )
            case "scenarios":
                return self._read_scenarios().returns
            case "fx":
                return self._read_exchange_rates()
            case "risk_free":
                return self._read_cash_rates() if is_path(key, value) else value
            case "exposures":
                return self.read_files(read_exposures, value, columns=columns)
        if not isinstance(value, str):
            return value
        column_name, aliases = _VECTOR_COLUMNS[key]
        return self.read_files(
            read_column,
            value,
            aliases=aliases,
            column_name=column_name,
            # The returns of a prior are annual rates, to which unit does not apply.
            in_percent=in_percent and key not in get_declarations(PriorOptions),
            columns=columns,
        )

    def _read_scenarios(self) -> ScenarioTable:
        settings = self.settings
        return self.read_files(
            read_scenarios,
            settings.scenarios,
            probability_heading=settings.probabilities,
            in_percent=(settings.unit or "").strip().lower() == "percent",
        )

    def _read_exchange_rates(self) -> pd.DataFrame:
        settings = self.settings
        read_rates = partial(
            self.read_files,
            read_exchange_rates,
            settings.fx,
            columns=self.get_columns("fx"),
            date_order=settings.date_order,
        )
        try:
            return read_rates(base_currency=settings.fx_base_currency)
        except InputError:
            if settings.fx_base_currency is not None:
                raise
            # If a code resolves the error, name the spec's key instead of the reader's parameter.
            currency = read_rates(base_currency="XXX").columns[0][3:]
        example = "GBP" if currency == "USD" else "USD"
        raise InputError(
            t"the headings, such as {currency}, do not state the other currency of each pair. If "
            t"each rate is the price of one {example}, set {Setting('fx_base_currency', example)}. "
            t"Otherwise name the columns by pair, as in {currency}{example}.",
            "market.fx",
        )

    def _read_cash_rates(self) -> pd.Series:
        settings = self.settings
        read_rates = partial(
            self.read_files,
            read_cash_rates,
            settings.risk_free,
            columns=self.get_columns("risk_free"),
            date_order=settings.date_order,
        )
        if (unit := settings.risk_free_unit) is not None:
            return read_rates(unit=parse_choice(unit, UNIT_SCALES, "market.risk_free_unit"))
        try:
            return read_rates()
        except InputError:
            # If a unit resolves the error, name the spec's key instead of the reader's parameter.
            read_rates(unit="percent")
        raise InputError(
            t"the rates in {settings.risk_free} can be decimals or percentages. Set "
            t"{Setting('risk_free_unit', 'decimal')} or {Setting('risk_free_unit', 'percent')}.",
            "market.risk_free",
        )

    def read_matched_table(self, key: str) -> Any:
        """Return `read_table(key)`, with labels spelled as in the benchmark or the exposures."""
        table = self.read_table(key)
        if isinstance(table, dict) or key in ("risk_free", "fx"):
            return table
        match key:
            case "assumptions":
                return _match_assumption_labels(table, self.assets)
            case "factor_covariance":
                factors = self.read_table("exposures").columns
                return match_labels(table, factors, "index", "columns")
            case "prices" | "returns" | "scenarios":
                return match_labels(table, self.assets, "columns")
            case "covariance" | "correlations":
                return match_labels(table, self.assets, "columns", "index")
        return match_labels(table, self.assets, "index")

    def build_options(self) -> dict[str, Any]:
        """Return the keyword arguments of the `Market` constructor."""
        option_keys = _RISK_SOURCES[self.risk_source].option_keys
        options = {
            key: value for key, value in self.settings.to_keywords().items() if key in option_keys
        }
        options |= {
            key: self.read_matched_table(key) for key in _FILE_OPTION_KEYS if key in options
        }
        if self.risk_source == "scenarios":
            options["probabilities"] = self._read_scenarios().probabilities
        return options | {"groups": self.benchmark.groups}

    @cached_property
    def market(self) -> Market:
        """The market that the table describes."""
        data = [self.read_matched_table(key) for key in _RISK_SOURCES[self.risk_source].data_keys]
        if self.risk_source == "exposures":
            data = [FactorCovariance(*data)]
        constructors: dict[str, Any] = {
            "prices": Market.from_prices,
            "returns": Market.from_returns,
            "correlations": Market.from_correlations,
            "assumptions": Market.from_assumptions,
            "scenarios": Market.from_scenarios,
        }
        constructor = constructors.get(self.risk_source, Market)
        options = self.build_options()
        self.reject_unused_columns()
        market: Market = constructor(*data, self.benchmark.weights, **options)
        return market


def is_path(key: str, value: object) -> bool:
    """Return whether `value` names one file, for a key that also accepts inline data."""
    return isinstance(value, str) and (key != "risk_free" or bool(_EXTENSION_PATTERN.search(value)))


def _match_assumption_labels(assumptions: Assumptions, assets: list[str]) -> Assumptions:
    """Return `assumptions` with its labels spelled as in `assets`."""
    volatilities = match_labels(assumptions.volatilities, assets, "index")
    labels = volatilities.index
    return Assumptions(
        assumptions.expected_returns.set_axis(labels),
        assumptions.compound_returns.set_axis(labels),
        volatilities,
        assumptions.correlations.set_axis(labels).set_axis(labels, axis="columns"),
        (*assumptions.notes, *volatilities.attrs.get("notes", ())),
    )


def select_exclusive_key(
    table: Container[str], choices: Collection[str], description: str, location: LocationLike
) -> str:
    """Return the one key of `choices` that is set in `table`. None or several is an error."""
    keys = [key for key in choices if key in table]
    if len(keys) != 1:
        state = f"{format_list(keys)} are set" if keys else "none is set"
        message = f"exactly one {description} is required, but {state}."
        raise InputError(f"{message} Set one of: {', '.join(choices)}.", location)
    return keys[0]


def map_paths(files: Any, transform: Callable[[Any], Any]) -> Any:
    """Apply `transform` to a path, or to each path of a list or table."""
    if isinstance(files, dict):
        return {name: transform(file) for name, file in files.items()}
    return [transform(file) for file in files] if isinstance(files, list) else transform(files)
