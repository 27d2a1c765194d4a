"""Delete old runs, but none that a champion, drift or an open problem needs."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from typing import Any

from evenhand.cli import exit_codes
from evenhand.cli.options import add_shared
from evenhand.cli.output import print_json
from evenhand.errors import RefusedError
from evenhand.plain_text import terminal_text


def add_arguments(parser: ArgumentParser) -> None:
    add_shared(parser, "out")
    parser.add_argument(
        "--keep", required=True, metavar="AGE", help="how long a run is kept, such as 400d or 52w"
    )
    parser.add_argument("--dry-run", action="store_true", help="list the runs, and delete none")


def execute(arguments: Namespace) -> int:
    from evenhand.pipeline.pruning import prune
    from evenhand.plain_text import counted
    from evenhand.settings import Days, parse_settings
    from evenhand.store.store import Store

    days: Any = Days
    first_day = datetime.now(UTC).date() - parse_settings(days, arguments.keep, "--keep")
    store = Store(arguments.out)
    if not (names := [name for name in store.audit_names() if store.runs(name)]):
        raise RefusedError(f"{store.root} holds no runs. Check --out.")
    for name in names:
        removed, needed = prune(store, name, first_day, arguments.dry_run)
        if arguments.json:
            record = {"name": name, "removed": removed, "needed": needed}
            print_json(record | {"dry_run": arguments.dry_run})
            continue
        verb = "would remove" if arguments.dry_run else "removed"
        lines = [f"{name}: {verb} {counted(len(removed), 'run')} from before {first_day}."]
        lines += removed if arguments.dry_run else []
        lines += [
            f"Kept {counted(len(runs), 'older run')} for {why}." for why, runs in needed.items()
        ]
        print(terminal_text("\n  ".join(lines)))
    return exit_codes.DONE
