"""What a run prints."""

import shutil
import sys
import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from evenhand.document import findings, summary
from evenhand.document.blocks import Item, tone
from evenhand.document.view import View
from evenhand.plain_text import terminal_text
from evenhand.render import records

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
            print_line(line)
    print(terminal_text(f"  Report: {run_dir}/report.html"), flush=True)


def print_marked(name: str, mark: str, rest: str = "") -> None:
    word = Text(mark.upper(), _COLOURS[tone(mark)])
    Console(soft_wrap=True).print(Text.assemble((terminal_text(name), "bold"), ": ", word, rest))


def _print_headline(name: str, headline: Item, description: str | None) -> None:
    print_marked(name, headline.mark)
    for line in filter(None, [description, headline.text]):
        print_line(line)


def _print_list(items: Sequence[Item]) -> None:
    for item in items[:_MOST_LISTED]:
        label = f"{item.mark.capitalize()}: " if item.mark not in ("", "fail") else ""
        print_line(label + item.text, bullet="- ")
    if rest := items[_MOST_LISTED:]:
        print_line(f"and {len(rest):,} more in the report", bullet="- ")


def print_line(text: str, bullet: str = "") -> None:
    """Wrapped for a person, and on one line for a pipe."""
    width = min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else sys.maxsize
    first, later = f"  {bullet}", " " * (2 + len(bullet))
    print(
        textwrap.TextWrapper(width, first, later, break_on_hyphens=False).fill(terminal_text(text))
    )
