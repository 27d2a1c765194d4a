"""Send the event that has `evenhand serve` run a retraining check."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from evenhand.cli import exit_codes
from evenhand.cli.options import add_check_options, add_shared
from evenhand.cli.output import print_json
from evenhand.errors import EvenhandError, RefusedError
from evenhand.plain_text import terminal_text

if TYPE_CHECKING:
    from evenhand.flows.events import CheckAnswer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the `name` of a served audit")
    add_check_options(parser)
    parser.add_argument(
        "--wait", action="store_true", help="wait for the check, and exit as `check` does"
    )
    add_shared(parser, "port")


def execute(arguments: Namespace) -> int:
    from evenhand.audit_file.schedule import parse_day
    from evenhand.audit_file.secrets import as_parameter, parse_tags
    from evenhand.flows.connection import configured_api, require_answer, using
    from evenhand.flows.server import own_server
    from evenhand.pipeline.loading import locate
    from evenhand.settings import parse_settings

    name, request = arguments.name, str(uuid4())
    flags = {
        "candidate": arguments.candidate,
        "candidate_threshold": arguments.candidate_threshold,
        "tags": parse_tags(arguments.tag),
        "data": arguments.data and locate(as_parameter(arguments.data), Path.cwd()),
        "date": arguments.date and parse_day(arguments.date),
    }
    with using(None if configured_api() else own_server(arguments.port)):
        from evenhand.flows import events

        payload = parse_settings(events.Retrained, flags | {"request": request}, "The flags")
        require_answer()
        events.require_served(name)
        events.send_event(name, payload)
        if arguments.wait:
            return _show(name, events.wait_for_answer(name, request), arguments.json)
    if arguments.json:
        print_json({"event": events.EVENT, "audit": name})
    else:
        print(f"Sent {events.EVENT} for {name}. The check's folder will appear among its runs.")
    return exit_codes.DONE


def _show(name: str, answer: "CheckAnswer", as_json: bool) -> int:
    if as_json:
        print_json({"audit": name, **answer.model_dump(exclude={"is_refused"})})
    elif answer.run_dir:
        lines = [f"{name}: {answer.decision or 'refused'}", *answer.reasons, answer.run_dir]
        print(terminal_text("\n  ".join(lines)))
    if answer.error:
        raise (RefusedError if answer.is_refused else EvenhandError)(answer.error)
    return exit_codes.of_gate(answer.decision == "promote")
