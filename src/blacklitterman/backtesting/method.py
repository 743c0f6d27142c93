"""The settings of a backtest or sweep, in the terms of a report."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from blacklitterman.backtesting.options import BacktestOptions
from blacklitterman.estimation.frequency import PERIOD_ADJECTIVES, parse_period
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.optimization.mandate import MANDATE_OPTIONS
from blacklitterman.optimization.market_impact import MarketImpact, describe_impact
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.optimization.summary import describe_problem
from blacklitterman.validation.dates import Duration

if TYPE_CHECKING:
    from blacklitterman.backtesting.result import Backtest

_ESTIMATOR_TITLES = {
    "shrunk": "shrinkage",
    "sample": "sample",
    "ewma": "exponentially weighted",
    "factor": "statistical factor",
}
_OPTION_TITLES = {
    "half_life": "Half-life",
    "premium": "Risk premium",
    "tau": "Prior uncertainty",
    "predictive": "Estimation risk included",
} | {name: option.title for name, option in MANDATE_OPTIONS.items()}
_RATE_OPTIONS = {"confidence", "premium", *MANDATE_OPTIONS} - {"holding_years", "max_names"}


def describe_method(result: Backtest) -> list[str]:
    """Return paragraphs on the schedule, the estimator, the mandate and the objective."""
    engine = result._core.engine
    options, schedule = engine.options, engine.schedule
    if isinstance(options["rebalance"], str):
        frequency = PERIOD_ADJECTIVES[parse_period(options["rebalance"], "backtest.rebalance")]
        if engine.view_schedule and any(
            view.start or view.end for view in engine.view_schedule.views
        ):
            frequency += ", and when a view starts or ends"
    else:
        frequency = "on the listed dates"
    window = options["window"]
    window_text = "all" if window is None else f"{Duration.from_setting(window, 'window').text} of"
    return [
        (
            f"The portfolio starts from the benchmark, and is rebalanced {frequency}. It trades at "
            f"the close, with a {_describe_estimator(schedule.estimator.estimator)} covariance "
            f"from {window_text} {PERIOD_ADJECTIVES[schedule.data.history.frequency.period]} "
            "returns up to that date."
        ),
        describe_problem(result._core.full_problem, for_report=True),
    ]


def get_option_title(name: str) -> str:
    """Return the column heading of a swept option."""
    return _OPTION_TITLES.get(name, name.replace("_", " ").capitalize())


def describe_swept_value(
    name: str, value: Any, options: BacktestOptions, problem: AllocationProblem
) -> str:
    """Return the `value` of the option `name`, in a run with those `options` and `problem`."""
    if name == "mandate":
        return describe_problem(problem, for_report=True).removeprefix("Mandate: ").rstrip(".")
    if name == "objective":
        return "the most utility" if problem.objective._is_default else str(problem.objective)
    if name == "estimator":
        return _describe_estimator(value)
    if name == "window" and value is None:
        return "expanding"
    if name == "cash_bounds":
        lower, upper = options["mandate"].cash_bounds
        return f"{format_setting(lower)} to {format_setting(upper)}".replace("inf%", "∞")
    return _format_value(value, is_rate=name in _RATE_OPTIONS)


def _describe_estimator(estimator: object) -> str:
    return _ESTIMATOR_TITLES.get(estimator, "custom") if isinstance(estimator, str) else "custom"


def _format_value(value: Any, *, is_rate: bool) -> str:
    match value:
        case None:
            return "none"
        case bool():
            return "yes" if value else "no"
        case int() | float():
            return format_setting(value) if is_rate else f"{value:g}"
        case MarketImpact():
            return describe_impact(value)
        case Mapping():
            items = (f"{key} {_format_value(item, is_rate=is_rate)}" for key, item in value.items())
            return ", ".join(items)
        case list() | tuple():
            return ", ".join(_format_value(item, is_rate=is_rate) for item in value) or "none"
    return str(value)
