"""A run's report, from its manifest and tables alone."""

from collections.abc import Iterator, Mapping

import pandas as pd

from evenhand.reports import breakdowns, findings, model, parities, records, study, summary, wording
from evenhand.reports.document import Block, Document, Item, Items, Note, Section, listed
from evenhand.reports.html_page import to_html
from evenhand.reports.markdown import to_markdown
from evenhand.reports.run import Run
from evenhand.store.manifest import Manifest

_MOST_FINDINGS = 12
_MOST_OPEN_QUESTIONS = 5

_RESULTS = {
    "Champion and candidate": model.comparison,
    "Parity against the band": parities.parity_plot,
    "Mitigation": study.mitigation,
    "Impact ratios": breakdowns.impact,
    "Within strata": breakdowns.strata,
    "Drift": breakdowns.drift,
    "What could not be decided": parities.undecided_tests,
    "All metrics": parities.metric_tables,
    "Scales": model.scales,
    "The model": model.trained_model,
}
_RECORDS = {
    "Notes": records.notes,
    "Rows": records.row_accounting,
    "Data contract": records.contract,
    "Methods": records.methods,
    "Provenance": records.provenance,
}


def render_reports(manifest: Manifest, tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes]:
    report = _report(Run.of(manifest, tables))
    return {"report.html": to_html(report).encode(), "report.md": to_markdown(report).encode()}


def _report(run: Run) -> Document:
    manifest, is_refused = run.manifest, run.manifest.status == "refused"
    parts = _RECORDS if is_refused else _RESULTS | _RECORDS
    period = summary.period(manifest)
    dates = [period and f"Data of {period}", f"Made {wording.moment(manifest.finished_at)}"]
    return Document(
        kind="Retraining check" if manifest.kind == "check" else "Fairness audit",
        title=manifest.name,
        description=manifest.description,
        dateline=" · ".join(filter(None, dates)),
        headline=summary.headline(manifest),
        opening=_refusal(manifest) if is_refused else list(_opening(run)),
        sections=[
            Section(title, blocks) for title, part in parts.items() if (blocks := list(part(run)))
        ],
    )


def _refusal(manifest: Manifest) -> list[Block]:
    cause, *breaches = (manifest.refusal or "").split("\n")
    items = [Item(line.removeprefix("- ")) for line in breaches]
    return [cause, *listed(items, _MOST_FINDINGS, "causes")]


def _opening(run: Run) -> Iterator[Block]:
    manifest = run.manifest
    yield Note(f"{summary.rows_sentence(manifest)} {summary.meaning_of_positive(manifest)}")
    if reasons := summary.decision_reasons(manifest):
        yield Items(reasons)
    yield from listed(findings.failures(run), _MOST_FINDINGS, "failed tests")
    if run.judgement.verdict == "inconclusive" and (questions := findings.open_questions(run)):
        yield Items(questions[:_MOST_OPEN_QUESTIONS])
    yield from listed(findings.acceptances(run), _MOST_FINDINGS, "accepted findings")
    yield from listed(summary.warnings(run), _MOST_FINDINGS, "warnings")
    if caveats := summary.caveats(run):
        yield Items(caveats)
