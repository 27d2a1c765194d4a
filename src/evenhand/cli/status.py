"""Show every audit's last verdict, age and alerts, and write status.html."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from datetime import UTC, datetime

from evenhand.cli import exit_codes
from evenhand.cli.options import add_out
from evenhand.cli.output import print_json


def add_arguments(parser: ArgumentParser) -> None:
    add_out(parser)


def execute(arguments: Namespace) -> int:
    from evenhand.monitoring.status import audit_statuses
    from evenhand.render.status_page import write_status_page
    from evenhand.render.terminal import print_statuses
    from evenhand.store.store import Store

    store, now = Store(arguments.out), datetime.now(UTC)
    statuses, page = audit_statuses(store, now), None
    with suppress(PermissionError):  # Someone who may only read the runs still gets their status.
        page = write_status_page(store, statuses, now)
    if arguments.json:
        for status in statuses:
            latest = status.latest.model_dump(mode="json") if status.latest else {}
            print_json(
                {
                    "name": status.name,
                    **{
                        key: latest.get(key)
                        for key in ("status", "verdict", "date", "finished_at", "alerts")
                    },
                    "age_seconds": status.age and status.age.total_seconds(),
                    "problems": status.problems,
                    "shifts": status.shifts,
                    "unsent_alerts": status.unsent_alerts,
                    "run_dir": status.run_dir,
                }
            )
    else:
        print_statuses(statuses, page)
    return exit_codes.of_gate(not any(status.problems for status in statuses))
