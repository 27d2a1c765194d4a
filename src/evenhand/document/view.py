"""A run as its readers may see it: the manifest, and the tables with small groups masked."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import pandas as pd

from evenhand.document.masking import Row as Row
from evenhand.document.masking import masked
from evenhand.document.masking import rows_of as rows_of
from evenhand.document.phrases import Phrases
from evenhand.policy.confusion import BASELINE
from evenhand.policy.judgement import Finding, Judgement
from evenhand.policy.settings import Policy
from evenhand.store.manifest import Basis, Manifest

_MASKED = ("parity", "overall", "impact", "strata", "drift")

Key = TypeVar("Key")


@dataclass(frozen=True)
class View:
    manifest: Manifest
    frames: Mapping[str, pd.DataFrame] = field(repr=False)
    """Every table by name, computed from the rows that a reader may see."""

    def rows(self, table: str) -> list[Row]:
        if table not in self._rows:
            self._rows[table] = rows_of(self.frames[table]) if table in self.frames else []
        return self._rows[table]

    @cached_property
    def _rows(self) -> dict[str, list[Row]]:
        shown = {name: self.frames[name] for name in _MASKED if name in self.frames}
        return masked(shown, self.manifest.mask_below)

    @property
    def basis(self) -> Basis:
        assert self.manifest.basis
        return self.manifest.basis

    @property
    def policy(self) -> Policy:
        return self.basis.policy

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
        """That model's tests, from every analysis."""
        return [row for row in self.rows("tests") if row.model == self.model]

    @cached_property
    def parity_tests(self) -> list[Row]:
        """That model's rows of the parity table that have a verdict."""
        return [row for row in self.rows("parity") if row.model == self.model and row.verdict]

    def parity(self, model: str, of: Row | Finding, group: str | None = None) -> Row:
        """A model's row for the same attribute and metric, and the same group unless named."""
        return self._parities[model, of.attribute, group or of.group, of.metric]

    @cached_property
    def _parities(self) -> dict[tuple[str | None, ...], Row]:
        return {(r.model, r.attribute, r.group, r.metric): r for r in self.rows("parity")}


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)
