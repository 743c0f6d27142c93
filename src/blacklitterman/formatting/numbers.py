"""Formatting of percentages and percentage points."""

# Half of the last printed digit (0.01%). A smaller weight or return is not reported.
MIN_DISPLAYED_VALUE = 5e-5


def format_percent(value: float, decimals: int = 1, *, signed: bool = False) -> str:
    """Return 0.1234 as ``12.3%``. A value that rounds to zero has no sign."""
    percent = round(100 * float(value), decimals) + 0.0
    return f"{percent:{'+' if signed and percent else ''},.{decimals}f}%"


def format_setting(value: float) -> str:
    """Return a setting as a percentage with up to 8 significant digits, such as ``0.125%``."""
    return f"{100 * float(value) + 0.0:.8g}%"


def format_correlation(value: float) -> str:
    """Return a correlation with two decimals. A value that rounds to zero has no sign."""
    return f"{round(float(value), 2) + 0.0:.2f}"


def format_points(value: float, decimals: int = 1) -> str:
    """Return a difference in signed percentage points, such as ``+3.2``."""
    return format_percent(
        value, decimals if abs(value) >= 5e-4 else max(decimals, 2), signed=True
    ).removesuffix("%")


def format_significant(value: float, digits: int) -> str:
    """Return `value` to `digits` significant digits and at most 6 decimals, with no exponent."""
    return f"{float(f'{value:.{digits}g}'):z,.6f}".rstrip("0").rstrip(".")


def get_decimal_places(asset_count: int) -> int:
    """Return the number of decimals to print for a weight among `asset_count` assets."""
    return 1 if asset_count <= 50 else 2 if asset_count <= 5000 else 3


def get_min_displayed_weight(asset_count: int) -> float:
    """Return the smallest weight or tilt that is reported. It is lower in a large universe."""
    return min(MIN_DISPLAYED_VALUE, 1e-3 / asset_count)
