"""Two passes over the rows: one for the regression within areas, and one for its errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenhand.labels import INTERSECTION_JOINER
from evenhand.policy.attributes import EVERYONE, Attribute, group_codes
from evenhand.policy.summaries import cell_codes, product_columns
from evenhand.rows.amounts import amount_measures
from evenhand.rows.ids import NO_ID
from evenhand.rows.population import Population
from evenhand.rows.probabilities import area_name, probability_name
from evenhand.rows.rows import Rows
from evenhand.statistics.draws import splitmix
from evenhand.statistics.memberships import Memberships
from evenhand.statistics.metrics import CELLS, Metric
from evenhand.statistics.pairs import Codes, Flags, Floats, divide

_CACHED_ROWS = 1 << 13
_TIMES_THE_NEXT = 20  # An area that is so much the largest is a placeholder, or no area at all.
_USUAL_AREAS = 1 << 16  # A hash table with room for every row would not stay in the cache.


class _Sums(NamedTuple):
    products: Floats
    """Over all rows, and over those with no area."""
    sizes: Floats
    """Each group's people, its rows, and the squares of its probabilities over people."""
    areas: pd.DataFrame
    """By an area's hash: its rows, unless it stands for none, and its weighted sums."""

    def merged(self, other: "_Sums") -> "_Sums":
        areas = self.areas.add(other.areas, fill_value=0)
        return _Sums(self.products + other.products, self.sizes + other.sizes, areas)


@dataclass(frozen=True)
class Estimator:
    """An intersection's groups are the estimated ones within each of the known ones."""

    population: Population
    attribute: Attribute

    @cached_property
    def _layers(self) -> tuple[Codes, list[list[str]]]:
        """Each contingency cell's place among the known groups, and the parts of their names."""
        attribute, contingency = self.attribute, self.population.contingency
        parts = dict(
            zip(attribute.columns, attribute.privileged.split(INTERSECTION_JOINER), strict=False)
        )
        del parts[attribute.estimated or ""]
        known = Attribute("", tuple(parts), INTERSECTION_JOINER.join(parts.values()))
        codes, names = group_codes(contingency, known)
        return codes, [name.split(INTERSECTION_JOINER) if parts else [] for name in names]

    @cached_property
    def groups(self) -> list[str]:
        at = self.attribute.columns.index(self.attribute.estimated or "")
        return [
            INTERSECTION_JOINER.join([*known[:at], own, *known[at:]])
            for known in self._layers[1]
            for own in self.attribute.probabilities
        ]

    def memberships(self, rows: Rows) -> Floats:
        name, (layer, layers) = self.attribute.estimated or "", self._layers
        p = np.array(
            [rows.values[probability_name(name, g)] for g in self.attribute.probabilities], float
        )
        if not self.attribute.is_intersection:
            return p
        return np.concatenate([p * (layer[rows.cell] == at) for at in range(len(layers))])

    def areas(self, rows: Rows) -> Any:
        """Without `area`, all rows are in one."""
        return rows.values.get(
            area_name(self.attribute.estimated or ""), np.zeros(len(rows), np.uint64)
        )

    def is_placed(self, rows: Rows) -> Flags:
        """As one area, the rows that lack theirs would bring back the gaps by place."""
        return np.asarray((self.areas(rows) != NO_ID) | (not self.attribute.has_area))

    def sizes(self) -> dict[str, Any]:
        people, _, squares = self._sums.sizes
        second, first = np.sort(np.append(0, self._sums.areas[0]))[-2:]
        has_areas = first < _TIMES_THE_NEXT * second
        return {"people": people, "certainty": divide(squares, people), "has_areas": has_areas}

    def estimates(self, metrics: Sequence[Metric]) -> Iterator[dict[str, Any]]:
        """Each metric's value by each method, with loadings whose products are its covariances."""
        fit, (own, weighted, _) = self._fit, self._errors
        layers = np.repeat(np.eye(len(self._layers[1])), len(self.attribute.probabilities), 0)
        alone = Memberships(fit.groups, fit.products, self._sums_by_layer(layers))
        methods = {
            "estimate": (fit, fit.totals, own),
            "weighted": (fit, fit.weighted, weighted),
            "linear": (alone, alone.totals, None),
        }
        for method, (memberships, totals, covariance) in methods.items():
            totals = np.column_stack([fit.sizes, totals]) @ self._conversion
            is_known = memberships.is_identified | (method == "weighted")
            for metric in metrics:
                top, bottom = (
                    np.isin(self._names, part) * 1.0
                    for part in (metric.numerator, metric.denominator)
                )
                size = totals @ bottom
                value = np.where(is_known & (size > 0), divide(totals @ top, size), np.nan)
                slopes = (
                    np.nan_to_num(
                        divide(top - value[:, None] * bottom, size[:, None]), posinf=0, neginf=0
                    )
                    @ self._conversion.T
                )
                found = (
                    np.zeros((fit.groups,) * 2)
                    if covariance is None
                    else np.einsum("gm,mgnh,hn->gh", slopes, covariance, slopes)
                )
                yield {
                    "metric": metric.code,
                    "method": method,
                    "value": value,
                    "loadings": loadings_of(found),
                }

    def by_day(self) -> pd.DataFrame:
        """A table of moments. The products are doubled, since drift takes groups as independent."""
        covariance, _, totals = self._errors
        totals = np.maximum(totals @ self._conversion, 0)
        own = np.einsum("ma,mgng,nb->gab", self._conversion, covariance, self._conversion)
        weight = totals[..., : len(CELLS)].sum(axis=-1)
        shares, (people, rows, _) = (
            np.nan_to_num(divide(weight, weight.sum(axis=0))),
            self._sums.sizes,
        )
        columns = {"people": shares * people, "units": shares * rows}
        columns |= {name: totals[..., at] for at, name in enumerate(self._names)}
        columns |= {
            name: 2 * shares * own[:, i, j] for name, (i, j) in product_columns(self._names).items()
        }
        keys = pd.MultiIndex.from_product([self._days[1], self.groups], names=["day", "group"])
        return pd.DataFrame(
            {name: each.ravel() for name, each in columns.items()}, keys
        ).reset_index()

    @cached_property
    def _days(self) -> Any:
        days = self.population.contingency["day"].astype("datetime64[s]")
        return pd.factorize(days, use_na_sentinel=False)

    @cached_property
    def _cells(self) -> tuple[Codes, Codes]:
        """Each contingency cell's place among `CELLS`, and the places that occur."""
        contingency = self.population.contingency
        codes = cell_codes(contingency)
        return codes, np.unique(codes[contingency["n"] > 0])

    def _amounts(self, rows: Rows) -> dict[str, Floats]:
        return (
            dict(amount_measures(rows, EVERYONE, self.population.is_log))
            if self.population.has_amounts
            else {}
        )

    def _measures(self, rows: Rows) -> Floats:
        """The first cell that occurs is 1 less the others, and so is left out."""
        codes, used = self._cells
        own = [
            codes.take(rows.cell) == used[1:, None],
            *(y[None] for name, y in self._amounts(rows).items() if name != "one"),
        ]
        return np.concatenate(own, dtype=float)

    @cached_property
    def _names(self) -> list[str]:
        first = Rows(
            self.population.contingency, self.population.batches[0](), None, self.population.model
        )
        return [*CELLS, *self._amounts(first.take(np.arange(0)))]

    @cached_property
    def _conversion(self) -> Floats:
        """From 1 and the measures that were added up, to the measures of `_names`."""
        first, *others = self._cells[1]
        places = [*others, *range(len(CELLS) + 1, len(self._names))]
        conversion = np.eye(len(self._names))[[first, *places]]
        conversion[1 : len(others) + 1, first] = -1
        conversion[0, len(CELLS) : len(CELLS) + 1] = 1
        return conversion

    def _keys(self, rows: Rows) -> Any:
        areas = self.areas(rows)
        if self.attribute.is_intersection:
            areas = splitmix(areas) ^ self._layers[0].astype(np.uint64)[rows.cell]
        return areas

    def _chunks(self, rows: Rows) -> Iterator[tuple[slice, Floats, Floats]]:
        for start in range(0, len(rows), _CACHED_ROWS):
            own = slice(start, start + _CACHED_ROWS)
            some = Rows(
                rows.contingency, {k: v[own] for k, v in rows.values.items()}, None, rows.model
            )
            yield own, self.memberships(some), self._measures(some)

    @cached_property
    def _sums(self) -> _Sums:
        def add_up(rows: Rows) -> _Sums:
            (area, keys), units = pd.factorize(self._keys(rows), size_hint=_USUAL_AREAS), rows.units
            is_placed = self.is_placed(rows)
            products, sizes, sums = (
                [],
                [],
                np.zeros((len(self.groups) + len(self._conversion), len(keys))),
            )
            for own, p, y in self._chunks(rows):
                weights, count, people = (
                    1.0 if n is None else n[own]
                    for n in (units.weights, units.count, units.shares_of_people)
                )
                is_known, terms = p.any(axis=0), np.concatenate([p, y])
                terms *= is_known * weights
                unplaced = np.flatnonzero(~is_placed[own])
                products.append([p @ terms.T, p[:, unplaced] @ terms[:, unplaced].T])
                ours = p * people
                sizes.append([ours.sum(axis=1), (p * count).sum(axis=1), np.vecdot(ours, p)])
                for into, each in zip(
                    sums, [(is_known & is_placed[own]) * count, *terms], strict=True
                ):
                    np.add.at(into, area[own], each)
            return _Sums(
                np.sum(products, axis=0), np.sum(sizes, axis=0), pd.DataFrame(sums.T, keys)
            )

        return reduce(_Sums.merged, self.population.map(add_up))

    @cached_property
    def _fit(self) -> Memberships:
        in_areas = np.ascontiguousarray(self._sums.areas.to_numpy().T[1:])
        (products, unplaced), is_place = self._sums.products, self._sums.areas[0].to_numpy() > 0
        return Memberships(len(self.groups), products, in_areas, unplaced, is_place)

    def _sums_by_layer(self, layers: Floats) -> Floats:
        """As if each known group were one area."""
        in_areas = self._fit.in_areas
        return np.asarray(in_areas @ (in_areas[: len(self.groups)].T @ layers > 0))

    @cached_property
    def _errors(self) -> tuple[Floats, Floats | None, Floats]:
        """The covariances of the totals and of the weighted ones, by measure and group twice over;
        and the totals by day, group and measure."""
        fit, areas, (day, days) = self._fit, self._sums.areas, self._days
        rows_in = areas[0].to_numpy()
        # An area's own mean costs its residuals a degree of freedom.
        allowance = np.sqrt(rows_in / np.maximum(rows_in - 1, 1))

        def add_up(rows: Rows) -> tuple[Floats, Floats]:
            area, units = areas.index.get_indexer(self._keys(rows)), rows.units
            parts, totals = [], np.zeros((len(days), len(self.groups), len(self._conversion)))
            for own, p, y in self._chunks(rows):
                shifts = fit.shifts(p, area[own]) * (p.any(axis=0) & (rows_in[area[own]] > 0))
                influence = [p[None], fit.influence(p, y, area[own], shifts * allowance[area[own]])]
                influence += [] if self.attribute.has_area else [p[None], p * y[:, None]]
                found = np.concatenate(influence).reshape(-1, p.shape[1])
                # Independent rows add up at once. Units may reach across chunks.
                is_whole = units.unit is None and units.design_stratum is None
                parts.append(units.take(own).covariance(found) if is_whole else found)
                for at in np.unique(on := day[rows.cell[own]]) if len(days) > 1 else ():
                    weights = units.take(own).weighted(on == at)
                    totals[at] += (p + shifts) * weights @ np.vstack([np.ones(len(on)), y]).T
            return (
                np.sum(parts, axis=0) if is_whole else units.covariance(np.hstack(parts))
            ), totals

        covariance, totals = (
            np.sum(each, axis=0) for each in zip(*self.population.map(add_up), strict=True)
        )
        shape, half = (
            (len(self._conversion), len(self.groups)) * 2,
            len(self._conversion) * len(self.groups),
        )
        weighted = None if self.attribute.has_area else covariance[half:, half:].reshape(shape)
        whole = np.column_stack([fit.sizes, fit.totals])[None]
        return covariance[:half, :half].reshape(shape), weighted, totals if len(days) > 1 else whole


def loadings_of(covariance: Floats) -> list[Any]:
    spreads, axes = np.linalg.eigh(np.nan_to_num(covariance))
    return list((axes * np.sqrt(spreads.clip(0))).tolist())
