from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from blacklitterman.numerics.blas_threads import single_threaded_blas, single_threaded_numpy_blas


def get_thread_counts():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.fixture
def two_thread_counts():
    """Two threads in each pool, with no thread owning the pools."""
    with threadpool_limits(2):
        OpenBLASController.clear_controlling_thread()
        yield get_thread_counts()


def test_nested_blas_limit_restores_thread_counts_after_exception(two_thread_counts):
    with pytest.raises(ZeroDivisionError), single_threaded_numpy_blas, single_threaded_blas:
        _ = 1 / 0
    assert get_thread_counts() == two_thread_counts


@pytest.mark.parametrize("limit", [single_threaded_numpy_blas, single_threaded_blas])
def test_overlapping_threads_restore_thread_counts(two_thread_counts, limit):
    with ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
        first_thread.submit(limit.__enter__).result()
        second_thread.submit(single_threaded_numpy_blas.__enter__).result()
        first_thread.submit(limit.__exit__).result()
        second_thread.submit(single_threaded_numpy_blas.__exit__).result()
        assert get_thread_counts() == two_thread_counts
        with threadpool_limits(1):
            assert set(get_thread_counts()) == {1}


def test_application_limit_that_ends_during_a_call_is_not_reinstated(two_thread_counts):
    with threadpool_limits(1):
        single_threaded_blas.__enter__()
    single_threaded_blas.__exit__()
    assert get_thread_counts() == two_thread_counts
