"""What every analysis provides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import ClassVar, Literal, Self, TypeAlias

import pandas as pd

from evenhand.audit_file.schema import Audit
from evenhand.readers.joins.table import Match
from evenhand.report import summary
from evenhand.report.blocks import Document, Note, Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.needs import Needs
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.settings import Settings
from evenhand.store.manifest import Kind, RunParameters
from evenhand.store.store import Store

Tables: TypeAlias = Mapping[str, pd.DataFrame]
Types: TypeAlias = Mapping[str, str]


@dataclass(frozen=True)
class Context:
    """What an analysis is run on: everyone, and then what a reader may see if that is less."""

    audit: Audit = field(repr=False)
    parameters: RunParameters
    models: Mapping[str, Population]
    counted: Tables
    """The summaries that all analyses share: `counts` and, where rows are unequal, `moments`."""
    history: Store | None = None
    """Where the audit's earlier runs are, if this one joins them."""
    day: date | None = None
    """The day that the run is about."""
    is_reduced: bool = False
    joins: Sequence[Match] = ()
    matured: "Context | None" = None
    """Under `label_delay`, the days whose labels have come. The rows here then have none."""

    @property
    def population(self) -> Population:
        """The rows of the model that the verdict is about."""
        return self.models.get("candidate") or next(iter(self.models.values()))


@dataclass(frozen=True)
class Output:
    """A table called `tests` goes to the verdict. Of the others, the declared ones are stored."""

    tables: Tables = field(default_factory=dict)
    remarks: Remarks = field(default_factory=Remarks)


class Analysis(Settings):
    """An analysis's fields are its keys in the audit file. It overrides the steps that it has."""

    name: ClassVar[str]
    summaries: ClassVar[Mapping[str, Types]] = {}
    """The columns of each stored table that `compute` starts from."""
    tables: ClassVar[Mapping[str, Types]] = {}
    """The columns of each stored result. They are empty where the audit decides them."""
    days: ClassVar[Literal["own", "matured", "by metric", "both"]] = "own"
    """Under `label_delay`: whether it needs no labels, needs them, or does for some `metric`s.
    With "both" it runs once, and finds the matured days in its context."""

    @classmethod
    def of(cls, audit: Audit) -> Self:
        return cls(**{key: getattr(audit, key) for key in cls.model_fields if hasattr(audit, key)})

    def mistakes(self, audit: Audit) -> Iterator[str]:
        """What is wrong between its keys and the others, whether or not it applies."""
        return iter(())

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return True

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        """What it wants of the data. It is asked whether or not it applies."""
        return Needs()

    def summarise(self, rows: Rows, parameters: RunParameters) -> Tables:
        """One batch's part of each summary."""
        return {}

    def merge(self, parts: Sequence[Tables]) -> Tables:
        """Add the batches up: the columns of numbers, over the rows that agree in the others."""
        return {name: add_numbers([part[name] for part in parts]) for name in parts[0]}

    def gather(self, context: Context) -> Tables:
        """The summaries. One that needs several passes, or other models, makes them here."""
        if not self.summaries:
            return {}
        return self.merge(
            list(context.population.map(lambda r: self.summarise(r, context.parameters)))
        )

    def compute(self, summaries: Tables, parameters: RunParameters) -> Tables:
        """Results from stored summaries and the basis alone. `verify` calls it again."""
        return {}

    def run(self, context: Context) -> Output:
        gathered = self.gather(context)
        return Output(
            {**gathered, **self.compute({**context.counted, **gathered}, context.parameters)}
        )

    def run_for_readers(self, everyone: Context, shown: Context | None) -> tuple[Output, Output]:
        """What is stored, and what may be read: the same again on the reduced rows, if any."""
        stored = self.run(everyone)
        return stored, self.run(shown) if shown else stored

    def sections(self, view: View) -> Iterator[Section]:
        """Its part of the report. The view holds only what a reader may see."""
        return iter(())

    def appendices(self, view: View) -> Iterator[Section]:
        """Detail, which follows every analysis's sections."""
        return iter(())

    def with_days(self, section: Section, view: View) -> Section:
        """The section, which first says which days its figures are of."""
        if not (view.matured and section.blocks) or self.days == "both":
            return section
        own, matured = summary.period(view.manifest), view.matured.period
        sentences = {
            "own": f"These figures are of the decisions of {own}.",
            "matured": f"These figures are of the decisions of {matured}, "
            "whose outcomes have come.",
            "by metric": f"Selection is of the decisions of {own}. "
            f"Rates that need outcomes are of {matured}.",
        }
        return replace(section, blocks=[Note(sentences[self.days]), *section.blocks])

    def finding(self, view: View, attribute: str, group: str, metric: str) -> str | None:
        """A sentence for the alert of a test that has failed or drifted."""
        return None

    def pages(self, view: View) -> Mapping[str, Document]:
        """Further HTML files of the run, by name."""
        return {}


def add_numbers(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    stacked = pd.concat(parts, ignore_index=True)
    keys = list(stacked.columns.drop(stacked.select_dtypes("number").columns))
    return stacked.groupby(keys, dropna=False, observed=True, as_index=False).sum()
