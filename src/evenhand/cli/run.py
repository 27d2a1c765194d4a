"""Run audits, and keep each run with its history and alerts."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from evenhand.cli import exit_codes
from evenhand.cli.options import add_data, add_shared
from evenhand.cli.output import print_error, print_json, showing_progress
from evenhand.errors import EvenhandError, RefusedError

if TYPE_CHECKING:
    from evenhand.pipeline.result import RunResult
    from evenhand.store.manifest import Kind


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("audits", nargs="+", metavar="AUDIT", help="an audit file")
    add_data(parser, "the day to audit, as 2026-03-31, or a range to backfill, as FIRST..LAST")
    add_shared(parser, "out")
    parser.add_argument(
        "--record", action="store_true", help="let a --data run into history, alerts and status"
    )
    parser.add_argument("--strict", action="store_true", help="exit 1 unless the verdict is pass")
    add_shared(parser.add_mutually_exclusive_group(), "dask", "no-prefect")


def execute(arguments: Namespace) -> int:
    from evenhand.audit_file.schedule import parse_day_range
    from evenhand.audit_file.secrets import as_parameter
    from evenhand.pipeline.loading import load_audit

    days = parse_day_range(arguments.date) if arguments.date else [None]
    out, data = as_parameter(arguments.out), arguments.data and as_parameter(arguments.data)
    files, statuses = [], []
    for path in arguments.audits:
        try:
            files.append(load_audit(path, alerts=not data, own_data=not data))
        except RefusedError as error:
            print_error(error, arguments.debug)
            statuses.append(exit_codes.REFUSED)
    options = {"out": out, "data": data, "record": arguments.record}
    if files:
        with runner("audit", arguments) as run:
            statuses += [
                run_and_show(
                    file.audit.name,
                    partial(run, file, day, **options),
                    arguments,
                    lambda result: result.verdict == "pass" or not arguments.strict,
                )
                for file in files
                for day in days
            ]
    return max(statuses)


@contextmanager
def runner(kind: "Kind", arguments: Namespace) -> Iterator[Callable[..., "RunResult"]]:
    """A function that runs an audit file for a day, with the options of `make_job`."""
    if arguments.no_prefect:
        from evenhand.pipeline.job import make_job
        from evenhand.pipeline.recording import run_job

        yield lambda file, day, **options: run_job(make_job(kind, file, day=day, **options))
        return
    from evenhand.flows.connection import connected

    with ExitStack() as stack:
        with showing_progress("evenhand"):
            stack.enter_context(connected())
        from evenhand.flows.audit import audit_flow, check_flow

        flow: Any = check_flow if kind == "check" else partial(audit_flow, dask=arguments.dask)
        yield lambda file, day, **options: flow(str(file.path), date=day, **options)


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
