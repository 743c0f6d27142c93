"""Recognition of currency codes and signs in cells and headings."""

import re
import unicodedata
from collections.abc import Hashable, Mapping

from blacklitterman.validation.currencies import SHARED_SIGNS

ISO_CODES = tuple(
    re.findall(
        r"\w+",
        "USD EUR GBP JPY CHF CAD AUD NZD HKD SGD CNY CNH INR KRW TWD SEK NOK DKK ISK PLN CZK HUF "
        "RON BGN TRY RUB ILS ZAR BRL MXN ARS CLP COP PEN IDR MYR PHP THB VND AED SAR QAR KWD "
        "EGP NGN",
    )
)
"""The currencies of the main securities markets."""

_CODES_BY_SPELLING = {
    **{code: code for code in (*ISO_CODES, *SHARED_SIGNS, "GBp", "ZAc", "ILA")},
    **dict.fromkeys(("US$", "U$", "US Dollar", "U.S. Dollar", "US DOLLAR", "U.S. DOLLAR"), "USD"),
    **dict.fromkeys(("€", "Euro", "EURO"), "EUR"),
    **dict.fromkeys(("C$", "CA$"), "CAD"),
    **dict.fromkeys(("A$", "AU$"), "AUD"),
    **dict.fromkeys(("S$", "SG$"), "SGD"),
    "£": "GBP",
    "GBX": "GBp",
    "₹": "INR",
    "₩": "KRW",
    "zł": "PLN",
    "JP¥": "JPY",
    "CN¥": "CNY",
    "HK$": "HKD",
    "NZ$": "NZD",
    "NT$": "TWD",
    "MX$": "MXN",
    "R$": "BRL",
}
# These denote a currency only under a label that says so.
_ABBREVIATIONS = {"E": "EUR", "Y": "JPY", "SF": "CHF", "K$": "HKD", "YEN": "JPY", "RMB": "CNY"}
_UNSTATED_LABELS = ("", "NA", "N/A", "NAN", "NONE", "NULL", "LOCAL", "LOC", "BASE")
_SPELLING_PATTERN = "|".join(map(re.escape, _CODES_BY_SPELLING))
# A currency at the end of a heading: "Value (EUR)", "Cap [$ mn]" or "Value in EUR".
_HEADING_PATTERN = re.compile(
    rf"\s*(?:[(\[](?:in )?({_SPELLING_PATTERN}) ?(?:[kmb]n?|mm|[mb]illions?)?[)\]]"
    rf"|\b(?:in|en|em) ({_SPELLING_PATTERN}))$",
    re.IGNORECASE,
)


def is_currency(text: str) -> bool:
    """Return whether `text` is a known currency code or sign."""
    return text in _CODES_BY_SPELLING


def parse_currency(text: str) -> str:
    """Return the code of a cell that is labeled as a currency, or "" if it states none.

    A sign that several currencies share, such as ``$``, and an unknown code stay as they are.
    """
    text = unicodedata.normalize("NFKC", text).rstrip(".")
    key = text.upper()
    if key in _UNSTATED_LABELS or text.startswith("#") or not re.search(r"[^\s\d.\-–—]", text):
        return ""
    return (
        _CODES_BY_SPELLING.get(text) or _CODES_BY_SPELLING.get(key) or _ABBREVIATIONS.get(key, key)
    )


def split_heading_currency(heading: str) -> tuple[str, str]:
    """Split ``Value in EUR`` into ``Value`` and ``EUR``. The second is "" if there is none."""
    if len(heading) < 200 and not heading.isalnum() and (match := _HEADING_PATTERN.search(heading)):
        return heading[: match.start()], match[1] or match[2]
    return heading, ""


def build_currency_attrs(spellings: Mapping[str, str]) -> dict[Hashable, object]:
    """Return the ``attrs`` of a result, from each asset's currency as the file spells it."""
    codes = {spelling: parse_currency(spelling) for spelling in set(spellings.values())}
    currencies = {asset: codes[text] for asset, text in spellings.items() if codes[text]}
    differing = {code: text for text, code in sorted(codes.items()) if code and code != text}
    attrs = {"currencies": currencies, "currency_spellings": differing}
    return {key: value for key, value in attrs.items() if value}
