"""The comparisons within strata in a report."""

from collections.abc import Iterator

import numpy as np

from evenhand.policy.results import STRATUM, TESTS, TestResult, results_of, severity
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.blocks import (
    Block,
    Entry,
    Figure,
    Folded,
    Item,
    Items,
    Lead,
    Table,
    folded_if_long,
)
from evenhand.report.parities import parity_panels, parity_point, plot_caption
from evenhand.report.view import Row, View
from evenhand.statistics.metrics import ALL_METRICS

_MOST_PLOTTED = 12
_MOST_LISTED = 200
_MOST_READINGS = 3


def strata(view: View, columns: list[str]) -> Iterator[Block]:
    yield (
        f"These tests compare {view.phrases.noun} only with others of the same "
        f"{' or '.join(columns)}. A pooled gap can shrink or turn around when the groups are "
        "spread unevenly over strata. A failure in any stratum fails the run, and an undecided "
        "stratum holds up no pass."
    )
    pooled = sorted(view.rows("strata"), key=lambda row: (row.p_value is None, row.p_value))
    leads = [lead for row in pooled if (lead := _surprise(view, row))][:_MOST_READINGS]
    yield from leads
    readings = [lead.item for lead in leads] + [
        _remains(view, row) for row in pooled if _fails_within(view, row)
    ]
    if readings:
        yield Items(readings[:_MOST_READINGS])
    yield from _each_stratum(view)
    if pooled:
        yield folded_if_long(_over_strata(pooled, view.withheld_note("strata")))


def _surprise(view: View, row: Row) -> Lead | None:
    """What the strata say that the pooled result does not, if anything."""
    alpha = view.policy.alpha
    if row.p_value is None:
        return None
    if row.homogeneity_p_value is not None and row.homogeneity_p_value < alpha:
        item = Item(
            f"The {_gap(view, row)} differs by {row.column}, so no one figure speaks for all.",
            f"Breslow-Day's test: p {_precisely(row.homogeneity_p_value, '= ')}.",
        )
        return Lead("cause" if view.judgement.verdict == "fail" else "warning", item)
    alike = f"Among those of the same {row.column}, the {_gap(view, row)}"
    if row.p_value < alpha and row.reversed:
        return Lead("warning", Item(f"{alike} points the other way from the pooled gap."))
    if row.p_value >= alpha and _fails_overall(view, row):
        spread = f"It may come from how the groups are spread by {row.column}."
        return Lead("cause", Item(f"{alike} is no more than chance explains. {spread}"))
    return None


def _fails_within(view: View, row: Row) -> bool:
    is_gap = row.p_value is not None and row.p_value < view.policy.alpha and not row.reversed
    return is_gap and _fails_overall(view, row)


def _fails_overall(view: View, row: Row) -> bool:
    overall = view.parity(view.model, row)
    return bool(overall and overall.verdict == "fail")


def _remains(view: View, row: Row) -> Item:
    return Item(f"Among those of the same {row.column}, the {_gap(view, row)} remains.")


def _gap(view: View, row: Row) -> str:
    sides = (view.phrases.members(row.attribute, group) for group in (row.group, row.privileged))
    return f"gap in {ALL_METRICS[row.metric].rate_name} between {' and '.join(sides)}"


def _each_stratum(view: View) -> Iterator[Block]:
    tests = view.frames[TESTS]
    tests = tests[(tests["model"] == view.model) & (tests["scope"] == STRATUM)]
    total, tests = len(tests), tests[tests["parity"].notna() | tests["difference_lb"].notna()]
    if not len(tests):
        return
    # Only the worst become rows, since there may be a million.
    nearest = np.fmin(tests["parity_ub"], 1 / tests["parity_lb"])
    order = np.lexsort((nearest, tests["verdict"] == "pass", tests["verdict"] != "fail"))
    worst = sorted(results_of(tests.iloc[order[:_MOST_LISTED]]), key=severity)
    plotted = grouped(worst[:_MOST_PLOTTED], lambda test: test.metric)
    points = {
        code: [parity_point(view, _label(view, t), t) for t in own] for code, own in plotted.items()
    }
    part = (
        f", among the worst {_MOST_PLOTTED} of {len(tests):,} tests"
        if len(tests) > _MOST_PLOTTED
        else ""
    )
    panels = parity_panels(
        view, points, lambda code: f"Parity in each stratum: {ALL_METRICS[code].rate_name}{part}"
    )
    yield Figure("parities", panels, plot_caption(view.policy))
    header = ["Comparison", "People", "Rate", "Against", "Parity", "Verdict"]
    rest = total - len(worst)
    notes = [f"Another {rest:,} tests are in by_stratum.parquet."] if rest else []
    table = Table(
        "The tests in each stratum, worst first", header, [_test_row(view, t) for t in worst], notes
    )
    yield Folded(table.caption, [table])


def _label(view: View, test: TestResult) -> str:
    rate = f", {ALL_METRICS[test.metric].rate_name}" if len(view.policy.tested_metrics) > 1 else ""
    return f"{test.column} {test.stratum}: {test.group} against {test.against}{rate}"


def _test_row(view: View, test: TestResult) -> list[Entry]:
    return [
        _label(view, test),
        f"{test.group_size:,}",
        *(view.phrases.figure(test.metric, each) for each in (test.rate, test.against_rate)),
        wording.estimate(test.parity, test.parity_lb, test.parity_ub),
        Item(mark=test.verdict),
    ]


def _over_strata(tests: list[Row], withheld: list[str]) -> Table:
    rows: list[list[Entry]] = []
    for own in grouped(tests, lambda test: (test.column, test.attribute, test.metric)).values():
        first, rate = own[0], ALL_METRICS[own[0].metric].rate_name.capitalize()
        rows.append(
            [f"{rate} by {first.attribute}, against {first.privileged}, within {first.column}"]
        )
        rows += [
            [test.group, f"{test.group_size:,}", *_stratified(test)] for test in own[:_MOST_LISTED]
        ]
        if rest := own[_MOST_LISTED:]:
            rows.append([f"{len(rest):,} more groups", "See strata.parquet."])
    header = [
        "Group",
        "People",
        "Pooled odds ratio",
        "Within strata",
        "χ²",
        "p",
        "Strata differ, p",
    ]
    readings = grouped((t for t in tests if t.p_value is not None), lambda test: test.reason)
    notes = [
        "An odds ratio above 1 means a higher rate than the privileged group's. The last column is "
        "Breslow-Day's test of whether the strata share one odds ratio.",
        *(
            wording.series([f"{t.group} ({ALL_METRICS[t.metric].rate_name})" for t in own])
            + f": {why}"
            for why, own in readings.items()
        ),
        *withheld,
    ]
    return Table("Mantel-Haenszel tests", header, rows, notes)


def _stratified(test: Row) -> list[Entry]:
    if test.p_value is None:
        return [test.reason]
    return [
        wording.ratio(test.pooled_odds_ratio),
        wording.estimate(test.odds_ratio, test.odds_ratio_lb, test.odds_ratio_ub),
        wording.decimal(test.statistic, 4),
        wording.p_value(test.p_value),
        _precisely(test.homogeneity_p_value),
    ]


def _precisely(p_value: float | None, equals: str = "") -> str:
    if p_value is None or p_value < 0.001:
        return wording.p_value(p_value)
    return f"{equals}{p_value:.3g}"
