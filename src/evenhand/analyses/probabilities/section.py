"""The estimates beside the usual weighted ones, and what they assume, in a report."""

from collections.abc import Iterator

from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.blocks import Block, Entry, Item, Lead, Note, Table
from evenhand.report.parities import against, metric_title
from evenhand.report.view import View
from evenhand.statistics.metrics import ALL_METRICS

_ASSUMES = (
    "The estimate assumes that the probabilities are calibrated and that, within an area, a name "
    "bears on the decision only through the group. The area must be as fine as the geography "
    "behind the probabilities: a coarser one can overstate a gap."
)
_OTHERS = (
    "The weighted figure, which is the usual one, counts each person in every group by their "
    "probability, and so understates direct discrimination. The linear one regresses on the "
    "probabilities, and overstates a gap that comes from where people live."
)
_CLIPPED = "A rate that is estimated below 0 or above 100% is tested so, and printed at that limit."


def estimates(view: View) -> Iterator[Block]:
    names = [each.name for each in view.parameters.attributes if each.estimated]
    single = [name for name in names if name in view.manifest.audit["protected"]]
    said = (
        f"Nobody's {wording.series(single)} is known: the groups are estimated from probabilities."
    )
    yield Lead("warning", Item(said, _ASSUMES))
    yield from (_ASSUMES, _OTHERS)
    own = (
        r
        for r in view.rows("parity")
        if r.model == view.model and r.attribute in names and r.verdict
    )
    for code, tests in grouped(own, lambda row: row.metric).items():
        rows: list[list[Entry]] = []
        for parities in grouped(tests, lambda row: row.attribute).values():
            rows.append([against(parities[0])])
            rows += [
                [
                    row.group,
                    f"{row.group_size:,}",
                    wording.estimate(row.parity, row.parity_lb, row.parity_ub),
                    *map(wording.ratio, (row.weighted_parity, row.linear_parity)),
                ]
                for row in parities
            ]
        header = ["Group", "People", "Parity", "Weighted", "Linear"]
        yield Table(f"{metric_title(ALL_METRICS[code])}, by each method", header, rows)
    yield Note(f"A group's people are the sum of its probabilities. {_CLIPPED}")
