"""The same decisions seen three other ways: by impact ratio, within strata, and over time."""

from collections.abc import Iterator

from evenhand.document import summary, wording
from evenhand.document.blocks import (
    Block,
    Cell,
    Folded,
    Item,
    Items,
    Table,
    folded_if_long,
    listed,
)
from evenhand.document.masking import Row
from evenhand.document.view import Run, grouped
from evenhand.statistics.metrics import METRICS

_MOST_SHIFTS = 12
_MOST_CHECKS = 200


def impact(run: Run) -> Iterator[Block]:
    if not (groups := run.rows("impact")):
        return
    yield (
        "An impact ratio is a group's selection rate divided by the highest one, as New York "
        "City's Local Law 144 defines it. The shortfall is how many more of the group would have "
        "to be selected to reach that rate. The four-fifths rule takes no account of chance; a z "
        "below -2 is rarely chance alone."
    )
    if is_held_out := run.manifest.parameters is not None:
        yield "The model was trained in this run, so these tables count the held-out people alone."
    people = (
        summary.people_tested(run.manifest) if is_held_out else summary.people_decided(run.manifest)
    )
    header = ["Group", "People", "Selected", "Rate", "Impact ratio"]
    header += ["Below four fifths", "z", "Shortfall"]
    for attribute, own in grouped(groups, lambda row: row.attribute).items():
        unknown = people - sum(row.n for row in own)
        notes = [f"People whose {attribute} is unknown, who are not in this table: {unknown:,}."]
        rows = [[row.group, f"{row.n:,}", *_impact(row)] for row in own]
        yield folded_if_long(Table(f"Impact ratios by {attribute}", header, rows, notes))


def strata(run: Run) -> Iterator[Block]:
    if not (tests := run.rows("strata")):
        return
    yield (
        f"These tests compare people only with others of the same {run.manifest.audit['strata']}. "
        "A pooled gap can shrink or turn around when the groups are spread unevenly over strata. "
        "An odds ratio above 1 means a higher rate than the privileged group's. The verdict rests "
        "on the pooled figures."
    )
    rows: list[list[Cell]] = []
    for (attribute, code), own in grouped(tests, lambda t: (t.attribute, t.metric)).items():
        rate = METRICS[code].rate_name.capitalize()
        rows.append([f"{rate} by {attribute}, against {own[0].privileged}"])
        rows += [[test.group, f"{test.group_size:,}", *_stratified(test)] for test in own]
    header = ["Group", "People", "Pooled odds ratio", "Within strata", "χ²", "p"]
    readings = grouped((t for t in tests if t.p_value is not None), lambda test: test.reason)
    notes = [
        f"{wording.series([f'{t.group} ({METRICS[t.metric].rate_name})' for t in own])}: {why}"
        for why, own in readings.items()
    ]
    yield folded_if_long(Table("Mantel-Haenszel tests", header, rows, notes))


def drift(run: Run) -> Iterator[Block]:
    if not (checks := run.rows("drift")):
        return
    shifts, steady = summary.shifts(run), [row for row in checks if not row.drifted]
    parities = [row for row in checks if row.kind == "parity" and not row.hidden]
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


def _stratified(test: Row) -> list[Cell]:
    if test.p_value is None:
        return [test.reason]
    return [
        wording.ratio(test.pooled_odds_ratio),
        wording.estimate(test.odds_ratio, test.odds_ratio_lb, test.odds_ratio_ub),
        wording.decimal(test.statistic, 4),
        wording.p_value(test.p_value),
    ]
