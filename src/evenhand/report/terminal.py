"""What a run prints."""

from collections.abc import Sequence

from evenhand.plain_text import terminal_text
from evenhand.report import records, summary
from evenhand.report.blocks import Item
from evenhand.report.console import print_line, print_marked
from evenhand.report.opening import Opening
from evenhand.report.pages import sections_of
from evenhand.report.view import View

_MOST_LISTED = 3


def print_summary(view: View, run_dir: str) -> None:
    manifest = view.manifest
    if manifest.status == "completed":
        opening = Opening.of(view, sections_of(view))
        _print_headline(manifest.name, opening.headline, manifest.description)
        _print_list([*opening.findings, *opening.more_findings])
        _print_list(opening.accepted)
        if manifest.kind == "check" or view.judgement.verdict != "fail":
            _print_list(opening.reasons)
        _print_list(opening.warnings)
        _print_list(opening.scores)
        _print_list(opening.causes[:1])
        _print_list(opening.remedies)
        scope = summary.scope(view) if manifest.verdict == "pass" else ""
        lines = [scope, summary.rows_sentence(view), summary.privacy(view)]
        for line in filter(None, [*lines, *records.alerts_raised(view)]):
            print_line(line)
    else:
        _print_headline(manifest.name, summary.headline(manifest), manifest.description)
    print(terminal_text(f"  Report: {run_dir}/report.html"), flush=True)


def _print_headline(name: str, headline: Item, description: str | None) -> None:
    print_marked(name, headline.mark)
    for line in filter(None, [description, f"{headline.text} {headline.detail}".strip()]):
        print_line(line)


def _print_list(items: Sequence[Item]) -> None:
    for item in items[:_MOST_LISTED]:
        label = f"{item.mark.capitalize()}: " if item.mark not in ("", "fail") else ""
        print_line(label + item.text, bullet="- ")
    if rest := items[_MOST_LISTED:]:
        print_line(f"and {len(rest):,} more in the report", bullet="- ")
