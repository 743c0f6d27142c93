"""`write_report`, and the allocation report for an investment committee."""

from collections.abc import Sequence
from pathlib import Path

from blacklitterman.analysis.comparison import Comparison
from blacklitterman.analysis.review import PerformanceReview
from blacklitterman.analysis.risk_analysis import RiskAnalysis, RiskResult
from blacklitterman.analysis.robustness import DEFAULT_SEED, RobustnessAnalysis
from blacklitterman.backtesting.result import Backtest
from blacklitterman.config.spec import Spec
from blacklitterman.errors import InputError, Location, Setting
from blacklitterman.formatting.phrases import format_count
from blacklitterman.io.atomic import write_files
from blacklitterman.io.checksums import add_html_checksums, validate_replaceable
from blacklitterman.io.paths import File
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.reporting.html.backtest_report import render_backtest_report
from blacklitterman.reporting.html.document import Section, render_document
from blacklitterman.reporting.html.review_reports import (
    render_comparison_report,
    render_review_report,
)
from blacklitterman.reporting.html.sections import SECTION_BUILDERS, ReportContext
from blacklitterman.trading.trades import Trades
from blacklitterman.validation.scalars import parse_bool, validate_type


def write_report(
    result: Portfolio | Backtest | Comparison | PerformanceReview,
    path: File,
    *,
    title: str | None = None,
    trades: Trades | None = None,
    risk: Sequence[RiskResult] | None = None,
    draws: int | None = None,
    seed: int = DEFAULT_SEED,
    force: bool = False,
) -> Path:
    """Write a report as one HTML file that needs no network.

    Parameters
    ----------
    result : Portfolio, Backtest, Comparison or PerformanceReview
        The result to report.
    path : str or Path
        The file to create or replace. Its extension must be ``.html`` or ``.htm``.
    title : str, optional
        The default names the kind of result, such as "Portfolio allocation".
    trades : Trades, optional
        Orders to list in a portfolio's report.
    risk : list of RiskDecomposition, WealthProjection or StressTest, optional
        Results for this portfolio, each of which gets a section. Any list also adds the risk
        contributions, and the views that the portfolio's holdings imply.
    draws : int, optional
        The number of draws for a portfolio's uncertainty charts, at least 2. The default
        decreases from 2,000 to 20 as the number of assets increases.
    seed : int, default 0
        The seed of those draws.
    force : bool, default False
        Whether to overwrite a file at `path` that is not an unmodified report of this package.

    Returns
    -------
    Path
        The file that was written.

    Raises
    ------
    InputError
        If `path` has another extension or would be overwritten without `force`, or if `trades`,
        `risk` or `draws` is passed with a result that is not a portfolio.

    Examples
    --------
    >>> path = bl.write_report(portfolio, "committee.html")
    """
    validate_type(result, (Portfolio, Backtest, Comparison, PerformanceReview), "write_report")
    output_path, kind = Path(path), type(result).__name__
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"a report is HTML, so path must end in .html or .htm. Use {output_path.stem}.html.",
            Location(file=str(output_path)),
        )
    if not parse_bool(force, "force"):
        force_option = Setting("force", True)
        validate_replaceable(output_path.parent, [output_path.name], "run.json", force_option)
    if isinstance(result, Portfolio):
        if trades is not None:
            validate_type(trades, Trades, "write_report trades")
        analysis = RobustnessAnalysis(result, draws, seed)
        risk_analysis = None if risk is None else RiskAnalysis.from_results(result, risk)
        html = render_allocation_report(
            analysis, title or "Portfolio allocation", trades, risk=risk_analysis
        )
    elif risk is not None:
        raise InputError(f"risk applies to a Portfolio, but result is a {kind}. Omit it.", "risk")
    elif trades is not None or draws is not None:
        message = f"trades and draws apply to a Portfolio, but result is a {kind}. Omit them."
        raise InputError(message, "write_report")
    elif isinstance(result, Comparison):
        html = render_comparison_report(result, title)
    elif isinstance(result, PerformanceReview):
        html = render_review_report(result, title)
    else:
        html = render_backtest_report(result, title=title or "Backtest")
    write_files(output_path.parent, {output_path.name: add_html_checksums(html)})
    return output_path


def create_robustness_analysis(spec: Spec, portfolio: Portfolio) -> RobustnessAnalysis:
    """Return an analysis with the spec's seed. The spec can only lower the default draw count."""
    settings, default_count = spec.settings.sample, RobustnessAnalysis(portfolio).draw_count
    draw_count = settings.draws if settings.draws and settings.draws < default_count else None
    with spec._core.locate_errors():
        return RobustnessAnalysis(portfolio, draw_count, settings.seed or DEFAULT_SEED)


def format_title(spec: Spec) -> str:
    """Return the spec's file name as a title."""
    title = spec._core.path.stem.replace("_", " ").strip()
    return title[:1].upper() + title[1:]


def format_subtitle(portfolio: Portfolio) -> str:
    """Return the asset count, the view count and the last date of the data."""
    market, views = portfolio.posterior.market, portfolio.posterior.views
    items = [format_count(len(market._core.universe), "asset"), format_count(len(views), "view")]
    if market.as_of:
        items.append(f"data to {market.as_of.day} {market.as_of:%B %Y}")
    return " · ".join(items)


def render_allocation_report(
    analysis: RobustnessAnalysis,
    title: str,
    trades: Trades | None,
    input_notes: Sequence[str] = (),
    risk: RiskAnalysis | None = None,
    comparison: Comparison | None = None,
) -> str:
    """Return the report as HTML. `input_notes` are the notes from reading the input files."""
    context = ReportContext(analysis, trades, input_notes, risk, comparison)
    sections = [Section(name, build(context)) for name, build in SECTION_BUILDERS.items()]
    subtitle = format_subtitle(analysis.portfolio)
    return render_document(title, subtitle, sections, kind="Allocation report")
