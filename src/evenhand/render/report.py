"""A run's report, from its manifest and tables alone."""

from collections.abc import Iterator

from evenhand.analyses import analyses_of
from evenhand.document import findings, summary, wording
from evenhand.document.blocks import Block, Document, Folded, Item, Items, Note, Section, listed
from evenhand.document.view import View
from evenhand.render import records
from evenhand.render.html_page import to_html
from evenhand.render.markdown import to_markdown
from evenhand.store.manifest import Manifest

_MOST_FINDINGS = 6
_MOST_CAUSES = 20

_RECORDS = {
    "Notes": records.notes,
    "Rows": records.row_accounting,
    "Data contract": records.contract,
    "Methods": records.methods,
    "Provenance": records.provenance,
}


def render_reports(view: View) -> dict[str, bytes]:
    report, basis = report_of(view), view.manifest.basis
    pages = {"report.html": report}
    for analysis in analyses_of(basis) if basis else ():
        pages |= analysis.pages(view)
    files = {name: to_html(page).encode() for name, page in pages.items()}
    return files | {"report.md": to_markdown(report).encode()}


def report_of(view: View) -> Document:
    manifest, is_refused = view.manifest, view.manifest.status == "refused"
    analyses = analyses_of(manifest.basis) if manifest.basis else []
    sections = [
        *(section for analysis in analyses for section in analysis.sections(view)),
        *(section for analysis in analyses for section in analysis.appendices(view)),
        *(Section(title, list(part(view))) for title, part in _RECORDS.items()),
    ]
    period = summary.period(manifest)
    dates = [period and f"Data of {period}", f"Made {wording.moment(manifest.finished_at)}"]
    return Document(
        kind="Retraining check" if manifest.kind == "check" else "Fairness audit",
        title=manifest.name,
        description=manifest.description,
        dateline=" · ".join(filter(None, dates)),
        headline=summary.headline(manifest),
        opening=_refusal(manifest) if is_refused else list(_opening(view)),
        sections=[section for section in sections if section.blocks],
    )


def _refusal(manifest: Manifest) -> list[Block]:
    cause, *breaches = (manifest.refusal or "").split("\n")
    items = [Item(line.removeprefix("- ")) for line in breaches]
    return [cause, *listed(items, _MOST_CAUSES, "causes")]


def _opening(view: View) -> Iterator[Block]:
    manifest = view.manifest
    context = summary.scope(view), summary.meaning_of_positive(manifest)
    yield Note(" ".join([summary.rows_sentence(manifest), *context]))
    caveats, has_failed = summary.caveats(view), view.judgement.verdict == "fail"
    if reasons := summary.decision_reasons(manifest) + ([] if has_failed else caveats):
        yield Items(reasons)
    found = findings.failures(view) + findings.open_questions(view)
    yield from listed(found, _MOST_FINDINGS, "failed tests")
    yield from listed(findings.acceptances(view), _MOST_FINDINGS, "accepted findings")
    yield from listed(summary.warnings(view), _MOST_FINDINGS, "warnings")
    if has_failed and caveats:
        yield Folded(f"Remarks on the verdict ({len(caveats):,})", [Items(caveats)])
