"""Send the event that has `evenhand serve` run a retraining check."""

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from evenhand.cli import exit_codes
from evenhand.cli.options import add_check_options, add_port
from evenhand.cli.output import print_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the `name` of a served audit")
    add_check_options(parser)
    add_port(parser)


def execute(arguments: Namespace) -> int:
    from evenhand.audit_file.schedule import parse_day
    from evenhand.audit_file.secrets import as_parameter
    from evenhand.flows.connection import configured_api, require_answer, using
    from evenhand.flows.events import EVENT, Retrained, require_served, send_event
    from evenhand.flows.own_server import own_server
    from evenhand.pipeline.loading import locate

    payload = Retrained(
        candidate=arguments.candidate,
        data=arguments.data and locate(as_parameter(arguments.data), Path.cwd()),
        date=arguments.date and parse_day(arguments.date),
    )
    with nullcontext() if configured_api() else using(own_server(arguments.port)):
        require_answer()
        require_served(arguments.name)
        send_event(arguments.name, payload)
    if arguments.json:
        print_json({"event": EVENT, "audit": arguments.name})
    else:
        print(f"Sent {EVENT} for {arguments.name}. The check's folder will appear among its runs.")
    return exit_codes.DONE
