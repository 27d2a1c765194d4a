"""Draft an audit file and a contract from a data file."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.cli import exit_codes
from evenhand.cli.options import add_read_options, add_repeatable, read_options
from evenhand.cli.output import print_json
from evenhand.errors import RefusedError
from evenhand.plain_text import terminal_text

if TYPE_CHECKING:
    from evenhand.drafting.outline import Question

_COLUMN_FLAGS = {
    "target": "what really happened",
    "prediction": "the decisions",
    "score": "the scores, to be cut at --threshold or audited beside --prediction",
    "amount": "a decision that is a number, such as pay or a price",
    "id": "who each row is about",
    "time": "when each decision was made",
    "count": "how many people each row stands for",
    "weight": "each row's sampling weight",
    "cluster": "a unit above the person, such as the household",
    "pair": "what rows share that are alike but for the group, such as a CV's id",
}
_LIST_FLAGS = {
    "features": "with no predictions: the columns and scales to train a model on",
    "controls": "legitimate factors that may explain a gap",
    "search": "columns in which to look for where a gap concentrates",
}
_THRESHOLD = "the least score that is positive; or 'below 0.5', or 'top 3 within COLUMN'"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a data file, folder, glob or URL")
    parser.add_argument("--out", default=".", metavar="DIR", help="where to write (default: here)")
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    parser.add_argument("--name", help="the audit's name (default: the file's)")
    group = parser.add_argument_group("what the data does not say; '' means no such column")
    for flag, explanation in _COLUMN_FLAGS.items():
        group.add_argument(f"--{flag}", metavar="COLUMN", help=explanation)
    group.add_argument("--threshold", metavar="NUMBER", help=_THRESHOLD)
    add_repeatable(group, "positive", "LABEL", "the label of a positive outcome")
    group.add_argument("--positive-is", choices=("good", "bad"), help="what that is for the person")
    group.add_argument("--more-is", choices=("good", "bad"), help="what a higher amount is")
    group.add_argument("--max-difference", metavar="NUMBER", help="the largest gap in amounts")
    add_repeatable(group, "protected", "COLUMN[=GROUP]", "groups, and the one to compare with")
    for flag, explanation in _LIST_FLAGS.items():
        group.add_argument(
            f"--{flag}", action="extend", nargs="+", default=[], metavar="A,B", help=explanation
        )
    add_read_options(parser)


def execute(arguments: Namespace) -> int:
    from evenhand.drafting.draft import write_draft
    from evenhand.drafting.outline import Choices
    from evenhand.drafting.texts import AUDIT_FILE, CONTRACT_FILE

    choices = Choices(**{flag.name: getattr(arguments, flag.name) for flag in fields(Choices)})
    if arguments.threshold is not None:
        choices = choices.answered("threshold", arguments.threshold)
    folder, options = Path(arguments.out), read_options(arguments)
    ask = _ask if sys.stdin.isatty() and not arguments.json else None
    draft = write_draft(arguments.file, folder, choices, options, force=arguments.force, ask=ask)
    files = {"audit_file": folder / AUDIT_FILE, "contract_file": folder / CONTRACT_FILE}
    lines = [f"Wrote {folder / AUDIT_FILE} and {folder / CONTRACT_FILE}."]
    if draft.guesses:
        lines += ["", "Check these guesses:"]
        lines += [f"  {setting}: {guess}" for setting, guess in draft.guesses.items()]
    lines += ["", *draft.notes, f"Next: evenhand run {shlex.quote(str(folder / AUDIT_FILE))}"]
    if arguments.json:
        print_json({**files, "guesses": draft.guesses, "notes": draft.notes})
    else:
        print(terminal_text("\n".join(lines)))
    return exit_codes.DONE


def _ask(question: "Question", complaint: str) -> str:
    skip = " Press Enter to skip." if question.optional else ""
    print(terminal_text(complaint or f"{question}{skip}"), file=sys.stderr)
    print(f"{question.flag}> ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()) and not question.optional:
        raise RefusedError(f"There was no answer. Give --{question.flag}.")
    return answer.strip()
