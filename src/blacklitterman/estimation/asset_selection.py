"""Selection of the columns of a table, and of the start date of each."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Message, Setting
from blacklitterman.estimation.data_quality import MIN_RETURN_COUNT, DataIssue
from blacklitterman.estimation.options import EstimationOptions
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.estimation.unsmoothing import Unsmoothing
from blacklitterman.formatting.phrases import find_closest_match, format_list
from blacklitterman.numerics.typing import IntArray
from blacklitterman.validation.dates import parse_date
from blacklitterman.validation.labels import LabelIndex, parse_names

# Each spelling suggestion scans all extra columns, so their number is limited.
_MAX_SUGGESTION_COUNT = 20
# Limits the length of the error message. Its exclude line still names every asset.
_MAX_LISTED_ASSET_COUNT = 200
_RULE_BY_ISSUE_KIND = {
    "missing": "Every asset requires a column.",
    "value": "A price must be positive and a loss at most 100%; leave unknown values blank.",
    "jump": "A real price jump cannot be distinguished from a data error automatically.",
    "smoothing": "Appraised or smoothed returns understate risk.",
    "filled": "Forward-filled values understate correlations.",
    "stale": "Stale prices understate risk.",
    "short": f"An asset requires {MIN_RETURN_COUNT} returns, or returns for half of the periods.",
}


@dataclass(frozen=True, eq=False)
class AssetSelection:
    """The universe, the columns, and the parsed options that name assets."""

    universe: LabelIndex
    columns: LabelIndex
    known_labels: LabelIndex
    """The names that an option may refer to."""
    excluded_names: list[str]
    start_dates: dict[str, pd.Timestamp]
    accepted_jump_names: list[str]
    accepted_smoothing_names: list[str]
    unsmoothing: Unsmoothing
    location: str

    @classmethod
    def from_options(
        cls,
        frame: pd.DataFrame,
        assets: Iterable[object] | None,
        location: str,
        options: EstimationOptions,
    ) -> Self:
        """Parse the selection options. `assets` is the universe, or None for all columns."""
        history_from: object = options["history_from"]
        columns = LabelIndex.from_labels(frame.columns, location)
        universe = columns if assets is None else LabelIndex.from_labels(assets, "weights")
        all_names = list(dict.fromkeys(universe.names + columns.names))
        known_labels = LabelIndex(
            pd.Index(all_names, dtype=object), all_names, f"the {location} or the weights"
        )
        if history_from is not None and not isinstance(history_from, (Mapping, pd.Series)):
            raise InputError(
                f"expected a mapping of names to dates, not {history_from!r}.",
                "history_from",
            )
        raw_start_dates = {} if history_from is None else dict(history_from.items())
        start_dates = {
            name: parse_date(start_date, f"history_from[{name}]")
            for name, start_date in zip(
                parse_names(raw_start_dates, known_labels, "history_from"),
                raw_start_dates.values(),
                strict=True,
            )
        }
        return cls(
            universe,
            columns,
            known_labels,
            list(dict.fromkeys(parse_names(options["exclude"], known_labels, "exclude"))),
            start_dates,
            _parse_accepted_names(options["accept_jumps"], universe, known_labels, "accept_jumps"),
            _parse_accepted_names(
                options["accept_smoothing"], universe, known_labels, "accept_smoothing"
            ),
            Unsmoothing.from_option(options["unsmooth"], known_labels),
            location,
        )

    def get_member_indices(self) -> IntArray:
        """Return the universe indices of the assets that have a column and are not excluded."""
        available_names = self.columns.positions.keys() - self.excluded_names
        return np.flatnonzero([name in available_names for name in self.universe.names])

    def find_missing_assets(self) -> list[DataIssue]:
        """Return an issue for each asset that has no column and is not excluded."""
        missing_names = (
            self.universe.positions.keys() - self.columns.names - set(self.excluded_names)
        )
        issues: list[DataIssue] = []
        for name in sorted(missing_names, key=self.universe.positions.__getitem__):
            match = (
                find_closest_match(name, self._get_extra_columns())
                if len(issues) < _MAX_SUGGESTION_COUNT
                else None
            )
            hint = f" (is {match!r} a misspelling of {name!r}?)" if match else ""
            issues.append(DataIssue(name, "missing", f"is not in the {self.location}{hint}"))
        return issues

    def build_table(
        self, frame: pd.DataFrame, notes: list[str], *, is_returns: bool
    ) -> TimeSeriesTable:
        """Return the members' columns in universe order, and append any changes to `notes`."""
        member_names = [self.universe.names[i] for i in self.get_member_indices()]
        if not member_names:
            if issues := self.find_missing_assets():
                raise self.build_error(issues)
            raise InputError("excludes every asset. Keep at least one.", "exclude")
        if extra_columns := self._get_extra_columns():
            notes.append(
                f"Left out {format_list(extra_columns)}: in the {self.location}, "
                "but not in the weights."
            )
        if excluded_names := [
            name for name in self.excluded_names if name in self.universe.positions
        ]:
            notes.append(f"Left out {format_list(excluded_names)}, as exclude asks.")
        if member_names != self.columns.names:
            frame = frame.take(self.columns.get_positions(member_names, self.location), axis=1)
        table = TimeSeriesTable.from_frame(frame, self.location, notes)
        if not self.start_dates:
            return table
        descriptions = [
            f"{name} before {start_date:%Y-%m-%d}" for name, start_date in self.start_dates.items()
        ]
        notes.append(f"Ignored {format_list(descriptions)}, as history_from asks.")
        return table.mask_before_start(self.start_dates, is_returns=is_returns)

    def build_error(self, issues: Sequence[DataIssue]) -> InputError:
        """Return one error for all `issues`, with a line to paste for each remedy."""
        descriptions: dict[str, list[str]] = {}
        for issue in issues:
            descriptions.setdefault(issue.asset, []).append(issue.description)
        assets, kinds = list(descriptions), {issue.kind for issue in issues}
        subject = f"{len(assets):,} assets" if len(assets) > 1 else assets[0]
        rules = [rule for kind, rule in _RULE_BY_ISSUE_KIND.items() if kind in kinds]
        lines: list[str | Setting] = [
            " ".join([f"{subject} failed the data quality checks.", *rules])
        ]
        for asset in assets[:_MAX_LISTED_ASSET_COUNT]:
            overflow = [f"and {len(descriptions[asset]) - 4:,} more"] * (
                len(descriptions[asset]) > 4
            )
            lines.append(f"  {asset}: {'; '.join(descriptions[asset][:4] + overflow)}")
        if len(assets) > _MAX_LISTED_ASSET_COUNT:
            lines.append(f"  and {len(assets) - _MAX_LISTED_ASSET_COUNT:,} more")
        pronoun = "them" if len(assets) > 1 else "it"
        lines += [
            f"Correct the data, or exclude {pronoun} by adding this line to the call or to "
            "[market]:",
            _format_list_setting("exclude", [*self.excluded_names, *assets]),
        ]
        if jump_names := [issue.asset for issue in issues if issue.kind == "jump"]:
            lines += [
                "To keep an asset with a jump, set history_from to a date after the jump, or, if "
                "the moves are real, add this line instead:",
                _format_list_setting("accept_jumps", [*self.accepted_jump_names, *jump_names]),
            ]
        if smoothed := {
            issue.asset: issue.smoothing_coefficient
            for issue in issues
            if issue.kind == "smoothing"
        }:
            coefficients = {**self.unsmoothing.coefficients, **smoothed}
            lines += [
                "To keep a smoothed asset and correct its risk, add this line instead:",
                Setting("unsmooth", coefficients)
                if self.unsmoothing.has_stated_coefficients
                else _format_list_setting("unsmooth", coefficients),
                "To use its returns as they are, add this line instead:",
                _format_list_setting(
                    "accept_smoothing", [*self.accepted_smoothing_names, *smoothed]
                ),
            ]
        pieces = [piece for line in lines for piece in ("\n", line)]
        return InputError(Message(*pieces[1:]), self.location)

    @property
    def known_smoothed_names(self) -> set[str]:
        """The assets whose smoothing is corrected or accepted."""
        return {*self.unsmoothing.coefficients, *self.accepted_smoothing_names}

    def _get_extra_columns(self) -> list[str]:
        return [name for name in self.columns.names if name not in self.universe.positions]


def _parse_accepted_names(
    value: object, universe: LabelIndex, known_labels: LabelIndex, location: str
) -> list[str]:
    """Return the names that a list or a boolean (all or none of `universe`) selects."""
    if isinstance(value, (bool, np.bool_)):
        return universe.names if value else []
    return parse_names(value, known_labels, location)


def _format_list_setting(keyword: str, assets: Iterable[str]) -> str:
    """Return a line that is valid in both Python and TOML."""
    return f"{keyword}={json.dumps(list(dict.fromkeys(assets)), ensure_ascii=False)}"
