"""The scores themselves: their means, AUC and calibration by group, and parity at each cut-off."""

from collections.abc import Iterator

import pandas as pd

from evenhand.analyses.analysis import Analysis, Context, Output, Tables
from evenhand.analyses.scores import section, sweep_section
from evenhand.analyses.scores.estimates import Measured
from evenhand.analyses.scores.gathering import gather_scores, thresholds_in_use
from evenhand.analyses.scores.histogram import SUMMARIES, ScoreHistogram, from_tables, to_tables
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
from evenhand.errors import listing
from evenhand.policy.confusion import BASELINE
from evenhand.policy.tables import to_frame
from evenhand.policy.tests_table import TESTS, tests_table
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.needs import Needs
from evenhand.rows.population import Population
from evenhand.statistics.metrics import METRICS
from evenhand.store.manifest import Kind, RunParameters


class Scores(Analysis):
    name = "scores"
    days = "matured"
    summaries = {
        name: {"model": "str", **types}
        for name, types in {**SUMMARIES, "score_variances": VARIANCE_COLUMNS}.items()
    }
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
        return Needs(score=True, covariates=_candidate_scores(audit) if kind == "check" else ())

    def run(self, context: Context) -> Output:
        if context.population.model == BASELINE or _candidate_scores(context.audit):
            return super().run(context)
        named = listing(context.parameters.policy.score_metrics)
        untested = f"{named} cannot be tested: the candidate gives labels, not scores."
        return Output(remarks=Remarks(blind_spots=(untested,)))

    def gather(self, context: Context) -> Tables:
        parameters = context.parameters
        metrics = [METRICS[code] for code in parameters.policy.tested_metrics]
        parts = []
        for population in _scored_models(context):
            gathered = gather_scores(population, parameters.cutoff)
            variances = design_variances(
                population, gathered, metrics, thresholds_in_use(parameters.cutoff)
            )
            tables = {
                **to_tables([each.histogram for each in gathered]),
                "score_variances": variances,
            }
            parts.append(
                {name: table.assign(model=population.model) for name, table in tables.items()}
            )
        return {
            name: pd.concat([part[name] for part in parts], ignore_index=True)[list(types)].astype(
                types
            )
            for name, types in self.summaries.items()
        }

    def compute(self, summaries: Tables, parameters: RunParameters) -> Tables:
        if "score_scale" not in summaries:
            return {}
        policy, level = parameters.policy, parameters.policy.conf_level
        models = {}
        for model in summaries["score_scale"]["model"]:
            variances = summaries["score_variances"]
            models[model] = [
                Measured.of(histogram, variances[variances["model"] == model], level)
                for histogram in _histograms(summaries, model, parameters)
            ]
        judged, *_ = models.values()
        blocks = {
            "score_parity": [score_parity(each, level) for each in judged],
            "calibration": [calibration(each, level) for each in judged],
            "sweep": list(sweep(judged, policy, thresholds_in_use(parameters.cutoff)))
            if BASELINE in models
            else [],
        }
        tables = {name: to_frame(blocks[name], columns) for name, columns in self.tables.items()}
        if not policy.score_metrics:
            return tables
        tests = [score_tests(model, models, parameters) for model in models]
        if BASELINE in models:  # Other thresholds leave the scores as they are, and so their tests.
            tests = [tests[0].assign(model=each) for each in summaries["counts"]["model"].unique()]
        return {**tables, TESTS: tests_table(tests)}

    def sections(self, view: View) -> Iterator[Section]:
        if "score_scale" not in view.frames:
            return
        histograms = _histograms(view.frames, view.model, view.parameters)
        yield Section("The scores", list(section.scores(view, histograms)))
        if histograms[0].people.any() and view.model == BASELINE:
            yield Section("At other cut-offs", list(sweep_section.cutoffs(view, histograms)))


def _histograms(tables: Tables, model: str, parameters: RunParameters) -> list[ScoreHistogram]:
    own = {
        name: tables[name][tables[name]["model"] == model].drop(columns="model")
        for name in SUMMARIES
    }
    return list(from_tables(own, parameters.attributes, thresholds_in_use(parameters.cutoff)))


def _scored_models(context: Context) -> Iterator[Population]:
    """The model that is judged, and in a check the champion too."""
    judged = context.population
    if judged.model == BASELINE:
        yield judged
        return
    rows, (column,) = judged.whole(), _candidate_scores(context.audit)
    yield judged.holding(rows.with_values(y_score=rows.covariates.numbers(column).values))
    yield context.models["champion"]


def _candidate_scores(audit: Audit) -> tuple[str, ...]:
    """The column of them, if the candidate gives scores."""
    columns = audit.columns
    return (columns.candidate,) if columns.candidate and not columns.prediction else ()
