"""The comparisons within strata in a report."""

from collections.abc import Iterator

from evenhand.document import wording
from evenhand.document.blocks import (
    Block,
    Cell,
    Table,
    folded_if_long,
)
from evenhand.document.masking import Row
from evenhand.document.view import View, grouped
from evenhand.statistics.metrics import METRICS


def strata(view: View) -> Iterator[Block]:
    if not (tests := view.rows("strata")):
        return
    yield (
        f"These tests compare people only with others of the same {view.manifest.audit['strata']}. "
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


def _stratified(test: Row) -> list[Cell]:
    if test.p_value is None:
        return [test.reason]
    return [
        wording.ratio(test.pooled_odds_ratio),
        wording.estimate(test.odds_ratio, test.odds_ratio_lb, test.odds_ratio_ub),
        wording.decimal(test.statistic, 4),
        wording.p_value(test.p_value),
    ]
