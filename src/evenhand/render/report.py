"""A run's report, from its manifest and tables alone."""

from collections.abc import Iterator, Mapping

import pandas as pd

from evenhand.analyses.study import mitigation_section as study
from evenhand.analyses.study import model_section as model
from evenhand.document import findings, parities, summary, wording
from evenhand.document.blocks import Block, Document, Folded, Item, Items, Note, Section, listed
from evenhand.document.view import Run
from evenhand.render import breakdowns, records
from evenhand.render.html_page import to_html
from evenhand.render.markdown import to_markdown
from evenhand.store.manifest import Manifest

_MOST_FINDINGS = 6
_MOST_CAUSES = 20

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
    return [cause, *listed(items, _MOST_CAUSES, "causes")]


def _opening(run: Run) -> Iterator[Block]:
    manifest = run.manifest
    context = summary.scope(run), summary.meaning_of_positive(manifest)
    yield Note(" ".join([summary.rows_sentence(manifest), *context]))
    caveats, has_failed = summary.caveats(run), run.judgement.verdict == "fail"
    if reasons := summary.decision_reasons(manifest) + ([] if has_failed else caveats):
        yield Items(reasons)
    found = findings.failures(run) + findings.open_questions(run)
    yield from listed(found, _MOST_FINDINGS, "failed tests")
    yield from listed(findings.acceptances(run), _MOST_FINDINGS, "accepted findings")
    yield from listed(summary.warnings(run), _MOST_FINDINGS, "warnings")
    if has_failed and caveats:
        yield Folded(f"Remarks on the verdict ({len(caveats):,})", [Items(caveats)])
