"""The impact ratios in a report."""

from collections.abc import Iterable, Iterator

from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.blocks import Block, Entry, Item, Lead, Table, folded_if_long
from evenhand.report.view import Row, View

_MOST_EXPLAINED = 3


def impact(view: View) -> Iterator[Block]:
    if not (groups := view.rows("impact")):
        return
    if view.judgement.verdict == "pass":
        below = lowest_first(row for row in groups if row.below_four_fifths)
        yield from (Lead("warning", _why_it_passes(view, row)) for row in below[:_MOST_EXPLAINED])
    yield (
        f"{who_is_selected(view)} An impact ratio is a group's selection rate divided by the "
        "highest one, as New York City's Local Law 144 defines it. The shortfall is how many more "
        "of the group would have to be selected to reach that rate. The four-fifths rule takes no "
        "account of chance; a z below -2 is rarely chance alone."
    )
    if view.rows_tested != view.manifest.rows.audited:
        yield "The model was trained in this run, so these tables count the held-out people alone."
    header = ["Group", "People", "Selected", "Rate", "Impact ratio"]
    header += ["Below four fifths", "z", "Shortfall"]
    for attribute, own in grouped(groups, lambda row: row.attribute).items():
        note = (
            f"People whose {attribute} is unknown, who are not in this table: {own[0].unknown:,}."
        )
        notes = [note, *view.withheld_note("impact", attribute=attribute)]
        rows = [[row.group, _size(row), *_impact(row)] for row in lowest_first(own)]
        yield folded_if_long(Table(f"Impact ratios by {attribute}", header, rows, notes))


def who_is_selected(view: View) -> str:
    phrases = view.phrases
    selected = phrases.negative if view.parameters.positive_is == "bad" else phrases.positive
    return f"The selected are the {phrases.noun} who {selected}."


def lowest_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row.impact_ratio is None, row.impact_ratio))


def impact_ratio(row: Row) -> str:
    """One below four fifths never rounds up to it."""
    if row.below_four_fifths:
        return wording.outside(row.impact_ratio, (0.8, 1), places=3)
    return wording.decimal(row.impact_ratio, 3)


def _why_it_passes(view: View, row: Row) -> Item:
    policy = view.policy
    top = next(
        r for r in view.rows("impact") if (r.attribute, r.group) == (row.attribute, row.against)
    )
    accepted = [
        known
        for known in view.judgement.accepted
        if known.attribute == row.attribute
        and {known.group, known.against} & {row.group, top.group} - {known.privileged}
    ]
    if accepted:
        why = f"that gap is accepted until {accepted[0].until}"
    elif min(row.group_size, top.group_size) < policy.min_group_size:
        why = f"one of the two groups has under {policy.min_group_size:,} people, too few to judge"
    elif row.impact_ratio >= policy.band[0]:
        why = f"the policy's band of {wording.band(policy)} allows it"
    elif policy.compare == "privileged":
        why = "the policy compares each group with the privileged one alone"
    else:
        why = "the policy's tests do not cover this comparison"
    group, highest = (view.phrases.members(row.attribute, each.group) for each in (row, top))
    return Item(
        f"{wording.capitalised(group)} are selected at {impact_ratio(row)} of the rate of "
        f"{highest}, which is below four fifths. The audit passes because {why}."
    )


def _size(row: Row) -> Entry:
    return Item(f"{row.group_size:,}", f"{row.n:,} rows" if row.n != row.group_size else "")


def _impact(row: Row) -> list[Entry]:
    selected: list[Entry] = [f"{row.selected:,}", wording.percent(row.rate)]
    if row.impact_ratio is None:
        return [*selected, row.reason]
    below = Item(mark="below") if row.below_four_fifths else "no"
    return [*selected, impact_ratio(row), below, wording.decimal(row.z), f"{row.shortfall:,}"]
