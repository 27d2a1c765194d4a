"""What makes a library function a Prefect task without showing Prefect any data."""

from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from evenhand.errors import recordable_errors
from evenhand.pipeline.record import Record
from evenhand.progress import report_progress

P = ParamSpec("P")
R = TypeVar("R")


class Stage(Generic[P, R]):
    """Prefect neither walks nor stores the arguments or the result, and sees only safe errors."""

    def __init__(self, name: str, function: Callable[Concatenate[Record, P], R]) -> None:
        @task(name=name, description=function.__doc__, cache_policy=NO_CACHE, persist_result=False)
        def run(call: Any) -> Any:
            record, args, kwargs = call
            report_progress(name)
            with recordable_errors(record.job.conceal):
                return quote(function(record, *args, **kwargs))

        self._task = run

    def __call__(self, record: Record, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._task(quote((record, args, kwargs))).unquote()
        return result

    def start(self, record: Record, *args: P.args, **kwargs: P.kwargs) -> Callable[[], R]:
        """Run in the background. The function that is returned waits for the result."""
        future = self._task.submit(quote((record, args, kwargs)))
        return lambda: future.result().unquote()
