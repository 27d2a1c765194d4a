"""Parity at each cut-off in a report."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from evenhand.analyses.scores.gathering import thresholds_in_use
from evenhand.analyses.scores.histogram import LABELLED, ScoreHistogram
from evenhand.analyses.scores.section import MOST_CHARTS, drawn_groups
from evenhand.analyses.scores.sweep import spaced
from evenhand.report import wording
from evenhand.report.axis import linear_axis, parity_axis
from evenhand.report.blocks import Block, Chart, Charts, Item, Lead, Line
from evenhand.report.view import Row, View
from evenhand.statistics.metrics import ALL_METRICS, Metric
from evenhand.statistics.pairs import divide

_MOST_RANGES = 3


def cutoffs(view: View, histograms: Sequence[ScoreHistogram]) -> Iterator[Block]:
    rows = view.all_rows("cutoffs")
    ranges = [list(run) for passes, run in groupby(rows, lambda row: row.would_pass) if passes]
    if not all(row.is_current for row in rows):
        yield from _passing(view, rows, ranges)
    spans = [(run[0].threshold, run[-1].threshold) for run in ranges]
    charts = (
        _chart(view, histogram, ALL_METRICS[code], spans)
        for histogram in histograms
        for code in view.policy.tested_metrics or ["pp"]
        if not histogram.attribute.is_intersection
    )
    if drawn := [chart for chart in charts if chart.lines][:MOST_CHARTS]:
        yield Charts(
            drawn,
            f"Parity if the cut-off were elsewhere, against the band of "
            f"{wording.band(view.policy)}. "
            f"{'The cut-offs that would pass are shaded. ' if spans else ''}"
            "Only the largest groups are drawn; sweep.parquet has them all.",
        )


def _passing(view: View, rows: Sequence[Row], ranges: Sequence[list[Row]]) -> Iterator[Block]:
    tested = wording.series([ALL_METRICS[code].rate_name for code in view.policy.tested_metrics])
    goal = f"every group's {tested} inside the band"
    if not ranges:
        yield f"No cut-off can be shown to put {goal}."
        return
    widest = sorted(sorted(ranges, key=len)[-_MOST_RANGES:], key=lambda run: run[0].threshold)
    today = [row for row in rows if row.is_current]
    now = "".join(f" Today's is {view.parameters.cutoff}{_shares([row])}." for row in today)
    yield (
        f"A cut-off {'; or '.join(map(_range, widest))} would put {goal}.{now} That speaks of "
        f"groups of {view.policy.min_group_size:,} or more in these rows, and not of accuracy or "
        "strata."
    )
    # A study recommends one course, and measures it on new rows.
    if view.judgement.verdict == "fail" and not view.manifest.conclusions:
        for row in (row for row in rows if row.is_remedy):
            text = f"A cut-off of {_cutoff(row.threshold)} for everyone would put {goal}."
            detail = "Confirm it on other rows, and weigh what it costs in accuracy."
            if row.is_shown:
                detail = (
                    f"It predicts {row.selection_rate:.0%} positive, against "
                    f"{today[0].selection_rate:.0%} today. {detail}"
                )
            yield Lead("remedy", Item(text, detail))


def _range(run: Sequence[Row]) -> str:
    if len(run) == 1:
        return f"of {_cutoff(run[0].threshold)}{_shares(run)}"
    first, *_, last = run
    return f"from {_cutoff(first.threshold)} to {_cutoff(last.threshold)}{_shares([first, last])}"


def _shares(rows: Sequence[Row]) -> str:
    shares = " to ".join(f"{row.selection_rate:.0%}" for row in rows if row.is_shown)
    return shares and f" ({shares} predicted positive)"


def _cutoff(threshold: float) -> str:
    exact = f"{threshold:.12g}"
    return exact if float(exact) == threshold else f"just over {exact}"


def _chart(
    view: View, histogram: ScoreHistogram, metric: Metric, spans: Sequence[tuple[float, float]]
) -> Chart:
    rates, lines = divide(*histogram.confusion.fraction(metric)), []
    for stroke, group in enumerate(drawn_groups(view, histogram)):
        people = histogram.sums.people[[0, group]]
        people = people[:, LABELLED] if metric.needs_labels else people
        shown = spaced(histogram, people.sum(axis=1), view.parameters)
        parities = divide(rates[group, shown], rates[0, shown])
        points = [
            (x, float(parity) if 0 < parity < np.inf else None)
            for x, parity in zip(histogram.thresholds[shown], parities, strict=True)
        ]
        if group and sum(parity is not None for _, parity in points) > 1:
            lines.append(Line(histogram.groups[group], points, stroke=stroke))
    everywhere = [point for line in lines for point in line.points]
    today = thresholds_in_use(view.parameters.cutoff)
    return Chart(
        f"{metric.rate_name.capitalize()} by {histogram.attribute.name}",
        "Cut-off",
        linear_axis((x for x, _ in everywhere), wording.number),
        f"Parity with {histogram.groups[0]}",
        parity_axis(((y, y, y) for _, y in everywhere if y), view.policy.band),
        lines,
        marks=[(threshold, "Today") for threshold in today],
        spans=spans,
    )
