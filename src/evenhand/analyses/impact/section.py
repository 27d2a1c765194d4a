"""The impact ratios in a report."""

from collections.abc import Iterator

from evenhand.document import summary, wording
from evenhand.document.blocks import (
    Block,
    Cell,
    Item,
    Table,
    folded_if_long,
)
from evenhand.document.masking import Row
from evenhand.document.view import View, grouped


def impact(view: View) -> Iterator[Block]:
    if not (groups := view.rows("impact")):
        return
    yield (
        "An impact ratio is a group's selection rate divided by the highest one, as New York "
        "City's Local Law 144 defines it. The shortfall is how many more of the group would have "
        "to be selected to reach that rate. The four-fifths rule takes no account of chance; a z "
        "below -2 is rarely chance alone."
    )
    if view.manifest.parameters is not None:
        yield "The model was trained in this run, so these tables count the held-out people alone."
    people = summary.people_tested(view.manifest)
    header = ["Group", "People", "Selected", "Rate", "Impact ratio"]
    header += ["Below four fifths", "z", "Shortfall"]
    for attribute, own in grouped(groups, lambda row: row.attribute).items():
        unknown = people - sum(row.n for row in own)
        notes = [f"People whose {attribute} is unknown, who are not in this table: {unknown:,}."]
        rows = [[row.group, f"{row.n:,}", *_impact(row)] for row in own]
        yield folded_if_long(Table(f"Impact ratios by {attribute}", header, rows, notes))


def _impact(row: Row) -> list[Cell]:
    if row.hidden:
        return [row.reason]
    selected: list[Cell] = [f"{row.selected:,}", wording.percent(row.rate)]
    if row.impact_ratio is None:
        return [*selected, row.reason]
    judged: list[Cell] = [wording.decimal(row.impact_ratio, 3), "no"]
    if row.below_four_fifths:
        judged = [wording.outside(row.impact_ratio, (0.8, 1), places=3), Item(mark="below")]
    return [
        *selected,
        *judged,
        wording.decimal(row.z),
        f"{row.shortfall:,}",
    ]
