"""The sheets of a run's workbook."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import pandas as pd

from blacklitterman.analysis.comparison import Comparison
from blacklitterman.analysis.explanation import Explanation, explain
from blacklitterman.analysis.findings import describe_drivers, describe_risks
from blacklitterman.analysis.model_portfolios import Portfolios, collect_notes
from blacklitterman.analysis.risk_analysis import RiskAnalysis
from blacklitterman.analysis.robustness import RobustnessAnalysis
from blacklitterman.errors import Error
from blacklitterman.io.writers import GENERAL, MONEY, NUMBER, PERCENT, SIGNED, Sheet
from blacklitterman.optimization.summary import (
    describe_decision,
    describe_mandate,
    describe_shortfall,
)
from blacklitterman.reporting.risk_sheets import (
    build_mandate_risk_sheets,
    build_risk_sheets,
    collect_risk_paragraphs,
)
from blacklitterman.runs.serialization import (
    build_trades_frame,
    build_weights_frame,
    collect_run_notes,
    serialize_cvar,
    serialize_totals,
)
from blacklitterman.trading.summary import format_trades_headline
from blacklitterman.trading.trades import Trades

# A larger asset × view table is slow to write and to open.
_MAX_CELL_COUNT = 200_000


def build_sheets(
    analysis: RobustnessAnalysis,
    trades: Trades | None,
    notes: Sequence[str],
    risk: RiskAnalysis | None = None,
    comparison: Comparison | None = None,
) -> list[Sheet]:
    """Return the sheets, omitting any that cannot be computed."""
    portfolio, explanation = analysis.portfolio, explain(analysis.portfolio)
    totals = {
        name: value for name, value in serialize_totals(portfolio).items() if value is not None
    }
    summary = (
        pd.Series(totals | serialize_cvar(portfolio), name="value").rename_axis("figure").to_frame()
    )
    weights = pd.concat([build_weights_frame(portfolio), portfolio.posterior.market.groups], axis=1)
    characteristic_styles = dict.fromkeys(
        portfolio.posterior.market._core.symbols.groups.characteristics, GENERAL
    )
    texts = [view.text for view in portfolio.posterior.views]
    views = explanation.views.assign(number=range(1, len(texts) + 1), text=texts)
    sheets = [
        Sheet("Summary", summary, styles={"risk_aversion": NUMBER, "tau": NUMBER}),
        Sheet(
            "Weights", weights.rename_axis("asset"), styles=characteristic_styles | {"tilt": SIGNED}
        ),
        Sheet("Views", views, styles={"surprise": SIGNED, "number": GENERAL}),
    ]
    if trades is not None:
        value_style = SIGNED if trades._core.unit == "weight" else MONEY
        styles = {"shares": GENERAL, "price": MONEY, "value": value_style}
        styles |= {"local_price": MONEY, "local_value": MONEY}
        sheets.insert(2, Sheet("Trades", build_trades_frame(trades), styles=styles))
    paragraphs = [describe_decision(portfolio), describe_shortfall(portfolio)]
    paragraphs += [*describe_drivers(explanation._core), *describe_risks(portfolio)]
    paragraphs.append(describe_mandate(portfolio, for_report=True))
    paragraphs += [format_trades_headline(trades)] if trades else []
    sheets += _build_explanation_sheets(explanation)
    if comparison is not None:
        changes = pd.concat([comparison.weights, comparison.changes], axis=1).rename_axis("asset")
        sheets.append(Sheet("Changes", changes, SIGNED, dict.fromkeys(("old", "new"), PERCENT)))
        paragraphs += comparison.notes
    paragraphs += explanation.sentences()
    with suppress(Error):
        sheets.append(Sheet("Uncertainty", analysis.return_draws.summary().rename_axis("asset")))
        paragraphs.append(
            f"Uncertainty rests on {analysis.draw_count:,} draws of the returns, "
            f"with seed {analysis.seed}."
        )
    if risk is not None:
        sheets += build_risk_sheets(risk)
        paragraphs += collect_risk_paragraphs(risk)
    paragraphs += collect_run_notes(portfolio, trades, notes)
    notes_index = pd.Index(list(filter(None, paragraphs)), name="note")
    sheets.append(Sheet("Notes", pd.DataFrame(index=notes_index)))
    # The split by multipliers is the technical appendix.
    with suppress(Error):
        sheets += _build_asset_sheets({"Tilts by cause": explanation.weights})
        sheets.append(Sheet("Risk", explanation.risk, SIGNED))
    return [sheet for sheet in sheets if len(sheet.frame)]


def build_mandate_sheets(
    portfolios: Portfolios, notes: Sequence[str], risks: Mapping[str, RiskAnalysis]
) -> list[Sheet]:
    """Return the sheets of several mandates, each with one column per mandate."""
    first, items = next(iter(portfolios.values())), portfolios.items()
    summary = pd.DataFrame({name: serialize_totals(item) for name, item in items})
    summary = summary.drop(["risk_aversion", "tau"]).dropna().astype(float).rename_axis("figure")
    paragraphs = [f"{name}. {describe_mandate(item)}" for name, item in items]
    paragraphs += [*collect_notes(portfolios), *first.posterior.market.notes, *notes]
    weights, benchmarks, tilts = (
        pd.DataFrame({name: getattr(item, key) for name, item in items}).rename_axis("asset")
        for key in ("weights", "benchmark", "tilts")
    )
    sheets = [
        Sheet("Summary", summary),
        Sheet("Weights", weights),
        Sheet("Benchmarks", benchmarks),
        Sheet("Tilts", tilts, SIGNED),
        Sheet("Views", explain(first).views, styles={"surprise": SIGNED}),
        *build_mandate_risk_sheets(risks),
        Sheet("Notes", pd.DataFrame(index=pd.Index(paragraphs, name="note"))),
    ]
    return [sheet for sheet in sheets if len(sheet.frame)]


def _build_explanation_sheets(explanation: Explanation) -> Iterator[Sheet]:
    yield Sheet("Reasons", explanation.reasons.rename_axis("asset").to_frame())
    frames = {"Tilts by view": explanation.by_view}
    if explanation._core.by_view.permutation_count:
        frames["Standard errors by view"] = explanation.by_view_errors
    yield from _build_asset_sheets(frames | {"Returns by view": explanation.returns})
    yield Sheet("Risk by view", explanation.risk_by_view, SIGNED)
    limits = explanation.limits
    reports_slack = [
        constraint.reports_slack for constraint in explanation.portfolio._core.problem.constraints
    ]
    limits.insert(
        2, "room left", limits["value"].where(pd.Series(reports_slack, limits.index, bool))
    )
    limits["value"] = limits["value"].where(limits["room left"].isna())
    yield Sheet("Limits", limits, styles={"price": "0.00000", "binds": GENERAL})
    exposure_styles = {"factor": NUMBER, "column": NUMBER}
    yield Sheet("Exposures", explanation.exposures, styles=exposure_styles)


def _build_asset_sheets(frames: Mapping[str, pd.DataFrame]) -> list[Sheet]:
    return [
        Sheet(name, _limit_columns(frame).rename_axis("asset"), SIGNED)
        for name, frame in frames.items()
        if frame.size
    ]


def _limit_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep the largest columns and sum the others into one, which preserves the row totals."""
    max_column_count = max(_MAX_CELL_COUNT // len(frame), 10)
    if frame.shape[1] <= max_column_count:
        return frame
    is_retained = frame.columns.isin(frame.abs().sum().nlargest(max_column_count).index)
    remainder = frame.loc[:, ~is_retained].sum(axis=1).rename(f"{(~is_retained).sum():,} others")
    return pd.concat([frame.loc[:, is_retained], remainder], axis=1)
