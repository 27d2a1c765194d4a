"""Check a run's hashes, and recompute its tests from its counts."""

from argparse import ArgumentParser, Namespace

from evenhand.cli import exit_codes
from evenhand.cli.output import print_json
from evenhand.plain_text import terminal_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run's folder or URL")


def execute(arguments: Namespace) -> int:
    from evenhand.pipeline.verify import verify_run

    found = verify_run(arguments.run_dir)
    if arguments.json:
        print_json({"run_dir": arguments.run_dir, "verified": not found.problems, **vars(found)})
    else:
        headline = "Not verified." if found.problems else "Verified: the run is as it was written."
        print(terminal_text("\n  ".join([headline, *found.problems, *found.notes])))
    return exit_codes.of_gate(not found.problems)
