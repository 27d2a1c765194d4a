"""Flags that several commands share."""

import csv
from argparse import ArgumentParser, Namespace
from typing import Any

from evenhand.readers.options import ReadOptions

_READ_FLAGS = {
    "encoding": "the text encoding, such as cp1252",
    "separator": "the character between cells",
    "decimal": "the decimal mark: . or ,",
    "date_format": "how dates are written, such as %%d/%%m/%%Y",
    "sheet": "the worksheet to read",
    "header": "the columns' names, as a,b,c, for a file that has no header",
    "id_case": "exact or ignore, for ids that differ by letter case alone",
    "query": "SQL to run, when the file is a database",
}
_SHARED_FLAGS: dict[str, dict[str, Any]] = {
    "out": {"default": "runs", "metavar": "DIR", "help": "the runs' folder or URL (default: runs)"},
    "dask": {"metavar": "ADDRESS", "help": "spread the work over this Dask scheduler's workers"},
    "no-prefect": {"action": "store_true", "help": "leave Prefect out, as under cron or Airflow"},
    "port": {"default": 4200, "type": int, "help": "of serve's own Prefect server (default: 4200)"},
}


def add_read_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading the data, where it is ambiguous")
    for name, explanation in _READ_FLAGS.items():
        kind = _names if name == "header" else str
        group.add_argument("--" + name.replace("_", "-"), type=kind, help=explanation)


def _names(text: str) -> tuple[str, ...]:
    return tuple(next(csv.reader([text], skipinitialspace=True), ()))


def read_options(arguments: Namespace) -> ReadOptions:
    return ReadOptions(**{name: getattr(arguments, name) for name in _READ_FLAGS})


def add_repeatable(parser: Any, flag: str, metavar: str, meaning: str) -> None:
    explanation = f"{meaning}; repeat it for more"
    parser.add_argument(f"--{flag}", action="append", default=[], metavar=metavar, help=explanation)


def add_data(parser: ArgumentParser, date_help: str) -> None:
    parser.add_argument("--data", metavar="PATH", help="use this data in place of the audit file's")
    parser.add_argument("--date", metavar="DAY", help=date_help)


def add_check_options(parser: ArgumentParser) -> None:
    add, cutoff = parser.add_argument, "the candidate's cut-off (default: the audit's `threshold`)"
    add("--candidate", metavar="COLUMN", help="the retrained model's labels or scores")
    add("--candidate-threshold", type=float, metavar="T", help=cutoff)
    add_repeatable(parser, "tag", "KEY=VALUE", "a note for the manifest, such as version=7")
    add_data(parser, "the day whose rows to use, as 2026-03-31")


def add_shared(parser: Any, *flags: str) -> None:
    for flag in flags:
        parser.add_argument(f"--{flag}", **_SHARED_FLAGS[flag])
