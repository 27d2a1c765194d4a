"""Gate a retrained model: exit 0 only if it may be promoted."""

from argparse import ArgumentParser, Namespace
from functools import partial

from evenhand.cli.options import add_check_options, add_shared
from evenhand.cli.run import run_and_show, runner


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("audit", metavar="AUDIT", help="an audit file")
    add_check_options(parser)
    add_shared(parser, "out", "no-prefect")


def execute(arguments: Namespace) -> int:
    from evenhand.audit_file.schedule import parse_day
    from evenhand.audit_file.secrets import as_parameter, parse_tags
    from evenhand.pipeline.loading import load_audit

    file = load_audit(arguments.audit, alerts=False, own_data=not arguments.data)
    day = arguments.date and parse_day(arguments.date)
    out, data = as_parameter(arguments.out), arguments.data and as_parameter(arguments.data)
    tags = parse_tags(arguments.tag)
    candidate = {key: vars(arguments)[key] for key in ("candidate", "candidate_threshold")}
    with runner("check", arguments) as run:
        check = partial(run, file, day, out=out, data=data, tags=tags, **candidate)
        return run_and_show(
            file.audit.name, check, arguments, lambda result: result.decision == "promote"
        )
