"""Hiding the outcomes of small groups. Every table passes through here before anyone words it."""

from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias

import pandas as pd

Row: TypeAlias = Any
"""A table's row, with a field for each column, None for a missing value, and `hidden`."""

# A hidden row keeps these alone, so a column added later is hidden too. A denominator is an
# outcome: it may be the number of people who reoffended.
_NO_OUTCOME = frozenset(
    {"model", "attribute", "group", "privileged", "metric", "group_size", "n", "run_id"}
    | {"protocol", "method", "measure", "kind", "drifted", "node", "parent", "side", "question"}
)
_IMPACT_RATIO = ("impact_ratio", "below_four_fifths", "z", "shortfall")


def rows_of(table: pd.DataFrame) -> list[Row]:
    columns = [table[name].to_numpy(dtype=object, na_value=None).tolist() for name in table]
    names = list(table.columns)
    return [
        SimpleNamespace(**dict(zip(names, values, strict=True)), hidden=False)
        for values in zip(*columns, strict=True)
    ]


def masked(tables: Mapping[str, pd.DataFrame], below: int) -> dict[str, list[Row]]:
    """Each table's rows, without the outcomes of groups of under `below` people."""
    rows = {name: rows_of(table) for name, table in tables.items()}
    mask = _Mask(below)
    small = mask.parity(rows.get("parity", []))
    mask.overall(rows.get("overall", []), rows.get("parity", []))
    mask.impact(rows.get("impact", []))
    mask.strata(rows.get("strata", []), small)
    mask.drift(rows.get("drift", []), small)
    mask.study(rows.get("improvement", []), rows.get("changes", []))
    mask.by_size(rows.get("changes", []), "n")
    mask.tree(rows.get("tree", []))
    mask.trend(rows.get("trend", []))
    return rows


class _Mask:
    def __init__(self, below: int) -> None:
        self.below = below
        self.own = f"Hidden: under {below:,} people."
        self.other = f"Hidden: it would give away a group of under {below:,} people."

    def is_small(self, people: int) -> bool:
        return 0 < people < self.below

    def by_size(self, rows: Iterable[Row], size: str) -> None:
        _hide((row for row in rows if self.is_small(getattr(row, size))), self.own)

    def parity(self, rows: list[Row]) -> set[tuple[str, str]]:
        """Returns the attribute and name of each hidden group."""
        small = {(row.attribute, row.group) for row in rows if self.is_small(row.group_size)}
        _hide((row for row in rows if (row.attribute, row.privileged) in small), self.other)
        self.by_size(rows, "group_size")
        return {(row.attribute, row.group) for row in rows if row.hidden}

    def overall(self, rows: list[Row], parity: list[Row]) -> None:
        """With one group in view, the overall test is a test of the hidden ones."""
        shown: dict[str, set[str]] = {row.attribute: set() for row in parity if row.hidden}
        for row in parity:
            if row.attribute in shown and row.group_size and not row.hidden:
                shown[row.attribute].add(row.group)
        alone = {attribute for attribute, groups in shown.items() if len(groups) < 2}
        _hide((row for row in rows if row.attribute in alone), self.other)

    def impact(self, rows: list[Row]) -> None:
        """A rate over its ratio is the highest rate, which may be a hidden one."""
        self.by_size(rows, "n")
        top_in_view = {row.attribute for row in rows if row.impact_ratio == 1}
        for row in rows:
            if row.impact_ratio is not None and row.attribute not in top_in_view:
                row.__dict__.update(dict.fromkeys(_IMPACT_RATIO), reason=self.other)

    def strata(self, rows: list[Row], hidden: set[tuple[str, str]]) -> None:
        _hide((row for row in rows if (row.attribute, row.group) in hidden), self.other)
        self.by_size(rows, "group_size")

    def drift(self, rows: list[Row], hidden: set[tuple[str, str]]) -> None:
        for row in rows:
            if row.kind == "parity" and (row.attribute, row.group) in hidden:
                found = "has shifted" if row.drifted else "shows no shift"
                found = "was not checked" if row.p_value is None else found
                _hide([row], f"The parity of {row.group} ({row.attribute}) {found}. {self.own}")

    def study(self, rows: list[Row], changes: list[Row]) -> None:
        """With one group in view, its rate and the gap would give the other's."""
        shown = {row.group for row in changes if row.n >= self.below} - {None}
        by_group = [row for row in rows if row.group is not None] if self.below > 1 else []
        if len(shown) < 2:
            _hide(by_group, self.other)
        # Over the repeats, the gaps take in a group's every member.
        large = {row.group for row in changes if row.group_size >= self.below} - {None}
        if len(large) < 2 and self.below > 1:
            _hide((row for row in rows if "accuracy" not in row.measure), self.other)
        _hide((row for row in by_group if row.group not in shown), self.own)

    def trend(self, rows: list[Row]) -> None:
        _hide([row for row in rows if self.is_small(row.privileged_size)], self.other)
        self.by_size([row for row in rows if not row.hidden], "group_size")

    def tree(self, rows: list[Row]) -> None:
        """Only leaves keep their outcomes: a node less one child would give the other."""
        _hide((row for row in rows if row.question is not None), self.other)
        self.by_size(rows, "n")


def _hide(rows: Iterable[Row], reason: str) -> None:
    """A failure stays, since the run's verdict rests on it."""
    for row in rows:
        fields = row.__dict__
        verdict = fields.get("verdict")
        fields.update(dict.fromkeys(fields.keys() - _NO_OUTCOME), hidden=True, reason=reason)
        fields["verdict"] = verdict and ("fail" if verdict == "fail" else "hidden")
