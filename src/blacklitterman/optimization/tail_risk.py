"""A posterior's scenarios as a measure of tail risk, and the rules for its level and size."""

import math

from blacklitterman.errors import InputError, Location, Setting
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.model.scenarios import Scenarios
from blacklitterman.numerics.tail_risk import TailRisk
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.scalars import ParsedRate, Rate, parse_rate

DEFAULT_CVAR_LEVEL = ParsedRate(0.95)
# The mean of fewer scenarios has a standard error of over a fifth of their spread.
MIN_TAIL_SCENARIO_COUNT = 20
# The levels that an error may suggest, in descending order.
_SUGGESTED_LEVELS = (0.995, 0.99, 0.975, 0.95, 0.9, 0.8, 0.75, 0.5)


def parse_cvar_level(level: Rate, location: Location | str) -> float:
    """Return a confidence level from 50% to below 100%."""
    value = parse_rate(level, location)
    if not 0.5 <= value < 1:
        raise InputError(
            f"level must be from 50% to below 100%, not {format_setting(value)}. For the worst 5% "
            'of outcomes, use "95%".',
            location,
        )
    return ParsedRate(value)


def build_tail_risk(scenarios: Scenarios, level: float) -> TailRisk:
    """Return the measure at `level`. It shares the arrays of `scenarios`."""
    return TailRisk(scenarios.returns, scenarios.probabilities, scenarios.cash_return, level)


def validate_tail_size(
    scenarios: Scenarios, level: float, weights: FloatArray, location: str
) -> None:
    """Raise `InputError` if the tail of `weights` at `level` has too few effective scenarios."""
    # This is a lower bound on the effective count of every portfolio's tail.
    if (1 - level) / scenarios.probabilities.max() >= MIN_TAIL_SCENARIO_COUNT:
        return

    def count_tail_scenarios(level: float) -> float:
        # Rounding keeps 400 scenarios at 95% from counting as 19.999.
        return round(build_tail_risk(scenarios, level).select_tail(weights).effective_count, 6)

    if (count := count_tail_scenarios(level)) >= MIN_TAIL_SCENARIO_COUNT:
        return
    message = (
        t"a CVaR at {format_setting(level)} would rest on {math.floor(count)} of the "
        t"{len(scenarios.returns):,} scenarios; at least {MIN_TAIL_SCENARIO_COUNT} are required. "
    )
    if scenarios.is_generated:
        factor = 2 * math.ceil(MIN_TAIL_SCENARIO_COUNT / count)
        min_count = max(factor * len(scenarios.returns), MIN_TAIL_SCENARIO_COUNT / (1 - level))
        message += t"Set {Setting('scenario_count', math.ceil(min_count))} on the market"
    else:
        message += t"Give more scenarios"
    for candidate in _SUGGESTED_LEVELS:
        if candidate < level and count_tail_scenarios(candidate) >= MIN_TAIL_SCENARIO_COUNT:
            message += t", or use a level of {format_setting(candidate)}"
            break
    raise InputError(message + t".", location)


def describe_tail(level: float, period: str) -> str:
    """Return the tail in words, such as "the worst 5% of years"."""
    return f"the worst {format_setting(round(1 - level, 12))} of {period}s"
