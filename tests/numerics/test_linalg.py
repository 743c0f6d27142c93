import numpy as np
import pytest

from blacklitterman.numerics.linalg import multiply_matrices


@pytest.mark.parametrize("left_order", ["C", "F"])
@pytest.mark.parametrize("right_order", ["C", "F"])
@pytest.mark.parametrize("column_count", [0, 1, 5])
def test_multiply_matrices_matches_numpy_for_any_memory_order(
    left_order, right_order, column_count
):
    rng = np.random.default_rng(0)
    a = np.asarray(rng.normal(size=(4, 6)), order=left_order)
    b = np.asarray(rng.normal(size=(6, column_count)), order=right_order)
    np.testing.assert_allclose(multiply_matrices(a, b), a @ b, atol=1e-14)
    np.testing.assert_allclose(multiply_matrices(a[:, ::2], b[::2]), a[:, ::2] @ b[::2], atol=1e-14)
