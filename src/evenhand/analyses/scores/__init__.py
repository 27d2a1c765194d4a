"""The scores themselves: their means, AUC and calibration by group, and parity at each cut-off."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.scores import section, sweep_section
from evenhand.analyses.scores.estimates import GroupScores
from evenhand.analyses.scores.gathering import Gathered, gather_scores, thresholds_in_use
from evenhand.analyses.scores.histogram import SUMMARIES, from_tables, to_tables
from evenhand.analyses.scores.slopes import SLOPE_COLUMNS
from evenhand.analyses.scores.sweep import (
    CUTOFF_COLUMNS,
    SWEEP_COLUMNS,
    cutoffs_table,
    sweep,
    would_pass,
)
from evenhand.analyses.scores.tables import (
    CALIBRATION_COLUMNS,
    SCORE_PARITY_COLUMNS,
    calibration,
    score_parity,
    score_tests,
    slope_tests,
)
from evenhand.analyses.scores.variances import VARIANCE_COLUMNS, design_variances
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, every_group, groups, nobody
from evenhand.errors import listing
from evenhand.policy.holes import Hole
from evenhand.policy.results import TESTS
from evenhand.policy.summaries import BASELINE, CANDIDATE, Summaries, judged_model
from evenhand.policy.tables import Tables, stacked, to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.needs import Needs
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.manifest import Kind, RunParameters

_MODEL = {"model": "str"}


class Scores(Analysis):
    name = "scores"
    days = "matured"
    every_model = True
    summaries = {
        "score_scale": Schema(_MODEL | SUMMARIES["score_scale"], nobody),
        "score_histogram": Schema(
            _MODEL | SUMMARIES["score_histogram"], groups("group"), needs_labels=True
        ),
        "score_ranks": Schema(_MODEL | SUMMARIES["score_ranks"]),
        "score_slopes": Schema(_MODEL | SLOPE_COLUMNS),
        "score_variances": Schema(_MODEL | VARIANCE_COLUMNS),
    }
    tables = {
        "score_parity": Schema(
            SCORE_PARITY_COLUMNS, groups("group", "privileged"), needs_labels=True
        ),
        "calibration": Schema(CALIBRATION_COLUMNS),
        "sweep": Schema(SWEEP_COLUMNS),
        "cutoffs": Schema(
            CUTOFF_COLUMNS,
            every_group,
            stated=("threshold", "would_pass", "is_current", "is_remedy", "passes_by"),
        ),
    }

    def mistakes(self, audit: Audit) -> Iterator[str]:
        if (named := audit.policy.score_metrics) and not audit.columns.score:
            yield f"policy.metrics: {listing(named)} cannot be tested without `columns.score`"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.columns.score) and (kind == "audit" or bool(audit.policy.score_metrics))

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        return Needs(score=True, covariates=_candidate_scores(audit) if kind == "check" else ())

    def run(self, context: Context) -> Output:
        if context.key.model == BASELINE:
            return super().run(context)
        if judged_model(context.summaries) == BASELINE:  # A remedy leaves the scores as they are.
            return Output()
        if _candidate_scores(context.audit):
            return super().run(context)
        untested = Hole(kind="no_scores", detail=listing(context.parameters.policy.score_metrics))
        return Output(remarks=Remarks(holes=(untested,)))

    def summarise(self, context: Context) -> Tables:
        population, cutoff = context.population, context.parameters.cutoff
        if context.key.model == CANDIDATE:
            rows, (column,) = population.whole(), _candidate_scores(context.audit)
            scores = rows.covariates.numbers(column).values
            population = population.holding(rows.with_values(y_score=scores))
        metrics = [ALL_METRICS[code] for code in context.parameters.policy.tested_metrics]
        gathered = gather_scores(population, cutoff)
        variances = design_variances(population, gathered, metrics, thresholds_in_use(cutoff))
        tables = {**to_tables([each.histogram for each in gathered]), "score_variances": variances}
        tables["score_slopes"] = to_frame(map(_slopes, gathered), SLOPE_COLUMNS)
        return {
            name: table.assign(model=context.key.model).astype(_MODEL)
            for name, table in tables.items()
        }

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        if not len(summaries.tables.get("score_scale", ())):
            return Output()
        policy, level = parameters.policy, parameters.policy.conf_level
        today = thresholds_in_use(parameters.cutoff)
        histograms = from_tables(summaries.tables, parameters.attributes, today)
        measured = [GroupScores.of(histogram, summaries.tables, level) for histogram in histograms]
        is_swept = summaries.key.model == BASELINE
        passes = would_pass(measured, parameters) if is_swept and policy.tested_metrics else None
        tables = {
            "score_parity": score_parity(measured, parameters),
            "calibration": to_frame(
                (calibration(each, level) for each in measured), CALIBRATION_COLUMNS
            ),
            "sweep": to_frame(
                sweep(measured, policy, today, passes) if is_swept else [], SWEEP_COLUMNS
            ),
            "cutoffs": cutoffs_table(measured[0].histogram, passes, parameters),
        }
        if "calibration" in policy.score_metrics:
            tables[TESTS] = stacked(slope_tests(each, policy) for each in measured)
        return Output(tables, list(score_tests(measured, parameters)))

    def sections(self, view: View) -> Iterator[Section]:
        if "score_scale" not in view.frames:
            return
        own = {name: view.frames[name] for name in ("score_scale", "score_histogram")}
        own = {name: table[table["model"] == view.model] for name, table in own.items()}
        today = thresholds_in_use(view.parameters.cutoff)
        histograms = list(from_tables(own, view.parameters.attributes, today))
        is_probability = bool(own["score_scale"]["is_probability"].iloc[0])
        yield Section("The scores", list(section.scores(view, histograms, is_probability)))
        if view.model == BASELINE:
            yield Section("At other cut-offs", list(sweep_section.cutoffs(view, histograms)))


def _slopes(gathered: Gathered) -> dict[str, Any]:
    return {
        "attribute": gathered.grouping.attribute.name,
        "group": gathered.grouping.groups,
        "slope": np.array([each.slope for each in gathered.slopes]),
        "slope_se": np.sqrt([each.covariance[1, 1] for each in gathered.slopes]),
    }


def _candidate_scores(audit: Audit) -> tuple[str, ...]:
    """The column of them, if the candidate gives scores."""
    columns = audit.columns
    return (columns.candidate,) if columns.candidate and not columns.prediction else ()
