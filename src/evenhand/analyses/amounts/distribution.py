"""Each group's quartiles and histogram, exactly and in little memory.

A sketch says roughly where each quartile lies, and a second pass keeps only the values near it.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evenhand.executor import on_threads
from evenhand.policy.attributes import EVERYONE, Attribute, group_codes
from evenhand.policy.tables import stack_columns
from evenhand.report.axis import linear_axis
from evenhand.rows.amounts import amounts_of
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.pairs import Floats, divide
from evenhand.statistics.sketch import Sample, rows_by_code

QUARTILES = ("lower_quartile", "median", "upper_quartile")
BANDS = ("quartile_1", "quartile_2", "quartile_3", "quartile_4")

_SHARES = np.array([0.25, 0.5, 0.75])
_MARGIN = 0.004  # Of the weight, on either side: several times a sketch's error.
_TAIL = 0.01
_BINS_A_TICK = 5

_Key: TypeAlias = tuple[str, str]


class _Sorted(NamedTuple):
    """The same amounts twice: as they count in a mean, and as people."""

    weighted: Sample
    people: Sample

    def within(self, low: float, high: float) -> tuple[float, "_Sorted"]:
        """The weight below `low`, and the distinct values from there to `high`."""
        values = self.weighted.values
        own = slice(values.searchsorted(low), values.searchsorted(high, "right"))
        cut = (Sample(s.values[own], None if s.weights is None else s.weights[own]) for s in self)
        return self.weighted.histogram(np.array([low]))[0], _Sorted(
            *(s.sketch(len(values)) for s in cut)
        )


def distributions(population: Population, mask_below: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each group, and one for each of its bins."""
    batches = _Batches(population)
    surveys = batches.gather(
        lambda _, own: (own.weighted.sketch(), np.array([each.weight for each in own])),
        lambda ours, theirs: (Sample.pooled(ours[0], theirs[0]), ours[1] + theirs[1]),
    )
    sketches, totals = ({key: each[at] for key, each in surveys.items()} for at in (0, 1))
    fewest = max(mask_below, 1)

    def near(key: _Key, own: _Sorted) -> list[list[tuple[float, _Sorted]]]:
        margin = _MARGIN + 4 * fewest / totals[key][1]
        edges = sketches[key].quantiles(np.clip([_SHARES - margin, _SHARES + margin], 0, 1))
        return [[own.within(low, high) for low, high in edges.T]]

    windows = batches.gather(near, list.__add__)
    quartiles = {
        key: [
            _quantile(parts, share * totals[key][0], fewest)
            for share, *parts in zip(_SHARES, *own, strict=True)
        ]
        for key, own in windows.items()
    }
    everyone = sketches[whole := (EVERYONE.name, EVERYONE.privileged)]
    tail = min(max(_TAIL, 2 / totals[whole][1]), 0.25)
    low, high = everyone.quantiles(np.array([tail, 1 - tail]))
    ticks = linear_axis([low, high]).ticks
    edges = np.linspace(ticks[0][0], ticks[-1][0], _BINS_A_TICK * (len(ticks) - 1) + 1)
    cuts = np.nextafter(quartiles[whole], np.inf)

    def count(_: _Key, own: _Sorted) -> Floats:
        values, weights = own.weighted.values.clip(low, high), own.weighted.weights
        clipped = values.sum() if weights is None else values @ weights
        return np.hstack([clipped, *(s.histogram(e) for e in (cuts, edges) for s in own)])

    groups, bins = [], []
    for key, counts in batches.gather(count, np.add).items():
        about, (weight, people) = {"attribute": key[0], "group": key[1]}, totals[key]
        # Its mean and a quantile would together give away the few who are in no quantile.
        shown = np.where(
            people >= np.array([8, 2, 8]) * mask_below * (mask_below > 1), quartiles[key], np.nan
        )
        names = [*QUARTILES, "clipped_mean", *BANDS, *(f"{band}_people" for band in BANDS)]
        groups.append(
            about | dict(zip(names, [*shown, counts[0] / weight, *counts[1:9]], strict=True))
        )
        by_weight, by_people = counts[9:].reshape(2, -1)
        bins.append(
            about
            | {"up_to": np.append(edges, np.inf), "share": by_weight / weight, "people": by_people}
        )
    return pd.DataFrame(groups), pd.DataFrame(stack_columns(bins))


class _Batches:
    """Each group's amounts in order. Those of a single batch are sorted once."""

    def __init__(self, population: Population) -> None:
        self._population = population
        self._whole = cache(lambda: list(self._groups(population.whole())))

    def gather(
        self, take: Callable[[_Key, _Sorted], Any], add: Callable[..., Any]
    ) -> dict[_Key, Any]:
        def of_batch(rows: Rows) -> dict[_Key, Any]:
            is_whole = len(self._population.batches) == 1
            return {
                key: take(key, own)
                for key, own in (self._whole() if is_whole else self._groups(rows))
            }

        def merged(ours: dict[_Key, Any], theirs: dict[_Key, Any]) -> dict[_Key, Any]:
            return ours | {k: add(ours[k], own) if k in ours else own for k, own in theirs.items()}

        return reduce(merged, self._population.map(of_batch))

    def _groups(self, rows: Rows) -> Iterator[tuple[_Key, _Sorted]]:
        attributes = [EVERYONE, *self._population.attributes]
        for own in on_threads(partial(_sorted_groups, rows), attributes):
            yield from own


def _sorted_groups(rows: Rows, attribute: Attribute) -> list[tuple[_Key, _Sorted]]:
    codes, groups = group_codes(rows.contingency, attribute)
    sizes, found = (rows.units.weights, rows.units.shares_of_people), []
    members = (
        rows_by_code(codes.astype(np.int16).take(rows.cell), len(groups))
        if attribute.columns
        else [(0, slice(None))]
    )
    for code, own in members:
        amounts = amounts_of(rows)[own]
        order = slice(None) if all(each is None for each in sizes) else np.argsort(amounts)
        values = np.sort(amounts) if isinstance(order, slice) else amounts[order]
        samples = (Sample(values, None if each is None else each[own][order]) for each in sizes)
        found.append(((attribute.name, groups[code]), _Sorted(*samples)))
    return found


def _quantile(parts: list[tuple[float, _Sorted]], place: float, people: int) -> float:
    """The mean amount of so many people around a place in the weight."""
    values = np.concatenate([own.weighted.values for _, own in parts])
    order = np.argsort(values)
    weights, sizes = (
        np.append(0, np.concatenate([own[side].weights for _, own in parts])[order].cumsum())
        for side in (0, 1)
    )
    middle = np.interp(place - sum(below for below, _ in parts), weights, sizes)
    start = np.clip(middle - people / 2, 0, max(sizes[-1] - people, 0))
    taken = np.diff(sizes.clip(start, start + people))
    return float(divide(taken @ values[order], taken.sum()))
