"""A run as its readers may see it: the manifest, and the tables of the reduced rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Protocol, TypeAlias, TypeVar

import pandas as pd

from evenhand.policy.confusion import BASELINE, MATURED
from evenhand.policy.judgement import Finding, Judgement
from evenhand.policy.settings import Policy
from evenhand.policy.tests_table import TESTS
from evenhand.report.blocks import Document, Section
from evenhand.report.phrases import Phrases
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.manifest import Manifest, Matured, RunParameters

Row: TypeAlias = Any
"""A table's row, with a field for each column, and None for a missing value."""
Key = TypeVar("Key")


class Author(Protocol):
    """An analysis, as the report sees it."""

    def sections(self, view: "View") -> Iterator[Section]: ...
    def appendices(self, view: "View") -> Iterator[Section]: ...
    def pages(self, view: "View") -> Mapping[str, Document]: ...
    def with_days(self, section: Section, view: "View") -> Section: ...


@dataclass(frozen=True)
class View:
    manifest: Manifest
    frames: Mapping[str, pd.DataFrame] = field(repr=False)
    """Every table by name, computed from the rows that a reader may see."""
    analyses: Sequence[Author] = ()

    def rows(self, table: str) -> list[Row]:
        if table not in self._rows:
            self._rows[table] = rows_of(self.frames[table]) if table in self.frames else []
        return self._rows[table]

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
        return "candidate" if self.manifest.kind == "check" else BASELINE

    @property
    def judgement(self) -> Judgement:
        return self.manifest.judgements[self.model]

    @cached_property
    def tests(self) -> list[Row]:
        """That model's tests, from every analysis. Of the many in strata, those that failed."""
        tests = self.frames[TESTS]
        is_telling = tests["column"].isna() | (tests["verdict"] == "fail")
        return rows_of(tests[is_telling & (tests["model"] == self.model)])

    @cached_property
    def worst_pairs(self) -> dict[tuple[str, str | None, str], Row]:
        """That model's, by attribute, group and metric."""
        pairs = (row for row in self.rows("pairs") if row.model == self.model)
        return {(row.attribute, row.group, row.metric): row for row in pairs}

    @property
    def rows_tested(self) -> int:
        """Those behind the verdict: the held-out ones of a model that was trained, or else all."""
        split = self.manifest.split
        return split.measured if split and split.trained else self.manifest.rows.audited

    @property
    def matured(self) -> Matured | None:
        """The days whose labels have come, where the run has other days too."""
        return self.manifest.matured if f"{MATURED}counts" in self.frames else None

    def rows_behind(self, test: Row) -> int:
        if self.matured and ALL_METRICS[test.metric].needs_labels:
            return self.matured.rows.audited
        return self.rows_tested

    def parity(self, model: str, of: Row | Finding) -> Row:
        """A model's row for the same attribute, group and metric."""
        return self.parities[model, of.attribute, of.group, of.metric]

    @cached_property
    def parities(self) -> dict[tuple[str | None, ...], Row]:
        """By model, attribute, group and metric."""
        return {(r.model, r.attribute, r.group, r.metric): r for r in self.rows("parity")}


def rows_of(table: pd.DataFrame) -> list[Row]:
    columns = [table[name].to_numpy(dtype=object, na_value=None).tolist() for name in table]
    names = list(table.columns)
    return [
        SimpleNamespace(**dict(zip(names, values, strict=True)))
        for values in zip(*columns, strict=True)
    ]


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)
