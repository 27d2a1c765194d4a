"""The scores themselves: their means, AUC and calibration by group, and parity at each cut-off."""

from collections.abc import Iterator
from dataclasses import replace

from evenhand.analyses.analysis import Analysis, Context, Output, Tables
from evenhand.analyses.scores import section, sweep_section
from evenhand.analyses.scores.estimates import Design, auc_of, calibration_of
from evenhand.analyses.scores.gathering import gather_scores, thresholds_in_use
from evenhand.analyses.scores.histogram import SUMMARIES, from_tables, to_tables
from evenhand.analyses.scores.sweep import SWEEP_COLUMNS, sweep
from evenhand.analyses.scores.tables import (
    CALIBRATION_COLUMNS,
    SCORE_PARITY_COLUMNS,
    calibration,
    score_parity,
)
from evenhand.analyses.scores.variances import VARIANCE_COLUMNS, design_variances
from evenhand.analyses.scores.verdicts import score_tests
from evenhand.audit_file.schema import Audit
from evenhand.document.blocks import Section
from evenhand.document.view import View
from evenhand.errors import listing
from evenhand.policy.confusion import BASELINE
from evenhand.policy.tables import to_frame
from evenhand.policy.tests_table import TESTS
from evenhand.rows.account import Remarks
from evenhand.rows.needs import Needs
from evenhand.statistics.metrics import METRICS
from evenhand.store.manifest import Basis, Kind


class Scores(Analysis):
    name = "scores"
    summaries = {**SUMMARIES, "score_variances": VARIANCE_COLUMNS}
    tables = {
        "score_parity": SCORE_PARITY_COLUMNS,
        "calibration": CALIBRATION_COLUMNS,
        "sweep": SWEEP_COLUMNS,
    }

    def mistakes(self, audit: Audit) -> Iterator[str]:
        if (named := audit.policy.score_metrics) and not audit.columns.score:
            yield f"policy.metrics: {listing(named)} cannot be tested without `columns.score`"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.columns.score) and (kind == "audit" or bool(audit.policy.score_metrics))

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        if not self.applies(audit, kind):
            return Needs()
        return Needs(score=True) if kind == "audit" else Needs(covariates=_candidate_scores(audit))

    def run(self, context: Context) -> Output:
        if context.population.model == BASELINE:
            return super().run(context)
        for column in _candidate_scores(context.audit):
            rows = context.population.whole()
            rows = rows.with_values(y_score=rows.cells.numbers(column).values)
            return super().run(
                replace(context, models={rows.model: context.population.holding(rows)})
            )
        named = listing(context.basis.policy.score_metrics)
        untested = f"{named} cannot be tested: the candidate gives labels, not scores."
        return Output(remarks=Remarks(blind_spots=(untested,)))

    def gather(self, context: Context) -> Tables:
        population, basis = context.population, context.basis
        gathered = gather_scores(population, basis.cutoff)
        metrics = [METRICS[code] for code in basis.policy.tested_metrics]
        variances = design_variances(population, gathered, metrics, thresholds_in_use(basis.cutoff))
        return {**to_tables([each.histogram for each in gathered]), "score_variances": variances}

    def compute(self, summaries: Tables, basis: Basis) -> Tables:
        if "score_scale" not in summaries:
            return {}
        policy, today = basis.policy, thresholds_in_use(basis.cutoff)
        histograms = list(from_tables(summaries, basis.attributes, today))
        variances, level = summaries["score_variances"], policy.conf_level
        designs = [
            Design(variances[variances["attribute"] == h.attribute.name]) for h in histograms
        ]
        each = list(zip(histograms, designs, strict=True))
        estimates = [
            {"auc": auc_of(*own, level), "calibration": calibration_of(*own, level)} for own in each
        ]
        blocks = {
            "score_parity": [
                score_parity(*own, found, level) for own, found in zip(each, estimates, strict=True)
            ],
            "calibration": [calibration(*own, level) for own in each],
            "sweep": list(sweep(histograms, designs, policy, today)),
        }
        tables = {name: to_frame(blocks[name], columns) for name, columns in self.tables.items()}
        model = "candidate" if (summaries["counts"]["model"] == "candidate").any() else BASELINE
        return {**tables, TESTS: score_tests(histograms, estimates, policy).assign(model=model)}

    def sections(self, view: View) -> Iterator[Section]:
        if "score_scale" not in view.frames:
            return
        today = thresholds_in_use(view.basis.cutoff)
        histograms = list(from_tables(view.frames, view.basis.attributes, today))
        yield Section("The scores", list(section.scores(view, histograms)))
        if histograms[0].people.any() and view.manifest.kind == "audit":
            yield Section("At other cut-offs", list(sweep_section.cutoffs(view, histograms)))


def _candidate_scores(audit: Audit) -> tuple[str, ...]:
    """The column of them, if the candidate gives scores."""
    columns = audit.columns
    return (columns.candidate,) if columns.candidate and not columns.prediction else ()
