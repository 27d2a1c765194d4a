"""Check a run's hashes, and recompute its tests from its counts."""

from argparse import ArgumentParser, Namespace

from evenhand.cli import exit_codes
from evenhand.cli.output import print_json
from evenhand.plain_text import terminal_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dirs", nargs="+", metavar="RUN_DIR", help="a run's folder or URL")


def execute(arguments: Namespace) -> int:
    return max(_verify(run_dir, arguments.json) for run_dir in arguments.run_dirs)


def _verify(run_dir: str, as_json: bool) -> int:
    from evenhand.pipeline.verify import verify_run

    found = verify_run(run_dir)
    if as_json:
        print_json({"run_dir": run_dir, "verified": not found.problems, **vars(found)})
    else:
        headline = "not verified." if found.problems else "verified; it is as it was written."
        print(terminal_text("\n  ".join([f"{run_dir}: {headline}", *found.problems, *found.notes])))
    return exit_codes.of_gate(not found.problems)
