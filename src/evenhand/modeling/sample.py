"""The rows of a study, and the ways in which they are divided at random."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError
from evenhand.limits import MAX_INTERSECTION_GROUPS
from evenhand.policy.attributes import group_names
from evenhand.rows.batch import refuse_many_groups
from evenhand.rows.rows import Rows
from evenhand.rules.arguments import Groups, Indices
from evenhand.statistics.draws import Fingerprints, fingerprints
from evenhand.statistics.pairs import Flags

_ROLES = _TRAINED, _FITTED, _MEASURED = range(3)


@dataclass(frozen=True)
class Sample:
    """Each row's label, group and person. What a model reads of it is kept apart."""

    actual: Flags
    """False for a row that has no label."""
    labelled: Indices
    """The rows that have one. Only they train a model or fit a rule."""
    groups: Groups
    """A group in which nobody has a label counts as unknown, since nothing can be fitted to it."""
    identities: Fingerprints
    """A fingerprint of each row's id, or of its row number where it has none."""
    clusters: NDArray[Any] | None
    """Each row's unit above the person, such as a household."""

    @classmethod
    def of(cls, labels: NDArray[Any], groups: Any, ids: Any = None, clusters: Any = None) -> Self:
        """A label is 1, 0, or -1 where there is none. The groups keep their names as given."""
        if not (labelled := np.flatnonzero(labels >= 0)).size:
            raise RefusedError("No row has an actual label, so there is nothing to learn from.")
        groups = pd.array(groups, dtype="str")
        names = pd.Index(groups[labelled].unique()).dropna().sort_values()
        refuse_many_groups(names, "mitigation.sensitive", MAX_INTERSECTION_GROUPS)
        coded = Groups(tuple(names), names.get_indexer(groups))
        return cls(labels > 0, labelled, coded, _identities(ids, labels.size), clusters)

    @property
    def units(self) -> NDArray[Any]:
        """What tells apart the rows that must stay together: a cluster, or else a person."""
        return self.identities if self.clusters is None else self.clusters

    def has_people(self, rows: Indices, fewest: int) -> Flags:
        """Whether each group has at least that many people among the rows."""
        sizes = self.groups.take(rows).tabulate()[1:]
        # Telling people apart is slow, and so many rows must be of enough people.
        if ((sizes >= fewest) & (sizes < fewest * self._most_rows_of_a_person)).any():
            pairs = pd.DataFrame({"who": self.identities[rows], "group": self.groups.codes[rows]})
            sizes = self.groups.take(rows[~pairs.duplicated()]).tabulate()[1:]
        return sizes >= fewest

    @cached_property
    def _most_rows_of_a_person(self) -> int:
        return int(np.unique(self.identities, return_counts=True)[1].max())


def _identities(ids: Any, size: int) -> Fingerprints:
    if ids is None:
        return fingerprints(np.arange(1, size + 1))[0]
    hashes, missing = fingerprints(ids)
    # Prefixed, so that a row number is not taken for someone else's id.
    hashes[missing] = fingerprints([f"row-{row + 1}" for row in np.flatnonzero(missing)])[0]
    return hashes


def sensitive_groups(audit: Audit, rows: Rows) -> Any:
    """Each row's group in the studied attribute or intersection, as the count table names it."""
    sensitive = audit.mitigation.sensitive if audit.mitigation else list(audit.protected)[:1]
    return group_names([rows.contingency[name] for name in sensitive]).array.take(rows.cell)


def ids_of(audit: Audit, rows: Rows) -> pd.Categorical | None:
    return rows.covariates.labels(audit.columns.id) if audit.columns.id else None


def sample_of(audit: Audit, rows: Rows) -> Sample:
    clusters = rows.unit if audit.columns.cluster else None
    return Sample.of(rows.y_true, sensitive_groups(audit, rows), ids_of(audit, rows), clusters)


@dataclass(frozen=True)
class Split:
    """Row indices, in rising order. Every labelled row has exactly one role."""

    trained: Indices
    fitted: Indices
    measured: Indices


class Splitter:
    """Deals units out to the roles in turn, shuffled within each label and group.

    Every repeat thus gives a role the same number from each, and a unit's rows stay together.
    """

    def __init__(self, sample: Sample, *, trains: bool, fits: bool) -> None:
        turns = [_TRAINED if trains else _FITTED, _MEASURED]
        if trains and fits:
            turns = [_TRAINED, _FITTED, *turns]
        self._rows = sample.labelled
        self._unit, firsts = numbered(sample.units[self._rows])
        first_rows = self._rows[firsts]
        actual, groups = sample.actual[first_rows], sample.groups
        rarer = min(actual.sum(), (~actual).sum())
        if rarer < len(turns):
            raise RefusedError(
                f"Holding rows out needs at least {len(turns)} "
                f"{'people' if sample.clusters is None else 'clusters'} with each outcome. "
                "Check `positive`, or bring more labelled rows."
            )
        strata = actual * (len(groups.names) + 1) + groups.codes[first_rows]
        self._strata = strata.astype(np.int16)
        self._turns = np.resize(np.array(turns, dtype=np.int8), first_rows.size)

    def split(self, random: np.random.Generator) -> Split:
        shuffled = random.permutation(self._strata.size)
        roles = np.empty_like(self._turns)
        roles[shuffled[np.argsort(self._strata[shuffled], kind="stable")]] = self._turns
        by_row = roles[self._unit]
        return Split(*(self._rows[by_row == role] for role in _ROLES))


def numbered(units: NDArray[Any]) -> tuple[Indices, Indices]:
    """Each row's unit, numbered in order of appearance, and each unit's first row."""
    unit = pd.factorize(units)[0]
    return unit, np.unique(unit, return_index=True)[1]


def repeat_random(seed: int, repeat: int) -> np.random.Generator:
    """A repeat's own random numbers, which do not depend on where or when it runs."""
    return np.random.default_rng([seed % 2**64, repeat])


def learning_rows(
    rows: Indices, actual: Flags, random: np.random.Generator, *, balance: bool
) -> Indices:
    """The rows in random order, with the larger class cut to the smaller's size if asked."""
    if balance:
        classes = [rows[actual[rows]], rows[~actual[rows]]]
        size = min(members.size for members in classes)
        rows = np.concatenate([random.choice(members, size, replace=False) for members in classes])
    return random.permutation(rows)
