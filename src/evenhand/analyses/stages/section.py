"""The funnel in a report: where each group is lost."""

import math
from collections.abc import Iterator, Sequence
from heapq import nlargest

from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.axis import SHARES
from evenhand.report.blocks import (
    Block,
    Entry,
    Figure,
    Item,
    Lead,
    Panel,
    Point,
    Table,
    folded_if_long,
)
from evenhand.report.view import Row, View

WHOLE_WAY = "(all)"
_MOST_DRAWN, _MOST_LISTED = 8, 50

Way = dict[str, Row]
"""One group's rows, by stage."""


def funnel(view: View, names: Sequence[str]) -> Iterator[Block]:
    yield (
        "Each stage is tested among those who reached it. A failure at any stage fails the run, "
        "even if a later one makes up for it, and an undecided stage holds up no pass. Those who "
        "left with no decision count in the stages that they passed, and not in the whole way."
    )
    rates = (row for row in view.rows("stages") if row.metric == "pp" and row.denominator)
    for attribute, rows in grouped(rates, lambda row: row.attribute).items():
        by_group = nlargest(_MOST_LISTED, grouped(rows, lambda r: r.group).values(), key=_size)
        ways = [{row.stage: row for row in own} for own in by_group]
        yield from (lead for way in ways for lead in _widest(view, way, names))
        title = f"The share that is still in, by {attribute}: the product of its rates so far"
        yield Figure("parts", [Panel(title, SHARES, list(_bars(ways[:_MOST_DRAWN], names)))], "")
        body: list[list[Entry]] = []
        for name in [*names, WHOLE_WAY]:
            body.append(["From first to last" if name == WHOLE_WAY else f"At “{name}”"])
            body += [_row(way[name]) for way in ways if name in way]
        header = ["Group", "Decided", "Went on", "Rate", "Parity", "Log parity"]
        notes = [
            "Unless people leave with no decision, the stages' logarithms add up to the whole."
        ]
        notes += view.withheld_note("stages", attribute=attribute)
        title = f"Stages by {attribute}, against {rows[0].privileged}"
        yield folded_if_long(Table(title, header, body, notes))


def _size(rows: Sequence[Row]) -> int:
    return max(int(row.group_size) for row in rows)


def _bars(ways: Sequence[Way], names: Sequence[str]) -> Iterator[Point | str]:
    for reached, name in enumerate(names, start=1):
        yield f"After “{name}”"
        for way in (way for way in ways if way.keys() >= set(names[:reached])):
            share, row = math.prod(way[each].rate for each in names[:reached]), way[name]
            label, mark = (
                (f"{row.group} (fails)", "fail") if row.verdict == "fail" else (row.group, "")
            )
            yield Point(label, wording.percent(share), mark, share)


def _log(row: Row | None) -> float:
    return math.log(row.parity) if row and row.parity and row.parity < math.inf else math.nan


def _row(row: Row) -> list[Entry]:
    figures = [row.group, f"{row.denominator:,}", f"{row.numerator:,}", wording.percent(row.rate)]
    if row.group == row.privileged:
        return [*figures, "", ""]
    bounds = wording.interval(row.parity_lb, row.parity_ub)
    log = "" if math.isnan(_log(row)) else wording.decimal(_log(row), 3)
    return [*figures, Item(wording.ratio(row.parity), bounds, row.verdict or ""), log]


def _widest(view: View, way: Way, names: Sequence[str]) -> Iterator[Lead]:
    logs, whole = [_log(way.get(name)) for name in names], way.get(WHOLE_WAY)
    if whole and whole.verdict == "fail" and abs(total := sum(logs)) > 0:
        shares = {name: log / total for name, log in zip(names, logs, strict=True)}
        parts = [f"{share:.0%} at “{name}”" for name, share in shares.items() if share > 0]
        narrowing = [f"“{name}”" for name, share in shares.items() if share < 0]
        less = f", and narrows at {wording.series(narrowing)}" if narrowing else ""
        who = view.phrases.members(whole.attribute, whole.group)
        text = f"The gap for {who} arises {wording.series(parts)}{less}."
        yield Lead("cause", Item(text, "The parts are of the logarithm of parity."))
