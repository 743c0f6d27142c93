"""The keys of the risk results in ``--json`` and ``run.json``. None may be removed or change."""

from typing import TYPE_CHECKING

from blacklitterman.runs.serialization import Record

if TYPE_CHECKING:
    from blacklitterman.analysis.projection import WealthProjection
    from blacklitterman.analysis.risk_analysis import RiskAnalysis
    from blacklitterman.analysis.risk_decomposition import RiskDecomposition
    from blacklitterman.analysis.stress import StressTest

_CONTRIBUTION_COLUMNS = ["volatility", "tracking_error"]


def serialize_risk(risk: RiskAnalysis | None) -> Record:
    """Return one key for each result in `risk`."""
    if risk is None:
        return {}
    record: Record = {"risk_decomposition": _serialize_decomposition(risk.decomposition)}
    if risk.projection:
        record["projection"] = _serialize_projection(risk.projection)
    if risk.stress_tests:
        record["stress_tests"] = list(map(_serialize_stress_test, risk.stress_tests))
    if risk.implied_views:
        record["implied_views"] = risk.implied_views.alphas.to_dict()
    return record


def _serialize_decomposition(result: RiskDecomposition) -> Record:
    groups = result.groups[_CONTRIBUTION_COLUMNS].reset_index(names=["classification", "group"])
    return {
        "assets": result.assets[_CONTRIBUTION_COLUMNS].to_dict(),
        "groups": groups.to_dict("records"),
        "level": result.level,
        "value_at_risk": result.value_at_risk,
        "cvar": result.cvar,
        "basis": result._core.tail.basis,
    }


def _serialize_projection(result: WealthProjection) -> Record:
    probability = result.probability
    return {
        "years": result.years,
        "target": result.target,
        "spending": result.spending,
        "seed": result.seed,
        "percentiles": result.percentiles.to_dict("list"),
        "benchmark_percentiles": result.benchmark_percentiles.to_dict("list"),
        "probability": None if probability is None else probability.to_dict(),
        "compound_return": result.compound_return.to_dict(),
        "depletion_probability": result.depletion_probability.to_dict(),
    }


def _serialize_stress_test(result: StressTest) -> Record:
    scenario = result._core
    return {
        "name": result.name,
        "shocks": scenario.shocks,
        "start": scenario.start,
        "end": scenario.end,
        "portfolio_return": result.portfolio_return,
        "benchmark_return": result.benchmark_return,
        "returns": result.returns.to_dict(),
        "notes": result.notes,
    }
