"""The tables of Local Law 144 and the four-fifths rule."""

from collections.abc import Iterator, Mapping

from evenhand.analyses.analysis import Analysis, Context, Tables
from evenhand.analyses.impact import section
from evenhand.analyses.impact.four_fifths import four_fifths_tests
from evenhand.analyses.impact.public_summary import PublicSummary
from evenhand.analyses.impact.scoring import SCORING_COUNTS, scoring_counts
from evenhand.analyses.impact.settings import ImpactSettings
from evenhand.analyses.impact.tables import IMPACT_COLUMNS, GoodOutcomes, impact_table
from evenhand.analyses.strata import Strata
from evenhand.audit_file.schema import Audit
from evenhand.policy.confusion import BASELINE, by_model, without_joint
from evenhand.policy.moments import of_model
from evenhand.policy.tests_table import TESTS, tests_table
from evenhand.report.blocks import Document, Section
from evenhand.report.view import View
from evenhand.rows.needs import Needs
from evenhand.store.manifest import Kind, RunParameters


class Impact(Analysis):
    name = "impact"
    summaries = {SCORING_COUNTS: {}}
    tables = {"impact": IMPACT_COLUMNS}

    impact_table: bool | ImpactSettings = False
    """Add the Local Law 144 and four-fifths tables."""

    @property
    def settings(self) -> ImpactSettings:
        given = self.impact_table
        return given if isinstance(given, ImpactSettings) else ImpactSettings()

    def mistakes(self, audit: Audit) -> Iterator[str]:
        if audit.cuts_at_median and not self.impact_table:
            yield "a score needs exactly one of `threshold` and `columns.prediction`"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(self.impact_table)

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        return Needs(score=self._has_scoring_table(audit) and kind == "audit")

    def gather(self, context: Context) -> Tables:
        if BASELINE not in context.models or not self._has_scoring_table(context.audit):
            return {}
        return {SCORING_COUNTS: scoring_counts(context.population)}

    def compute(self, summaries: Tables, parameters: RunParameters) -> Tables:
        counts = without_joint(summaries.get("impact_counts", summaries["counts"]))  # Of format 1.
        rates = {
            model: [
                GoodOutcomes.of(
                    own, a, of_model(summaries.get("moments"), model), parameters.positive_is
                )
                for a in parameters.attributes
            ]
            for model, own in by_model(counts).items()
        }
        tests = tests_table(
            four_fifths_tests(own, parameters.policy, parameters.positive_is).assign(model=model)
            for model, own in rates.items()
        )
        if BASELINE not in rates:  # A check has the tests alone.
            return {TESTS: tests}
        least, of_all = self.settings.leave_out_below, parameters.format_version > 1
        table = impact_table(rates[BASELINE], leave_out_below=least, of_all=of_all)
        return {"impact": table, TESTS: tests}

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Impact ratios", list(section.impact(view)))

    def pages(self, view: View) -> Mapping[str, Document]:
        if (given := self.settings.summary) is None or view.model != BASELINE:
            return {}
        jobs = Strata.model_validate(view.parameters.analyses.get(Strata.name, {})).columns
        return {
            "summary.html": PublicSummary(view, given, self.settings.leave_out_below, jobs).page()
        }

    def _has_scoring_table(self, audit: Audit) -> bool:
        """A score that is cut at its median needs no further counts."""
        return bool(self.settings.summary and audit.columns.score and not audit.cuts_at_median)
