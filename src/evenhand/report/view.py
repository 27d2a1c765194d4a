"""A run as its readers may see it: the manifest, and the rows that are not withheld."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import pandas as pd

from evenhand.disclosure.withholding import Disclosed
from evenhand.policy.judgement import Judgement
from evenhand.policy.results import TESTS, TestKey, TestResult, results_of, telling
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import BASELINE, CANDIDATE, MATURED, stored_name
from evenhand.policy.tables import Tables, rows_of
from evenhand.report import wording
from evenhand.report.blocks import Document, Section
from evenhand.report.phrases import Phrases
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.manifest import Manifest, Matured, RunParameters

Row: TypeAlias = Any
"""A table's row, with a field for each column, and None for a missing value."""


class Author(Protocol):
    """An analysis, as the report sees it."""

    @property
    def days(self) -> str: ...
    def sections(self, view: "View") -> Iterator[Section]: ...
    def appendices(self, view: "View") -> Iterator[Section]: ...
    def pages(self, view: "View") -> Mapping[str, Document]: ...
    def finding(self, view: "View", attribute: str, group: str, metric: str) -> str | None: ...


@dataclass(frozen=True)
class View:
    manifest: Manifest
    disclosed: Disclosed = field(repr=False)
    analyses: Sequence[Author] = ()
    stored: Collection[str] = ()
    """The names of all the run's tables."""

    @property
    def frames(self) -> Tables:
        """The rows that are shown, by table. That of the tests has the withheld ones too."""
        return self.disclosed.shown

    def rows(self, table: str) -> list[Row]:
        if table not in self._rows:
            self._rows[table] = rows_of(self.frames[table]) if table in self.frames else []
        return self._rows[table]

    def withheld(self, table: str) -> list[Row]:
        """The other rows, which have no figures."""
        if (key := f"withheld {table}") not in self._rows:
            self._rows[key] = rows_of(self.disclosed.withheld.get(table, pd.DataFrame()))
        return self._rows[key]

    def all_rows(self, table: str) -> list[Row]:
        """Both kinds, in order. Each says whether it `is_shown`."""
        whole = self.disclosed.whole(table)
        counts = self.frames.get(table, whole).select_dtypes("integer").columns
        return rows_of(whole.astype(dict.fromkeys(counts, "Int64")))

    def withheld_note(self, table: str, **about: str) -> list[str]:
        """A note on the groups that a table lacks, among its rows with these values; or none."""
        rows = [row for row in self.withheld(table) if about.items() <= vars(row).items()]
        names = list(dict.fromkeys(row.group for row in rows if row.group))
        if any(not row.group for row in rows):
            names.append("any group that is too small to name")
        return [f"Withheld: {wording.series(names)}."] if names else []

    @cached_property
    def _rows(self) -> dict[str, list[Row]]:
        return {}

    @property
    def parameters(self) -> RunParameters:
        assert self.manifest.run_parameters
        return self.manifest.run_parameters

    @property
    def policy(self) -> Policy:
        return self.parameters.policy

    @cached_property
    def phrases(self) -> Phrases:
        return Phrases.of(self.manifest)

    @property
    def model(self) -> str:
        """The model that the run's verdict is about."""
        return CANDIDATE if self.manifest.kind == "check" else BASELINE

    @property
    def judgement(self) -> Judgement:
        return self.manifest.judgements[self.model]

    @cached_property
    def tests(self) -> list[TestResult]:
        """That model's tests, from every analysis. Of the many in strata, those that failed."""
        tests = telling(self.frames[TESTS])
        return results_of(tests[tests["model"] == self.model])

    @cached_property
    def worst_pairs(self) -> dict[tuple[str, str | None, str], Row]:
        """That model's, by attribute, group and metric."""
        pairs = (row for row in self.rows("pairs") if row.model == self.model)
        return {(row.attribute, row.group, row.metric): row for row in pairs}

    @property
    def is_deployed(self) -> bool:
        """Whether the baseline came with the data, and was not trained in the run."""
        return any(self.manifest.audit["columns"][role] for role in ("prediction", "score"))

    @property
    def rows_tested(self) -> int:
        """Those behind the verdict: the held-out ones of a model that was trained, or else all."""
        split, is_whole = self.manifest.split, self.is_deployed and self.model == BASELINE
        return split.measured if split and not is_whole else self.manifest.rows.audited

    @property
    def matured(self) -> Matured | None:
        """The days whose labels have come, where the run has other days too."""
        return self.manifest.matured if stored_name("counts", MATURED) in self.stored else None

    def rows_behind(self, test: TestKey) -> int:
        if self.matured and ALL_METRICS[test.metric].needs_labels:
            return self.matured.rows.audited
        return self.rows_tested

    def parity(self, model: str, of: Row) -> Row | None:
        """A model's row for the same attribute, group and metric, if that is shown."""
        return self._parities.get((model, of.attribute, of.group, of.metric))

    @cached_property
    def _parities(self) -> dict[tuple[str | None, ...], Row]:
        return {(r.model, r.attribute, r.group, r.metric): r for r in self.rows("parity")}
