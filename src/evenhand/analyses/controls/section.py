"""What the controls make of each gap, in a report."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from evenhand.analyses.controls.tables import UNEXPLAINED
from evenhand.policy.results import inverse
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.axis import linear_axis
from evenhand.report.blocks import (
    Block,
    Entry,
    Figure,
    Folded,
    Item,
    Items,
    Lead,
    Note,
    Panel,
    Point,
    Table,
    folded_if_long,
)
from evenhand.report.view import Row, View
from evenhand.statistics.metrics import METRICS, SCORE_METRICS

_MOST_TOLD, _MOST_PLOTTED, _MOST_LISTED = 3, 12, 100
PROXY_AUC = 0.7
CAVEAT = (
    "A control can itself carry discrimination, so what it accounts for is not shown to be fair."
)
_LEAST_GAP = 0.005
_LEAST_EXPLAINED = 0.05


def controls(view: View) -> Iterator[Block]:
    if not (adjusted := view.rows("adjusted")):
        return
    parts = defaultdict(list, grouped(view.rows("drivers"), lambda row: (row.attribute, row.group)))
    told = [(row, parts[row.attribute, row.group]) for row in _widest(view, adjusted)]
    widest, own = told[0]
    if (widest.attribute, widest.group) in _failed(view) and _is_split(widest, own):
        yield Lead("cause", Item(_statement(view, widest, own).text, _caveat(own)))
    if view.judgement.verdict != "fail":
        yield from (Lead("cause", item) for item in _remaining_gaps(view, adjusted)[:_MOST_TOLD])
    yield Items([*(_statement(view, *each) for each in told), *_proxies(view, adjusted, parts)])
    yield Note(
        "A control can itself carry discrimination: an income or a credit history may reflect "
        "unequal treatment before this decision. A gap that the controls account for is therefore "
        "not shown to be fair. A gap that remains after them can fail the audit."
    )
    if panels := [parts_panel(row, own, _signed) for row, own in told if _is_split(row, own)]:
        yield Figure(
            "parts",
            panels,
            "The gap in selection rates, in points, split between the controls. The parts add up "
            "to the whole gap.",
        )
    largest = sorted(range(len(adjusted)), key=lambda at: -adjusted[at].n)[:_MOST_LISTED]
    listed = [adjusted[at] for at in sorted(largest)]
    yield folded_if_long(_adjusted_table(view, listed, len(adjusted) - len(listed)))
    if split := [row for row in listed if parts[row.attribute, row.group]]:
        title = "Each control's part, and how well it tells the groups apart"
        yield Folded(title, [_parts(split, parts)])
    if view.withheld("drivers") and len(split) < len(listed):
        yield Note("The controls' parts are withheld where a control sets only a few people apart.")


def _remaining_gaps(view: View, adjusted: Sequence[Row]) -> list[Item]:
    """Where most get one decision, a wide gap in the odds is a narrow one in the rates."""
    found = [r for r in adjusted if r.odds_ratio and r.p_value * len(adjusted) < view.policy.alpha]
    members = view.phrases.members
    return [
        Item(
            f"The odds that {members(row.attribute, row.group)} {view.phrases.positive} are "
            f"{wording.ratio(row.odds_ratio)} times those of like "
            f"{members(row.attribute, row.privileged)}."
        )
        for row in sorted(found, key=lambda row: row.p_value)
    ]


def _widest(view: View, adjusted: Sequence[Row]) -> list[Row]:
    """The gaps to tell of: those that failed, in single attributes, by the people affected."""
    failed = _failed(view)
    crossed = {each.name for each in view.parameters.attributes if each.is_intersection}
    ranked = sorted(
        adjusted,
        key=lambda row: (
            (row.attribute, row.group) not in failed,
            row.attribute in crossed,
            row.n < view.policy.min_group_size,
            -abs(_gap(row)) * row.n,
        ),
    )
    more = [row for row in ranked[1:] if (row.attribute, row.group) in failed]
    return [ranked[0], *(row for row in more if row.attribute not in crossed)][:_MOST_TOLD]


def _failed(view: View) -> set[tuple[str, str | None]]:
    """The groups whose decisions fail. The controls say nothing of a score's own metrics."""
    failures = (each for each in view.judgement.failures if each.metric not in SCORE_METRICS)
    return {(failure.attribute, failure.group) for failure in failures}


def _gap(row: Row) -> float:
    return float(row.rate - row.privileged_rate)


def _is_split(row: Row, parts: Sequence[Row]) -> bool:
    """Whether the parts mean anything."""
    return bool(parts) and parts[-1].difference is not None and abs(_gap(row)) >= _LEAST_GAP


def _statement(view: View, row: Row, parts: Sequence[Row]) -> Item:
    """It speaks of the side that is worse off, as the findings do."""
    gap = _gap(row)
    is_turned = METRICS["pp"].benefit(view.parameters.positive_is) * gap > 0
    sides = [view.phrases.members(row.attribute, group) for group in (row.group, row.privileged)]
    raw = (
        f"The share of {sides[is_turned]} who {view.phrases.positive} is {_points(abs(gap))} "
        f"points {'above' if (gap > 0) != is_turned else 'below'} that of {sides[not is_turned]}."
    )
    detail = row.reason or _odds(row, is_turned)
    if not _is_split(row, parts):
        return Item(raw, detail)
    *named, rest = parts
    explained, top = gap - rest.difference, max(named, key=lambda part: part.difference * gap)
    left = f"{_points(abs(rest.difference))} points"
    if explained / gap < _LEAST_EXPLAINED:
        account = f"The controls do not account for it: among people alike in them it is {left}."
    elif explained / gap < 1:
        account = (
            f"The controls account for {_points(abs(explained))} of those points, {top.part} most "
            f"of all ({_points(abs(top.difference))}), and leave {left} unexplained."
        )
    else:
        account = f"The controls account for all of it, {top.part} most of all."
        if (
            row.p_value is not None
            and row.p_value < view.policy.alpha
            and row.log_odds_ratio * gap < 0
        ):
            account += f" Among people alike in them, the gap runs the other way, by {left}."
    if explained / gap >= _LEAST_EXPLAINED and (top.proxy_auc or 0) >= PROXY_AUC:
        account += f" But {top.part} is itself a proxy for {row.attribute}."
    return Item(f"{raw} {account}", detail)


def _caveat(parts: Sequence[Row]) -> str:
    """Alone in the opening, "the controls account for it" would read as an acquittal."""
    names = wording.series([part.part for part in parts[:-1]], 5)
    return f"Held equal as controls: {names}. {CAVEAT}"


def _odds(row: Row, is_turned: bool) -> str:
    adjusted, raw = row.odds_ratio, row.raw_odds_ratio
    low, high = row.odds_ratio_lb, row.odds_ratio_ub
    if is_turned:
        adjusted, raw, high, low = map(inverse, (adjusted, raw, low, high))
    return (
        f"With the controls held equal, their odds of that are {wording.ratio(adjusted)} times as "
        f"high ({wording.interval(low, high)}); without them, {wording.ratio(raw)}."
    )


def _proxies(
    view: View, adjusted: Sequence[Row], parts: dict[tuple[str, str], list[Row]]
) -> list[Item]:
    single = {each.name for each in view.parameters.attributes if not each.is_intersection}
    found = [
        part
        for row in adjusted
        if row.attribute in single and row.n >= view.policy.min_group_size
        for part in parts[row.attribute, row.group]
        if (part.proxy_auc or 0) >= PROXY_AUC
    ]
    found.sort(key=lambda part: -part.proxy_auc)
    return [
        Item(
            f"{name} is a proxy for {top.attribute}.",
            f"By itself it tells {view.phrases.members(top.attribute, top.group)} from the "
            f"privileged group with an AUC of {wording.decimal(top.proxy_auc)}, "
            "where 0.5 is chance and 1 is certainty.",
            "warning",
        )
        for name, (top, *_) in list(grouped(found, lambda part: part.part).items())[:_MOST_TOLD]
    ]


def parts_panel(row: Row, parts: Sequence[Row], worded: Callable[[float], str]) -> Panel:
    *named, rest = parts
    named.sort(key=lambda part: -abs(part.difference))
    values = [(part.part, part.difference, "") for part in named[:_MOST_PLOTTED]]
    if others := named[_MOST_PLOTTED:]:
        values.append((f"{len(others)} others", sum(part.difference for part in others), ""))
    values += [
        (UNEXPLAINED.capitalize(), rest.difference, "rest"),
        ("Whole gap", sum(part.difference for part in parts), "whole"),
    ]
    return Panel(
        f"{row.attribute}: {row.group} against {row.privileged}",
        linear_axis([0, *(value for _, value, _ in values)], worded),
        [Point(label, worded(value), mark, value) for label, value, mark in values],
    )


def _adjusted_table(view: View, rows: Sequence[Row], unlisted: int) -> Table:
    body: list[list[Entry]] = []
    for attribute, own in grouped(rows, lambda row: row.attribute).items():
        rate = wording.percent(own[0].privileged_rate)
        body.append([f"{attribute}, against {own[0].privileged} at {rate}"])
        for row in own:
            fitted: list[Entry] = [
                wording.percent(row.rate_if_privileged),
                wording.estimate(row.odds_ratio, row.odds_ratio_lb, row.odds_ratio_ub),
                wording.p_value(row.p_value),
            ]
            raw = [f"{row.n:,}", wording.ratio(row.raw_odds_ratio), wording.percent(row.rate)]
            body.append([row.group, *raw, *([row.reason] if row.reason else fitted)])
    return Table(
        f"Before and after the controls, with {wording.level(view.policy)} intervals",
        ["Group", "People", "Raw odds ratio", "Rate", "Rate if privileged", "Odds ratio", "p"],
        body,
        [
            "The rate if privileged is what a logistic regression expects for the same people, "
            "with the same controls, in the privileged group.",
            *view.withheld_note("adjusted"),
            *([f"adjusted.parquet has {unlisted:,} smaller groups too."] if unlisted else []),
        ],
    )


def _parts(rows: Sequence[Row], parts: dict[tuple[str, str], list[Row]]) -> Table:
    body: list[list[Entry]] = []
    for row in rows:
        body.append([f"{row.attribute}: {row.group} against {row.privileged}"])
        body += [
            [
                Item(part.part, part.reason or ""),
                _signed(part.difference),
                "" if part.proxy_auc is None else wording.decimal(part.proxy_auc),
            ]
            for part in parts[row.attribute, row.group]
        ]
    return Table("Parts of each gap", ["Control", "Points", "Proxy AUC"], body)


def _points(difference: float) -> str:
    return f"{100 * difference:.1f}"


def _signed(difference: float | None) -> str:
    if difference is None:
        return wording.UNDEFINED
    return f"{100 * difference:+.1f}" if abs(difference) >= 0.0005 else "0.0"
