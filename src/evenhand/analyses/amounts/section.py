"""The distributions of an amount, and what the controls make of its gaps, in a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evenhand.analyses.amounts.distribution import BANDS
from evenhand.analyses.controls.section import CAVEAT, PROXY_AUC, parts_panel
from evenhand.policy.results import OVERALL, held_to, severity
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.axis import SHARES, linear_axis
from evenhand.report.blocks import (
    Block,
    Chart,
    Charts,
    Entry,
    Figure,
    Item,
    Lead,
    Line,
    Note,
    Table,
    folded_if_long,
    listed,
)
from evenhand.report.findings import comparison
from evenhand.report.parities import against
from evenhand.report.view import Row, View
from evenhand.settings import as_list
from evenhand.statistics.sketch import pooled_starts

_MOST_LINES, _MOST_TOLD, _MOST_LISTED = 6, 3, 200


def amounts(view: View) -> Iterator[Block]:
    yield from (Lead("warning", item) for item in [*_inside_the_band(view), *_carried_by_few(view)])
    if charts := list(_charts(view)):
        caption = f"The share of each group whose {view.phrases.amount} is under each figure."
        yield Charts(charts, caption + " A line further right has higher amounts.")
    figures: list[list[Entry]] = []
    bands: list[list[Entry]] = []
    for own in grouped(view.rows("amounts"), lambda row: row.attribute).values():
        figures += [[against(own[0])], *(_figures(view, row) for row in own[:_MOST_LISTED])]
        if own[0].quartile_1_share is not None:
            bands += [[own[0].attribute], *map(_bands, own[:_MOST_LISTED])]
    if not figures:
        return
    notes = ["Under each median are its quartiles."]
    if (nearest := view.manifest.mask_below) > 1:
        notes.append(f"A median is the mean of the {nearest} amounts nearest to it.")
    notes += view.withheld_note("amounts")
    header = ["Group", "People", "Mean", "Median", "Difference", "Parity"]
    yield folded_if_long(Table("Each group's amounts, before any controls", header, figures, notes))
    header = ["Group", "Lowest quarter", "Second", "Third", "Highest quarter"]
    if bands:
        yield folded_if_long(Table("Each group's share of the quartile bands", header, bands))


def controls(view: View) -> Iterator[Block]:
    if not view.manifest.audit["controls"]:
        return
    parts = grouped(view.rows("drivers"), lambda row: (row.attribute, row.group))
    order = [(t.attribute, t.group) for t in sorted(view.tests, key=severity) if t.metric == "mean"]
    raw, adjusted = (
        {(r.attribute, r.group): r for r in view.rows(n)} for n in ("amounts", "adjusted")
    )
    told = [key for key in dict.fromkeys(order) if key in raw.keys() & adjusted.keys()]
    told = [key for key in told if adjusted[key].p_value is not None]
    told = [k for k in told if min(raw[k].p_value or 0, adjusted[k].p_value) < view.policy.alpha]
    del told[_MOST_TOLD:]
    items = [_account(view, raw[key], adjusted[key], parts.get(key, ())) for key in told]
    yield from (Lead("cause", item) for item in items[:1])
    yield from listed(items, _MOST_TOLD, "gaps")
    yield Note(f"{CAVEAT} The verdict on the mean rests on the gap that they leave.")
    if told := [key for key in told if key in parts]:
        is_log = view.manifest.audit["log_amount"]
        caption = f"The gap{' in logarithms' * is_log}, split between the controls. They add up."
        worded = "{:+z.3f}".format if is_log else view.phrases.money
        yield Figure("parts", [parts_panel(raw[key], parts[key], worded) for key in told], caption)
    rows: list[list[Entry]] = [
        [f"{row.group} ({row.attribute})", f"{row.n:,}", *_gap(view, row)]
        for row in view.rows("adjusted")[:_MOST_LISTED]
    ]
    header = ["Group", "People", "Difference", "Parity"]
    yield folded_if_long(
        Table("The gaps after controls", header, rows, view.withheld_note("adjusted"))
    )


def _inside_the_band(view: View) -> list[Item]:
    found = (
        test.from_worse_side(view.parameters.positive_is)
        for test in sorted(view.tests, key=lambda test: test.p_adjusted or 0)
        if test.scope == OVERALL and test.verdict == "pass" and test.p_adjusted is not None
        if test.p_adjusted < view.policy.alpha
    )
    detail = "That is more than chance, though it lies inside the band."
    return [Item(comparison(view, test), detail) for test in found][:_MOST_TOLD]


def _carried_by_few(view: View) -> Iterator[Item]:
    band = view.policy.band_for("mean")
    for row in view.rows("amounts"):
        effect = held_to(band, row)[0]
        is_wide = effect is not None and not band[0] <= effect <= band[1]
        if is_wide and row.n >= view.policy.min_group_size and row.is_carried_by_few:
            yield Item(
                f"A few people carry the gap of {view.phrases.members(row.attribute, row.group)}. "
                "Over half of it goes when the highest and lowest hundredth of all amounts count "
                "as the next ones do."
            )


def _charts(view: View) -> Iterator[Chart]:
    single = {each.name for each in view.parameters.attributes if not each.is_intersection}
    bins = grouped(
        (r for r in view.rows("amount_bins") if r.attribute in single), lambda r: r.attribute
    )
    for attribute, rows in bins.items():
        by_group = grouped(rows, lambda row: row.group).values()
        largest = sorted(by_group, key=lambda own: -sum(row.people for row in own))[:_MOST_LINES]
        drawn = (replace(_line(view, own), stroke=at) for at, own in enumerate(largest))
        if lines := [line for line in drawn if len(line.points) > 1]:
            axis = linear_axis([x for line in lines for x, _ in line.points])
            yield Chart(
                f"By {attribute}",
                wording.capitalised(view.phrases.amount),
                axis,
                "Share",
                SHARES,
                lines,
            )


def _line(view: View, bins: Sequence[Row]) -> Line:
    """Each step is of nobody, or of `mask_below` people."""
    ends = pooled_starts(np.array([[row.people for row in bins]]), view.manifest.mask_below)[1:] - 1
    shares = np.cumsum([row.share for row in bins])
    return Line(bins[0].group, [(bins[end].up_to, shares[end]) for end in ends])


def _figures(view: View, row: Row) -> list[Entry]:
    money = view.phrases.money
    median: Entry = (
        "not shown"
        if row.median is None
        else wording.estimate(row.median, row.lower_quartile, row.upper_quartile, money)
    )
    own = [
        row.group,
        f"{row.n:,}",
        wording.estimate(row.mean, row.mean_lb, row.mean_ub, money),
        median,
    ]
    return [*own, *(["The privileged group"] if row.group == row.privileged else _gap(view, row))]


def _gap(view: View, row: Row) -> list[Entry]:
    if row.difference is None:
        return [row.reason]
    difference = wording.estimate(
        row.difference, row.difference_lb, row.difference_ub, view.phrases.money
    )
    return [difference, wording.estimate(row.parity, row.parity_lb, row.parity_ub)]


def _bands(row: Row) -> list[Entry]:
    shares = (wording.percent(getattr(row, f"{band}_share")) for band in BANDS)
    return [row.group, *(shares if row.shows_bands else ["Withheld"])]


def _account(view: View, raw: Row, adjusted: Row, parts: Sequence[Row]) -> Item:
    phrases, named = view.phrases, parts[:-1]
    group, other = (phrases.members(raw.attribute, group) for group in (raw.group, raw.privileged))
    top = max(named, key=lambda part: abs(part.difference), default=None)
    most = f"; {top.part} accounts for the most" if top else ""
    text = (
        f"Before the controls, the {phrases.amount} of {group} is {phrases.gap(raw)} than that of "
        f"{other}. After them it is {phrases.gap(adjusted)}{most}."
    )
    if proxies := [part.part for part in named if (part.proxy_auc or 0) >= PROXY_AUC]:
        text += f" A proxy for {raw.attribute} among them: {wording.series(proxies)}."
    return Item(
        text, f"Held equal: {wording.series(as_list(view.manifest.audit['controls']), 5)}. {CAVEAT}"
    )
