"""Print the JSON Schema of the audit file, or of a contract, for editors."""

import json
from argparse import ArgumentParser, Namespace

from evenhand.cli import exit_codes


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=["audit", "contract"], default="audit")


def execute(arguments: Namespace) -> int:
    from evenhand.pipeline.json_schema import json_schema

    print(json.dumps(json_schema(arguments.kind), indent=None if arguments.json else 2))
    return exit_codes.DONE
