"""Gate a retrained model: exit 0 only if it may be promoted."""

from argparse import ArgumentParser, Namespace
from functools import partial

from evenhand.cli.options import add_check_options, add_shared
from evenhand.cli.run import prefect_ready, run_and_show


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("audit", metavar="AUDIT", help="an audit file")
    add_check_options(parser)
    add_shared(parser, "out")


def execute(arguments: Namespace) -> int:
    from evenhand.audit_file.schedule import parse_day
    from evenhand.audit_file.secrets import as_parameter, parse_tags
    from evenhand.pipeline.loading import load_audit

    file = load_audit(arguments.audit, alerts=False, own_data=not arguments.data)
    day = arguments.date and parse_day(arguments.date)
    out, data = as_parameter(arguments.out), arguments.data and as_parameter(arguments.data)
    tags = parse_tags(arguments.tag)
    with prefect_ready():
        from evenhand.flows.audit import check_flow

        candidate = arguments.candidate, arguments.candidate_threshold
        check = partial(check_flow, str(file.path), out, day, data, *candidate, tags)
        return run_and_show(
            file.audit.name, check, arguments, lambda result: result.decision == "promote"
        )
