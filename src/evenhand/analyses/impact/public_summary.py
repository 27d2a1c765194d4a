"""The summary of a bias audit that New York City's Local Law 144 has employers publish.

It gives the facts of 6 RCNY 5-303, and no verdict: the law sets no ratio that passes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from evenhand.analyses.impact.scoring import SCORING_COUNTS
from evenhand.analyses.impact.section import impact_ratio, who_is_selected
from evenhand.analyses.impact.settings import SummarySettings
from evenhand.analyses.impact.tables import GoodOutcomes, impact_table
from evenhand.policy.confusion import baseline
from evenhand.policy.harm import PositiveIs
from evenhand.report import summary, wording
from evenhand.report.blocks import (
    Block,
    Cell,
    Document,
    Facts,
    Heading,
    Item,
    Items,
    Note,
    Section,
    Table,
)
from evenhand.report.view import Row, View, grouped, rows_of

_MOST_JOBS = 200
_NOT_STATED = "Not stated."


@dataclass(frozen=True)
class _Measure:
    """The selection rate or the scoring rate, and the counts that it is taken from."""

    name: str
    column: str
    meaning: str
    counts: pd.DataFrame
    positive_is: PositiveIs = None


@dataclass(frozen=True)
class PublicSummary:
    view: View
    settings: SummarySettings
    leave_out_below: float
    jobs: Mapping[str, str]
    """The count table's columns of strata, with their names in the data."""

    def page(self) -> Document:
        manifest = self.view.manifest
        return Document(
            kind="Summary of a bias audit",
            title=self.settings.tool or manifest.name,
            description=manifest.description,
            dateline="New York City Local Law 144",
            headline=None,
            opening=list(self._opening()),
            sections=[
                Section(f"{measure.name}s and impact ratios", list(self._section(measure)))
                for measure in self._measures
            ],
        )

    def _omissions(self) -> Iterator[str]:
        """What the law asks for and the page lacks."""
        view, settings = self.view, self.settings
        if hidden := summary.hidden_people(view):
            yield (
                "The law asks for every category, and some are too small to publish without "
                f"giving away what happened to individuals. {hidden}"
            )
        if not settings.distributed_on:
            yield "The tool's distribution date is not stated."
        if not settings.source:
            yield "The source of the data is not stated."
        if self._left_out and not settings.left_out_because:
            yield "No reason is stated for leaving categories out of the impact ratios."
        if all(len(attribute.columns) == 1 for attribute in view.parameters.attributes):
            yield "It has no intersectional categories, of sex with race or ethnicity."
        for column, name in self.jobs.items():
            if (jobs := self._counts[column].nunique()) > _MOST_JOBS:
                yield f"Only the {_MOST_JOBS} largest of {jobs:,} tables by {name} are given."

    def _opening(self) -> Iterator[Block]:
        view, settings = self.view, self.settings
        if omissions := list(self._omissions()):
            yield Items([Item("This summary is incomplete.", " ".join(omissions), "warning")])
        unknown = [f"{name}: {n:,}" for name, n in view.judgement.unknown.items()]
        left_out = [f"{group} ({attribute})" for attribute, group in self._left_out]
        facts = {
            "Date of the audit": str(view.parameters.judged_on),
            "Auditor": settings.auditor,
            "Distribution date": str(settings.distributed_on or _NOT_STATED),
            "Source of the data": settings.source or _NOT_STATED,
            "Days of the data": summary.period(view.manifest),
            "Assessed": summary.rows_sentence(view),
            "In an unknown category": f"{'; '.join(unknown)}.",
            "Left out of the ratios": left_out
            and f"{wording.series(left_out, len(left_out))}, each under "
            f"{100 * self.leave_out_below:g}% of all the data. Reason: "
            f"{settings.left_out_because or _NOT_STATED}",
        }
        yield Facts([(name, str(text)) for name, text in facts.items() if text])
        yield Note(
            "An impact ratio is a category's rate divided by the highest rate in its table. Each "
            "assessment counts once, with no weights. These figures are no finding of compliance."
        )

    def _section(self, measure: _Measure) -> Iterator[Block]:
        yield measure.meaning
        yield from self._tables(measure, measure.counts)
        for column, name in self.jobs.items():
            jobs = measure.counts.groupby(column)
            for job in sorted(jobs["n"].sum().nlargest(_MOST_JOBS).index):
                yield Heading(f"{wording.capitalised(name)}: {job}")
                yield from self._tables(measure, jobs.get_group(job))

    def _tables(self, measure: _Measure, counts: pd.DataFrame) -> Iterator[Table]:
        header = ["Category", "Assessed", measure.column, measure.name, "Impact ratio"]
        rates = self._rates(counts, measure.positive_is)
        table = impact_table(rates, leave_out_below=self.leave_out_below, whole=self._everyone)
        for attribute, own in grouped(rows_of(table), lambda row: row.attribute).items():
            absent = counts["n"].sum() - sum(row.n for row in own)
            why = "unknown, or too few to show" if self.view.manifest.hidden else "unknown"
            notes = (
                [f"Not in this table, their category being {why}: {absent:,}."] if absent else []
            )
            rows = [_category(row) for row in sorted(own, key=lambda row: row.group)]
            yield Table(f"By {attribute}", header, rows, notes)

    def _rates(self, counts: pd.DataFrame, positive_is: PositiveIs = None) -> list[GoodOutcomes]:
        attributes = self.view.parameters.attributes
        return [GoodOutcomes.of(counts, each, positive_is=positive_is) for each in attributes]

    @cached_property
    def _counts(self) -> pd.DataFrame:
        return baseline(self.view.frames["counts"])

    @cached_property
    def _everyone(self) -> Sequence[GoodOutcomes]:
        return self._rates(self._counts)

    @cached_property
    def _left_out(self) -> list[tuple[str, str]]:
        return [
            (rates.attribute.name, group)
            for rates in self._everyone
            for group, share in rates.shares().items()
            if 0 < share < self.leave_out_below
        ]

    @property
    def _measures(self) -> Iterator[_Measure]:
        view = self.view
        median, scored = view.manifest.median_score, self._counts
        if median is None:
            side = view.parameters.positive_is
            yield _Measure("Selection rate", "Selected", who_is_selected(view), self._counts, side)
        if len(view.frames.get(SCORING_COUNTS, ())):
            scored = view.frames[SCORING_COUNTS]
            median = scored["median"].iloc[0]
        if median is not None:
            meaning = f"The scoring rate is the share who scored above the median, {median:.6g}."
            yield _Measure("Scoring rate", "Above the median", meaning, scored)


def _category(row: Row) -> list[Cell]:
    ratio = Item("No ratio", row.reason) if row.impact_ratio is None else impact_ratio(row)
    return [row.group, f"{row.n:,}", f"{row.selected:,}", wording.percent(row.rate), ratio]
