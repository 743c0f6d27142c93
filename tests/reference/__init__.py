"""Published figures, each as ``[value, tolerance]``.

A tolerance is half of the last printed digit, with three exceptions. Idzorek prints rounded
inputs, so some of his allow for the most that this rounding moves them. He and Litterman's table 8
repeats the means of table 7 by mistake. The sector example's moments are rebuilt from prices.
"""

import json
from pathlib import Path

import numpy as np


def load_reference(name):
    return json.loads((Path(__file__).parent / f"{name}.json").read_text())


def assert_matches_published(printed, computed):
    """Every printed figure is among those computed, and within its tolerance."""
    for name, (value, tolerance) in printed.items():
        np.testing.assert_allclose(computed[name], value, rtol=0, atol=tolerance, err_msg=name)
