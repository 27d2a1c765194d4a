"""From a run's tables to the rows that a reader may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.disclosure.census import Census
from evenhand.disclosure.schema import Cell, Schema, Slice
from evenhand.disclosure.suppression import Suppression
from evenhand.labels import INTERSECTION_JOINER
from evenhand.policy.attributes import EVERYONE, Attribute
from evenhand.policy.results import STAGE
from evenhand.policy.summaries import JOINT, OWN, Key, judged_model
from evenhand.policy.tables import Tables, grouped
from evenhand.rows.population import Population
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.manifest import Withheld

_SUBJECT = (
    *("model", "period", "attribute", "group", "against", "privileged", "metric"),
    *("scope", "column", "stratum", "kind", "subgroup", "is_finding", "is_private", "is_named"),
)
"""The columns that say what a row is about. Any other is a figure, unless it is `stated`."""


@dataclass(frozen=True)
class Disclosed:
    """Each table that says whom it rests on, in two parts that keep its index."""

    shown: Tables
    withheld: Tables = field(default_factory=dict)
    """Without their figures. A name that too few people share is missing, and `is_named` false."""
    cells: Withheld | None = None

    def whole(self, name: str) -> pd.DataFrame:
        """Both parts of a table in its order, with `is_shown` and `is_named`."""
        shown = self.shown.get(name, pd.DataFrame()).assign(is_shown=True, is_named=True)
        if name not in self.withheld:
            return shown
        return pd.concat([shown, self.withheld[name].assign(is_shown=False)]).sort_index()


def disclose(
    tables: Tables,
    schemas: Mapping[str, Schema],
    populations: Mapping[Key, Population],
    slices: Mapping[Key, Mapping[str, Slice]],
    mask_below: int,
) -> Disclosed:
    """Withhold each row that rests on a small cell, or from which one could be worked out.

    Args:
        tables: By name. A row with no `model` or `period` is of the judged model's own days.
        schemas: Of the tables that may be shown.
        populations: The people of each model and period.
        slices: Further sets of those people that rows rest on.
        mask_below: The fewest people that a figure may rest on.
    """
    public = {name: t for name, t in tables.items() if name in schemas and schemas[name].rests_on}
    if mask_below <= 1:
        return Disclosed(public)
    by_key = _suppressions(populations, slices, _crossings(public), mask_below)
    hides = any(each.hides_anything for each in by_key.values())
    claims = {
        name: _claims(table, schemas[name], by_key)
        for name, table in public.items()
        if len(table) and (hides or ("is_private" in table and table["is_private"].any()))
    }
    parts = {
        name: _split(public[name], own, schemas[name], mask_below) for name, own in claims.items()
    }
    withheld = {name: hidden for name, (_, hidden) in parts.items() if len(hidden)}
    counted = [each.withheld() for each in set(by_key.values())] if withheld else []
    return Disclosed(
        public | {name: shown for name, (shown, _) in parts.items()},
        withheld,
        max(counted, key=lambda each: each.small + each.thin + each.further, default=None),
    )


class _Claim:
    """The people behind the rows that are about one thing."""

    def __init__(self, row: Any, schema: Schema, suppression: Suppression) -> None:
        assert schema.rests_on
        self.row, self._suppression = row, suppression
        self._needs_labels = schema.needs_labels or bool(
            row.metric and ALL_METRICS[row.metric].needs_labels
        )
        self._own = self._compared = suppression.places(schema.rests_on(row))
        if schema.partly:
            self._compared = [*self._own, *suppression.places(schema.partly[1](row))]
        for places in () if row.is_private else (self._own, self._compared):
            suppression.ask(
                places, needs_labels=self._needs_labels, is_finding=bool(row.is_finding)
            )

    def answers(self) -> tuple[bool, ...]:
        """Whether to show its figures and its comparisons; and to name its sides and stratum."""
        row, suppression = self.row, self._suppression
        is_shown, is_compared = (
            not row.is_private and suppression.shows(places, needs_labels=self._needs_labels)
            for places in (self._own, self._compared)
        )
        if is_shown and is_compared:
            return (True,) * 5
        group, against = (
            not side or suppression.is_shared(suppression.places([Cell(row.attribute, side)]))
            for side in (row.group, row.against)
        )
        if row.is_private and row.scope == STAGE:  # A group that all left later is in no census.
            group = group and bool(suppression.places([Cell(row.attribute, row.group)]))
        # A finding says what befell its people, and any other row only that there are some.
        in_stratum = [Cell("", EVERYONE.privileged, row.column, row.stratum)]
        places = self._own if row.is_finding else suppression.places(in_stratum)
        stratum = not row.stratum or suppression.is_shared(places)
        return (
            is_shown,
            is_compared,
            group if row.is_named is None else row.is_named,
            against,
            stratum,
        )


def _suppressions(
    populations: Mapping[Key, Population],
    slices: Mapping[Key, Mapping[str, Slice]],
    crossings: set[str],
    mask_below: int,
) -> dict[Key, Suppression]:
    """Models that were tried on the same people share one, since their labels are the same."""
    judged = judged_model(populations)
    keys = sorted((k for k in populations if k.model != JOINT), key=lambda k: k.model != judged)
    found: dict[Key, Suppression] = {}
    for alike in grouped(keys, lambda key: (key.period, populations[key].size)).values():
        attributes = list(populations[alike[0]].attributes)
        for name in sorted(crossings - {attribute.name for attribute in attributes}):
            attributes.append(Attribute(name, tuple(name.split(INTERSECTION_JOINER)), ""))
        censuses = [
            Census(populations[k], attributes, slices.get(k, {}), mask_below) for k in alike
        ]
        found |= dict.fromkeys(alike, Suppression(censuses, attributes))
    return found


def _crossings(tables: Tables) -> set[str]:
    """The intersections that a table is about, though the audit may not test them."""
    about = (table["attribute"] for table in tables.values() if "attribute" in table and len(table))
    return {name for name in (names.iloc[0] for names in about) if INTERSECTION_JOINER in str(name)}


def _claims(table: pd.DataFrame, schema: Schema, by_key: Mapping[Key, Suppression]) -> list[_Claim]:
    present = [name for name in _SUBJECT if name in table]
    columns = (table[name].to_numpy(dtype=object, na_value=None).tolist() for name in present)
    judged = judged_model(by_key)

    @cache
    def claim(*values: Any) -> _Claim:
        row = SimpleNamespace(**dict.fromkeys(_SUBJECT) | dict(zip(present, values, strict=True)))
        period = row.period or OWN
        key = Key(row.model, period) if Key(row.model, period) in by_key else Key(judged, period)
        return _Claim(row, schema, by_key[key])

    return list(map(claim, *columns)) if present else [claim()] * len(table)


def _split(
    table: pd.DataFrame, claims: Sequence[_Claim], schema: Schema, mask_below: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    answers = np.array(list(map(cache(_Claim.answers), claims)))
    if answers.all():
        return table, table[:0]
    is_shown, is_compared, *are_named = answers.T
    why = f"Withheld, since it could give away what happened to under {mask_below:,} people."
    shown = table[is_shown]
    if schema.partly and (is_apart := ~is_compared[is_shown]).any():
        blank = {name: shown[name].mask(is_apart) for name in schema.partly[0]}
        shown = shown.assign(**blank, reason=np.where(is_apart, why, shown.get("reason")))
    hidden = table.filter([*_SUBJECT, *schema.stated])
    names = dict(zip(("group", "against", "stratum"), are_named, strict=True))
    blank = {
        name: hidden[name].where(is_named) for name, is_named in names.items() if name in table
    }
    hidden = hidden.assign(
        **blank, is_named=names["group"] & names["stratum"], reason=hidden.get("statement", why)
    )
    return shown, hidden[~is_shown]
