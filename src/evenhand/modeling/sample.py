"""The rows of a study, and the ways in which they are divided at random."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError
from evenhand.limits import MAX_INTERSECTION_GROUPS
from evenhand.policy.attributes import group_names
from evenhand.policy.promotion import Merit
from evenhand.rows.batch import refuse_many_groups
from evenhand.rows.rows import Rows
from evenhand.rules.arguments import Groups, Indices
from evenhand.statistics.draws import Fingerprints, fingerprints
from evenhand.statistics.pairs import Flags, Floats, divide

_ROLES = _TRAINED, _FITTED, _MEASURED = range(3)


@dataclass(frozen=True)
class Sample:
    """Each row's label, group and person. What a model reads of it is kept apart."""

    labels: NDArray[Any]
    """1, 0, or -1 where there is none. Every row counts in a selection rate."""
    groups: Groups
    identities: Fingerprints
    """A fingerprint of each row's id, or of its row number where it has none."""
    clusters: NDArray[Any] | None
    """Each row's unit above the person, such as a household."""
    weights: Floats | None
    """Sampling weights, with a mean of 1."""
    decisions: Flags | None = None
    """The deployed model's, which is then the baseline in every repeat."""
    scores: Floats | None = None
    """Its scores, if it gave any, times their `direction`: a high one speaks for the positive."""
    direction: int = 1
    merit: Merit = "accuracy"

    @classmethod
    def of(
        cls, labels: Any, groups: Any, ids: Any = None, clusters: Any = None, weights: Any = None
    ) -> Self:
        """The groups keep their names as given."""
        if not (labels >= 0).any():
            raise RefusedError("No row has an actual label, so there is nothing to learn from.")
        codes, names = pd.factorize(pd.array(groups, dtype="str"), sort=True)
        refuse_many_groups(names, "mitigation.sensitive", MAX_INTERSECTION_GROUPS)
        weights = None if weights is None else weights / weights.mean()
        identities = _identities(ids, labels.size)
        return cls(labels, Groups(tuple(names), codes), identities, clusters, weights)

    @cached_property
    def actual(self) -> Flags:
        return np.asarray(self.labels > 0)

    def deployed(self, decisions: Flags, scores: Floats | None) -> Self:
        """The same rows, as a model in use decided them."""
        cells = self.confusion(np.arange(len(decisions)), decisions).sum(axis=0)
        sample = replace(self, decisions=decisions, merit=merit_of(cells, scores is not None))
        if scores is None:
            return sample
        direction = direction_of(scores, decisions if 0 < decisions.mean() < 1 else self.actual)
        return replace(sample, scores=direction * scores, direction=direction)

    def labelled(self, rows: Indices) -> Indices:
        """Those of the rows that can train a model or fit a rule."""
        return rows[self.labels[rows] >= 0]

    def confusion(self, rows: Indices, decisions: Flags) -> Floats:
        """The rows' weight by group (unknown first), label (no, yes, none) and decision."""
        labels, weights = self.labels[rows], part_of(self.weights, rows)
        cells = self.groups.take(rows).tabulate(labels < 0, labels > 0, decisions, weights=weights)
        return cells.reshape(-1, 4, 2)[:, :3].astype(float)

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


def part_of(values: Floats | None, rows: Indices | Flags) -> Floats | None:
    return None if values is None else values[rows]


def merit_of(cells: Floats, has_scores: bool) -> Merit:
    """From the rows by label (no, yes, none) and deployed decision.

    Outcomes are one-sided if one side of the decision has them under half as often as the other.
    """
    labelled = divide(cells[:2].sum(axis=0), cells.sum(axis=0))
    if not labelled.min() < labelled.max() / 2:
        return "accuracy"
    return "auc" if has_scores and cells[:2].sum(axis=1).min() > 1 else "agreement"


def direction_of(scores: Floats, positive: Flags) -> int:
    """-1 if the positive rows have the lower scores."""
    known = ~np.isnan(scores)
    means = divide(*(np.bincount(positive[known], each, 2) for each in (scores[known], None)))
    return -1 if means[1] < means[0] else 1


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
    groups = sensitive_groups(audit, rows)
    sample = Sample.of(rows.y_true, groups, ids_of(audit, rows), clusters, rows.weight)
    return sample if audit.trains_baseline else sample.deployed(rows.y_pred, rows.y_score)


@dataclass(frozen=True)
class Split:
    """Row indices, in rising order. Every row has exactly one role."""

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
        # A unit goes by its first labelled row.
        rows = np.argsort(sample.labels < 0, kind="stable")
        unit, firsts = numbered(sample.units[rows])
        self._unit, first_rows = unit[rows.argsort()], rows[firsts]
        labels, groups = sample.labels[first_rows].astype(np.intp) % 3, sample.groups
        if np.bincount(labels, minlength=2)[:2].min() < len(turns):
            raise RefusedError(
                f"Holding rows out needs at least {len(turns)} "
                f"{'people' if sample.clusters is None else 'clusters'} with each outcome. "
                "Check `positive`, or bring more labelled rows."
            )
        strata = labels * (len(groups.names) + 1) + groups.codes[first_rows]
        self._strata = strata.astype(np.int16)
        self._turns = np.resize(np.array(turns, dtype=np.int8), first_rows.size)

    def split(self, random: np.random.Generator) -> Split:
        shuffled = random.permutation(self._strata.size)
        roles = np.empty_like(self._turns)
        roles[shuffled[np.argsort(self._strata[shuffled], kind="stable")]] = self._turns
        by_row = roles[self._unit]
        return Split(*(np.flatnonzero(by_row == role) for role in _ROLES))


def numbered(units: NDArray[Any]) -> tuple[Indices, Indices]:
    """Each row's unit, numbered in order of appearance, and each unit's first row."""
    unit = pd.factorize(units)[0]
    return unit, np.unique(unit, return_index=True)[1]


def repeat_random(seed: int, repeat: int) -> np.random.Generator:
    """A repeat's own random numbers, which do not depend on where or when it runs."""
    return np.random.default_rng([seed % 2**64, repeat])


def learning_rows(
    rows: Indices, sample: Sample, random: np.random.Generator, *, balance: bool
) -> Indices:
    """Those with a label, in random order, with the larger class cut to the smaller's if asked."""
    rows, actual = sample.labelled(rows), sample.actual
    if balance:
        classes = [rows[actual[rows]], rows[~actual[rows]]]
        size = min(members.size for members in classes)
        rows = np.concatenate([random.choice(members, size, replace=False) for members in classes])
    return random.permutation(rows)
