"""The drift checks in a report."""

from collections.abc import Iterator

from evenhand.report import wording
from evenhand.report.blocks import (
    Block,
    Folded,
    Item,
    Items,
    Lead,
    listed,
)
from evenhand.report.view import View

_MOST_SHIFTS = 12
_MOST_CHECKS = 200


def drift(view: View) -> Iterator[Block]:
    if not (checks := [row for row in view.all_rows("drift") if row.is_named or row.drifted]):
        return
    shifts = [
        Item(row.reason, mark="drift" if row.kind == "parity" else "change")
        for row in checks
        if row.drifted
    ]
    yield from (Lead("warning", shift) for shift in shifts[:_MOST_SHIFTS])
    steady = [row for row in checks if not row.drifted]
    parities = [row for row in checks if row.kind == "parity"]
    made = sum(row.p_value is not None for row in parities)
    yield (
        "The latest days are compared with the days before, for shifts in parity and in the data. "
        f"The history was enough to check {made:,} of "
        f"{wording.counted(len(parities), 'parity', 'parities')}. "
        f"Shifts found: {len(shifts) or 'none'}."
    )
    yield from listed(shifts, _MOST_SHIFTS, "shifts")
    if steady:
        items = [Item(row.reason) for row in steady[:_MOST_CHECKS]]
        if len(steady) > len(items):
            items.append(Item("The rest are in drift.parquet."))
        yield Folded(
            f"Checks that found nothing or could not be made ({len(steady):,})", [Items(items)]
        )
