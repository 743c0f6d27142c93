"""`View`: a forecast of returns, with its uncertainty."""

import copy
import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from blacklitterman.errors import InputError, Location
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.formatting.phrases import format_formula, format_list
from blacklitterman.model.views.annotations import split_confidence, split_label
from blacklitterman.model.views.base import ViewKind
from blacklitterman.model.views.kinds import AlphasView, PicksView
from blacklitterman.model.views.scores import ScoresView
from blacklitterman.validation import size_limits
from blacklitterman.validation.labels import ByName, parse_labels, parse_numbers, split_items
from blacklitterman.validation.scalars import Rate, parse_rate
from blacklitterman.validation.size_limits import validate_size

type Date = str | datetime.date

# A unitless return of 0.5 or more usually means that many percent, so it is rejected.
_MAX_UNITLESS_RETURN = math.nextafter(0.5, 0.0)


@dataclass(frozen=True, init=False, repr=False)
class View:
    """A forecast of returns, stated as text, with its uncertainty.

    Set at most one of `confidence`, `stdev` and `probability`. Each is a decimal such as 0.6 or
    a string such as ``"60%"``. Names are resolved by `blend`.

    Parameters
    ----------
    text : str
        A statement such as ``"A returns 8%"`` or ``"A beats B by 2%"``. Returns are annual unless
        the text has a period. A label (``"View 1: ..."``) is the default of `name`, and a final
        clause (``"... with 70% confidence"``) sets `confidence`.
    confidence : float or str, default 50%
        The fraction of the distance from the prior to the stated return by which this view
        alone moves the expected return. From 0 to 100%.
    stdev : float or str, optional
        The annual standard deviation of the view's error.
    probability : float or str, default 80%
        The probability that a range such as ``5% to 11%`` holds. Only for ranges.
    name : str, optional
        The label in tables and messages. The default label is `text`.
    start, end : str or datetime.date, optional
        The first and last dates on which the view is active, inclusive.

    Attributes
    ----------
    text, confidence, stdev, probability, name, start, end
        The parsed arguments, with rates as decimals. An argument that was not set is None.

    Raises
    ------
    InputError
        If a value is out of range, several uncertainties are set, or `start` is after `end`.

    Examples
    --------
    >>> bl.View("XLK beats XLP by 9%", confidence="60%")
    View('XLK beats XLP by 9%', confidence=0.6)
    """

    text: str
    confidence: float | None = None
    stdev: float | None = None
    probability: float | None = None
    name: str | None = None
    start: datetime.date | None = None
    end: datetime.date | None = None
    _kind: ViewKind | None = None
    """None for a text view, whose kind depends on the market's names."""

    def __init__(
        self,
        text: str,
        *,
        confidence: Rate | None = None,
        stdev: Rate | None = None,
        probability: Rate | None = None,
        name: str | None = None,
        start: Date | None = None,
        end: Date | None = None,
    ) -> None:
        if not isinstance(text, str) or not text.strip():
            raise InputError(
                f"text must be a statement such as 'A beats B by 2%'; got {text!r}.", "view"
            )
        remedy = "Name a group, or use View.on."
        validate_size(len(text), size_limits.MAX_TEXT_LENGTH, "characters", remedy, "view")
        fields = vars(self)
        fields["text"] = text.strip()
        if name is not None:
            fields["name"] = str(name).strip() or None
        elif ":" in text:
            fields["name"] = split_label(self.text)[0]
        if (text_confidence := split_confidence(self.text)[1]) is not None:
            confidence = _merge_confidence(Location(view=self.label), text_confidence, confidence)
        if confidence is not None or stdev is not None or probability is not None:
            fields.update(
                _parse_uncertainty(Location(view=self.label), confidence, stdev, probability)
            )
        if start is not None or end is not None:
            fields.update(_parse_date_range(Location(view=self.label), start, end))

    @classmethod
    def on(
        cls,
        picks: ByName,
        target: Rate,
        *,
        confidence: Rate | None = None,
        stdev: Rate | None = None,
        name: str | None = None,
        start: Date | None = None,
        end: Date | None = None,
    ) -> Self:
        """Return a view on the annual excess return of a portfolio.

        Parameters
        ----------
        picks : dict or Series
            The portfolio's weight by asset, group or factor name. Weights are not normalized.
        target : float or str
            The portfolio's annual excess return, such as 0.06 or ``"6%"``.
        confidence, stdev, name, start, end : optional
            As in `View`.

        Returns
        -------
        View

        Examples
        --------
        >>> bl.View.on({"XLK": 1, "XLP": -1}, 0.06)
        View('XLK - XLP = 6%')
        """
        pairs = tuple(
            pair for pair in _parse_named_values(picks, "view.picks", math.inf) if pair[1]
        )
        if not pairs:
            raise InputError("every pick is zero. Set at least one nonzero weight.", "view.picks")
        leverage = max(1.0, sum(abs(weight) for _, weight in pairs) / 2)
        value = parse_rate(
            target, "view.target", max_unitless_value=_MAX_UNITLESS_RETURN * leverage
        )
        text = f"{format_formula(pairs)} = {format_setting(round(value, 6))}"
        view = cls(text, confidence=confidence, stdev=stdev, name=name, start=start, end=end)
        return replace_view(view, _kind=PicksView(pairs, value))

    @classmethod
    def alphas(
        cls,
        series: ByName,
        *,
        confidence: Rate | None = None,
        stdev: Rate | None = None,
        name: str | None = None,
        start: Date | None = None,
        end: Date | None = None,
    ) -> Self:
        """Return one view that holds a return over the prior for each of several assets.

        Parameters
        ----------
        series : dict or Series
            The annual alpha by asset name, such as 0.02 or ``"2%"``. An alpha of zero states that
            the asset is fairly priced, so omit assets without a forecast.
        confidence, stdev, name, start, end : optional
            As in `View`. The uncertainty applies to each alpha.

        Returns
        -------
        View

        Examples
        --------
        >>> bl.View.alphas({"A": "2%", "B": "-1%"})
        View('alphas on 2 assets')
        """
        pairs = _parse_named_values(series, "view.alphas", _MAX_UNITLESS_RETURN)
        if not pairs:
            raise InputError("series is empty. Pass at least one alpha.", "view.alphas")
        text = f"alphas on {len(pairs):,} asset{'s' * (len(pairs) > 1)}"
        view = cls(text, confidence=confidence, stdev=stdev, name=name, start=start, end=end)
        return replace_view(view, _kind=AlphasView(pairs))

    @classmethod
    def scores(
        cls,
        scores: ByName | pd.DataFrame,
        information_coefficient: Rate = 0.05,
        *,
        confidence: Rate | None = None,
        stdev: Rate | None = None,
        name: str | None = None,
        start: Date | None = None,
        end: Date | None = None,
    ) -> Self:
        """Return one view of alphas from the scores of a signal.

        An asset's alpha is `information_coefficient` × its residual volatility × its standardized
        score. The alphas are then made neutral to the benchmark.

        Parameters
        ----------
        scores : dict, Series or DataFrame
            Scores on any scale, higher for better, with NaN for none: by asset, or date × asset.
            Of a table, a market or a rebalance uses the last row dated on or before its own date.
        information_coefficient : float or str, default 0.05
            The expected correlation of the scores with one year's residual returns. Above 0 and
            at most 1.
        confidence, stdev, name, start, end : optional
            As in `View`. The uncertainty applies to each alpha.

        Returns
        -------
        View

        Examples
        --------
        >>> bl.View.scores({"A": 80, "B": 55, "C": 20})
        View('scores on 3 assets')
        """
        kind = ScoresView.from_inputs(scores, information_coefficient)
        text = f"scores on {len(kind.names):,} assets"
        view = cls(text, confidence=confidence, stdev=stdev, name=name, start=start, end=end)
        return replace_view(view, _kind=kind)

    @property
    def label(self) -> str:
        """The view's name, or else its text."""
        return self.name or self.text

    def __repr__(self) -> str:
        options = ("confidence", "stdev", "probability", "name", "start", "end")
        specified = [(key, value) for key in options if (value := getattr(self, key)) is not None]
        arguments = [f"{k}={str(v) if isinstance(v, datetime.date) else v!r}" for k, v in specified]
        return f"View({', '.join([repr(self.text), *arguments])})"


def replace_view[V: View](view: V, **changes: object) -> V:
    """Return a copy with some fields changed. The new values are not validated."""
    view_copy = copy.copy(view)
    vars(view_copy).update(changes)
    return view_copy


def is_live(view: View, date: datetime.date) -> bool:
    """Return whether `date` lies within the view's start and end."""
    return (view.start or date) <= date <= (view.end or date)


def _parse_named_values(
    values: ByName, location: str, max_unitless_value: float
) -> tuple[tuple[str, float], ...]:
    """Return `values` as validated (name, number) pairs."""
    labels, raw_values = split_items(values, location)
    keys = parse_labels(labels, location)
    missing_value_remedy = "Omit assets without a view (dropna), because 0 is also a view."
    numbers = parse_numbers(
        raw_values, keys, location, max_unitless_value, missing_value_remedy
    ).tolist()
    return tuple(zip(keys, numbers, strict=True))


def _merge_confidence(location: Location, text_confidence: str, confidence: Rate | None) -> str:
    """Return the confidence in the text, which the `confidence` parameter may only repeat."""
    values = [
        _parse_uncertainty(location, value, None, None)["confidence"]
        for value in (text_confidence, confidence)
        if value is not None
    ]
    if not math.isclose(values[0], values[-1]):
        raise InputError(
            f"the text states a confidence of {text_confidence}, but confidence={confidence!r}. "
            "Keep one.",
            location,
        )
    return text_confidence


def _parse_uncertainty(
    location: Location, confidence: Rate | None, stdev: Rate | None, probability: Rate | None
) -> Mapping[str, float]:
    """Return the one uncertainty parameter that is set, as ``{name: value}``."""
    options = {"confidence": confidence, "stdev": stdev, "probability": probability}
    specified = {key: value for key, value in options.items() if value is not None}
    if len(specified) > 1:
        raise InputError(
            f"{format_list(specified)} each set the view's uncertainty. Keep one.", location
        )
    ((key, raw_value),) = specified.items()
    location = replace(location, parameter=key)
    value = parse_rate(
        raw_value, location, max_unitless_value=_MAX_UNITLESS_RETURN if key == "stdev" else 1.0
    )
    is_valid, rule = {
        "confidence": (0 <= value <= 1, "from 0 to 100%"),
        "stdev": (value >= 0, "zero or more"),
        "probability": (0 < value < 1, "above 0 and below 100%"),
    }[key]
    if not is_valid:
        raise InputError(f"must be {rule}; got {raw_value!r}.", location)
    return {key: value}


def _parse_date_range(
    location: Location, start: Date | None, end: Date | None
) -> Mapping[str, Any]:
    """Return the validated `start` and `end` fields."""
    start_date, end_date = (
        _parse_optional_date(start, replace(location, parameter="start")),
        _parse_optional_date(end, replace(location, parameter="end")),
    )
    if start_date and end_date and start_date > end_date:
        raise InputError(f"start={start_date} is after end={end_date}. Swap the dates.", location)
    return {"start": start_date, "end": end_date}


def _parse_optional_date(value: object, location: Location) -> datetime.date | None:
    """Parse an ISO 8601 date. Unlike `parse_date`, accept 20240331 and 2024-W13-7 too."""
    if value is None:
        return None
    if isinstance(value, datetime.date) and not pd.isna(value):
        return value.date() if isinstance(value, datetime.datetime) else value
    try:
        return datetime.datetime.fromisoformat(str(value).strip()).date()
    except ValueError:
        raise InputError(f"{value!r} is not a date. Use the format 2024-03-31.", location) from None
