"""A run's stages as Prefect tasks, which show Prefect their order and their counts, and no data."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ParamSpec, TypeVar

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from evenhand.errors import DataAbsentError, DataNotReadyError, RefusedError, recordable_errors
from evenhand.pipeline.stages import StageRunner
from evenhand.progress import report_progress

P = ParamSpec("P")
R = TypeVar("R")

_READING = ("find data", "find median", "read")
_SECONDS_BETWEEN_TRIES = [1.0, 4.0]


def _without_refusals_traceback(record: logging.LogRecord) -> bool:
    """A refusal says what to do, and a traceback would make it look like a crash."""
    if record.exc_info and isinstance(record.exc_info[1], RefusedError):
        record.msg, record.args, record.exc_info = "Refused. %s", (record.exc_info[1],), None
    return True


for _runs in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_runs).addFilter(_without_refusals_traceback)


class _Sealed:
    """A call or its result. Prefect follows one from task to task, and cannot look inside."""

    def __init__(self, content: Any) -> None:
        self.content = content


class Tasks(StageRunner):
    def __init__(self, conceal: Callable[[str], str]) -> None:
        self._conceal = conceal
        self._results: list[tuple[Any, Any]] = []
        """Each result, with what Prefect knows its task by."""

    def run(self, name: str, stage: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        call = _Sealed(partial(stage, *args, **kwargs))
        result: R = self._open(self._task(name, stage)(call, self._producing(args)))
        return result

    def start(
        self, name: str, stage: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], R]:
        call = _Sealed(partial(stage, *args, **kwargs))
        future = self._task(name, stage).submit(call, self._producing(args))
        return lambda: self._open(future.result(), future)

    def _open(self, result: _Sealed, future: Any = None) -> Any:
        self._results.append((result.content, future or result))
        return result.content

    def _producing(self, arguments: Iterable[object]) -> list[Any]:
        """The tasks whose results these are; failing any, the last task."""
        given = {id(argument) for argument in arguments if argument is not None}
        producers = [task for content, task in self._results if id(content) in given]
        return producers or [task for _, task in self._results[-1:]]

    def _task(self, name: str, stage: Callable[..., Any]) -> Task[[_Sealed, list[Any]], _Sealed]:
        @task(
            name=name,
            task_run_name=name,
            description=stage.__doc__,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(_SECONDS_BETWEEN_TRIES) if name in _READING else 0,
            retry_delay_seconds=_SECONDS_BETWEEN_TRIES,
            retry_condition_fn=_may_succeed_soon,
        )
        def run(call: _Sealed, after: list[Any]) -> _Sealed:
            report_progress(name)
            with recordable_errors(self._conceal):
                result = call.content()
            if outline := getattr(result, "outline", None):
                get_run_logger().info("%s", outline)
            return _Sealed(result)

        return run


def _may_succeed_soon(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    """Data that has not come at all is for the schedule's slower retries."""
    return isinstance(state.data, DataNotReadyError) and not isinstance(state.data, DataAbsentError)
