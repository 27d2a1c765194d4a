"""What `run` and `check` share: reaching Prefect, and showing a flow's outcome."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from evenhand.cli import exit_codes
from evenhand.cli.output import print_error, print_json
from evenhand.cli.progress import showing_progress
from evenhand.errors import EvenhandError

if TYPE_CHECKING:
    from evenhand.pipeline.result import RunResult


@contextmanager
def prefect_ready() -> Iterator[None]:
    from evenhand.flows.connection import connected

    with ExitStack() as stack:
        with showing_progress("evenhand"):
            stack.enter_context(connected())
        yield


def run_and_show(
    name: str,
    run: Callable[[], "RunResult"],
    arguments: Namespace,
    passes: Callable[["RunResult"], bool],
) -> int:
    """Run a flow, print what came of it, and return the exit status."""
    from evenhand.pipeline.result import RunRefusedError, RunResult

    try:
        with showing_progress(name):
            result = run()
    except EvenhandError as error:
        print_error(error, arguments.debug)
        if isinstance(error, RunRefusedError) and isinstance(error.result, RunResult):
            _show(error.result, arguments)
        return exit_codes.of_error(error)
    _show(result, arguments)
    return exit_codes.of_gate(passes(result))


def _show(result: "RunResult", arguments: Namespace) -> None:
    from evenhand.report.terminal import print_summary

    if arguments.json:
        print_json({**result.manifest, "run_dir": result.run_dir})
    else:
        print_summary(result.view, result.run_dir)
