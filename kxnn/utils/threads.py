"""Independent jobs on all cores. NumPy, SciPy, Arrow and TensorFlow release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8
"""Each thread holds a job's temporary arrays."""
LEAST_ROWS = 20_000
"""On fewer rows, a pass over a column is quicker than handing it to a thread."""


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], rows: int = LEAST_ROWS
) -> list[Result]:
    """`map`, in parallel unless each job is a pass over few `rows`."""
    if len(items) < 2 or rows < LEAST_ROWS:
        return list(map(function, items))
    threads = min(os.cpu_count() or 1, MOST_THREADS, len(items))
    with one_blas_thread():
        pool = ThreadPoolExecutor(threads)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS's threads gain little on small matrices, and NumPy's and SciPy's slow each other."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
