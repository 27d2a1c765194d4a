"""The `evenhand` command. Each subcommand is a module with `add_arguments` and `execute`."""

import gc
import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module

from evenhand import __version__
from evenhand.cli import exit_codes
from evenhand.cli.output import print_error

COMMANDS = (
    "init",
    "validate",
    "run",
    "check",
    "serve",
    "trigger",
    "status",
    "test",
    "choose",
    "apply",
    "verify",
    "prune",
    "schema",
)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="evenhand",
        description="Fairness audits of models and decisions.",
        epilog="Exit status: 0 done, 1 a gate said no, 2 the input was refused, 3 anything else.",
    )
    parser.add_argument("--version", action="version", version=f"evenhand {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"evenhand.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON, one object a line")
        command.add_argument(
            "--debug",
            action="store_true",
            help="print an error's whole traceback, which may quote data and secrets",
        )
        command.set_defaults(execute=module.execute)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        return int(arguments.execute(arguments))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return exit_codes.BROKE
    except Exception as error:
        print_error(error, arguments.debug)
        return exit_codes.of_error(error)


def as_program() -> int:
    """`main`, for a process of its own."""
    # Loading the libraries makes millions of objects that live to the end. Searching them for
    # garbage, while they load and again at exit, would take a third of a small run.
    gc.set_threshold(1_000_000)
    # NumPy's and SciPy's idle threads would each spin for a tenth of a second as they load.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    try:
        return main()
    finally:
        gc.freeze()
