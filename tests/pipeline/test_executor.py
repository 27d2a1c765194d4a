from threadpoolctl import threadpool_limits

from evenhand.executor import one_blas_thread, thread_pools


def test_the_last_of_overlapping_audits_gives_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in thread_pools("blas").info()}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() <= {1}
        assert threads() == before
