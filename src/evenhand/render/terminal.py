"""What a run and the status command print."""

import shutil
import sys
import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from evenhand.document import findings, summary
from evenhand.document.blocks import Item, tone
from evenhand.document.view import View
from evenhand.monitoring.status import AuditStatus
from evenhand.plain_text import terminal_text
from evenhand.render import records, standing

_MOST_LISTED = 3
_WIDEST = 100
_COLOURS = {"good": "bold green", "bad": "bold red", "open": "bold yellow", "plain": "bold"}


def print_summary(view: View, run_dir: str) -> None:
    manifest = view.manifest
    _print_headline(manifest.name, summary.headline(manifest), manifest.description)
    if manifest.status == "completed":
        _print_list(summary.decision_reasons(manifest))
        _print_list(findings.failures(view) + findings.open_questions(view))
        if view.judgement.verdict != "fail":
            _print_list(summary.caveats(view))
        _print_list(summary.remedies(manifest))
        _print_list(summary.warnings(view))
        scope = [summary.scope(view)] if manifest.verdict == "pass" else []
        for line in [*scope, summary.rows_sentence(manifest), *records.alerts_raised(view)]:
            _print(line)
    print(terminal_text(f"  Report: {run_dir}/report.html"), flush=True)


def print_statuses(statuses: Sequence[AuditStatus], page: str | None) -> None:
    for status in statuses:
        description = status.latest.description if status.latest else None
        _print_headline(status.name, standing.headline(status), description)
        _print_list(standing.troubles(status))
        _print(standing.last_run(status))
        print()
    print(standing.overview(statuses).text)
    if page:
        print(terminal_text(f"Status page: {page}"))


def _print_headline(name: str, headline: Item, description: str | None) -> None:
    mark = Text(headline.mark.upper(), _COLOURS[tone(headline.mark)])
    Console(soft_wrap=True).print(Text.assemble((terminal_text(name), "bold"), ": ", mark))
    for line in filter(None, [description, headline.text]):
        _print(line)


def _print_list(items: Sequence[Item]) -> None:
    for item in items[:_MOST_LISTED]:
        label = f"{item.mark.capitalize()}: " if item.mark not in ("", "fail") else ""
        _print(label + item.text, bullet="- ")
    if rest := items[_MOST_LISTED:]:
        _print(f"and {len(rest):,} more in the report", bullet="- ")


def _print(text: str, bullet: str = "") -> None:
    """Wrapped for a person, and on one line for a pipe."""
    width = min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else sys.maxsize
    first, later = f"  {bullet}", " " * (2 + len(bullet))
    print(
        textwrap.TextWrapper(width, first, later, break_on_hyphens=False).fill(terminal_text(text))
    )
