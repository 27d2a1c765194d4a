"""How a run's stages are called. Prefect's tasks take the place of these plain calls."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

from evenhand.progress import report_progress

P = ParamSpec("P")
R = TypeVar("R")


class StageRunner:
    """A stage is a function from values to a value, whose `outline` is safe to log."""

    def run(self, name: str, stage: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return stage(*args, **kwargs)

    def start(
        self, name: str, stage: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], R]:
        """Let it run beside later stages. The function that is returned waits for its result."""
        return partial(stage, *args, **kwargs)


class AnnouncingRunner(StageRunner):
    """It reports each stage as progress."""

    def run(self, name: str, stage: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        report_progress(name)
        return stage(*args, **kwargs)
