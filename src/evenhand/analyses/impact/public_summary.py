"""The summary of a bias audit that New York City's Local Law 144 has employers publish.

It gives the facts of 6 RCNY 5-303, and no verdict: the law sets no ratio that passes.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from evenhand.analyses.impact.section import impact_ratio, who_is_selected
from evenhand.analyses.impact.summary_table import SELECTION, is_low_good
from evenhand.disclosure.suppression import MOST_STRATA
from evenhand.policy.tables import grouped
from evenhand.readers.headers import name_words
from evenhand.report import summary, wording
from evenhand.report.blocks import (
    Block,
    Document,
    Entry,
    Facts,
    Item,
    Items,
    Lead,
    Note,
    Section,
    Table,
)
from evenhand.report.view import Row, View
from evenhand.settings import Label, Settings

_NOT_STATED = "Not stated."
_UNSTATED = {
    "auditor": "No independent auditor is named.",
    "distributed_on": "The tool's distribution date is not stated.",
    "source": "The source of the data is not stated.",
}
_CATEGORIES = {"sex": "sex|gender", "race or ethnicity": r"\brac[ei]|ethnic"}
_USUAL_MASK = 5


class SummarySettings(Settings):
    """What the public summary must say, and the data cannot. It names whatever is missing."""

    tool: Label | None = None
    """The tool that was audited."""
    auditor: Label | None = None
    distributed_on: date | None = None
    """When the tool began to be used."""
    source: Label | None = None
    """What the data is and where it came from. For test data, also why it was used."""
    left_out_because: Label | None = None
    """The auditor's reason for leaving small categories out of the ratios."""


@dataclass(frozen=True)
class PublicSummary:
    view: View
    settings: SummarySettings
    leave_out_below: float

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
                Section(f"{measure}s and impact ratios", list(self._section(rows)))
                for measure, rows in grouped(self._rows, lambda row: row.measure).items()
            ],
        )

    def _omissions(self) -> Iterator[str]:
        """What the law asks for and the page lacks."""
        view, settings = self.view, self.settings
        if view.withheld("public_summary"):
            yield (
                "The law asks for every category, and some are withheld, since their figures "
                "would give away what happened to individuals."
            )
        yield from (lack for key, lack in _UNSTATED.items() if not getattr(settings, key))
        if self._left_out and not settings.left_out_because:
            yield "No reason is stated for leaving categories out of the impact ratios."
        names = " ".join(name_words(each.name) for each in view.parameters.attributes)
        for category, pattern in _CATEGORIES.items():
            if not re.search(pattern, names):
                yield f"No attribute is named as {category}."
        if all(not attribute.is_intersection for attribute in view.parameters.attributes):
            yield "It has no intersectional categories, of sex with race or ethnicity."
        for column, row in {row.column: row for row in view.rows("public_summary")}.items():
            if row.strata > MOST_STRATA:
                tables = f"{row.strata:,} tables by {column}"
                yield f"Only the {MOST_STRATA} largest of {tables} are given."
            if row.no_stratum:
                blank = wording.counted(row.no_stratum, "assessment is", "assessments are")
                yield f"{blank} in no table by {column}, since that is blank."

    def _opening(self) -> Iterator[Block]:
        view, settings = self.view, self.settings
        if omissions := list(self._omissions()):
            yield Items([Item("This summary is incomplete.", " ".join(omissions), "warning")])
        unknown = [f"{name}: {n:,}" for name, n in view.judgement.unknown.items()]
        left_out = [f"{group} ({attribute})" for attribute, group in self._left_out]
        facts = {
            "Date of the audit": str(view.parameters.judged_on),
            "Auditor": settings.auditor or _NOT_STATED,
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

    def _section(self, rows: Sequence[Row]) -> Iterator[Block]:
        measure, median = rows[0].measure, next((r.median for r in rows if r.is_shown), None)
        side = "below" if is_low_good(self.view.parameters) else "above"
        if side == "below" and self.view.manifest.median_score is not None:
            side = "at or below"
        if measure == SELECTION:
            yield who_is_selected(self.view)
        elif median is not None:
            yield f"The scoring rate is the share who scored {side} the median, {median:.6g}."
        counted = "Selected" if measure == SELECTION else f"{side.capitalize()} the median"
        header = ["Category", "Assessed", counted, measure, "Impact ratio"]
        for (column, job), tables in grouped(rows, lambda row: (row.column, row.stratum)).items():
            among = ", among those who reached it" if tables[0].scope else ""
            part = f"{wording.capitalised(column)}: {job}{among}" if column else "Everyone"
            for attribute, own in grouped(tables, lambda row: row.attribute).items():
                named = sorted((row for row in own if row.group), key=lambda row: row.group)
                yield Table(
                    f"{part}, by {attribute}",
                    header,
                    list(map(_category, named)),
                    list(_notes(own)),
                )

    @cached_property
    def _rows(self) -> list[Row]:
        """Shown or withheld, but for those of a job that is too small to name."""
        return [
            row for row in self.view.all_rows("public_summary") if row.stratum or not row.column
        ]

    @cached_property
    def _left_out(self) -> list[tuple[str, str]]:
        least = self.leave_out_below * self.view.rows_tested
        return [(row.attribute, row.group) for row in self.view.rows("impact") if row.n < least]


def small_rows(view: View) -> Iterator[Block]:
    """A page that is published should not lose its protection in silence."""
    if small := sum(row.group_size < _USUAL_MASK for row in view.rows("public_summary")):
        text = (
            f"The public summary has {wording.counted(small, 'row')} of under {_USUAL_MASK} "
            "people, which can give away their outcomes. Raise `mask_below` to withhold them."
        )
        yield Lead("warning", Item(text))


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    if unknown := rows[0].unknown:
        yield f"Not in this table, their category being unknown: {unknown:,}."
    if unnamed := sum(not row.group for row in rows):
        categories = wording.counted(unnamed, "category", "categories")
        yield f"Withheld, and too small to name: {categories}."


def _category(row: Row) -> list[Entry]:
    if not row.is_shown:
        return [row.group, "Withheld"]
    ratio = Item("No ratio", row.reason) if row.impact_ratio is None else impact_ratio(row)
    return [row.group, f"{row.n:,}", f"{row.selected:,}", wording.percent(row.rate), ratio]
