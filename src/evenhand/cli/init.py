"""Draft an audit file and a contract from a data file."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.cli import exit_codes
from evenhand.cli.options import add_read_options, read_options
from evenhand.cli.output import print_json
from evenhand.errors import RefusedError
from evenhand.plain_text import terminal_text

if TYPE_CHECKING:
    from evenhand.drafting.draft import Draft
    from evenhand.drafting.questions import Choices, Question

_COLUMN_FLAGS = {
    "target": "what really happened",
    "prediction": "the decisions",
    "score": "the scores, to be cut at --threshold or audited beside --prediction",
    "id": "who each row is about",
    "time": "when each decision was made",
    "count": "how many people each row stands for",
    "weight": "each row's sampling weight",
    "cluster": "a unit above the person, such as the household",
}
_LIST_FLAGS = {
    "features": "with no predictions: the columns and scales to train a model on",
    "controls": "legitimate factors that may explain a gap",
    "search": "columns in which to look for where a gap concentrates",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a data file, folder, glob or URL")
    parser.add_argument("--out", default=".", metavar="DIR", help="where to write (default: here)")
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    parser.add_argument("--name", help="the audit's name (default: the file's)")
    group = parser.add_argument_group("what the data does not say; '' means no such column")
    for flag, explanation in _COLUMN_FLAGS.items():
        group.add_argument(f"--{flag}", metavar="COLUMN", help=explanation)
    group.add_argument(
        "--threshold",
        metavar="NUMBER",
        help="a score of at least this is positive; with 'below 0.5', a lower one is",
    )
    group.add_argument(
        "--positive",
        action="append",
        default=[],
        metavar="LABEL",
        help="the label of a positive outcome; repeat it for more",
    )
    group.add_argument(
        "--positive-is", choices=("good", "bad"), help="what that outcome is for the person"
    )
    group.add_argument(
        "--protected",
        action="append",
        default=[],
        metavar="COLUMN[=GROUP]",
        help="a column of groups, and the group to compare with; repeat it for more",
    )
    for flag, explanation in _LIST_FLAGS.items():
        group.add_argument(
            f"--{flag}", action="extend", nargs="+", default=[], metavar="A,B", help=explanation
        )
    add_read_options(parser)


def execute(arguments: Namespace) -> int:
    from evenhand.drafting.draft import write_draft

    draft = write_draft(
        arguments.file,
        Path(arguments.out),
        _choices(arguments),
        read_options(arguments),
        force=arguments.force,
        ask=_ask if sys.stdin.isatty() and not arguments.json else None,
    )
    if arguments.json:
        print_json(vars(draft))
    else:
        print(terminal_text(_summary(draft)))
    return exit_codes.DONE


def _choices(arguments: Namespace) -> "Choices":
    from evenhand.drafting.questions import Choices

    given = {flag: getattr(arguments, flag) for flag in (*_COLUMN_FLAGS, "name", "positive_is")}
    for flag in (*_LIST_FLAGS, "positive", "protected"):
        given[flag] = tuple(getattr(arguments, flag))
    choices = Choices(**given)
    if arguments.threshold is None:
        return choices
    return choices.answered("threshold", arguments.threshold)


def _ask(question: "Question", complaint: str) -> str:
    skip = " Press Enter to skip." if question.optional else ""
    print(terminal_text(complaint or f"{question}{skip}"), file=sys.stderr)
    print(f"{question.flag}> ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()) and not question.optional:
        raise RefusedError(f"There was no answer. Give --{question.flag}.")
    return answer.strip()


def _summary(draft: "Draft") -> str:
    lines = [f"Wrote {draft.audit_file} and {draft.contract_file}."]
    if draft.guesses:
        lines += ["", "Check these guesses:"]
        lines += [f"  {setting}: {guess}" for setting, guess in draft.guesses.items()]
    lines += ["", *draft.notes, f"Next: evenhand run {shlex.quote(str(draft.audit_file))}"]
    return "\n".join(lines)
