"""Tonight's drift checks: of parity, the selection rate, the rows, the groups and the joins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.analyses.drift.by_day import confusion_by_day
from evenhand.analyses.drift.sentences import Check, new_groups_sentence, sentence
from evenhand.monitoring.history import History
from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import ConfusionByGroup, confusion_by_group
from evenhand.policy.moments import EVERYONE
from evenhand.policy.settings import Policy
from evenhand.statistics.contrasts import (
    parity_contrast,
    rate_contrast,
    share_contrast,
    shares,
    volume_contrast,
)
from evenhand.statistics.intervals import parity_interval
from evenhand.statistics.metrics import METRICS, Metric
from evenhand.statistics.pairs import Floats, Pairs, divide
from evenhand.statistics.shifts import LEAST_DAYS, Ages, Shifts, find_shifts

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

Row = dict[str, Any]


def detect_drift(
    history: History | pd.DataFrame,
    attributes: Sequence[Attribute],
    policy: Policy,
    mask_below: int = 0,
    match_rates: Mapping[str, pd.DataFrame] | None = None,
) -> pd.DataFrame:
    """One row for each check of one model's counts by day. The last day is tonight.

    A row shows its check's most telling window. A check that cannot be made has no `p_value`, and
    its `reason` says what it needs. Alarms count everyone. Reasons go into alerts, so their figures
    come from the shown counts, and they name no label that a reader has not seen.

    `match_rates` has `day`, `matched` and `rows` for each join.
    """
    if isinstance(history, pd.DataFrame):
        history = History(*[history.dropna(subset="day")] * 2)
    checks = _Checks(history, attributes, policy, mask_below, match_rates or {})
    rows = [] if history.counts.empty else list(checks)
    return pd.DataFrame(rows, columns=list(DRIFT_COLUMNS)).astype(DRIFT_COLUMNS)


def shown_drift(
    drift: pd.DataFrame, history: History, attributes: Sequence[Attribute]
) -> pd.DataFrame:
    """The checks without everyone's figures, and without the steady ones of rare labels."""
    named = {
        (attribute.name, group)
        for attribute in attributes
        for group in confusion_by_group(history.shown, attribute).groups
    }
    is_rare = drift["group"].notna() & np.array(
        [key not in named for key in zip(drift["attribute"], drift["group"], strict=True)], bool
    )
    blank = {"group": drift["group"].mask(is_rare), "before": np.nan, "after": np.nan}
    return drift.assign(**blank)[drift["drifted"] | ~is_rare].reset_index(drop=True)


@dataclass(frozen=True)
class _Checks:
    history: History
    attributes: Sequence[Attribute]
    policy: Policy
    mask_below: int
    match_rates: Mapping[str, pd.DataFrame]

    def __iter__(self) -> Iterator[Row]:
        yield from (parities := list(self._parities()))
        yield self._selection_rate([row for row in parities if row["drifted"]])
        yield self._volume()
        # An intersection would only repeat what its parts say.
        columns = [attribute.name for attribute in self.attributes if len(attribute.columns) == 1]
        tests = sum(len(self._everyone[name].groups) + 1 for name in columns)
        alpha = SHARES_ALPHA / max(tests + len(self.match_rates), 1)
        for name in columns:
            yield from self._shares(name, alpha)
        for name in columns:
            yield from self._new_groups(name)
        for join, rates in self.match_rates.items():
            yield _match_rate(join, rates, alpha)

    @cached_property
    def _days(self) -> list[date]:
        return sorted(self.history.counts["day"].unique())

    @cached_property
    def _ages(self) -> Ages:
        return _ages_of(self._days)

    @cached_property
    def _everyone(self) -> dict[str, ConfusionByGroup]:
        return self._by_day(self.history.counts, is_shown=False)

    @cached_property
    def _shown(self) -> dict[str, ConfusionByGroup]:
        counts, shown = self.history.counts, self.history.shown
        if shown is counts:
            return self._everyone
        # A row of nobody keeps the last day, should all of its people be hidden.
        tonight = counts[counts["day"] == self._days[-1]][:1]
        nobody = tonight.assign(n=0, **dict.fromkeys(map(str, self._columns)))
        return self._by_day(
            pd.concat([shown, nobody.astype(tonight.dtypes)], ignore_index=True), is_shown=True
        )

    @property
    def _columns(self) -> set[str]:
        return {column for attribute in self.attributes for column in attribute.columns}

    def _by_day(self, counts: pd.DataFrame, *, is_shown: bool) -> dict[str, ConfusionByGroup]:
        if (moments := self.history.moments) is not None:
            moments = moments[moments["is_shown"] == is_shown]
        attributes = [*self.attributes, EVERYONE]
        return {a.name: confusion_by_day(counts, a, self._days, moments) for a in attributes}

    def _name(self, attribute: str, group: str) -> str:
        if group in self._shown[attribute].groups:
            return f"{group} ({attribute})"
        return f"a rare value of {attribute}"

    def _parities(self) -> Iterator[Row]:
        metrics = [METRICS[code] for code in self.policy.tested_metrics]
        tests = len(metrics) * sum(len(groups.groups) - 1 for groups in self._everyone.values())
        for name, groups in self._everyone.items():
            for metric in metrics:
                pairs = groups.pairs(metric)[1:]
                # Labels come late, so a metric that needs them ends on the last day that has any.
                end = 1 + np.flatnonzero(groups.fraction(metric)[1].sum(axis=0)).max(initial=0)
                ages = self._ages[:end] - self._ages[end - 1]
                shifts = find_shifts(
                    pairs[:, :end], parity_contrast, ages, PARITY_ALPHA / max(tests, 1)
                )
                for index, group in enumerate(groups.groups[1:]):
                    subject = f"The parity in {metric.rate_name} of {self._name(name, group)}"
                    found = _check("parity", subject, shifts, index, self._days)
                    if found.began:
                        found = self._with_shown_parity(found, name, group, metric)
                    yield self._row(
                        found, shifts, index, attribute=name, group=group, metric=metric.code
                    )

    def _with_shown_parity(self, found: Check, name: str, group: str, metric: Metric) -> Check:
        groups = self._shown[name]
        if group not in groups.groups:
            return found.without_figures()
        both = [0, groups.groups.index(group)]
        sides = self._sides(found)
        # Where people repeat, those of one day may be those of the next.
        at_least = np.sum if groups.persons is None else partial(np.max, initial=0)
        if min(at_least(groups.people[both][:, s], 1).min() for s in sides) < self.mask_below:
            return found.without_figures()
        before, after = (groups.pairs(metric)[both[1:]][:, side].total() for side in sides)
        lb, ub = parity_interval(after, self.policy.conf_level)
        return found.with_levels(before.parity[0], after.parity[0], (lb[0], ub[0]))

    def _sides(self, found: Check) -> list[NDArray[np.bool_]]:
        days = np.array(self._days)
        return [days < found.began, (days >= found.began) & (days < (found.ended or date.max))]

    def _selection_rate(self, drifted_parities: Sequence[Row]) -> Row:
        shifts = find_shifts(_selected(self._everyone), rate_contrast, self._ages, RATE_ALPHA)
        found = _check("selection_rate", "Everyone's selection rate", shifts, 0, self._days)
        if found.began:
            before, after = (_selected(self._shown)[:, side].total() for side in self._sides(found))
            found = found.with_levels(before.parity[0], after.parity[0])
            if min(before.n[0], after.n[0]) < self.mask_below:
                found = found.without_figures()
        row = self._row(found, shifts, 0)
        change = abs(row["after"] - row["before"]) if 0 < row["after"] < 1 else 0
        if row["drifted"] and any(
            self._moves(p, found).min() < change / 2 for p in drifted_parities
        ):
            reason = f"{row['reason']} It follows from a shift in parity."
            return row | {"drifted": False, "began": None, "reason": reason}
        return row

    def _moves(self, parity: Row, found: Check) -> Floats:
        """How far the selection rates of a parity's two groups moved when everyone's did."""
        groups = self._everyone[parity["attribute"]]
        both = shares(*groups.fraction(METRICS["pp"]))[[0, groups.groups.index(parity["group"])]]
        before, after = (both[:, side].total().parity for side in self._sides(found))
        return np.abs(after - before) if parity["metric"] == "pp" else np.ones(1)

    def _volume(self) -> Row:
        rows = self.history.counts.groupby("day")["n"].sum()
        rows = rows.drop(self.history.sampled_days & {*self._days[:-1]})
        days = list(rows.index)
        shifts = find_shifts(
            rows.to_numpy(float)[None], volume_contrast, _ages_of(days), VOLUME_ALPHA
        )
        return self._row(_check("volume", "The number of rows a day", shifts, 0, days), shifts, 0)

    def _shares(self, name: str, alpha: float) -> Iterator[Row]:
        groups = self._everyone[name]
        known, rows = groups.people.sum(axis=0), groups.sizes.sum(axis=0)
        unknown = groups.unknown.sum(axis=-1) * np.fmin(divide(known, rows), 1)
        mix = find_shifts(shares(groups.people, known), share_contrast, self._ages, alpha)
        for index, group in enumerate(groups.groups):
            found = _check(
                "group_mix", f"The share of {self._name(name, group)}", mix, index, self._days
            )
            yield self._row(found, mix, index, attribute=name, group=group)
        missing = find_shifts(
            shares(unknown[None], known + unknown), share_contrast, self._ages, alpha
        )
        found = _check(
            "missing", f"The share of people whose {name} is unknown", missing, 0, self._days
        )
        yield self._row(found, missing, 0, attribute=name)

    def _new_groups(self, name: str) -> Iterator[Row]:
        key, groups = {"kind": "new_group", "attribute": name}, self._everyone[name]
        firsts = (groups.sizes > 0).argmax(axis=1)
        new = np.flatnonzero((firsts >= LEAST_DAYS) & (self._ages[firsts] < _NEW_FOR_DAYS))
        named = {groups.groups[index]: firsts[index] for index in new}
        rare = [named.pop(group) for group in list(named) if group not in self._shown[name].groups]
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

    def _row(self, found: Check, shifts: Shifts, index: int, **key: str) -> Row:
        follows_decisions = found.kind in ("parity", "selection_rate")
        return _row(found, shifts, index, self.history.threshold_edit * follows_decisions) | key


def _selected(by_attribute: Mapping[str, ConfusionByGroup]) -> Pairs:
    return shares(*by_attribute[EVERYONE.name].fraction(METRICS["pp"]))


def _match_rate(join: str, rates: pd.DataFrame, alpha: float) -> Row:
    days, (matched, rows) = list(rates["day"]), rates[["matched", "rows"]].to_numpy(float).T
    shifts = find_shifts(shares(matched[None], rows), share_contrast, _ages_of(days), alpha)
    found = _check("match_rate", f"The share of rows that find a match in {join}", shifts, 0, days)
    return _row(found, shifts, 0) | {"attribute": join}


def _ages_of(days: Sequence[date]) -> Ages:
    return np.array([(days[-1] - day).days for day in days])


def _check(kind: str, subject: str, shifts: Shifts, index: int, days: Sequence[date]) -> Check:
    ended = shifts.ended[index]
    return Check(
        kind,
        subject,
        was_checked=not np.isnan(shifts.p_value[index]),
        began=days[shifts.began[index]] if shifts.drifted[index] or ended else None,
        ended=days[ended] if ended else None,
        levels=(shifts.before[index], shifts.after[index]),
    )


def _row(found: Check, shifts: Shifts, index: int, note: str = "") -> Row:
    row = {name: values[index] for name, values in shifts._asdict().items()}
    reason = f"{sentence(found)} {note * bool(found.began)}".rstrip()
    began = found.began if row["drifted"] else None
    return row | {"kind": found.kind, "began": began, "reason": reason}
