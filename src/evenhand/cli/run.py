"""Run audits as Prefect flows."""

from argparse import ArgumentParser, Namespace
from functools import partial

from evenhand.cli import exit_codes
from evenhand.cli.options import add_dask, add_data, add_out
from evenhand.cli.output import print_error
from evenhand.cli.running import prefect_ready, run_and_show
from evenhand.errors import RefusedError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("audits", nargs="+", metavar="AUDIT", help="an audit file")
    add_data(parser, "the day to audit, as 2026-03-31, or a range to backfill, as FIRST..LAST")
    add_out(parser)
    parser.add_argument(
        "--record", action="store_true", help="let a --data run into history, alerts and status"
    )
    parser.add_argument("--strict", action="store_true", help="exit 1 unless the verdict is pass")
    add_dask(parser)


def execute(arguments: Namespace) -> int:
    from evenhand.audit_file.schedule import parse_days
    from evenhand.audit_file.secrets import as_parameter
    from evenhand.pipeline.loading import load_audit

    days = parse_days(arguments.date) if arguments.date else [None]
    out, data = as_parameter(arguments.out), arguments.data and as_parameter(arguments.data)
    files, statuses = [], []
    for path in arguments.audits:
        try:
            files.append(load_audit(path, alerts=not data, own_data=not data))
        except RefusedError as error:
            print_error(error, arguments.debug)
            statuses.append(exit_codes.REFUSED)
    if files:
        with prefect_ready():
            from evenhand.flows.audit import audit_flow

            statuses += [
                run_and_show(
                    file.audit.name,
                    partial(
                        audit_flow, str(file.path), out, day, data, arguments.record, arguments.dask
                    ),
                    arguments,
                    lambda result: result.verdict == "pass" or not arguments.strict,
                )
                for file in files
                for day in days
            ]
    return max(statuses)
