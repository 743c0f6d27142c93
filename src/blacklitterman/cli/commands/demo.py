"""The ``bl demo`` command."""

from blacklitterman.cli.console import print_output
from blacklitterman.formatting.blocks import TableBlock
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.renderers import render_text

# A smaller weight, or difference of weights, is numerical noise.
_WEIGHT_TOLERANCE = 1e-9


def run_demo() -> None:
    """Run the sector example, which needs no files and no network."""
    from blacklitterman.datasets.sector_etfs import MANDATE, build_comparison, build_posterior
    from blacklitterman.model.summary import build_view_table, describe_market

    posterior = build_posterior()
    weights = build_comparison(posterior)
    sectors = posterior.market.groups["sector"]
    benchmark, mean_variance, unconstrained, long_only, limited = (
        weights[column] for column in weights
    )
    rows = [
        [str(asset), sectors[str(asset)], *map(format_percent, row)]
        for asset, row in weights.iterrows()
    ]
    rows.append(["Cash", "", *map(format_percent, 1 - weights.sum())])
    rows.append(["Gross", "", *map(format_percent, weights.abs().sum())])
    unchanged_count = int(((unconstrained - benchmark).abs() < _WEIGHT_TOLERANCE).sum())
    blocks = [
        f"US sector ETFs, on weekly returns from 2019 to 2024. {describe_market(posterior.market)}",
        build_view_table(posterior._core.summaries),
        TableBlock(["Asset", "Sector", *weights], rows, text_columns=(0, 1)),
        "Mean-variance takes the historical means at their word, and asks for weights from "
        f"{format_percent(mean_variance.min(), 0)} to {format_percent(mean_variance.max(), 0)}. "
        f"Black-Litterman starts from the benchmark, and leaves {unchanged_count} of its "
        f"{len(weights)} weights as they are. Long-only and fully invested, it holds "
        f"{int((long_only > _WEIGHT_TOLERANCE).sum())} sectors, with "
        f"{format_percent(long_only.max(), 0)} in {long_only.idxmax()}.",
        f"Views this strong need an active limit. Within {MANDATE.tracking_error:.0%} tracking "
        f"error and {100 * (limited - benchmark).abs().max():.0f} points of each benchmark weight, "
        "it holds "
        f"{int((limited > _WEIGHT_TOLERANCE).sum())} sectors, with "
        f"{format_percent(limited.max(), 0)} in {limited.idxmax()}.",
        "To start on your own data: bl init PRICES",
    ]
    print_output(render_text(blocks))
