"""The labelled rows of a study, and the ways in which they are divided at random."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.rules.arguments import Groups, Indices, as_groups
from evenhand.statistics.draws import Fingerprints, fingerprints
from evenhand.statistics.pairs import Flags, Floats


@dataclass(frozen=True)
class Sample:
    """Rows with a label: features to train on, or given scores with their decisions."""

    features: pa.Table | None
    score: Floats | None
    predicted: Flags | None
    actual: Flags
    groups: NDArray[Any]
    """Each row's group, or None where it is unknown."""
    ids: NDArray[Any] | None
    clusters: NDArray[Any] | None = None
    """Each row's unit above the person, such as a household."""
    withheld: Flags | None = None
    """Rows of people too few to show. They get no role, so no figure depends on them."""
    pooled: frozenset[str] = frozenset()
    """Groups too small to show by themselves, between which no gap is taken."""

    @cached_property
    def coded_groups(self) -> Groups:
        return as_groups(self.groups, self.actual.size)

    @cached_property
    def identities(self) -> Fingerprints:
        """A fingerprint of each row's id, or of its row number where it has none."""
        if self.ids is None:
            return fingerprints(np.arange(1, self.actual.size + 1))[0]
        hashes, missing = fingerprints(self.ids)
        # Prefixed, so that a row number is not taken for someone else's id.
        hashes[missing] = fingerprints([f"row-{row + 1}" for row in np.flatnonzero(missing)])[0]
        return hashes

    @cached_property
    def units(self) -> NDArray[Any]:
        """What tells apart the rows that must stay together: a cluster, or else a person."""
        return self.identities if self.clusters is None else self.clusters

    @cached_property
    def rows(self) -> Indices:
        """Those that take part."""
        return (
            np.arange(self.actual.size) if self.withheld is None else np.flatnonzero(~self.withheld)
        )


@dataclass(frozen=True)
class Split:
    """Row indices, in rising order. Every row that takes part has exactly one role."""

    trained: Indices
    fitted: Indices
    measured: Indices


class Role(IntEnum):
    """What a row is used for in one repeat."""

    TRAINED = 0
    FITTED = 1
    MEASURED = 2


TRAIN_FIT_MEASURE = (Role.TRAINED, Role.FITTED, Role.TRAINED, Role.MEASURED)
TRAIN_MEASURE = (Role.TRAINED, Role.MEASURED)
FIT_MEASURE = (Role.FITTED, Role.MEASURED)


class Splitter:
    """Deals units out to the roles in turn, shuffled within each label and group.

    Every repeat thus gives a role the same number from each, and a unit's rows stay together.
    """

    def __init__(self, sample: Sample, turns: tuple[Role, ...]) -> None:
        self.rows = sample.rows
        self._unit, firsts = numbered(sample.units[self.rows])
        first_rows = self.rows[firsts]
        actual, groups = sample.actual[first_rows], sample.coded_groups
        rarer = min(actual.sum(), (~actual).sum())
        if rarer < len(turns):
            raise RefusedError(
                f"Holding rows out needs at least {len(turns)} "
                f"{'people' if sample.clusters is None else 'clusters'} with each outcome. "
                "Check `positive`, or bring more labelled rows."
            )
        self._strata = (actual * (len(groups.names) + 1) + groups.codes[first_rows]).astype(
            np.int16
        )
        self._turns = np.resize(np.array(turns, dtype=np.int8), first_rows.size)

    def split(self, random: np.random.Generator) -> Split:
        shuffled = random.permutation(self._strata.size)
        roles = np.empty_like(self._turns)
        roles[shuffled[np.argsort(self._strata[shuffled], kind="stable")]] = self._turns
        by_row = roles[self._unit]
        return Split(*(self.rows[by_row == role] for role in Role))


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
