"""The tables of Local Law 144 and the four-fifths rule."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.impact import public_summary, section
from evenhand.analyses.impact.public_summary import PublicSummary, SummarySettings
from evenhand.analyses.impact.summary_table import (
    SCORING_COUNTS,
    SUMMARY_COLUMNS,
    scoring_counts,
    scoring_tests,
    summary_table,
)
from evenhand.analyses.impact.tables import (
    IMPACT_COLUMNS,
    GoodOutcomes,
    four_fifths_tests,
    impact_table,
)
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.policy.results import TESTS
from evenhand.policy.summaries import BASELINE, Summaries
from evenhand.policy.tables import Tables, stacked
from evenhand.report.blocks import Document, Section
from evenhand.report.view import View
from evenhand.rows.needs import Needs
from evenhand.settings import Settings, Share
from evenhand.store.manifest import Kind, RunParameters

_RATIOS = ("impact_ratio", "below_four_fifths", "z", "shortfall", "against"), groups("against")


class ImpactSettings(Settings):
    leave_out_below: Share = Field(0, le=0.02)
    """Categories below this share of all the data get no impact ratio."""
    summary: SummarySettings | None = None
    """Write summary.html, the public summary of Local Law 144."""


def _read_block(given: object) -> object:
    """Else a mistake in the block would also be reported as no boolean."""
    return ImpactSettings.model_validate(given) if isinstance(given, dict) else given


class Impact(Analysis):
    name = "impact"
    every_model = True
    summaries = {SCORING_COUNTS: Schema()}
    tables = {
        "impact": Schema(IMPACT_COLUMNS, groups("group"), partly=_RATIOS),
        "public_summary": Schema(
            SUMMARY_COLUMNS, groups("group"), stated=("measure", "unknown"), partly=_RATIOS
        ),
    }

    impact_table: Annotated[bool | ImpactSettings, BeforeValidator(_read_block)] = False
    """Add the Local Law 144 and four-fifths tables."""

    @property
    def settings(self) -> ImpactSettings:
        given = self.impact_table
        return given if isinstance(given, ImpactSettings) else ImpactSettings()

    def mistakes(self, audit: Audit) -> Iterator[str]:
        if audit.cuts_at_median and not self.impact_table:
            yield "a score needs exactly one of `threshold` and `columns.prediction`"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(self.impact_table) and not audit.columns.amount

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        return Needs(score=self._has_scoring_table(audit) and kind == "audit")

    def summarise(self, context: Context) -> Tables:
        if context.key.model != BASELINE or not self._has_scoring_table(context.audit):
            return {}
        return {SCORING_COUNTS: scoring_counts(context.population, context.parameters)}

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        side, least = parameters.positive_is, self.settings.leave_out_below
        rates = [GoodOutcomes.of(summaries.group_stats(a), a, side) for a in parameters.attributes]
        tables = {TESTS: four_fifths_tests(rates, parameters.policy, side)}
        if summaries.key.model == BASELINE:  # Any other has the tests alone.
            tables["impact"] = impact_table(rates, least)
            if self.settings.summary:
                summary = tables["public_summary"] = summary_table(summaries, parameters, least)
                tables[TESTS] = stacked([tables[TESTS], *scoring_tests(summary, parameters)])
        return Output(tables)

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Impact ratios", [*section.impact(view), *public_summary.small_rows(view)])

    def pages(self, view: View) -> Mapping[str, Document]:
        if (given := self.settings.summary) is None or view.model != BASELINE:
            return {}
        return {"summary.html": PublicSummary(view, given, self.settings.leave_out_below).page()}

    def _has_scoring_table(self, audit: Audit) -> bool:
        """A score that is cut at its median needs no further counts."""
        return bool(self.settings.summary and audit.columns.score and not audit.cuts_at_median)
