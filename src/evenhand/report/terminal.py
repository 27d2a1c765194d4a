"""What a run prints."""

from collections.abc import Iterator

from evenhand.plain_text import terminal_text
from evenhand.report import records, summary
from evenhand.report.console import print_line, print_marked
from evenhand.report.opening import Opening
from evenhand.report.pages import respelled, sections_of
from evenhand.report.view import View

_MOST_LISTED = 3


def print_summary(view: View, run_dir: str) -> None:
    manifest = view.manifest
    opening = Opening.of(view, sections_of(view)) if manifest.status == "completed" else None
    headline = opening.answer.headline if opening else summary.headline(manifest)
    print_marked(manifest.name, headline.mark)
    lines = [("", manifest.description), ("", f"{headline.text} {headline.detail}".strip())]
    for bullet, line in [*lines, *(_details(view, opening) if opening else ())]:
        if line:
            print_line(respelled(view, line), bullet=bullet)
    if records.bad_rows(view):
        print(terminal_text(f"  Bad rows: {run_dir}/{records.BAD_ROWS}"))
    print(terminal_text(f"  Report: {run_dir}/report.html"), flush=True)


def _details(view: View, opening: Opening) -> Iterator[tuple[str, str]]:
    """Each line, after its bullet."""
    has_reasons = view.manifest.kind == "check" or view.judgement.verdict != "fail"
    for items in (
        [*opening.findings, *opening.more_findings],
        opening.accepted,
        opening.reasons if has_reasons else [],
        opening.warnings,
        opening.scores,
        opening.causes[:1],
        opening.remedies,
    ):
        for item in items[:_MOST_LISTED]:
            label = f"{item.mark.capitalize()}: " if item.mark not in ("", "fail") else ""
            yield "- ", label + item.text
        if rest := items[_MOST_LISTED:]:
            yield "- ", f"and {len(rest):,} more in the report"
    scope = summary.scope(view) if view.manifest.verdict == "pass" else ""
    closing = [scope, summary.rows_sentence(view), summary.privacy(view)]
    yield from (("", line) for line in [*closing, *records.alerts_raised(view)])
