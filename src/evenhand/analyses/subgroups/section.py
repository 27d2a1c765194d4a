"""The subgroups that stand out, in a report and in an alert."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from evenhand.policy.results import inverse, is_favoured
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.axis import parity_axis
from evenhand.report.blocks import (
    Block,
    Entry,
    Figure,
    Item,
    Items,
    Lead,
    Panel,
    Point,
    Table,
    intervals,
)
from evenhand.report.view import Row, View
from evenhand.statistics.metrics import ALL_METRICS

_TITLES = {"who": "Against everyone else", "where": "Against the privileged group, in the slice"}


def subgroups(view: View) -> Iterator[Block]:
    found = grouped(_findings(view), lambda row: row.kind)
    searches = grouped(view.rows("searches"), lambda row: row.kind)
    # With one attribute, who fares worst is what the parities have said already.
    if len({row.column for row in searches.get("who", ())}) == 1:
        del searches["who"]
    if not searches:
        return
    found = {kind: found[kind] for kind in searches if kind in found}
    told = (_summary(view, found.get(kind, ()), own) for kind, own in searches.items())
    yield Items([*chain(*told)])
    # A failure's lead must bear on it. Under any other verdict, a lead is what the tests missed.
    failed = {name for each in view.judgement.failures for name in _columns(view, each.attribute)}
    leads = [r for r in _leads(view) if not failed or any(_bears_on(r, name) for name in failed)]
    if leads:
        yield Lead("cause", _statement(view, leads[0]))
    if found:
        yield _figure(view, found)
        yield _table(view, found)


def top_finding(view: View, attribute: str, group: str, metric: str) -> str | None:
    """The strongest finding that bears on a group's gap."""
    for row in _leads(view):
        if _bears_on(row, attribute, group) and row.metric == metric:
            return _statement(view, row).text
    return None


def _findings(view: View) -> list[Row]:
    """Under `label_delay`, each set of days has ranks of its own."""
    return sorted(view.rows("subgroups"), key=lambda row: -row.z)


def _leads(view: View) -> list[Row]:
    """The findings that say more than a group's own parity does, slices first."""
    rows = _findings(view)
    combined = [row for row in rows if row.kind == "who" and " & " in row.subgroup]
    return [row for row in rows if row.kind == "where"] + sorted(combined, key=_nearness)


def _columns(view: View, attribute: str) -> Sequence[str]:
    return next(each.columns for each in view.parameters.attributes if each.name == attribute)


def _bears_on(row: Row, attribute: str, group: str | None = None) -> bool:
    if row.kind == "where":
        return row.attribute == attribute and group in (None, row.group)
    condition = f"{attribute} = {group} & " if group else f"{attribute} = "
    return f" & {condition}" in f" & {row.subgroup} & "


def _statement(view: View, row: Row) -> Item:
    return _who(view, row) if row.kind == "who" else _where(view, row)


def _widest(rows: Iterable[Row]) -> Row:
    return min(rows, key=_nearness)


def _nearness(row: Row) -> float:
    return float(min(row.parity, inverse(row.parity) or 0))


def _who(view: View, row: Row) -> Item:
    is_first = row is _widest(each for each in _findings(view) if each.kind == "who")
    verbs = (
        ("fare worse", "fare worst") if view.parameters.positive_is else ("differ", "differ most")
    )
    noun = view.phrases.noun
    subject = f"The {noun} who {verbs[1]}" if is_first else f"Other {noun} who {verbs[0]}"
    sides = (row.rate, "them"), (row.against_rate, "everyone else")
    return Item(
        f"{subject} are those with {row.subgroup}: {view.phrases.compared(row.metric, *sides)}.",
        _affected(view, row),
    )


def _where(view: View, row: Row) -> Item:
    """It speaks of the side that is worse off, as the findings do."""
    phrases = view.phrases
    privileged = next(a.privileged for a in view.parameters.attributes if a.name == row.attribute)
    sides = [
        (rate, phrases.members(row.attribute, group))
        for rate, group in [(row.rate, row.group), (row.against_rate, privileged)]
    ]
    parities, affected = [row.parity, row.parity_elsewhere], _affected(view, row)
    if is_favoured(row, view.parameters.positive_is):
        sides, parities, affected = sides[::-1], [*map(inverse, parities)], ""
    there, elsewhere = map(wording.ratio, parities)
    return Item(
        f"The gap in {ALL_METRICS[row.metric].rate_name} for {sides[0][1]} concentrates where "
        f"{row.subgroup}: the ratio is {there} there and {elsewhere} elsewhere.",
        f"There, {phrases.compared(row.metric, *sides)}. {affected}".rstrip(),
    )


def _affected(view: View, row: Row) -> str:
    if row.people_affected is None:
        return f"They are {view.phrases.people(row.n)}."
    return (
        f"At the other rate, about {row.people_affected:,.0f} of these "
        f"{view.phrases.people(row.n)} would have fared differently."
    )


def _summary(view: View, found: Sequence[Row], searched: Sequence[Row]) -> Iterator[Item]:
    """Of one kind of search."""
    is_who = searched[0].kind == "who"
    what = "combination" if is_who else "slice"
    names = [row.column for row in searched if row.was_searched] or [r.column for r in searched]
    columns = wording.series(list(dict.fromkeys(names)))
    if found:
        yield _statement(view, _widest(found) if is_who else found[0])
    if withheld := [
        row.subgroup for row in view.withheld("subgroups") if row.kind == searched[0].kind
    ]:
        yield Item(
            f"{'Also standing' if found else 'Standing'} out, with figures that are withheld: "
            f"{wording.series(list(dict.fromkeys(withheld)), 3)}.",
            "Beside the other figures here, theirs could give away what happened to under "
            f"{wording.people(view.parameters.mask_below)}. subgroups.parquet has every finding.",
        )
    elif not any(row.examined for row in searched):
        least = max(view.policy.min_group_size, view.parameters.mask_below)
        yield Item(f"No {what} of {columns} has the {least:,} people a side that a test needs.")
    elif not found:
        does = "stands out from everyone else" if is_who else "has a wider gap than the other rows"
        yield Item(f"No {what} of {columns} {does}, beyond chance.")


def _label(row: Row) -> str:
    return f"{row.group}, where {row.subgroup}" if row.group else str(row.subgroup)


def _figure(view: View, found: dict[str, list[Row]]) -> Figure:
    points: dict[str, list[Point | str]] = {kind: [] for kind in found}
    for kind, rows in found.items():
        for code, own in grouped(rows, lambda row: row.metric).items():
            points[kind].append(ALL_METRICS[code].rate_name.capitalize())
            points[kind] += [
                Point(_label(r), wording.ratio(r.parity), "", r.parity, r.parity_lb, r.parity_ub)
                for r in own
            ]
    band = view.policy.band_for(next(iter(found.values()))[0].metric)
    axis = parity_axis(intervals(chain(*points.values())), band if band[0] > 0 else (1, 1))
    return Figure(
        "parities",
        [Panel(_TITLES[kind], axis, own) for kind, own in points.items()],
        "Parity in each subgroup. The intervals "
        "are wide enough to hold for every subgroup that was examined at once.",
    )


def _table(view: View, found: dict[str, list[Row]]) -> Table:
    body: list[list[Entry]] = []
    figure = view.phrases.figure
    for kind, rows in found.items():
        body.append([_TITLES[kind]])
        body += [
            [
                Item(_label(row), ALL_METRICS[row.metric].rate_name),
                f"{row.n:,}",
                Item(
                    figure(row.metric, row.rate), f"against {figure(row.metric, row.against_rate)}"
                ),
                Item(
                    wording.ratio(row.parity),
                    f"{wording.ratio(row.parity_elsewhere)} elsewhere" if row.group else "",
                ),
                "" if row.people_affected is None else f"{row.people_affected:,.0f}",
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
