"""The risk aversion that scales the equilibrium returns."""

import math
from typing import NamedTuple

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.options import RiskAversionOptions
from blacklitterman.validation.options import get_declarations
from blacklitterman.validation.scalars import parse_choice, parse_positive, parse_rate

# Near the long-run Sharpe ratio of broad equity and balanced benchmarks.
DEFAULT_SHARPE_RATIO = 0.35
# No benchmark has sustained more, so a larger value is a percentage or a risk aversion.
_MAX_SHARPE_RATIO = 2.0
# A unitless premium of 0.25 or more usually means that many percent.
_MAX_UNITLESS_PREMIUM = 0.2499
# Below this, δ is so low that any view gives an extreme tilt. The cause is usually risk_free.
_MIN_STATED_SHARPE_RATIO = 0.1


class StatedPremium(NamedTuple):
    """The benchmark's annual excess return under the returns in `parameter`."""

    parameter: str
    value: float


def get_prior_name(has_own_prior: bool) -> str:
    """Return what a sentence calls the prior's mean."""
    return "the prior" if has_own_prior else "equilibrium"


def resolve_risk_aversion(
    options: RiskAversionOptions,
    variance: float,
    mean: float | None,
    risk_free: float | None,
    stated_premium: StatedPremium | None,
) -> float:
    """Return δ from `options` and the benchmark's annual `variance` and `mean` total return."""
    location, setting = "market.risk_aversion", options["risk_aversion"]
    premium, sharpe_ratio = options["premium"], options["sharpe_ratio"]
    stated = [
        f"{name}={value!r}"
        for name in get_declarations(RiskAversionOptions)
        if (value := options.get(name)) is not None
    ]
    if len(stated) > 1:
        raise InputError(
            f"{format_list(stated)} are mutually exclusive, because each determines the risk "
            "aversion. Keep one.",
            "market",
        )
    if setting is not None and not isinstance(setting, str):
        return parse_positive(setting, location)
    if variance <= 0:
        raise InputError(
            "the benchmark has no risk, so risk_aversion cannot be derived from a premium or a "
            "Sharpe ratio. Set risk_aversion to a number.",
            location,
        )
    if stated_premium is not None and not stated:
        return _derive_risk_aversion(stated_premium, variance)
    if premium is not None:
        excess_return = parse_rate(
            premium, "market.premium", max_unitless_value=_MAX_UNITLESS_PREMIUM
        )
        return parse_positive(excess_return, "market.premium") / variance
    if setting is None:
        return _parse_sharpe_ratio(sharpe_ratio) / math.sqrt(variance)
    parse_choice(setting, ["historical"], location)
    if mean is None:
        raise InputError(
            '"historical" requires prices, returns or a mean. Provide one, or set risk_aversion '
            "to a number.",
            location,
        )
    if (excess_return := mean - (risk_free or 0)) <= 0:
        raise InputError(
            '"historical" requires a positive excess return, but the benchmark earned '
            f"{format_percent(excess_return)} a year over cash in this history. A negative or zero "
            "risk aversion would invert the prior. Set risk_aversion to a number such as 2.5, or "
            'set premium="5%".',
            location,
        )
    if risk_free is None:
        raise InputError(
            '"historical" uses the excess return, so it needs risk_free. Set risk_free, to 0 if '
            "the history already contains excess returns.",
            location,
        )
    return excess_return / variance


def _derive_risk_aversion(premium: StatedPremium, variance: float) -> float:
    """Return the δ at which the benchmark earns `premium`, if its Sharpe ratio is plausible."""
    ratio = premium.value / math.sqrt(variance)
    if not _MIN_STATED_SHARPE_RATIO <= ratio <= _MAX_SHARPE_RATIO:
        raise InputError(
            t"these returns give the benchmark {format_percent(premium.value, 2)} a year over "
            t"cash, a Sharpe ratio of {ratio:.2f}. Deriving the risk aversion requires "
            t"{_MIN_STATED_SHARPE_RATIO:g} to {_MAX_SHARPE_RATIO:g}. Check that they are annual "
            t"total returns, and that risk_free is the cash rate that they assume. To keep them, "
            t"set {Setting('sharpe_ratio', DEFAULT_SHARPE_RATIO)}.",
            f"market.{premium.parameter}",
        )
    return premium.value / variance


def _parse_sharpe_ratio(value: float | None) -> float:
    if value is None:
        return DEFAULT_SHARPE_RATIO
    ratio = parse_positive(value, "market.sharpe_ratio")
    if ratio > _MAX_SHARPE_RATIO:
        raise InputError(
            f"must be at most {_MAX_SHARPE_RATIO:g}, not {ratio:g}. It is the benchmark's annual "
            "premium over its volatility, such as sharpe_ratio=0.35.",
            "market.sharpe_ratio",
        )
    return ratio
