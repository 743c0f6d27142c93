"""Parsing of dates in the formats of spreadsheets and data vendors."""

import calendar
import functools
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, timedelta

from blacklitterman.errors import InputError, Location

DATE_ORDERS = ("day-first", "month-first", "year-first")

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES, 1) for spelling in (name, name[:3])
} | {"sept": 9}
# The languages whose month names are accepted, if a token is not an English name.
_MONTH_LOCALES = "de de_AT fr es ca it pt nl da sv nb fi is pl cs sk sl hu ro tr el ru uk id"
# Spreadsheets use these abbreviations, which differ from the Unicode locale data.
_OTHER_MONTH_NUMBERS = {"mrz": 3}
# A preposition inside a date, as in "31 de enero de 2024", and the CJK units of a date.
_FILLER_PATTERN = re.compile(r" del? | of |[年月日년월일]")
_TIME_PATTERN = re.compile(r"(?:,? |T)(\d{1,2}):\d\d.*$", re.IGNORECASE)
_WEEKDAY_PATTERN = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_ORDINAL_PATTERN = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_BOUNDARY_PATTERN = re.compile(r"[-/., ]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)")
_ISO_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
_PADDED_MONTH_PATTERN = re.compile(r"\d{4}[.,]0\d")
_NUMBER_PATTERN = re.compile(r"\d+(?:[.,]\d*)?")
_EXCEL_EPOCH = date(1899, 12, 30)
_UNIX_EPOCH = date(1970, 1, 1)
# A number that parses to a date outside this range is a price or an identifier.
_VALID_YEARS = range(1700, 2200)


def is_date(text: str, *, allow_numeric: bool) -> bool:
    """Return whether `text` can be a date. `allow_numeric` accepts 45292 and 20240131 too."""
    if len(text) > 50 or (not allow_numeric and _NUMBER_PATTERN.fullmatch(text)):
        return False
    return any(_parse_date(text, date_order) for date_order in DATE_ORDERS)


def parse_dates(
    texts: Sequence[str], date_order: str | None, locate_text: Callable[[int], Location]
) -> list[date | None]:
    """Return the date of each text in its own time zone, or None where it is not a date.

    One order of day and month applies to all `texts`; `date_order` selects it if several are valid.
    `locate_text` maps an index in `texts` to the location of an error.
    """
    if any(map(_PADDED_MONTH_PATTERN.fullmatch, texts)):
        # A spreadsheet stores the month 2022.10 as the number 2022.1.
        texts = [re.sub(r"^\d{4}[.,]1$", r"\g<0>0", text) for text in texts]
    dates = [_parse_date(text, DATE_ORDERS[0]) for text in texts]
    ambiguous_indices = [index for index, text in enumerate(texts) if _depends_on_order(text)]
    if ambiguous_indices:
        ambiguous_texts = [texts[index] for index in ambiguous_indices]
        resolved_dates = _parse_ambiguous_dates(
            ambiguous_texts, date_order, lambda k: locate_text(ambiguous_indices[k])
        )
        for index, resolved_date in zip(ambiguous_indices, resolved_dates, strict=True):
            dates[index] = resolved_date
        if any(map(_ISO_PATTERN.match, texts)) and not _is_monotonic(list(filter(None, dates))):
            raise InputError(
                f"dates such as {ambiguous_texts[0]!r} are mixed with ISO dates and are out of "
                "order. This occurs when a spreadsheet swaps day and month in some rows. "
                "Export the dates again.",
                locate_text(ambiguous_indices[0]),
            )
    years = [day.year for day in dates if day]
    if years and max(years) - min(years) > 90 and not re.search(r"\d{4}", texts[0]):
        raise InputError(
            f"two-digit years are ambiguous in dates that span {max(years) - min(years)} years. "
            "Use four-digit years.",
            locate_text(0),
        )
    return dates


def _parse_ambiguous_dates(
    texts: Sequence[str], date_order: str | None, locate_text: Callable[[int], Location]
) -> list[date | None]:
    """Parse `texts` in the one date order that is valid for all of them."""
    candidates = {order: [_parse_date(text, order) for text in texts] for order in DATE_ORDERS}
    valid_candidates = {order: dates for order, dates in candidates.items() if all(dates)}
    if not valid_candidates:
        order, dates = max(candidates.items(), key=lambda item: sum(map(bool, item[1])))
        index = dates.index(None)
        raise InputError(
            f"{texts[index]!r} is not a {order} date, unlike the other dates. "
            "Use the format 2024-01-31.",
            locate_text(index),
        )
    if date_order in valid_candidates:
        return valid_candidates[date_order]
    if "year-first" in valid_candidates and len(valid_candidates) > 1:
        # With two-digit years, 24/01/31 is valid in two orders. The wrong one has the longer span.
        spans = {order: _compute_span(dates) for order, dates in valid_candidates.items()}
        year_first_span = spans.pop("year-first")
        if len(texts) >= 3 and year_first_span < min(spans.values()):
            return valid_candidates["year-first"]
        del valid_candidates["year-first"]
    dates, *alternatives = valid_candidates.values()
    conflicts = [k for k, day in enumerate(dates) if alternatives and day != alternatives[0][k]]
    # Period-separated dates are day-first by convention.
    if not conflicts or all("." in text[:3] for text in texts):
        return dates
    index = conflicts[0]
    raise InputError(
        f"{texts[index]!r} is ambiguous: it can be {dates[index]:%d %B %Y} or "
        f"{alternatives[0][index]:%d %B %Y}, and no date in the file determines the order. "
        'Set date_order = "day-first" or date_order = "month-first".',
        locate_text(index),
    )


def is_shifted_by_utc(texts: Sequence[str], dates: Sequence[date | None]) -> bool:
    """Return whether `texts` are midnights of a time zone east of UTC, converted to UTC.

    The conversion moves each date back by one day, so that the weekdays are Sunday to Thursday.
    """
    if {day.weekday() for day in dates if day} != {6, 0, 1, 2, 3}:
        return False
    times = [_TIME_PATTERN.search(text) for text, day in zip(texts, dates, strict=True) if day]
    return all(
        time and int(time[1]) >= 10 and re.search(r"(Z|UTC|\+00:?00)$", time[0]) for time in times
    )


def _compute_span(dates: Sequence[date | None]) -> timedelta:
    valid_dates = [day for day in dates if day]
    return max(valid_dates) - min(valid_dates)


def _is_monotonic(dates: Sequence[date]) -> bool:
    return len({a < b for a, b in itertools.pairwise(dates) if a != b}) < 2


def _tokenize_date(text: str) -> list[str]:
    """Split `text` into lowercase tokens, without its time, weekday and ordinal suffix."""
    stripped = _WEEKDAY_PATTERN.sub("", _TIME_PATTERN.sub("", text).lower())
    stripped = _remove_accents(_FILLER_PATTERN.sub(" ", stripped))
    return [token for token in _BOUNDARY_PATTERN.split(_ORDINAL_PATTERN.sub("", stripped)) if token]


def _remove_accents(text: str) -> str:
    if text.isascii():
        return text
    return "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))


def _depends_on_order(text: str) -> bool:
    if _ISO_PATTERN.match(text):
        return False
    tokens = _tokenize_date(text)
    return len(tokens) == 3 and len(tokens[0]) < 3 and all(map(str.isdecimal, tokens))


# Cached because the files of a directory usually contain the same dates.
@functools.lru_cache(maxsize=2**15)
def _parse_date(text: str, date_order: str) -> date | None:
    try:
        if _ISO_PATTERN.fullmatch(text):
            parsed_date = date.fromisoformat(text)
        elif _NUMBER_PATTERN.fullmatch(text):
            parsed_date = _parse_numeric_date(text)
        else:
            parsed_date = _parse_tokens(_tokenize_date(text), date_order)
    except ValueError, KeyError, OverflowError:
        return None
    return parsed_date if parsed_date.year in _VALID_YEARS else None


def _parse_numeric_date(text: str) -> date:
    """Parse YYYY.MM, YYYY, an Excel serial date, YYYYMM, YYYYMMDD or a Unix timestamp."""
    integer_part, *fraction = re.split("[.,]", text)
    match len(integer_part):
        case 4 if len("".join(fraction)) == 2:
            return _get_month_end(int(integer_part), int(fraction[0]))
        case 4 if not fraction:
            return date(int(integer_part), 12, 31)
        case 5:
            return _EXCEL_EPOCH + timedelta(days=int(integer_part))
        case 6:
            return _get_month_end(int(integer_part[:4]), int(integer_part[4:]))
        case 8:
            return date.fromisoformat(integer_part)
        case 9 | 10:
            return _UNIX_EPOCH + timedelta(seconds=int(integer_part))
        case 12 | 13:
            return _UNIX_EPOCH + timedelta(milliseconds=int(integer_part))
    raise ValueError(text)


def _parse_tokens(tokens: list[str], date_order: str) -> date:
    match tokens:
        case [year, "q", quarter] | ["q", quarter, year]:
            return _get_month_end(_parse_year(year), 3 * int(quarter))
        case [year, month] | [year, "m", month] if len(year) == 4 and year.isdecimal():
            return _get_month_end(int(year), _parse_month(month))
        case [month, year] if month.isalpha() or len(year) == 4:
            return _get_month_end(_parse_year(year), _parse_month(month))
        case [year, month, day] if year.isdecimal() and (
            len(year) == 4 or date_order == "year-first"
        ):
            pass
        case [month, day, year] if month.isalpha() or (
            date_order == "month-first" and day.isdecimal()
        ):
            pass
        case [day, month, year] if date_order != "year-first":
            pass
        case _:
            raise ValueError(tokens)
    if len(day) > 2:
        raise ValueError(day)
    return date(_parse_year(year), _parse_month(month), int(day))


def _parse_month(token: str) -> int:
    if token.isdecimal() and len(token) < 3:
        return int(token)
    if len(token) < 3 or not token.isalpha():
        raise ValueError(token)
    return _MONTH_NUMBERS.get(token) or _load_foreign_months()[token]


@functools.cache
def _load_foreign_months() -> dict[str, int]:
    """Return the month of each name and abbreviation that means one month in all the locales."""
    from babel.dates import get_month_names

    numbers_by_name = defaultdict(set)
    for locale, width, context in itertools.product(
        _MONTH_LOCALES.split(), ("wide", "abbreviated"), ("format", "stand-alone")
    ):
        for number, name in get_month_names(width, context, locale).items():  # type: ignore[arg-type]
            word = _remove_accents(re.split("[ ’]", name.lower())[-1].rstrip("."))
            for spelling in (word, word[:3], word[:4]):
                numbers_by_name[spelling].add(number)
    return _OTHER_MONTH_NUMBERS | {
        name: min(numbers) for name, numbers in numbers_by_name.items() if len(numbers) == 1
    }


def _parse_year(token: str) -> int:
    if len(token) == 4:
        return int(token)
    if len(token) != 2:
        raise ValueError(token)
    # Pivot 5 years from now: time series extend far into the past, view dates only slightly ahead.
    year = 2000 + int(token)
    return year if year <= date.today().year + 5 else year - 100


def _get_month_end(year: int, month: int) -> date:
    return date(year, month, calendar.monthrange(year, month)[1])
