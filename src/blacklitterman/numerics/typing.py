"""Array type aliases."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

type FloatArray = NDArray[np.float64]


type IntArray = NDArray[np.intp]


type BoolArray = NDArray[np.bool_]


type RowMatrix = FloatArray | csr_array[np.float64, tuple[int, int]]
"""Linear combinations of assets, one per row: dense when small, and sparse otherwise."""
