"""What a run and the status command print."""

from collections.abc import Sequence

from evenhand.monitoring.status import AuditStatus
from evenhand.reports.plain_text import terminal_text
from evenhand.store.run_folder import RunFolder


def print_summary(folder: RunFolder) -> None:
    run = folder.manifest
    print(terminal_text(f"{run.name}: {(run.decision or run.verdict or run.status).upper()}"))
    if run.description:
        print(terminal_text(run.description))
    print(terminal_text(f"Report: {folder.location}/report.html"))


def print_statuses(statuses: Sequence[AuditStatus], page: str | None) -> None:
    for status in statuses:
        verdict = status.latest and (status.latest.verdict or status.latest.status)
        print(terminal_text(f"{status.name}: {verdict} {', '.join(status.problems)}"))
    if page:
        print(terminal_text(f"Status page: {page}"))
