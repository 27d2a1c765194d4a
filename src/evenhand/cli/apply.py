"""Decide new rows by a run's own scales, model and rule."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from evenhand.cli import exit_codes
from evenhand.cli.options import add_read_options, read_options
from evenhand.cli.output import print_json
from evenhand.errors import RefusedError
from evenhand.plain_text import terminal_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="the run whose rule to use")
    parser.add_argument("file", metavar="FILE", help="the rows to decide")
    parser.add_argument(
        "--method",
        metavar="M",
        help="alternative, demographic_parity, equalized_odds, common_threshold or baseline",
    )
    parser.add_argument(
        "--output",
        metavar="FILE",
        type=Path,
        help="a .csv or .parquet file (default: CSV on stdout)",
    )
    add_read_options(parser)


def execute(arguments: Namespace) -> int:
    from evenhand.pipeline.apply import DECISION, apply_run
    from evenhand.pipeline.export import export
    from evenhand.store.store import write_whole

    output = arguments.output
    if output and Path(arguments.run_dir).resolve() in output.resolve().parents:
        raise RefusedError(
            "--output is inside the run's folder, which must not change. Name another."
        )
    applied = apply_run(
        arguments.run_dir, arguments.file, arguments.method, read_options(arguments), output
    )
    table = applied.table
    summary = {
        "method": applied.method,
        "rows": len(table),
        "positive": int(table[DECISION].drop_null().to_numpy().sum()),
        "undecided": table[DECISION].null_count,
    }
    if output:
        write_whole(output, export(table, output.suffix), 0o600)
    if arguments.json:
        for record in [{**summary, "output": output}] if output else table.to_pylist():
            print_json(record)
    elif not output:
        text = export(table, ".csv").decode()
        sys.stdout.write(terminal_text(text) if sys.stdout.isatty() else text)
    print(
        "{method}: {positive:,} positive decisions in {rows:,} rows.".format(**summary),
        file=sys.stderr,
    )
    if summary["undecided"]:
        print(
            f"{summary['undecided']:,} rows have no score, or skipped a scale: no decision.",
            file=sys.stderr,
        )
    return exit_codes.DONE
