"""The pairing of two posteriors' views: by name, and else by their picks."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from blacklitterman.errors import Error
from blacklitterman.model.market import Market
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.views.compiler import ViewMatrix, compile_views
from blacklitterman.model.views.view import View, replace_view

# Picks and targets that agree to this many decimals are equal.
_DECIMAL_COUNT = 12


class ViewVersion(NamedTuple):
    """A view in one of the two posteriors."""

    label: str
    description: str
    view: View
    shared_view: View | None
    """What it states about the shared assets, or None if it requires another asset."""
    pick_key: Hashable = None
    content_key: Hashable = None
    """It is equal for two views that have the same effect on the shared assets."""


class ViewPair(NamedTuple):
    """One view in both posteriors. A side that lacks it is None."""

    old: ViewVersion | None
    new: ViewVersion | None

    @property
    def label(self) -> str:
        return next(version.label for version in (self.new, self.old) if version)

    @property
    def status(self) -> str:
        if self.old is None or self.new is None:
            return "added" if self.old is None else "dropped"
        is_equal = self.old.content_key and self.old.content_key == self.new.content_key
        return "unchanged" if is_equal else "changed"


def match_views(old: Posterior, new: Posterior, shared_market: Market) -> list[ViewPair]:
    """Return the views of `new` in order, each with its match, and then the dropped views."""
    old_versions, new_versions = (
        [_build_version(posterior, i, shared_market) for i in range(len(posterior.views))]
        for posterior in (old, new)
    )
    key_functions: list[Callable[[ViewVersion], Hashable]] = [
        lambda version: version.view.name,
        lambda version: version.content_key,
        lambda version: version.pick_key,
        # Sets of alphas on different assets have different picks.
        lambda version: version.view._kind and not version.view._kind.has_value,
    ]
    unmatched, matches = dict(enumerate(old_versions)), {}
    for get_key in key_functions:
        candidates: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for index, version in unmatched.items():
            candidates[get_key(version)].append(index)
        for index, version in enumerate(new_versions):
            if index not in matches and (key := get_key(version)) and candidates[key]:
                matches[index] = unmatched.pop(candidates[key].popleft())
    pairs = [ViewPair(matches.get(index), version) for index, version in enumerate(new_versions)]
    return [*pairs, *(ViewPair(version, None) for version in unmatched.values())]


def _build_version(posterior: Posterior, index: int, shared_market: Market) -> ViewVersion:
    summary, market = posterior._core.return_summaries[index], posterior.market
    view = summary.compiled.view
    description = f"{view.text} ({summary.confidence_label})"
    with suppress(Error):
        if shared_view := _restrict_view(view, market, shared_market):
            keys = _build_keys(compile_views(shared_market, [shared_view]))
            return ViewVersion(summary.label, description, view, shared_view, *keys)
    return ViewVersion(summary.label, description, view, None)


def _restrict_view(view: View, market: Market, shared_market: Market) -> View | None:
    """Return `view` as of the date of `market`, without any part that is about other assets."""
    view = replace_view(view, start=None, end=None)
    if (kind := view._kind) is None:
        return view
    if market.as_of:
        kind = kind.select_day(np.datetime64(market.as_of, "D").astype(float)) or kind
    shared_names = shared_market._core.universe.positions
    # Scores may name excluded assets, which have no symbol. Their compilation omits them.
    with suppress(Error):
        symbols = kind.get_symbols(market._core.symbols)
        is_present = [item.kind != "asset" or item.name in shared_names for item in symbols]
        kind = kind if all(is_present) else kind.restrict(is_present)
    return replace_view(view, _kind=kind) if kind else None


def _build_keys(matrix: ViewMatrix) -> tuple[Any, Any]:
    """Return a key for the picks of one view, which ignores their sign, and one for all of it."""
    compiled = matrix.views[0]
    risk = compiled.risk
    picks = csr_array(risk.picks if risk else matrix.picks)
    targets = np.zeros(picks.shape[0]) if risk else matrix.targets
    rows, claims = set(), set()
    for start, stop, target in zip(picks.indptr, picks.indptr[1:], targets, strict=False):
        sign = np.sign(picks.data[start])
        values = (sign * picks.data[start:stop]).round(_DECIMAL_COUNT)
        rows.add(row := (tuple(picks.indices[start:stop].tolist()), tuple(values.tolist())))
        claims.add((row, round(sign * target, _DECIMAL_COUNT), sign * compiled.inequality))
    statement = risk and risk.statement._replace(subjects=())
    return (
        (frozenset(rows), risk and risk.statement.measure),
        (frozenset(claims), compiled.confidence, compiled.stdev, statement),
    )
