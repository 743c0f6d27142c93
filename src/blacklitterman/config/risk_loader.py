"""The [risk], [projection] and [[stress_tests]] tables of a spec."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from blacklitterman.config.spec import Spec
from blacklitterman.errors import InputError, Setting
from blacklitterman.optimization.portfolio import Portfolio

if TYPE_CHECKING:
    from blacklitterman.analysis.risk_analysis import RiskAnalysis, RiskResult


def run_risk_analysis(spec: Spec, portfolio: Portfolio) -> RiskAnalysis | None:
    """Return the results of the spec's risk tables, or None if it has none."""
    if not (steps := build_risk_steps(spec, portfolio)):
        return None
    from blacklitterman.analysis.risk_analysis import RiskAnalysis

    with spec._core.locate_errors():
        return RiskAnalysis.from_results(portfolio, [run_step() for run_step in steps])


def run_risk_analyses(spec: Spec, portfolios: Mapping[str, Portfolio]) -> dict[str, RiskAnalysis]:
    """Return the results by mandate. Without risk tables the dictionary is empty."""
    analyses = {name: run_risk_analysis(spec, item) for name, item in portfolios.items()}
    return {name: risk for name, risk in analyses.items() if risk is not None}


def build_risk_steps(spec: Spec, portfolio: Portfolio) -> list[Callable[[], RiskResult]]:
    """Return one function for each table, so that ``bl check`` can report each one's error."""
    settings, steps = spec.settings, []
    if settings.risk is not None:
        steps.append(partial(_run_decomposition, spec, portfolio))
    if settings.projection is not None:
        steps.append(partial(_run_projection, spec, portfolio))
    table_indices = range(len(settings.stress_tests or ()))
    return [*steps, *(partial(_run_stress_test, spec, portfolio, i) for i in table_indices)]


def _run_decomposition(spec: Spec, portfolio: Portfolio) -> RiskResult:
    from blacklitterman.analysis.risk_decomposition import decompose_risk

    assert spec.settings.risk is not None
    return decompose_risk(portfolio, **spec.settings.risk.to_keywords())


def _run_projection(spec: Spec, portfolio: Portfolio) -> RiskResult:
    from blacklitterman.analysis.projection import project_wealth

    assert spec.settings.projection is not None
    if spec.settings.projection.years is None:
        message = t"a projection needs a horizon. Add a line such as {Setting('years', 10)}."
        raise InputError(message, "projection.years")
    return project_wealth(portfolio, **spec.settings.projection.to_keywords())


def _run_stress_test(spec: Spec, portfolio: Portfolio, table_index: int) -> RiskResult:
    from blacklitterman.analysis.stress import stress_test

    assert spec.settings.stress_tests is not None
    try:
        return stress_test(portfolio, **spec.settings.stress_tests[table_index].to_keywords())
    except InputError as error:
        parameter = f"stress_tests[{table_index + 1}].{error.location.parameter}"
        error.location = replace(error.location, parameter=parameter)
        raise
