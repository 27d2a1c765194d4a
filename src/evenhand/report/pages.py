"""A run's report, from its manifest and tables alone."""

import re
from collections.abc import Iterator
from dataclasses import replace

from evenhand.labels import INTERSECTION_JOINER
from evenhand.report import gate, records, summary, wording
from evenhand.report.blocks import (
    Block,
    Document,
    Heading,
    Item,
    Items,
    Note,
    Section,
    listed,
)
from evenhand.report.html_page import to_html
from evenhand.report.markdown import to_markdown
from evenhand.report.methods import methods
from evenhand.report.next_steps import first_step
from evenhand.report.opening import Opening
from evenhand.report.view import View

_MOST_LISTED = 3
_MOST_CAUSES = 20
_JOINED_WORDS = re.compile(r"\b[^\W_]++(?:_[^\W_]+)+\b")

_RECORDS = {
    "Notes": records.notes,
    "Rows": records.row_accounting,
    "Data contract": records.contract,
    "Methods": methods,
    "Provenance": records.provenance,
}


def render_reports(view: View) -> dict[str, bytes]:
    pages = pages_of(view)
    files = {name: to_html(page) for name, page in pages.items()}
    files["report.md"] = to_markdown(pages["report.html"])
    return {name: respelled(view, text).encode() for name, text in files.items()}


def respelled(view: View, text: str) -> str:
    """A label such as African_American, as people write it."""
    groups = {row.group for row in view.rows("parity")}
    labels = {part for group in groups for part in group.split(INTERSECTION_JOINER)}
    names = {label for label in labels if label.replace("_", " ") not in labels}
    return _JOINED_WORDS.sub(lambda m: m[0].replace("_", " ") if m[0] in names else m[0], text)


def pages_of(view: View) -> dict[str, Document]:
    pages = {"report.html": report_of(view)}
    for analysis in view.analyses:
        pages |= analysis.pages(view)
    return pages


def sections_of(view: View) -> list[Section]:
    analyses = view.analyses
    sections = [
        *(_with_days(part, each.days, view) for each in analyses for part in each.sections(view)),
        *(_with_days(part, each.days, view) for each in analyses for part in each.appendices(view)),
        *(Section(title, list(part(view))) for title, part in _RECORDS.items()),
    ]
    return [section for section in sections if section.blocks]


def report_of(view: View) -> Document:
    manifest, sections = view.manifest, sections_of(view)
    period = summary.period(manifest)
    dates = [period and f"Data of {period}", f"Made {wording.moment(manifest.finished_at)}"]
    page = Document(
        kind="Retraining check" if manifest.kind == "check" else "Fairness audit",
        title=manifest.name,
        description=f"Candidate: {summary.candidate_name(manifest)}"
        if manifest.kind == "check"
        else None,
        dateline=" · ".join(filter(None, dates)),
        headline=summary.headline(manifest),
        opening=_refusal(view),
        sections=sections,
    )
    if manifest.status != "completed":
        return page
    opening = Opening.of(view, sections)
    return replace(
        page,
        headline=replace(opening.answer.headline, detail=opening.answer.gap),
        picture=opening.answer.picture,
        next_step=first_step(view, sections),
        opening=list(_opening(view, opening)),
    )


def _with_days(section: Section, days: str, view: View) -> Section:
    """The section, which first says which days its figures are of."""
    if not (view.matured and section.blocks) or days == "both":
        return section
    own, matured = summary.period(view.manifest), view.matured.period
    sentences = {
        "own": f"These figures are of the decisions of {own}.",
        "matured": f"These figures are of the decisions of {matured}, whose outcomes have come.",
        "by metric": f"Selection is of the decisions of {own}. "
        f"Rates that need outcomes are of {matured}.",
    }
    return replace(section, blocks=[Note(sentences[days]), *section.blocks])


def _refusal(view: View) -> list[Block]:
    manifest = view.manifest
    cause, *breaches = (manifest.refusal or "").split("\n")
    items = [Item(line.removeprefix("- ")) for line in breaches]
    about = filter(None, [records.bad_rows(view), manifest.description])
    return [cause, *listed(items, _MOST_CAUSES, "causes"), *about]


def _opening(view: View, opening: Opening) -> Iterator[Block]:
    yield Heading("In detail")
    yield from filter(None, [view.manifest.description, opening.answer.headline.detail])
    yield from gate.both_models(view)
    has_failed, holes = view.judgement.verdict == "fail", len(view.judgement.holes)
    if not has_failed:
        yield from listed(opening.reasons, 2 * _MOST_LISTED, "reasons")
    if opening.findings:
        yield Items(opening.findings)
    yield from listed(opening.accepted, _MOST_LISTED, "accepted findings")
    yield from listed(opening.warnings, _MOST_LISTED, "warnings")
    yield from listed(opening.scores, _MOST_LISTED, "remarks on the score")
    if has_failed and opening.reasons[:holes]:
        yield Items(opening.reasons[:holes])
    if opening.causes:
        yield Heading("What drives it" if has_failed else "Worth a look")
        yield from listed(opening.causes, _MOST_LISTED, "leads")
    if opening.remedies:
        yield Heading("What to do")
        yield from listed(opening.remedies, _MOST_LISTED, "steps")
    rows = summary.rows_sentence(view), summary.taken_as_unknown(view.manifest)
    scope = summary.scope(view), summary.meaning_of_positive(view.manifest)
    yield Note(" ".join(filter(None, [*rows, *scope])))
    if privacy := summary.privacy(view):
        yield Note(privacy)
    # Last, since folds print open and would push the rest off the first page.
    yield from listed(opening.more_findings, 0, "further findings, worst first")
    yield from listed(opening.reasons[holes:] if has_failed else [], 0, "remarks on the verdict")
