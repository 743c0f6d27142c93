"""The workbook's sheets of risk contributions, the projection, stress tests and implied views."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from blacklitterman.analysis.projection import WealthProjection
from blacklitterman.analysis.risk_analysis import RiskAnalysis
from blacklitterman.analysis.risk_decomposition import RiskDecomposition
from blacklitterman.analysis.risk_summary import describe_stress_test
from blacklitterman.analysis.stress import StressTest
from blacklitterman.io.writers import NUMBER, PERCENT, SIGNED, Sheet


def build_risk_sheets(risk: RiskAnalysis) -> Iterator[Sheet]:
    """Yield the sheets of each result in `risk`."""
    yield Sheet("Risk contributions", _build_contribution_frame(risk.decomposition))
    yield Sheet("Risk figures", _build_figure_frame(risk))
    if risk.projection:
        yield Sheet("Projection", _build_projection_frame(risk.projection), NUMBER)
    if risk.stress_tests:
        yield Sheet("Stress tests", _build_stress_frame(risk.stress_tests), SIGNED)
    if views := risk.implied_views:
        columns = {"holding": views.holdings, "benchmark": views.benchmark, "alpha": views.alphas}
        frame = pd.DataFrame(columns).rename_axis("asset")
        yield Sheet("Implied views", frame, PERCENT, {"alpha": SIGNED})


def build_mandate_risk_sheets(risks: Mapping[str, RiskAnalysis]) -> Iterator[Sheet]:
    """Yield the same sheets for several mandates, with the mandate in the first column."""
    for sheets in zip(*map(build_risk_sheets, risks.values()), strict=True):
        frame = pd.concat([sheet.frame for sheet in sheets], keys=list(risks), names=["mandate"])
        yield replace(sheets[0], frame=frame)


def collect_risk_paragraphs(risk: RiskAnalysis) -> list[str]:
    """Return the headline and the notes of each result, for the sheet of notes."""
    results = filter(None, [risk.decomposition, risk.projection])
    paragraphs = [str(result._build_blocks()[0]) for result in results]
    for test in risk.stress_tests:
        paragraphs += [f"{test.name}: {text}" for text in (describe_stress_test(test), *test.notes)]
    return paragraphs


def _build_contribution_frame(result: RiskDecomposition) -> pd.DataFrame:
    assets = pd.concat({"asset": result.assets})
    return pd.concat([assets, result.groups]).rename_axis(["classification", "name"])


def _build_figure_frame(risk: RiskAnalysis) -> pd.DataFrame:
    result = risk.decomposition
    figures = {"level": result.level, "value_at_risk": result.value_at_risk, "cvar": result.cvar}
    frame = pd.DataFrame({"portfolio": figures})
    if projection := risk.projection:
        rows = [projection.compound_return, projection.depletion_probability]
        if (probability := projection.probability) is not None:
            rows.append(probability.rename("target_probability"))
        frame = pd.concat([frame, pd.DataFrame(rows)])
    return frame.rename_axis("figure")


def _build_projection_frame(result: WealthProjection) -> pd.DataFrame:
    frames = {"portfolio": result.percentiles, "benchmark": result.benchmark_percentiles}
    columns = {
        f"{name} {level}th": frame[level] for name, frame in frames.items() for level in frame
    }
    return pd.DataFrame(columns)


def _build_stress_frame(results: Sequence[StressTest]) -> pd.DataFrame:
    """Return one column for each test: the two totals, and then each asset's return."""
    assets = results[0].portfolio.posterior.market._core.universe.names
    labels = [("total", "portfolio"), ("total", "benchmark"), *(("asset", name) for name in assets)]
    columns = {
        result.name: np.r_[result.portfolio_return, result.benchmark_return, result._core.returns]
        for result in results
    }
    return pd.DataFrame(columns, pd.MultiIndex.from_tuples(labels, names=["kind", "name"]))
