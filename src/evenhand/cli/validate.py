"""Check audit files without their data or secrets, as in CI."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from evenhand.cli import exit_codes
from evenhand.cli.output import print_error, print_json
from evenhand.errors import EvenhandError
from evenhand.plain_text import terminal_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="an audit file, or a folder of them"
    )
    parser.add_argument(
        "--send-test",
        action="store_true",
        help="send a message to each `notify` destination, which needs its secrets",
    )


def execute(arguments: Namespace) -> int:
    from evenhand.audit_file.yaml_file import audit_paths
    from evenhand.monitoring.delivery import send_test
    from evenhand.pipeline.loading import validate_file
    from evenhand.pipeline.ownership import load_all

    paths = [path for location in arguments.paths for path in audit_paths(Path(location))]
    files, refusals = load_all(paths, partial(validate_file, alerts=arguments.send_test))
    all_sent = True
    for path, file in files.items():
        sent = send_test(file.audit) if arguments.send_test else []
        all_sent &= all(sent)
        if arguments.json:
            print_json({"path": path, "name": file.audit.name, "valid": True, "sent": sent})
        else:
            reached = ""
            if sent:
                reached = f" A test reached {sum(sent)} of its {len(sent)} destinations."
            elif arguments.send_test:
                reached = " It has no `notify`, so no test was sent and nobody will be alerted."
            print(terminal_text(f"{path}: {file.audit.name} is valid.{reached}"))
        for number in (number for number, was_sent in enumerate(sent, 1) if not was_sent):
            print_error(EvenhandError(f"{path}: `notify` entry {number} did not take the test."))
    for path, error in refusals.items():
        print_error(error, arguments.debug)
        if arguments.json:
            print_json({"path": path, "valid": False, "error": str(error)})
    return exit_codes.REFUSED if refusals else exit_codes.of_gate(all_sent)
