"""What every analysis provides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import ClassVar, Literal, Self

from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, Slice
from evenhand.policy.family import Family
from evenhand.policy.summaries import Key, Summaries
from evenhand.policy.tables import Tables
from evenhand.readers.joins.table import Match
from evenhand.report.blocks import Document, Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.needs import Needs
from evenhand.rows.population import Population
from evenhand.settings import Settings
from evenhand.store.manifest import Kind, RunParameters
from evenhand.store.store import Store


@dataclass(frozen=True)
class Context:
    """What an analysis is run on: the rows under one `key`, and what else the run knows."""

    audit: Audit = field(repr=False)
    parameters: RunParameters
    populations: Mapping[Key, Population]
    summaries: Mapping[Key, Summaries]
    """Those that all analyses share: `counts` and, where rows have a design, `moments`."""
    key: Key
    history: Store | None = None
    """Where the audit's earlier runs are, if this one joins them."""
    day: date | None = None
    """The day that the run is about."""
    made: Tables = field(default_factory=dict)
    """The tables of the stages that came before the counting."""
    joins: Sequence[Match] = ()

    @property
    def population(self) -> Population:
        return self.populations[self.key]


@dataclass(frozen=True)
class Output:
    """What an analysis found. Of its tables, the declared ones are stored."""

    tables: Tables = field(default_factory=dict)
    """One called `tests` goes to the verdict."""
    families: Sequence[Family] = ()
    """Tests that go to the verdict, and that a check sets beside the champion's."""
    remarks: Remarks = field(default_factory=Remarks)
    slices: Mapping[str, Slice] = field(default_factory=dict)
    """Sets of people that its tables rest on, beside groups and strata."""


class Analysis(Settings):
    """An analysis's fields are its keys in the audit file. It overrides the steps that it has.

    Each step sees one model in one period. `analyses/keys.py` puts their results together.
    """

    name: ClassVar[str]
    summaries: ClassVar[Mapping[str, Schema]] = {}
    """The stored tables that `compute` starts from."""
    tables: ClassVar[Mapping[str, Schema]] = {}
    """The stored results. One with no column `model` is kept for the judged model alone."""
    every_model: ClassVar[bool] = False
    """Whether it is run on a champion and on each remedy too."""
    takes_probabilities: ClassVar[bool] = False
    """Whether its run parameters have the attributes whose groups are estimated."""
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
        """What it wants of the data, where it applies."""
        return Needs()

    def prepare(self, rows: Population, audit: Audit) -> tuple[Population, Tables]:
        """The rows as all analyses get them, and any further summaries that all share."""
        return rows, {}

    def summarise(self, context: Context) -> Tables:
        """Its summaries, from the rows."""
        return {}

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        """Results from summaries and the run's parameters alone. `verify` calls it again."""
        return Output()

    def run(self, context: Context) -> Output:
        """Both steps. Results that no summary could give are made here."""
        own, shared = self.summarise(context), context.summaries[context.key]
        output = self.compute(shared.beside(own), context.parameters)
        return replace(output, tables={**own, **output.tables})

    def sections(self, view: View) -> Iterator[Section]:
        """Its part of the report. The view holds only what a reader may see."""
        return iter(())

    def appendices(self, view: View) -> Iterator[Section]:
        """Detail, which follows every analysis's sections."""
        return iter(())

    def finding(self, view: View, attribute: str, group: str, metric: str) -> str | None:
        """A sentence for the alert of a test that has failed or drifted."""
        return None

    def pages(self, view: View) -> Mapping[str, Document]:
        """Further HTML files of the run, by name."""
        return {}
