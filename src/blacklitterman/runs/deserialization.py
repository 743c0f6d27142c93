"""The settings that ``run.json`` stores, as a spec and as arguments of `optimize`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.objectives import OBJECTIVE_TYPES
from blacklitterman.validation.scalars import ParsedRate

if TYPE_CHECKING:
    from blacklitterman.config.spec import Spec


def load_stored_spec(manifest: Mapping[str, Any], input_directory: Path) -> Spec:
    """Return the spec of a run without a stored state, at the settings that the run resolved."""
    from blacklitterman.config.market_loader import MarketLoader
    from blacklitterman.config.spec import Spec, load

    core = load(input_directory / next(iter(manifest["inputs"])))._core
    market = core.settings.market
    changes = {"risk_aversion": manifest["resolved"]["market"]["risk_aversion"], "premium": None}
    if market.prices is None and market.returns is None:
        changes["period"] = market.period or "year"
    market = market.model_copy(update=changes)
    settings = core.settings.model_copy(update={"market": market})
    return Spec(replace(core, settings=settings, loader=MarketLoader(market, input_directory)))


def deserialize_optimize_options(resolved: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords `mandate`, `objective` and `predictive` of `optimize`."""
    objective = None
    if arguments := _mark_rates(resolved["objective"]):
        types = {kind._stored_name: kind for kind in OBJECTIVE_TYPES.values()}
        objective = types[arguments.pop("name")](**arguments)
    mandate = Mandate(**_mark_rates(resolved["mandate"]))
    return {"mandate": mandate, "objective": objective, "predictive": resolved["predictive"]}


def _mark_rates(value: Any) -> Any:
    """Return `value` with each float exempt from the check for unitless percentages."""
    match value:
        case dict():
            return {key: _mark_rates(item) for key, item in value.items()}
        case list():
            return [_mark_rates(item) for item in value]
    return ParsedRate(value) if isinstance(value, float) else value
