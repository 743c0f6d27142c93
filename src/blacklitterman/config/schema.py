"""The tables of a spec, and the type of each key. Values are validated by their consumers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from blacklitterman.backtesting.options import ScheduleOptions
from blacklitterman.estimation.options import CurrencyOptions
from blacklitterman.model.options import MomentOptions, ReturnHistoryOptions
from blacklitterman.optimization.mandate import MANDATE_OPTIONS
from blacklitterman.optimization.objectives import OBJECTIVE_TYPES
from blacklitterman.validation.options import (
    BOOLEAN,
    DATE,
    FILE_OR_TABLE,
    FILES,
    INTEGER,
    NAMES_OR_BOOLEAN,
    NUMBER,
    RATE,
    RATE_OR_TABLE,
    TABLE,
    TABLE_DESCRIPTION,
    TEXT,
    SpecType,
    get_declarations,
)


class SchemaModel(BaseModel):
    """One table of a spec. An unset key is None, and takes the default of the Python API."""

    # Validators are built on first use, because most runs need only that of `SpecSchema`.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    if TYPE_CHECKING:

        def __init__(self, **keys: Any) -> None: ...
        def __getattr__(self, key: str) -> Any: ...

    def to_keywords(self, *excluded_keys: str) -> dict[str, Any]:
        """Return the keys that are set, other than `excluded_keys`, with their values."""
        return self.model_dump(exclude_none=True, exclude=set(excluded_keys))


def _get_key_types(options_type: type) -> dict[str, SpecType]:
    """Return the type of each option in `options_type` that is also a spec key."""
    declarations = get_declarations(options_type).items()
    return {name: option.spec_type for name, option in declarations if option.spec_type}


def _create_table_model(name: str, key_types: Mapping[str, SpecType]) -> Any:
    """Return the pydantic model of a table in which every key is optional."""
    fields: dict[str, Any] = {
        key: (spec_type.annotation | None, Field(None, description=spec_type.description))
        for key, spec_type in key_types.items()
    }
    return create_model(name, __base__=SchemaModel, __module__=__name__, **fields)


_COLUMNS_DESCRIPTION = 'a table of headings, such as { asset = "Produkt" }'
_COLUMNS = SpecType(dict[str, str], _COLUMNS_DESCRIPTION)
_MARKET_KEY_TYPES = {
    "prices": FILES,
    "returns": FILES,
    "covariance": TEXT,
    "correlations": TEXT,
    "volatilities": FILE_OR_TABLE,
    "assumptions": TEXT,
    "scenarios": TEXT,
    "probabilities": TEXT,
    "exposures": TEXT,
    "factor_covariance": TEXT,
    "specific_variance": FILE_OR_TABLE,
    "universe": TEXT,
    "weights": FILE_OR_TABLE._replace(
        description=f'"equal", "risk_parity", or {TABLE_DESCRIPTION}'
    ),
    **_get_key_types(MomentOptions),
    **_get_key_types(ReturnHistoryOptions),
    **_get_key_types(CurrencyOptions),
    "fx_base_currency": TEXT,
    "risk_free_unit": TEXT,
    "price_column": TEXT,
    "weight_column": TEXT,
    "columns": SpecType(dict[str, str | dict[str, str]], _COLUMNS_DESCRIPTION),
    "date_order": TEXT,
    "decimal": TEXT,
}
_VIEW_KEY_TYPES = {
    "view": TEXT,
    "picks": TABLE,
    "target": RATE,
    "alphas": FILE_OR_TABLE,
    "scores": FILE_OR_TABLE,
    "information_coefficient": RATE,
    "file": TEXT,
    "columns": _COLUMNS,
    "confidence": RATE,
    "stdev": RATE,
    "probability": RATE,
    "name": TEXT,
    "start": DATE,
    "end": DATE,
}
_MANDATE_KEY_TYPES = {
    "unconstrained": BOOLEAN,
    **{name: option.spec_type for name, option in MANDATE_OPTIONS.items()},
}
_OPTIMIZE_KEY_TYPES = {
    "objective": TEXT,
    **{kind._parameter.name: RATE for kind in OBJECTIVE_TYPES.values() if kind._parameter},
    "predictive": BOOLEAN,
}
_ACCOUNT_KEY_TYPES = {
    "holdings": TEXT,
    "name": TEXT,
    "columns": _COLUMNS,
    "cash": NUMBER,
    "lots": SpecType(float | dict[str, float], "a number, or a table of numbers by asset"),
    "cost": RATE_OR_TABLE,
    "accept_prices": NAMES_OR_BOOLEAN,
    "min_trade": NUMBER,
    "band": RATE,
    "unmanaged": NAMES_OR_BOOLEAN,
    "mandates": SpecType(
        str | dict[str, str], 'a file name, or a table such as { IRA = "Growth" }'
    ),
}
_SAMPLE_KEY_TYPES = {
    "draws": INTEGER,
    "vary": SpecType(str | list[str], 'a list such as ["returns", "covariance"]'),
    "engine": TEXT,
    "view_dof": NUMBER,
    "seed": INTEGER,
}
_BACKTEST_KEY_TYPES = {
    "caps": FILES,
    "columns": _COLUMNS,
    **_get_key_types(ScheduleOptions),
    "sweep": SpecType(dict[str, list[Any]], 'a table of lists, such as { window = ["2y", "5y"] }'),
}
_PROJECTION_KEY_TYPES = {"years": INTEGER, "target": RATE, "spending": RATE, "seed": INTEGER}
_STRESS_TEST_KEY_TYPES = {"name": TEXT, "shocks": TABLE, "start": DATE, "end": DATE}

if TYPE_CHECKING:
    # A type checker cannot see fields that are created at run time.
    MarketSettings = SchemaModel
    ViewSettings = SchemaModel
    MandateSettings = SchemaModel
    OptimizeSettings = SchemaModel
    AccountSettings = SchemaModel
    SampleSettings = SchemaModel
    BacktestSettings = SchemaModel
    RiskSettings = SchemaModel
    ProjectionSettings = SchemaModel
    StressTestSettings = SchemaModel
else:
    MarketSettings = _create_table_model("MarketSettings", _MARKET_KEY_TYPES)
    ViewSettings = _create_table_model("ViewSettings", _VIEW_KEY_TYPES)
    MandateSettings = _create_table_model("MandateSettings", _MANDATE_KEY_TYPES)
    OptimizeSettings = _create_table_model("OptimizeSettings", _OPTIMIZE_KEY_TYPES)
    AccountSettings = _create_table_model("AccountSettings", _ACCOUNT_KEY_TYPES)
    SampleSettings = _create_table_model("SampleSettings", _SAMPLE_KEY_TYPES)
    BacktestSettings = _create_table_model("BacktestSettings", _BACKTEST_KEY_TYPES)
    RiskSettings = _create_table_model("RiskSettings", {"level": RATE})
    ProjectionSettings = _create_table_model("ProjectionSettings", _PROJECTION_KEY_TYPES)
    StressTestSettings = _create_table_model("StressTestSettings", _STRESS_TEST_KEY_TYPES)

TABLE_MODELS: dict[str, type[SchemaModel]] = {
    "market": MarketSettings,
    "views": ViewSettings,
    "mandate": MandateSettings,
    "mandates": MandateSettings,
    "optimize": OptimizeSettings,
    "account": AccountSettings,
    "sample": SampleSettings,
    "backtest": BacktestSettings,
    "risk": RiskSettings,
    "projection": ProjectionSettings,
    "stress_tests": StressTestSettings,
}
ARRAY_TABLE_NAMES = ("views", "stress_tests")
"""The tables that a spec can repeat, whose headers have double brackets."""


def _expand_view_shorthand(entry: object) -> object:
    """Convert a bare string in ``views`` to a table with the key ``view``."""
    return {"view": entry} if isinstance(entry, str) else entry


class SpecSchema(SchemaModel):
    """All tables of a spec."""

    market: MarketSettings = Field(default_factory=MarketSettings.model_construct)
    views: Annotated[
        list[Annotated[ViewSettings, BeforeValidator(_expand_view_shorthand)]],
        Field(description="a list: start each view with [[views]], in double brackets"),
    ] = []
    mandate: MandateSettings = Field(default_factory=MandateSettings.model_construct)
    mandates: Annotated[
        dict[str, MandateSettings] | None,
        Field(description="tables with a header such as [mandates.balanced]"),
    ] = None
    optimize: OptimizeSettings = Field(default_factory=OptimizeSettings.model_construct)
    account: AccountSettings | None = None
    sample: SampleSettings = Field(default_factory=SampleSettings.model_construct)
    backtest: BacktestSettings = Field(default_factory=BacktestSettings.model_construct)
    risk: RiskSettings | None = None
    projection: ProjectionSettings | None = None
    stress_tests: Annotated[
        list[StressTestSettings] | None,
        Field(description="a list: start each test with [[stress_tests]], in double brackets"),
    ] = None
