"""The exhaustive search for slices of the rows that stand out from the rest.

A test has a few samples, along an array's first axis. Without groups they are the slice and the
other rows. With groups they are a group and the privileged one in the slice, and then in the rest.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import kl_div, log_ndtr, ndtri, ndtri_exp, stdtr

from evenhand.statistics.design_effects import Units
from evenhand.statistics.intervals import constrained_mle
from evenhand.statistics.metrics import AMOUNTS, CELLS, Metric
from evenhand.statistics.pairs import Codes, Flags, Floats, Pairs, divide
from evenhand.statistics.slices import Conditions, Slices, meets

_MOST_CONFIRMED = 20


@dataclass(frozen=True)
class Coded:
    """A batch of rows as the search reads it."""

    columns: Sequence[Codes]
    group: Codes
    """0 for the privileged group, and one past the last group for a row that has none."""
    cell: Codes
    """The row's place in `CELLS`."""
    units: Units
    measures: Floats | None = None
    """In place of a cell, each row's `AMOUNTS`, along the first axis."""

    def of(self, names: Sequence[str]) -> Floats:
        """Each row's sum of some measures."""
        if self.measures is None:
            return np.isin(CELLS, names)[self.cell].astype(float)
        return np.asarray(self.measures[[AMOUNTS.index(name) for name in names]].sum(axis=0))

    def take(self, rows: NDArray[np.intp]) -> "Coded":
        columns = [column[rows] for column in self.columns]
        measures = None if self.measures is None else self.measures[:, rows]
        return Coded(columns, self.group[rows], self.cell[rows], self.units.take(rows), measures)


OverBatches: TypeAlias = Callable[[Callable[[Coded], Any]], Iterable[Any]]
"""Calls a function on each batch, and gives its results."""


@dataclass(frozen=True)
class Target:
    """A metric, and the group whose gap is sought; with no group, the slice's own rate."""

    metric: Metric
    band: tuple[float, float]
    unit: float = 1
    """An amount is counted in a unit so large that it can be tested like a rare event."""
    group: int | None = None
    direction: int = 0
    """-1 to find only a parity under the band, 1 only one over it, and 0 either."""


@dataclass(frozen=True)
class Criteria:
    fewest_people: int
    """In each sample."""
    fewest_counted: int = 1
    """In each sample's denominator."""
    narrows: bool = True
    """Whether later findings are ranked by what the earlier ones leave unexplained."""


class Samples(NamedTuple):
    x: Floats
    n: Floats
    rows: Floats
    counted: Floats
    """The rows in the denominator, whatever their weights."""


class SubgroupResult(NamedTuple):
    target: Target
    conditions: Conditions
    z: float
    rates: Floats
    effective: Floats
    """The independent trials that each rate is worth."""
    people: Floats
    counted: Floats
    """The people in each sample's denominator."""


class _Tally(NamedTuple):
    """By group, by cell and by slice. The last slice is all the rows."""

    weight: Floats
    rows: Floats

    def minus(self, other: "_Tally") -> "_Tally":
        # Weights can leave a rounding error where no row is left.
        rows = self.rows - other.rows
        return _Tally(np.where(rows > 0, np.maximum(self.weight - other.weight, 0), 0), rows)

    def samples(self, target: Target, slices: Any) -> Samples:
        groups = [0] if target.group is None else [target.group, 0]

        names = AMOUNTS if target.metric.is_of_amounts else CELLS

        def total(counts: Floats, cells: Sequence[str]) -> Floats:
            chosen = [[counts[group, names.index(cell)] for cell in cells] for group in groups]
            inside = np.array([sum(cell[slices] for cell in group) for group in chosen])
            whole = np.array([[sum(cell[-1] for cell in group)] for group in chosen])
            return np.concatenate([inside, np.maximum(whole - inside, 0)])

        metric = target.metric
        return Samples(
            total(self.weight, metric.numerator) / target.unit,
            total(self.weight, metric.denominator),
            total(self.rows, CELLS if names is CELLS else ["one"]),
            total(self.rows, metric.denominator),
        )


class _Precision(NamedTuple):
    """What the weights and units make of each sample."""

    scale: Floats
    """Effective size over weight."""
    df: float
    people: Floats
    counted: Floats


@dataclass
class _Candidates:
    """The slices that may still be an answer to one question."""

    target: Target
    slices: NDArray[np.intp]
    z: Floats
    scale: Floats
    unexplained: _Tally
    confirmed: dict[int, _Precision] = field(default_factory=dict)
    z_left: Floats | None = None
    """Each one's z once the findings so far are allowed for."""

    @property
    def strength(self) -> Floats:
        return self.z if self.z_left is None else self.z_left

    def keep(self, which: Flags) -> None:
        self.slices, self.z, self.scale = self.slices[which], self.z[which], self.scale[:, which]
        self.z_left = None if self.z_left is None else self.z_left[which]


class Search:
    """Counts every slice at once. `examined` is the number of tests, for Bonferroni's rule."""

    def __init__(
        self,
        over_batches: OverBatches,
        slices: Slices,
        groups: int,
        targets: Sequence[Target],
        criteria: Criteria,
        is_simple: bool = True,
    ) -> None:
        self._over_batches, self._slices, self._groups = over_batches, slices, groups
        self._targets, self._criteria, self._is_simple = targets, criteria, is_simple
        self._tally = self._count(lambda batch: batch)
        self.examined = sum(
            int(self._is_testable(self._tally.samples(target, slice(-1))).sum())
            for target in targets
        )

    def results(self, alpha: float) -> Iterator[SubgroupResult]:
        """What is significant at `alpha` and no earlier lead explains, strongest first."""
        critical = float(-ndtri(alpha / 2))
        waiting = [self._screen(target, critical) for target in self._targets]
        found: dict[Target, list[Conditions]] = {target: [] for target in self._targets}
        confirmations = 0
        while waiting := [each for each in waiting if len(each.slices)]:
            best = max(waiting, key=lambda each: each.strength.max())
            # Of slices that say the same, the one with the fewest other rows, and the shallowest.
            tied = np.flatnonzero((strength := best.strength.round(9)) == strength.max())
            rows = self._tally.samples(best.target, best.slices[tied]).rows[0]
            top = int(tied[0 if best.z_left is None else rows.argmin()])
            index = int(best.slices[top])
            if not self._is_simple and index not in best.confirmed:
                if (confirmations := confirmations + 1) > _MOST_CONFIRMED:
                    return
                self._confirm(best, top, critical)
                continue
            yield self._result(best, top)
            best.keep(best.slices != index)
            if len(best.slices):
                self._drop_explained(best, self._slices[index], found[best.target], critical)
            found[best.target].append(self._slices[index])

    def _count(self, choose: Callable[[Coded], Coded]) -> _Tally:
        cells = (self._groups + 1) * len(CELLS)

        def tally(batch: Coded, cell: Codes, weights: Floats | None) -> Floats:
            in_slices = self._slices.count(batch.columns, cell, cells, weights)
            return np.column_stack([in_slices, np.bincount(cell, weights, cells)])

        def count(batch: Coded) -> Floats:
            batch = choose(batch)
            first, units = batch.group.astype(np.min_scalar_type(cells)) * len(CELLS), batch.units
            if batch.measures is None:
                sizes = [units.weights, units.count][: 1 + (units.weight is not None)]
                return np.stack([tally(batch, first + batch.cell, each) for each in sizes])
            repeats = 1.0 if units.count is None else units.count
            own = [(first + at, each) for at, each in enumerate(batch.measures) if each.any()]
            weights = sum(tally(batch, cell, units.weighted(each)) for cell, each in own)
            rows = sum(tally(batch, cell, repeats * (each != 0)) for cell, each in own)
            return np.stack([weights, rows])

        counts = np.asarray(sum(self._over_batches(count)))
        counts = counts.reshape(len(counts), self._groups + 1, len(CELLS), -1)
        return _Tally(counts[0], counts[-1])

    def _is_testable(self, samples: Samples) -> Flags:
        enough = (samples.rows >= self._criteria.fewest_people) & (samples.n > 0)
        return np.asarray((enough & (samples.counted >= self._criteria.fewest_counted)).all(axis=0))

    def _evidence(self, target: Target, samples: Samples, scale: Floats) -> Floats:
        """Each slice's z, or 0 unless it can be tested and its parity lies outside the band."""
        parity = Pairs(samples.x[0], samples.n[0], samples.x[1], samples.n[1]).parity
        low, high = target.band
        side = (parity > high).astype(int) - (parity < low)
        wanted = self._is_testable(samples) & (side != 0) & (side != -target.direction)
        x, n = (samples.x * scale)[:, wanted], (samples.n * scale)[:, wanted]
        test = rate_contrast if target.group is None else parity_contrast
        z = np.zeros(len(parity))
        z[wanted] = np.maximum(side[wanted] * test(np.minimum(x, n), n), 0)
        return z

    def _screen(self, target: Target, critical: float) -> _Candidates:
        samples = self._tally.samples(target, slice(-1))
        scale = np.ones_like(samples.n)
        if not self._is_simple and self._is_testable(samples).any():
            # Until a slice is confirmed, it is taken to be as precise as the whole.
            whole = self._precision(target, -1).scale[: len(scale) // 2]
            scale *= np.tile(whole, 2)[:, None]
        z = self._evidence(target, samples, scale)
        candidates = _Candidates(target, np.arange(len(z)), z, scale, self._tally)
        candidates.keep(z > critical)
        return candidates

    def _confirm(self, candidates: _Candidates, place: int, critical: float) -> None:
        """Weigh a slice by its own units, which may be fewer or less alike than the whole's."""
        target, index = candidates.target, int(candidates.slices[place])
        precision = candidates.confirmed[index] = self._precision(target, index)
        samples, scale = self._tally.samples(target, [index]), precision.scale[:, None]
        samples = samples._replace(
            rows=precision.people[:, None], counted=precision.counted[:, None]
        )
        z = self._evidence(target, samples, scale)[0]
        with np.errstate(divide="ignore"):
            log_p = max(np.log(stdtr(precision.df, -z)), log_ndtr(-z))
        candidates.z[place], candidates.scale[:, place] = -ndtri_exp(log_p), precision.scale
        candidates.keep(candidates.z > critical)

    def _precision(self, target: Target, index: int) -> _Precision:
        samples = self._tally.samples(target, [index])
        n, rates = samples.n[:, 0], np.nan_to_num(divide(samples.x, samples.n)[:, 0])

        def add_up(batch: Coded) -> Floats:
            inside = np.ones(batch.units.rows, dtype=bool)
            if index >= 0:
                inside = meets(self._slices[index], batch.columns)
            groups = [0] if target.group is None else [target.group, 0]
            members = [side & (batch.group == g) for side in (inside, ~inside) for g in groups]
            top, bottom = batch.of(target.metric.numerator), batch.of(target.metric.denominator)
            sums = []
            for member, rate in zip(members, rates, strict=True):
                rows = np.flatnonzero(member & (bottom != 0))
                units = batch.units.take(rows)
                spread, sizes = top[rows] / target.unit - rate * bottom[rows], bottom[rows]
                people = batch.units.take(np.flatnonzero(member)).people()
                sums.append([units.variance(spread), units.squares(sizes), people, units.people()])
            return np.array(sums).T

        spread, sizes, people, people_counted = np.asarray(sum(self._over_batches(add_up)))
        kish = divide(n**2, sizes)
        effective = np.where(spread > 0, divide(rates * (1 - rates) * n**2, spread), kish)
        most = np.inf if target.metric.is_of_amounts else samples.counted[:, 0]
        scale = np.nan_to_num(divide(np.minimum(effective, most), n))
        return _Precision(scale, max(np.nan_to_num(kish).min() - 1, 1), people, people_counted)

    def _result(self, candidates: _Candidates, place: int) -> SubgroupResult:
        index = int(candidates.slices[place])
        x, n, people, counted = np.array(self._tally.samples(candidates.target, [index]))[..., 0]
        if precision := candidates.confirmed.get(index):
            people, counted = precision.people, precision.counted
        z = float(candidates.z[place])
        effective = n * candidates.scale[:, place]
        return SubgroupResult(
            candidates.target, self._slices[index], z, x / n, effective, people, counted
        )

    def _drop_explained(
        self,
        candidates: _Candidates,
        result: Conditions,
        earlier: Sequence[Conditions],
        critical: float,
    ) -> None:
        """Keep what still stands out within the lead's rows, or among those that no lead has."""

        def within(batch: Coded) -> Coded:
            batch = batch.take(np.flatnonzero(meets(result, batch.columns)))
            for conditions in earlier:
                batch = batch.take(np.flatnonzero(~meets(conditions, batch.columns)))
            return batch

        inside = self._count(within)
        candidates.unexplained = candidates.unexplained.minus(inside)
        target, slices = candidates.target, candidates.slices
        z = [
            self._evidence(target, tally.samples(target, slices), candidates.scale)
            for tally in (inside, candidates.unexplained)
        ]
        if self._criteria.narrows:
            candidates.z_left = np.maximum(*z)
        candidates.keep(np.maximum(*z) > critical)


def rate_contrast(x: Floats, n: Floats) -> Floats:
    """The likelihood ratio test of two rates as a z, with Yates's correction."""
    expected = n * x.sum(axis=0) / n.sum(axis=0)
    excess = x - expected
    x = expected + np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    deviance = 2 * (kl_div(x, expected) + kl_div(n - x, n - expected)).sum(axis=0)
    return np.asarray(np.sign(excess[0]) * np.sqrt(np.maximum(np.nan_to_num(deviance), 0)))


def parity_contrast(x: Floats, n: Floats) -> Floats:
    """The difference of two log parities as a z, with a half added to each count.

    A small sample's rate near 1 has next to no variance of its own, which would make chance look
    certain. So a slice's variance is at least what it would be at the other rows' parity.
    """
    x, n = x + 0.5, n + 1
    logs, variances = np.log(x / n), 1 / x - 1 / n
    elsewhere = logs[2] - logs[3]
    alike = np.stack(constrained_mle(Pairs(x[0], n[0], x[1], n[1]), np.exp(elsewhere)))
    inside = np.maximum(variances[:2].sum(axis=0), ((1 - alike) / (alike * n[:2])).sum(axis=0))
    return np.asarray((logs[0] - logs[1] - elsewhere) / np.sqrt(inside + variances[2:].sum(axis=0)))
