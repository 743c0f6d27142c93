"""The documented limits on input size, which bound memory use and run time."""

from blacklitterman.errors import InputError, LocationLike

MAX_DENSE_ASSET_COUNT = 10_000
MAX_FACTOR_ASSET_COUNT = 100_000
MAX_DRAW_COUNT = 10_000_000
# Each frontier point and each confidence is one solve.
MAX_SOLVE_COUNT = 10_000
MAX_PERIOD_COUNT = 10**9
MAX_VIEW_COUNT = 5_000
# Each Newton step factorizes a matrix with up to three rows for each view on risk.
MAX_RISK_VIEW_COUNT = 200
MAX_CELL_COUNT = 200_000_000
# Matching scenarios to a covariance takes time in proportion to scenarios × assets².
MAX_SCENARIO_ASSET_COUNT = 2_000
MAX_SCENARIO_CELL_COUNT = 50_000_000
MAX_FILE_BYTES = 2**30
MAX_TEXT_LENGTH = 10_000


def validate_size(size: int, limit: int, noun: str, remedy: str, location: LocationLike) -> None:
    """Raise InputError if `size` exceeds `limit`. `noun` is the plural noun that is counted."""
    if size > limit:
        raise InputError(f"{size:,} {noun} exceed the limit of {limit:,}. {remedy}", location)


def validate_scenario_size(scenario_count: int, asset_count: int, location: LocationLike) -> None:
    """Raise InputError if a matrix of scenarios × assets would exceed a limit."""
    remedy = "Use fewer assets, or remove the tail views and the CVaR."
    validate_size(asset_count, MAX_SCENARIO_ASSET_COUNT, "assets in scenarios", remedy, location)
    remedy = f"Use {MAX_SCENARIO_CELL_COUNT // asset_count:,} scenarios or fewer."
    cell_count = scenario_count * asset_count
    validate_size(cell_count, MAX_SCENARIO_CELL_COUNT, "scenarios × assets", remedy, location)


def validate_draw_count(draw_count: int, asset_count: int) -> None:
    """Raise InputError if there are too many draws for `asset_count` assets."""
    remedy = f"Set draws to {min(MAX_DRAW_COUNT, MAX_CELL_COUNT // asset_count):,} or fewer."
    validate_size(draw_count * asset_count, MAX_CELL_COUNT, "draws × assets", remedy, "draws")
    validate_size(draw_count, MAX_DRAW_COUNT, "draws", remedy, "draws")
