"""Detection of an adjusted close that is only a copy of the close."""

import numpy as np
import pandas as pd


def lacks_dividend_adjustment(adjusted: pd.Series, closes: pd.Series, dividends: pd.Series) -> bool:
    """Return whether `adjusted` equals `closes` on every date before the last dividend."""
    last_ex_date = dividends[dividends > 0].index.max()
    if pd.isna(last_ex_date):
        return False
    ratios = (adjusted / closes)[lambda series: series.index < last_ex_date].dropna()
    return bool(len(ratios) and np.all(ratios == 1))
