"""Test one fairness metric across the groups of one column."""

import sys
from argparse import ArgumentParser, Namespace
from inspect import signature
from pathlib import Path

from evenhand.cli import exit_codes
from evenhand.cli.options import add_read_options, add_repeatable, read_options
from evenhand.cli.output import print_json
from evenhand.errors import RefusedError
from evenhand.plain_text import terminal_text
from evenhand.statistics.metrics import METRICS

_PLOT_FORMATS = (".png", ".svg", ".pdf")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="the data: a file, folder, glob or URL")
    add("--protected", required=True, metavar="COLUMN", help="the column of groups")
    add("--target", metavar="COLUMN", help="the true labels; pp and dp need none")
    add("--predictions", required=True, metavar="COLUMN", help="the predicted labels")
    add("--count", metavar="COLUMN", help="how many people each row stands for")
    add("--id", metavar="COLUMN", help="who each row is about; rows with one id are one person")
    add("--weight", metavar="COLUMN", help="sampling weights")
    add_repeatable(parser, "cluster", "COLUMN", "a unit above the person, such as a household")
    add("--design-stratum", metavar="COLUMN", help="a survey's sampling stratum")
    add("--privileged", metavar="GROUP", help="the group to compare with (default: the first)")
    add_repeatable(parser, "positive", "LABEL", "a positive class (default: 1, true or yes)")
    add_repeatable(parser, "negative", "LABEL", "a negative label")
    add_repeatable(parser, "unknown", "LABEL", "a value for not known")
    add("--metric", default="prp", help=f"one of {', '.join(METRICS)} (default: prp)")
    add("--alternative", default="two.sided", help="two.sided (default), less or greater")
    add("--conf-level", type=float, default=0.95, metavar="LEVEL", help="default: 0.95")
    add(
        "--prior",
        type=float,
        nargs="?",
        const=True,
        default=False,
        metavar="A",
        help="a Bayesian test, with this concentration (1 if left out)",
    )
    add("--summary", action="store_true", help="print every table")
    add(
        "--plot",
        nargs=2,
        action="append",
        default=[],
        metavar=("KIND", "IMAGE"),
        help="save estimates, posterior, robustness or sequential as .png, .svg or .pdf",
    )
    add_read_options(parser)


def execute(arguments: Namespace) -> int:
    from evenhand.fairness_test.model_fairness import model_fairness

    for _, path in arguments.plot:
        if Path(path).suffix.lower() not in _PLOT_FORMATS:
            raise RefusedError(
                f"--plot takes a kind, then an image to write; {path!r} does not end in "
                f"{', '.join(_PLOT_FORMATS)}."
            )
    # Each flag is named like the argument that it gives.
    given = {k: v for k, v in vars(arguments).items() if k in signature(model_fairness).parameters}
    given["positive"] = arguments.positive or None
    result = model_fairness(arguments.file, **given, options=read_options(arguments))
    for kind, path in arguments.plot:
        try:
            result.plot(kind).savefig(path)
        except OSError as error:
            raise RefusedError(f"Cannot write the plot to {path!r}: {error.strerror}.") from None
        print(terminal_text(f"Saved {path}"), file=sys.stderr)
    if arguments.json:
        print_json(result.anonymised().to_dict())
    else:
        print(terminal_text(str(result.summary() if arguments.summary else result)))
    return exit_codes.DONE
