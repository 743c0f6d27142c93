"""The text, table and notes of `Draws`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list
from blacklitterman.optimization.summary import describe_mandate
from blacklitterman.sampling.statistics import TILT_TOLERANCE

if TYPE_CHECKING:
    from blacklitterman.sampling.draws import Draws, DrawsCore

_VARIABLE_DESCRIPTIONS = {
    "returns": "the expected returns, over their whole posterior",
    "views": "the views' numbers, each by its own error",
    "covariance": "the covariance, by the error in estimating it",
}


def format_draws_headline(draws: Draws) -> str:
    """Return a sentence with the draw count, the seed and the varied inputs."""
    kind = "independent draws" if draws.engine == "exact" else "draws by NUTS"
    descriptions = ", and ".join(_VARIABLE_DESCRIPTIONS[name] for name in draws.varied)
    return f"{len(draws):,} {kind} (seed {draws.seed}), varying {descriptions}."


def build_draws_blocks(draws: Draws) -> list[Block]:
    """Return the blocks that `Draws` prints."""
    summary, convergence_checks = draws.summary(), []
    if draws.diagnostics is not None:
        convergence_checks.append(str(draws.diagnostics))
        if not draws._core.comparison_error:
            convergence_checks.append(draws.compare().verdict)
    asset_names = draws.portfolio.posterior.market._core.universe.names
    return [
        f"{format_draws_headline(draws)} {describe_mandate(draws.portfolio)}",
        _build_tilt_table(summary, asset_names),
        " ".join(convergence_checks),
        NotesBlock([*_build_band_notes(summary), *draws.notes]),
    ]


def build_draws_notes(core: DrawsCore) -> Iterator[str]:
    """Yield the notes on fallback objectives, ineffective variables and custom models."""
    update = core.portfolio.posterior._core.update
    if fallback_count := np.count_nonzero(core.used_fallback):
        yield (
            f"In {fallback_count:,} draws ({_format_fraction(fallback_count / len(core.returns))}) "
            f"{core.portfolio._core.problem.objective._fallback_note}"
        )
    yield from core.portfolio._core.problem.objective._build_draw_notes(core.varied)
    if "views" in core.varied and not update.Omega.any():
        yield "No view has an error to draw from: there are none, or all are certain."
    if core.has_custom_model:
        yield "The draws come from your model, and Tilt is still that of the standard one."


def _build_tilt_table(summary: pd.DataFrame, asset_names: list[str]) -> TableBlock:
    tilts = summary[["tilt", "lower", "median", "upper"]].to_numpy()
    fractions = summary[["overweight", "underweight"]].to_numpy()
    decimal_places = 1 if len(summary) <= 100 else 2
    # The standard deviation breaks ties between equal tilts.
    sort_keys = np.abs(tilts[:, 0]) + 1e-6 * summary["sd"].to_numpy()
    row_indices, truncation_note = select_largest_rows(sort_keys, "tilts")
    rows = [
        [
            asset_names[index],
            *(format_percent(tilt, decimal_places, signed=True) for tilt in tilts[index]),
            *map(_format_fraction, fractions[index]),
        ]
        for index in row_indices
    ]
    header = ["Asset", "Tilt", "Low", "Median", "High", "Overweight", "Underweight"]
    footer = (
        f"{format_percent(summary.attrs['band'], 0)} of the draws' tilts lie from Low to High. "
        f"Overweight and Underweight are shares of the draws. {truncation_note}"
    )
    return TableBlock(header, rows, footer=footer)


def _build_band_notes(summary: pd.DataFrame) -> Iterator[str]:
    distances = np.maximum(summary["lower"] - summary["tilt"], summary["tilt"] - summary["upper"])
    if len(names := summary.index[distances > TILT_TOLERANCE]):
        yield f"The tilt lies outside the band of its own draws for {format_list(names)}."


def _format_fraction(fraction: float) -> str:
    """Format `fraction` as a whole percentage, never rounding it to 0% or 100%."""
    if 0 < fraction < 0.01:
        return "<1%"
    return ">99%" if 0.99 < fraction < 1 else format_percent(fraction, 0)
