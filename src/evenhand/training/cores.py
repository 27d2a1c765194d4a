"""Fit models on all local cores, where that is faster than on one."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from joblib import Parallel, delayed

from evenhand.audit_file.study import EstimatorName

Item = TypeVar("Item")
Result = TypeVar("Result")

_ROWS_WORTH_THREADS = 2_000
_USE_ALL_CORES_THEMSELVES = {"gradient_boosting", "logistic_regression"}


def on_local_cores(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    estimator: EstimatorName | None,
    rows: int,
) -> Iterable[Result]:
    """An ordered map on threads, which start at once, share the rows and end with the process.

    Trees grow and arrays sort outside the interpreter's lock. With few rows the time goes on
    Python itself, and threads would only wait for each other.
    """
    if rows < _ROWS_WORTH_THREADS or estimator in _USE_ALL_CORES_THEMSELVES:
        return map(function, items)
    threads = Parallel(n_jobs=-1, backend="threading", return_as="generator")
    results: Iterable[Result] = threads(delayed(function)(item) for item in items)
    return results
