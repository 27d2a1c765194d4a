"""Tonight's drift checks: parity, row volume, group mix, unknown groups and new groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import ConfusionByGroup, confusion_by_group
from evenhand.policy.settings import Policy
from evenhand.statistics.contrasts import (
    LEAST_PEOPLE,
    parity_contrast,
    share_contrast,
    shares,
    volume_contrast,
)
from evenhand.statistics.metrics import METRICS
from evenhand.statistics.pairs import Floats
from evenhand.statistics.shifts import LEAST_DAYS, Shifts, find_shifts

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
VOLUME_ALPHA = SHARES_ALPHA = 0.0025

_NEW_FOR_DAYS = 7
_TOO_SHORT = f"it needs {LEAST_DAYS} earlier days"
_FORMATS = {"parity": ".2f", "volume": ",.0f", "group_mix": ".1%", "missing": ".1%"}
_NEEDS = {
    "parity": f"{_TOO_SHORT} with a parity, and {LEAST_PEOPLE} people in each group since",
    "volume": "it needs about two weeks of earlier days",
    "group_mix": f"{_TOO_SHORT}, and {LEAST_PEOPLE} people since",
    "missing": f"{_TOO_SHORT}, and {LEAST_PEOPLE} people since",
}

Row = dict[str, Any]


@dataclass(frozen=True)
class _Calendar:
    days: list[date]
    ages: NDArray[np.intp]


def detect_drift(
    history: pd.DataFrame, attributes: Sequence[Attribute], policy: Policy, mask_below: int = 0
) -> pd.DataFrame:
    """One row for each check of one model's counts by day. The last day is tonight.

    A row shows its check's most telling window. A check that cannot be made has no `p_value`, and
    its `reason` says what it needs. Reasons go into alerts, so they give no parity of a group of
    fewer than `mask_below` people.
    """
    history = history.dropna(subset="day")
    rows = [] if history.empty else list(_checks(history, attributes, policy, mask_below))
    return pd.DataFrame(rows, columns=list(DRIFT_COLUMNS)).astype(DRIFT_COLUMNS)


def _checks(
    history: pd.DataFrame, attributes: Sequence[Attribute], policy: Policy, mask_below: int
) -> Iterator[Row]:
    places, days = pd.factorize(history["day"], sort=True)
    calendar = _Calendar(list(days), np.array([(days[-1] - day).days for day in days]))
    tallies = {
        attribute.name: confusion_by_group(history, attribute, places) for attribute in attributes
    }
    yield from _parity_checks(tallies, calendar, policy, mask_below)
    yield from _volume_check(history["n"].groupby(places).sum().to_numpy(dtype=float), calendar)
    # An intersection would only repeat what its parts say.
    columns = {a.name: tallies[a.name] for a in attributes if len(a.columns) == 1}
    yield from _share_checks(columns, calendar)
    for name, groups in columns.items():
        yield from _new_groups(name, groups, calendar)


def _parity_checks(
    tallies: dict[str, ConfusionByGroup], calendar: _Calendar, policy: Policy, mask_below: int
) -> Iterator[Row]:
    tests = len(policy.tested_metrics) * sum(len(groups.groups) - 1 for groups in tallies.values())
    alpha = PARITY_ALPHA / max(tests, 1)
    for name, groups in tallies.items():
        for metric in (METRICS[code] for code in policy.tested_metrics):
            shifts = find_shifts(groups.pairs(metric)[1:], parity_contrast, calendar.ages, alpha)
            for index, group in enumerate(groups.groups[1:]):
                subject = f"The parity in {metric.rate_name} of {group} ({name})"
                key = {"attribute": name, "group": group, "metric": metric.code}
                row = key | _row("parity", subject, shifts, index, calendar)
                if row["drifted"]:
                    sides = np.split(groups.sizes[[0, index + 1]], [shifts.began[index]], axis=1)
                    if min(side.sum(axis=1).min() for side in sides) < mask_below:
                        row["reason"] = f"{subject} shifted, probably on {row['began']}."
                yield row


def _volume_check(rows: Floats, calendar: _Calendar) -> Iterator[Row]:
    shifts = find_shifts(rows[None], volume_contrast, calendar.ages, VOLUME_ALPHA)
    yield _row("volume", "The number of rows a day", shifts, 0, calendar)


def _share_checks(tallies: dict[str, ConfusionByGroup], calendar: _Calendar) -> Iterator[Row]:
    alpha = SHARES_ALPHA / max(sum(len(groups.groups) + 1 for groups in tallies.values()), 1)
    for name, groups in tallies.items():
        known, unknown = groups.sizes.sum(axis=0), groups.unknown.sum(axis=-1)
        mix = find_shifts(shares(groups.sizes, known), share_contrast, calendar.ages, alpha)
        for index, group in enumerate(groups.groups):
            row = _row("group_mix", f"The share of {group} ({name})", mix, index, calendar)
            yield {"attribute": name, "group": group} | row
        series = shares(unknown[None], known + unknown)
        missing = find_shifts(series, share_contrast, calendar.ages, alpha)
        subject = f"The share of people whose {name} is unknown"
        yield {"attribute": name} | _row("missing", subject, missing, 0, calendar)


def _new_groups(attribute: str, groups: ConfusionByGroup, calendar: _Calendar) -> Iterator[Row]:
    key = {"kind": "new_group", "attribute": attribute}
    firsts = (groups.sizes > 0).argmax(axis=1)
    new = np.flatnonzero((firsts >= LEAST_DAYS) & (calendar.ages[firsts] < _NEW_FOR_DAYS))
    for group, first in ((groups.groups[index], firsts[index]) for index in new):
        day = calendar.days[first]
        reason = f"{group} ({attribute}) appeared on {day}, after {first} days without it."
        yield key | {"group": group, "drifted": True, "began": day, "reason": reason}
    if not len(new):
        unchecked = f"{attribute} was not checked for new groups: {_TOO_SHORT}."
        reason = f"{attribute} has no new group." if len(calendar.days) > LEAST_DAYS else unchecked
        yield key | {"drifted": False, "began": None, "reason": reason}


def _row(kind: str, subject: str, shifts: Shifts, index: int, calendar: _Calendar) -> Row:
    row = {"kind": kind, **{name: values[index] for name, values in shifts._asdict().items()}}
    began, ended = calendar.days[row["began"]], row.pop("ended")
    row["began"] = began if row["drifted"] else None
    if np.isnan(row["p_value"]):
        return row | {"reason": f"{subject} was not checked: {_NEEDS[kind]}."}
    if not (row["drifted"] or ended):
        return row | {"reason": f"{subject} shows no clear shift."}
    verb = "rose" if row["after"] > row["before"] else "fell"
    before, after = (format(row[when], _FORMATS[kind]) for when in ("before", "after"))
    reason = f"{subject} {verb} from {before} to {after}, probably on {began}"
    back = f", and has been back at its old level since {calendar.days[ended]}" if ended else ""
    return row | {"reason": f"{reason}{back}."}
