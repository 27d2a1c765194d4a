"""Tonight's drift checks: of parity, the selection rate, the rows, the groups and the joins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.analyses.drift.history import DAY_AMOUNTS, History
from evenhand.analyses.drift.sentences import DriftCheck, new_groups_sentence, sentence
from evenhand.disclosure.schema import Cell, groups
from evenhand.policy.attributes import EVERYONE, Attribute
from evenhand.policy.settings import Policy
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.intervals import parity_interval
from evenhand.statistics.metrics import ALL_METRICS, METRICS, Metric
from evenhand.statistics.pairs import Flags, Floats, divide
from evenhand.statistics.shifts import LEAST_DAYS, Ages, Shifts, find_shifts
from evenhand.statistics.splits import (
    parity_split,
    rate_split,
    share_split,
    shares,
    volume_split,
)

DRIFT_COLUMNS = {
    **dict.fromkeys(["kind", "attribute", "group", "metric"], "str"),
    "window_days": "Int64",
    **dict.fromkeys(["before", "after", "p_value"], "float64"),
    "drifted": "bool",
    "began": "object",
    "reason": "str",
}

# The share of years in which a steady audit may raise a false alarm: 5% in all.
PARITY_ALPHA = 0.045
RATE_ALPHA = SHARES_ALPHA = 0.002
VOLUME_ALPHA = 0.001

_NEW_FOR_DAYS = 7

_Row = dict[str, Any]


def detect_drift(
    history: History | pd.DataFrame,
    attributes: Sequence[Attribute],
    policy: Policy,
    mask_below: int = 0,
    match_rates: Mapping[str, pd.DataFrame] | None = None,
) -> pd.DataFrame:
    """One row for each check of one model's counts by day. The last day is tonight.

    A row shows its check's most telling window. A check that cannot be made has no `p_value`, and
    its `reason` says what it needs. Reasons go into alerts, so they give no figure of under
    `mask_below` people, and name no label that so few have. A `statement` has no figure at all.

    `match_rates` has `day`, `matched` and `rows` for each join.
    """
    if isinstance(history, pd.DataFrame):
        history = History(history.dropna(subset="day"))
    checks = _Checks(history, attributes, policy, mask_below, match_rates or {})
    rows = [] if history.counts.empty else list(checks)
    types = DRIFT_COLUMNS | {"statement": "str", "privileged": "str", "is_named": "bool"}
    table = pd.DataFrame(({"is_named": True} | row for row in rows), columns=list(types)).astype(
        types
    )
    return table.assign(is_finding=table["drifted"], is_private=~table["is_named"])


def cells_of_check(row: Any) -> list[Cell]:
    """The latest window may be tonight alone. The other checks count people, and no outcomes."""
    if row.kind == "parity":
        return list(groups("group", "privileged")(row))
    return [Cell()] if row.kind == "selection_rate" else []


@dataclass(frozen=True)
class _Checks:
    history: History
    attributes: Sequence[Attribute]
    policy: Policy
    mask_below: int
    match_rates: Mapping[str, pd.DataFrame]

    def __iter__(self) -> Iterator[_Row]:
        yield from (parities := list(self._parities()))
        if DAY_AMOUNTS not in self.history.moments:
            yield self._selection_rate([row for row in parities if row["drifted"]])
        yield self._volume()
        # An intersection would only repeat what its parts say.
        columns = [attribute.name for attribute in self.attributes if not attribute.is_intersection]
        tests = sum(len(self._everyone[name].groups) + 1 for name in columns)
        alpha = SHARES_ALPHA / max(tests + len(self.match_rates), 1)
        for name in columns:
            yield from self._shares(name, alpha)
            yield from self._left_out(name, alpha)
        for name in columns:
            yield from self._new_groups(name)
        for join, rates in self.match_rates.items():
            yield _match_rate(join, rates, alpha)

    @property
    def _days(self) -> list[date]:
        return self.history.days

    @cached_property
    def _ages(self) -> Ages:
        return _ages_of(self._days)

    @cached_property
    def _everyone(self) -> dict[str, GroupStats]:
        return {each.name: self.history.by_day(each) for each in [*self.attributes, EVERYONE]}

    def _are_enough(
        self, attribute: str, places: list[int], days: Flags | slice = slice(None)
    ) -> bool:
        """Where people repeat, those of one day may be those of the next."""
        stats = self._everyone[attribute]
        people = stats.people[places][:, days]
        at_least = people.sum(axis=1) if stats.persons is None else people.max(axis=1, initial=0)
        return bool(at_least.min() >= self.mask_below)

    def _about(self, attribute: str, place: int) -> tuple[str, _Row]:
        """A group in words, and the columns that say which it is."""
        group, privileged = (self._everyone[attribute].groups[at] for at in (place, 0))
        is_named = self._are_enough(attribute, [place])
        key = {
            "attribute": attribute,
            "group": group,
            "privileged": privileged,
            "is_named": is_named,
        }
        return f"{group} ({attribute})" if is_named else f"a rare value of {attribute}", key

    def _parities(self) -> Iterator[_Row]:
        metrics = [ALL_METRICS[code] for code in self.policy.distinct_metrics]
        tests = len(metrics) * sum(len(stats.groups) - 1 for stats in self._everyone.values())
        for name, stats in self._everyone.items():
            for metric in metrics if name else ():
                pairs = stats.pairs(metric)[1:]
                # Labels come late, so a metric that needs them ends on the last day that has any.
                end = 1 + np.flatnonzero(stats.fraction(metric)[1].sum(axis=0)).max(initial=0)
                ages = self._ages[:end] - self._ages[end - 1]
                shifts = find_shifts(
                    pairs[:, :end], parity_split, ages, PARITY_ALPHA / max(tests, 1)
                )
                for index in range(len(pairs)):
                    who, key = self._about(name, index + 1)
                    subject = f"The parity in {metric.rate_name} of {who}"
                    found = _check("parity", subject, shifts, index, self._days)
                    if found.began:
                        found = self._with_interval(found, name, index + 1, metric)
                    yield self._row(found, shifts, index) | key | {"metric": metric.code}

    def _with_interval(
        self, found: DriftCheck, name: str, place: int, metric: Metric
    ) -> DriftCheck:
        stats, both, sides = self._everyone[name], [0, place], self._sides(found)
        counted = stats.counted(metric)[1][both]
        for side in sides:
            if (
                not self._are_enough(name, both, side)
                or counted[:, side].sum(axis=1).min() < self.mask_below
            ):
                return replace(found, levels=None)
        lb, ub = parity_interval(
            stats.pairs(metric)[[place]][:, sides[1]].total(), self.policy.conf_level
        )
        return replace(found, interval=(lb[0], ub[0]))

    def _sides(self, found: DriftCheck) -> list[NDArray[np.bool_]]:
        days = np.array(self._days)
        return [days < found.began, (days >= found.began) & (days < (found.ended or date.max))]

    def _selection_rate(self, drifted_parities: Sequence[_Row]) -> _Row:
        selected = shares(*self._everyone[EVERYONE.name].fraction(METRICS["pp"]))
        shifts = find_shifts(selected, rate_split, self._ages, RATE_ALPHA)
        found = _check("selection_rate", "Everyone's selection rate", shifts, 0, self._days)
        if found.began and not all(self._are_enough("", [0], days) for days in self._sides(found)):
            found = replace(found, levels=None)
        row = self._row(found, shifts, 0)
        change = abs(row["after"] - row["before"]) if 0 < row["after"] < 1 else 0
        if row["drifted"] and any(
            self._moves(p, found).min() < change / 2 for p in drifted_parities
        ):
            reason = f"{row['reason']} It follows from a shift in parity."
            return row | {"drifted": False, "began": None, "reason": reason}
        return row

    def _moves(self, parity: _Row, found: DriftCheck) -> Floats:
        """How far the selection rates of a parity's two groups moved when everyone's did."""
        stats = self._everyone[parity["attribute"]]
        both = shares(*stats.fraction(METRICS["pp"]))[[0, stats.groups.index(parity["group"])]]
        before, after = (both[:, side].total().parity for side in self._sides(found))
        return np.abs(after - before) if parity["metric"] == "pp" else np.ones(1)

    def _volume(self) -> _Row:
        rows = self.history.counts.groupby("day")["n"].sum()
        rows = rows.drop(self.history.sampled_days & {*self._days[:-1]})
        days = list(rows.index)
        shifts = find_shifts(rows.to_numpy(float)[None], volume_split, _ages_of(days), VOLUME_ALPHA)
        return self._row(_check("volume", "The number of rows a day", shifts, 0, days), shifts, 0)

    def _shares(self, name: str, alpha: float) -> Iterator[_Row]:
        stats = self._everyone[name]
        known, rows = stats.people.sum(axis=0), stats.sizes.sum(axis=0)
        unknown = stats.unknown.sum(axis=-1) * np.fmin(divide(known, rows), 1)
        mix = find_shifts(shares(stats.people, known), share_split, self._ages, alpha)
        for index in range(len(stats.groups)):
            who, key = self._about(name, index)
            found = _check("group_mix", f"The share of {who}", mix, index, self._days)
            yield self._row(found, mix, index) | key
        missing = find_shifts(
            shares(unknown[None], known + unknown), share_split, self._ages, alpha
        )
        found = _check(
            "missing", f"The share of people whose {name} is unknown", missing, 0, self._days
        )
        yield self._row(found, missing, 0) | {"attribute": name}

    def _left_out(self, name: str, alpha: float) -> Iterator[_Row]:
        stats = self._everyone[name]
        rows = self.history.left_out(name, stats)
        people = rows * np.fmin(divide(stats.people, stats.sizes), 1)
        days = shares(np.nan_to_num(people), np.nan_to_num(people + stats.people))
        if not len(places := np.flatnonzero((rows > 0).any(axis=1))):
            return
        shifts = find_shifts(days[places], share_split, self._ages, alpha)
        for index, place in enumerate(places.tolist()):
            who, key = self._about(name, place)
            subject = f"The share of {who} who are left out for missing data"
            found = _check("left_out", subject, shifts, index, self._days)
            yield self._row(found, shifts, index) | key

    def _new_groups(self, name: str) -> Iterator[_Row]:
        key, stats = {"kind": "new_group", "attribute": name}, self._everyone[name]
        firsts = (stats.sizes > 0).argmax(axis=1)
        new = np.flatnonzero((firsts >= LEAST_DAYS) & (self._ages[firsts] < _NEW_FOR_DAYS))
        named = {stats.groups[index]: firsts[index] for index in new}
        rare = [
            named.pop(stats.groups[at]) for at in new.tolist() if not self._are_enough(name, [at])
        ]
        found: dict[str | None, int] = dict(
            [*named.items(), *([(None, max(rare))] if rare else [])]
        )
        for group, first in found.items():
            reason = new_groups_sentence(name, group or len(rare), self._days[first], first)
            yield key | {
                "group": group,
                "drifted": True,
                "began": self._days[first],
                "reason": reason,
            }
        if not found:
            reason = new_groups_sentence(name, 0, self._days[-1], len(self._days) - 1)
            yield key | {"drifted": False, "began": None, "reason": reason}

    def _row(self, found: DriftCheck, shifts: Shifts, index: int) -> _Row:
        follows_decisions = found.kind in ("parity", "selection_rate")
        return _row(found, shifts, index, self.history.threshold_edit if follows_decisions else "")


def _match_rate(join: str, rates: pd.DataFrame, alpha: float) -> _Row:
    days, (matched, rows) = list(rates["day"]), rates[["matched", "rows"]].to_numpy(float).T
    shifts = find_shifts(shares(matched[None], rows), share_split, _ages_of(days), alpha)
    found = _check("match_rate", f"The share of rows that find a match in {join}", shifts, 0, days)
    return _row(found, shifts, 0) | {"attribute": join}


def _ages_of(days: Sequence[date]) -> Ages:
    return np.array([(days[-1] - day).days for day in days])


def _check(kind: str, subject: str, shifts: Shifts, index: int, days: Sequence[date]) -> DriftCheck:
    ended = shifts.ended[index]
    return DriftCheck(
        kind,
        subject,
        was_checked=not np.isnan(shifts.p_value[index]),
        began=days[shifts.began[index]] if shifts.drifted[index] or ended else None,
        ended=days[ended] if ended else None,
        levels=(shifts.before[index], shifts.after[index]),
    )


def _row(found: DriftCheck, shifts: Shifts, index: int, note: str = "") -> _Row:
    row = {name: values[index] for name, values in shifts._asdict().items()}
    reason, statement = (
        f"{sentence(each)} {note}".rstrip() if found.began else sentence(each)
        for each in (found, replace(found, levels=None))
    )
    began = found.began if row["drifted"] else None
    return row | {"kind": found.kind, "began": began, "reason": reason, "statement": statement}
