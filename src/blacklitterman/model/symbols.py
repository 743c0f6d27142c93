"""Resolution of the names in views and limits to assets, groups, factors and columns."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

from blacklitterman.errors import InputError, LocationLike
from blacklitterman.formatting.phrases import find_closest_match, format_list
from blacklitterman.model.factor_covariance import FactorCovariance
from blacklitterman.model.groups import Groups
from blacklitterman.validation.labels import LabelIndex

type SymbolKind = Literal["asset", "group", "factor", "column", "market", "equilibrium", "cash"]

_CLOSING_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_COMMA_PATTERN = re.compile(",")
_AND_PATTERN = re.compile(r"(?i)\sand\s")
_CONJUNCTION_PATTERN = re.compile(r"(?i),?\sand\s|,")
# Words that negate a name or give it a direction. A suggestion must neither drop nor add one.
_POLARITY_PATTERN = re.compile(
    r"(?i)n['’]t\b|\b(?:no[nrt]?|never|neither|cannot|wont|unlikely|hardly|rarely|seldom|doubt"
    r"|fails?|ex|except|exclud\w*|without|avoid|sell|short|long|inverse|minus|less|more|least|most"
    r"|m(?:in|ax)(?:imum)?|above|below|(?:under|over)(?:weight)?|unhedged)\b"
)
# Each occurrence of a keyword is one attempt to parse the text, so this bounds the parse time.
_MAX_KEYWORD_COUNT = 8
# One item of a sequence spans at most this many names that contain its separator.
_MAX_SEPARATED_NAME_COUNT = 3
# Only this many names are compared closely for a suggestion, which bounds the time of an error.
_MAX_CANDIDATE_COUNT = 2000
# Characters allowed for a namespace, quotes and a coefficient around the longest name.
_MAX_AFFIX_LENGTH = 80
# A shorter name is not treated as a prefix of a group name.
_MIN_PREFIX_LENGTH = 3

AMBIGUOUS_PARSE_MESSAGE = (
    "the text can be parsed in two ways, because a name contains a keyword or separator. "
    "Quote the names."
)


class Symbol(NamedTuple):
    """A resolved name. `namespace` is its qualifier, such as "asset", "factor" or "region"."""

    kind: SymbolKind
    namespace: str
    name: str
    position: int = 0


type Keywords = Mapping[str, Symbol]


class ParseError(Exception):
    """``text[start:end]`` is invalid or ambiguous. `format_message` builds the message lazily."""

    def __init__(
        self,
        start: int,
        end: int,
        format_message: Callable[[], str],
        *,
        is_definitive: bool = False,
    ):
        self.start, self.end, self.format_message = start, end, format_message
        self.is_definitive = is_definitive
        """Whether the names were recognized, so that this error outranks other parses' errors."""

    def to_input_error(self, text: str, location: LocationLike) -> InputError:
        """Return an InputError that quotes `text` with the invalid span underlined."""
        excerpt_start = max(self.start - 60, 0)
        excerpt = "".join(
            char if char.isprintable() else " " for char in text[excerpt_start : self.start + 90]
        )
        underline = " " * (self.start - excerpt_start) + "^" * min(
            max(self.end - self.start, 1), 90
        )
        return InputError(f"{self.format_message()}\n    {excerpt}\n    {underline}", location)


def normalize_name(name: str) -> str:
    """Return `name` case-folded, with whitespace collapsed."""
    return " ".join(name.casefold().split())


def trim_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Return `start` and `end` adjusted to exclude leading and trailing whitespace."""
    substring = text[start:end]
    start += len(substring) - len(substring.lstrip())
    return start, start + len(substring.strip())


def find_polarity_words(text: str) -> set[str]:
    """Return the words in `text` that state a negation or a direction."""
    return set(_POLARITY_PATTERN.findall(text.casefold()))


def find_keywords(
    pattern: re.Pattern[str], text: str, start: int = 0, end: int | None = None
) -> list[re.Match[str]]:
    """Return the matches of `pattern` at which the span may be split.

    If there are many, those in parentheses are parts of the names in a basket, and are omitted.
    """
    matches = list(pattern.finditer(text, start, len(text) if end is None else end))
    if len(matches) > _MAX_KEYWORD_COUNT:
        depths = list(accumulate((char == "(") - (char == ")") for char in text))
        matches = [match for match in matches if depths[match.start()] <= 0]
    if len(matches) > _MAX_KEYWORD_COUNT:
        raise InputError(
            f"the text has {len(matches):,} keywords such as {matches[0][0].strip()[:40]!r} "
            f"outside parentheses; at most {_MAX_KEYWORD_COUNT} are allowed. Write one statement, "
            "with several names as a basket: (A, B)."
        )
    return matches


@dataclass(frozen=True, eq=False)
class SymbolTable:
    """The names of a market's assets, groups, factors and numeric columns."""

    universe: LabelIndex
    groups: Groups
    factors: FactorCovariance | None

    def _iter_symbols(self) -> Iterator[Symbol]:
        for i, name in enumerate(self.universe.names):
            yield Symbol("asset", "asset", name, i)
        for namespace, classification in self.groups.classifications.items():
            for i, name in enumerate(classification.labels):
                yield Symbol("group", namespace, name, i)
        for i, name in enumerate(self.factors._core.factor_names.names if self.factors else ()):
            yield Symbol("factor", "factor", name, i)
        for name in self.groups.characteristics:
            yield Symbol("column", "column", name)

    @cached_property
    def _by_name(self) -> dict[str, list[Symbol]]:
        index = defaultdict(list)
        for symbol in self._iter_symbols():
            index[symbol.name].append(symbol)
        return dict(index)

    @cached_property
    def _by_normalized_name(self) -> dict[str, list[Symbol]]:
        index: dict[str, list[Symbol]] = defaultdict(list)
        for name, symbols in self._by_name.items():
            index[normalize_name(name)] += symbols
        return dict(index)

    @cached_property
    def _max_token_length(self) -> int:
        return max(map(len, self._by_name)) + _MAX_AFFIX_LENGTH

    @cached_property
    def _separator_counts(self) -> dict[re.Pattern[str], int]:
        return {}

    def _count_separators(self, separator: re.Pattern[str]) -> int:
        """Return the largest number of matches of `separator` in one qualified name."""
        if separator not in self._separator_counts:
            self._separator_counts[separator] = sum(
                max(len(separator.findall(f" {name} ")) for name in names)
                for names in (self._by_name, self.groups.classifications)
                if separator.search(" ".join(["", *names, ""]))
            )
        return self._separator_counts[separator]

    def format_subject(self, subject: list[Symbol], keywords: Keywords) -> str:
        """Return the text that `parse_subject` reads as `subject`."""
        if len(subject) > 1:
            return f"({', '.join(self.format_subject([symbol], {}) for symbol in subject)})"
        kind, namespace, name, _ = subject[0]
        if not namespace:
            is_taken = kind == "market" and kind in self._by_normalized_name
            return "benchmark" if is_taken else kind
        is_unique = len(self._find_symbols(name, keywords)) == 1
        return name if is_unique else f"{namespace}:{name}"

    def parse_conjunction(
        self, text: str, start: int, end: int, keywords: Keywords
    ) -> list[Symbol]:
        """Return the symbols of a subject, or else of a basket written as ``A, B and C``."""
        try:
            return self.parse_subject(text, start, end, keywords)
        except ParseError as error:
            is_basket = text[start:end].lstrip().startswith("(")
            if error.is_definitive or is_basket or not _AND_PATTERN.search(text, start, end):
                raise
        return self._parse_members(text, start, end, _CONJUNCTION_PATTERN)

    def _parse_members(
        self, text: str, start: int, end: int, separator: re.Pattern[str]
    ) -> list[Symbol]:
        def parse_member(member_start: int, member_end: int) -> Symbol:
            return self.parse_symbol(text, member_start, member_end, {})

        members = self.parse_sequence(text, start, end, separator, parse_member, name_count=1)
        return list(dict.fromkeys(members))

    def parse_subject(self, text: str, start: int, end: int, keywords: Keywords) -> list[Symbol]:
        """Return the symbols of the name, or the basket ``(A, B)``, in ``text[start:end]``."""
        name = text[start:end]
        symbols = self._by_name.get(name)
        if symbols and len(symbols) == 1 and name not in keywords:
            return symbols
        start, end = trim_span(text, start, end)
        name = text[start:end]
        if name.startswith("(") and name.endswith(")") and not self._find_symbols(name, keywords):
            return self._parse_members(text, start + 1, end - 1, _COMMA_PATTERN)
        return [self.parse_symbol(text, start, end, keywords)]

    def parse_symbol(self, text: str, start: int, end: int, keywords: Keywords) -> Symbol:
        """Return the symbol of the single name in ``text[start:end]``."""
        start, end = trim_span(text, start, end)
        name = text[start:end]
        symbols = self._find_symbols(name, keywords)
        if not symbols:
            raise ParseError(start, end, lambda: self._describe_unknown_name(name, keywords))
        if len(symbols) > 1 and not self._have_same_members(symbols):
            raise ParseError(
                start, end, lambda: _describe_ambiguous_name(name, symbols), is_definitive=True
            )
        return symbols[0]

    def has_name(self, name: str) -> bool:
        """Return whether any symbol has `name`, in any letter case."""
        return bool(self._find_by_name(name))

    def resolve_name(self, name: str, location: LocationLike) -> Symbol:
        """Return the symbol of a standalone `name`, such as a dictionary key."""
        if name in self.universe.positions:
            return Symbol("asset", "asset", name, self.universe.positions[name])
        try:
            return self.parse_symbol(name, 0, len(name), {})
        except ParseError as error:
            raise InputError(error.format_message(), location) from None

    def parse_sequence[T](
        self,
        text: str,
        start: int,
        end: int,
        separator: re.Pattern[str],
        parse_item: Callable[[int, int], T],
        *,
        name_count: int = _MAX_SEPARATED_NAME_COUNT,
        extra_separator_count: int = 0,
    ) -> list[T]:
        """Split a span into items that `parse_item` accepts.

        An item may contain `separator` in `name_count` names, and `extra_separator_count` times
        elsewhere.
        """
        separators = list(separator.finditer(text, start, end))
        max_inner_count = extra_separator_count
        if separators:
            max_inner_count += name_count * self._count_separators(separator)
        starts = [start, *(match.end() for match in separators)]
        ends = [*(match.start() for match in separators), end]
        # parses[j] has (first segment, item) for the last item of each parse of j segments.
        parses: dict[int, list[tuple[int, T]]] = defaultdict(list)
        last_error = None
        for i, item_start in enumerate(starts):
            if i and i not in parses:
                continue
            for j in range(i, min(i + max_inner_count + 1, len(ends))):
                if j > i and ends[j] - item_start > self._max_token_length:
                    break
                try:
                    item = parse_item(item_start, ends[j])
                except ParseError as error:
                    last_error = error if j == i or error.is_definitive else last_error
                else:
                    parses[j + 1].append((i, item))
        items, segment_index = [], len(ends)
        while segment_index:
            if segment_index not in parses:
                assert last_error is not None
                raise last_error
            if len(parses[segment_index]) > 1:
                ambiguous_start = starts[parses[segment_index][0][0]]
                raise ParseError(
                    ambiguous_start,
                    ends[segment_index - 1],
                    lambda: AMBIGUOUS_PARSE_MESSAGE,
                    is_definitive=True,
                )
            segment_index, item = parses[segment_index][0]
            items.append(item)
        return items[::-1]

    def _find_symbols(self, name: str, keywords: Keywords) -> list[Symbol]:
        """Return the matches for `name` as exact, normalized, quoted or qualified, in order."""
        if len(name) > self._max_token_length:
            return []
        if name not in keywords and name in self._by_name:
            return self._by_name[name]
        normalized_name = normalize_name(name)
        keyword = keywords.get(normalized_name.removeprefix("the "))
        if symbols := self._by_normalized_name.get(normalized_name, []) + (
            [keyword] if keyword else []
        ):
            return symbols + self._find_groups_by_prefix(normalized_name) * (
                symbols[0].kind == "asset"
            )
        if len(name) > 2 and _CLOSING_QUOTES.get(name[0]) == name[-1]:
            symbols = self._find_by_name(name[1:-1])
            return [symbol for symbol in symbols if symbol.kind == "asset"] or symbols
        namespace, _, unqualified_name = name.partition(":")
        unqualified_name = unqualified_name.strip()
        symbols = self._find_by_name(unqualified_name) or self._find_by_name(
            unqualified_name.strip("\"'“”‘’")
        )
        return [
            symbol
            for symbol in symbols
            if normalize_name(symbol.namespace) == normalize_name(namespace)
        ]

    def _find_groups_by_prefix(self, normalized_name: str) -> list[Symbol]:
        """Return the groups with this prefix: "Tech" may mean Technology, not the ticker TECH."""
        return [
            group
            for label, group in self._groups_by_prefix.get(normalized_name[:_MIN_PREFIX_LENGTH], ())
            if _MIN_PREFIX_LENGTH <= len(normalized_name) < len(group.name)
            and label.startswith(normalized_name)
        ]

    @cached_property
    def _groups_by_prefix(self) -> dict[str, list[tuple[str, Symbol]]]:
        index = defaultdict(list)
        for namespace, classification in self.groups.classifications.items():
            for i, name in enumerate(classification.labels):
                label = normalize_name(name)
                index[label[:_MIN_PREFIX_LENGTH]].append(
                    (label, Symbol("group", namespace, name, i))
                )
        return dict(index)

    def _find_by_name(self, name: str) -> list[Symbol]:
        return self._by_name.get(name) or self._by_normalized_name.get(normalize_name(name), [])

    def _have_same_members(self, symbols: list[Symbol]) -> bool:
        """Return whether all `symbols` denote the same set of assets."""
        if any(symbol.kind not in ("asset", "group") for symbol in symbols):
            return False
        return len({tuple(self.get_member_indices(symbol)) for symbol in symbols}) == 1

    def get_member_indices(self, symbol: Symbol) -> list[int]:
        """Return the asset indices of an asset or group `symbol`."""
        if symbol.kind == "asset":
            return [symbol.position]
        codes = self.groups.classifications[symbol.namespace].codes
        indices: list[int] = (codes == symbol.position).nonzero()[0].tolist()
        return indices

    def _describe_unknown_name(self, name: str, keywords: Keywords) -> str:
        if not name:
            return "expected a name at this position. Add one."
        kinds = format_list(dict.fromkeys(symbol.kind for symbol in self._iter_symbols())).replace(
            " and ", " or "
        )
        candidates = [*self._by_name, *keywords]
        if ":" in name:
            candidates += [f"{symbol.namespace}:{symbol.name}" for symbol in self._iter_symbols()]
        if normalize_name(name) in map(normalize_name, self.groups.classifications):
            hint = "It is a classification. Use the name of one of its groups."
        elif " and " in name and not find_polarity_words(name):
            hint = "Write several names as a basket, such as (A, B), which stands for their total."
        else:
            hint = self._suggest_name(name, candidates)
        return f"the market has no {kinds} named {name[:80]!r}. {hint}"

    def _suggest_name(self, name: str, candidates: list[str]) -> str:
        """Return a suggestion, unless it would discard words that can change the meaning."""
        if name in self.universe.excluded_names:
            return self.universe.suggest_name(name, candidates)
        characters = set(name.casefold())
        similar_names = heapq.nsmallest(
            _MAX_CANDIDATE_COUNT,
            candidates,
            key=lambda candidate: len(characters.symmetric_difference(candidate.casefold())),
        )
        if (match := find_closest_match(name, similar_names)) is None:
            return f"Choose from {format_list(candidates)}."
        has_extra_words = f" {normalize_name(match)} " in f" {normalize_name(name)} "
        if has_extra_words or find_polarity_words(name) != find_polarity_words(match):
            return (
                "A similar name has other words, which can change the meaning. Use an exact name, "
                "and state a negation or a direction with the words of the grammar."
            )
        return f"Did you mean {match!r}?"


def _describe_ambiguous_name(name: str, symbols: list[Symbol]) -> str:
    qualified_names = [
        f"{symbol.namespace}:{symbol.name}" if symbol.namespace else symbol.name
        for symbol in symbols
    ]
    return (
        f"{name!r} is ambiguous: it matches {len(symbols)} names in this market. "
        f"Write {' or '.join(qualified_names)}."
    )
