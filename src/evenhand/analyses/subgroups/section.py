"""The subgroups that stand out, in a report and in an alert."""

from collections.abc import Iterator, Sequence

from evenhand.document import wording
from evenhand.document.axis import parity_axis
from evenhand.document.blocks import (
    Block,
    Cell,
    Figure,
    Item,
    Items,
    Lead,
    Panel,
    Point,
    Table,
    intervals,
)
from evenhand.document.view import Row, View, grouped
from evenhand.policy.confusion import MATURED
from evenhand.statistics.metrics import METRICS

_TITLES = {"who": "Against everyone else", "where": "Against the privileged group, in the slice"}


def subgroups(view: View) -> Iterator[Block]:
    found = grouped(_findings(view), lambda row: row.kind)
    searched = view.rows("searches") + view.rows(f"{MATURED}searches")
    searches = grouped(searched, lambda row: row.kind)
    # With one attribute, who fares worst is what the parities have said already.
    if len({row.column for row in searches.get("who", ())}) == 1:
        del searches["who"]
    if not searches:
        return
    found = {kind: found[kind] for kind in searches if kind in found}
    yield Items(
        [
            _statement(view, found[kind][0]) if kind in found else _nothing(view, kind, own)
            for kind, own in searches.items()
        ]
    )
    for row in _leads(view)[:1] if view.judgement.verdict != "pass" else ():
        yield Lead("cause", _statement(view, row))
    if found:
        yield _figure(view, found)
        yield _table(found)


def top_finding(view: View, attribute: str, group: str, metric: str) -> str | None:
    """The strongest finding that bears on a group's gap."""
    for row in _leads(view):
        is_about = (row.attribute, row.group) == (attribute, group) or (
            row.kind == "who" and f" & {attribute} = {group} & " in f" & {row.subgroup} & "
        )
        if is_about and row.metric == metric:
            return _statement(view, row).text
    return None


def _findings(view: View) -> list[Row]:
    """Under `label_delay`, each set of days has ranks of its own."""
    return sorted(view.rows("subgroups"), key=lambda row: -row.z)


def _leads(view: View) -> list[Row]:
    """The findings that say more than a group's own parity does, slices first."""
    rows = _findings(view)
    combined = [row for row in rows if row.kind == "who" and " & " in row.subgroup]
    return [row for row in rows if row.kind == "where"] + combined


def _statement(view: View, row: Row) -> Item:
    rate = METRICS[row.metric].rate_name
    rates = f"{wording.percent(row.rate)} against {wording.percent(row.against_rate)}"
    detail = (
        f"At the other rate, about {row.people_affected:,.0f} of these "
        f"{view.phrases.people(row.n)} would have fared differently."
    )
    if row.kind == "who":
        verb = "fare worst" if view.basis.positive_is else "differ most"
        return Item(
            f"The {view.phrases.noun} who {verb} are those with {row.subgroup}: their {rate} is "
            f"{rates} for everyone else.",
            detail,
        )
    return Item(
        f"The gap in {rate} for {view.phrases.members(row.attribute, row.group)} concentrates "
        f"where {row.subgroup}: parity is {wording.ratio(row.parity)} there and "
        f"{wording.ratio(row.parity_elsewhere)} elsewhere.",
        f"The rates there are {rates}. {detail}",
    )


def _nothing(view: View, kind: str, searched: Sequence[Row]) -> Item:
    columns = wording.series(list(dict.fromkeys(row.column for row in searched)))
    what = "combination" if kind == "who" else "slice"
    if not any(row.examined for row in searched):
        least = max(view.policy.min_group_size, view.basis.mask_below)
        return Item(f"No {what} of {columns} has the {least:,} people a side that a test needs.")
    if kind == "who":
        return Item(f"No {what} of {columns} stands out from everyone else, beyond chance.")
    return Item(f"No {what} of {columns} has a wider gap than the other rows, beyond chance.")


def _label(row: Row) -> str:
    return f"{row.group}, where {row.subgroup}" if row.group else str(row.subgroup)


def _figure(view: View, found: dict[str, list[Row]]) -> Figure:
    points: dict[str, list[Point | str]] = {kind: [] for kind in found}
    for kind, rows in found.items():
        for code, own in grouped(rows, lambda row: row.metric).items():
            points[kind].append(METRICS[code].rate_name.capitalize())
            points[kind] += [
                Point(_label(r), wording.ratio(r.parity), "", r.parity, r.parity_lb, r.parity_ub)
                for r in own
            ]
    axis = parity_axis(intervals(p for own in points.values() for p in own), view.policy.band)
    return Figure(
        "parities",
        [Panel(_TITLES[kind], axis, own) for kind, own in points.items()],
        f"Parity in each subgroup, against the band of {wording.band(view.policy)}. The intervals "
        "are wide enough to hold for every subgroup that was examined at once.",
    )


def _table(found: dict[str, list[Row]]) -> Table:
    body: list[list[Cell]] = []
    for kind, rows in found.items():
        body.append([_TITLES[kind]])
        body += [
            [
                Item(_label(row), METRICS[row.metric].rate_name),
                f"{row.n:,}",
                Item(wording.percent(row.rate), f"against {wording.percent(row.against_rate)}"),
                Item(
                    wording.ratio(row.parity),
                    f"{wording.ratio(row.parity_elsewhere)} elsewhere" if row.group else "",
                ),
                f"{row.people_affected:,.0f}",
                wording.p_value(row.p_adjusted),
            ]
            for row in rows
        ]
    return Table(
        "Subgroups that stand out, the clearest first",
        ["Subgroup", "People", "Rate", "Parity", "People affected", "Adjusted p"],
        body,
        ["These are leads to follow up. They do not change the verdict."],
    )
