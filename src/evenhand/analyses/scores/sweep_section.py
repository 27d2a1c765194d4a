"""Parity at each cut-off in a report.

The step from one cut-off to the next shows what became of the people between them, so a cut-off is
shown only where that is nobody or at least `mask_below` people.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from evenhand.analyses.scores.gathering import thresholds_in_use
from evenhand.analyses.scores.histogram import LABELLED, ScoreHistogram
from evenhand.analyses.scores.section import MOST_CHARTS, drawn_groups, score_text
from evenhand.report import wording
from evenhand.report.axis import linear_axis, parity_axis
from evenhand.report.blocks import Block, Chart, Charts, Item, Lead, Line
from evenhand.report.view import View
from evenhand.statistics.metrics import METRICS, Metric
from evenhand.statistics.pairs import Floats, divide
from evenhand.statistics.thresholds import pooled_starts

_MOST_RANGES = 3
_USABLE_SHARES = 0.5, 1.5
"""A cut-off is offered as a remedy only if it selects about as many as today's, within these."""


def cutoffs(view: View, histograms: Sequence[ScoreHistogram]) -> Iterator[Block]:
    first, today = histograms[0], thresholds_in_use(view.parameters.cutoff)
    shown = _spaced(view, first, first.sums.people.sum(axis=(0, 1))[None])
    if len(shown) <= len(today):
        return
    ranges = _passing_ranges(view, first, shown)
    if view.policy.tested_metrics:
        yield from _passing(view, first, ranges)
    spans = [(first.thresholds[run[0]], first.thresholds[run[-1]]) for run in ranges]
    charts = (
        _chart(view, histogram, METRICS[code], spans)
        for histogram in histograms
        for code in view.policy.tested_metrics or ["pp"]
        if len(histogram.attribute.columns) == 1
    )
    if drawn := [chart for chart in charts if chart.lines][:MOST_CHARTS]:
        yield Charts(
            drawn,
            f"Parity if the cut-off were elsewhere, against the band of "
            f"{wording.band(view.policy)}. "
            f"{'The cut-offs that would pass are shaded. ' if spans else ''}"
            "Only the largest groups are drawn; sweep.parquet has them all.",
        )


def _spaced(view: View, histogram: ScoreHistogram, people: Floats) -> NDArray[np.intp]:
    """The places of the thresholds that can be shown beside today's, given people by bin."""
    today = np.searchsorted(histogram.thresholds, thresholds_in_use(view.parameters.cutoff)) + 1
    starts = [
        begin + pooled_starts(people[:, begin:end], view.parameters.mask_below)
        for begin, end in pairwise([0, *today, people.shape[1]])
    ]
    return np.concatenate(starts)[1:] - 1


def _passing_ranges(
    view: View, histogram: ScoreHistogram, shown: NDArray[np.intp]
) -> list[list[int]]:
    passes = view.frames["sweep"]["would_pass"][: len(histogram.thresholds)]
    passes = passes.to_numpy(dtype=bool, na_value=False)
    runs = groupby(shown.tolist(), key=lambda place: passes[place])
    return [list(run) for would_pass, run in runs if would_pass]


def _passing(view: View, histogram: ScoreHistogram, ranges: Sequence[list[int]]) -> Iterator[Block]:
    tested = wording.series([METRICS[code].rate_name for code in view.policy.tested_metrics])
    goal = f"every group's {tested} inside the band"
    if not ranges:
        yield f"No cut-off can be shown to put {goal}."
        return
    share = divide(*(part.sum(axis=0) for part in histogram.confusion.fraction(METRICS["pp"])))
    today = np.searchsorted(histogram.thresholds, thresholds_in_use(view.parameters.cutoff))
    widest = sorted(sorted(ranges, key=len)[-_MOST_RANGES:])
    places = "; or ".join(_range(histogram.thresholds[run], share[run]) for run in widest)
    now = "".join(f" Today's is {view.parameters.cutoff}, with {share[at]:.0%}." for at in today)
    yield (
        f"A cut-off {places} would put {goal}.{now} That speaks of groups of "
        f"{view.policy.min_group_size:,} or more in these rows, and not of accuracy or strata."
    )
    passing = [place for run in ranges for place in run]
    # A study recommends one course, and measures it on new rows.
    needs_advice = view.judgement.verdict == "fail" and not view.manifest.conclusions
    if needs_advice and len(today) and today[0] not in passing:
        nearest = min(passing, key=lambda place: abs(share[place] - share[today[0]]))
        if _USABLE_SHARES[0] <= divide(share[nearest], share[today[0]]) <= _USABLE_SHARES[1]:
            yield Lead(
                "remedy",
                Item(
                    f"A cut-off of {_cutoff(histogram.thresholds[nearest])} for everyone would put "
                    f"{goal}.",
                    f"It predicts {share[nearest]:.0%} positive, against {share[today[0]]:.0%} "
                    "today. Confirm it on other rows, and weigh what it costs in accuracy.",
                ),
            )


def _range(thresholds: Floats, shares: Floats) -> str:
    if len(thresholds) == 1:
        return f"of {_cutoff(thresholds[0])} ({shares[0]:.0%} predicted positive)"
    return (
        f"from {_cutoff(thresholds[0])} to {_cutoff(thresholds[-1])} "
        f"({shares[0]:.0%} to {shares[-1]:.0%} predicted positive)"
    )


def _cutoff(threshold: float) -> str:
    exact = f"{threshold:.12g}"
    return exact if float(exact) == threshold else f"just over {exact}"


def _chart(
    view: View, histogram: ScoreHistogram, metric: Metric, spans: Sequence[tuple[float, float]]
) -> Chart:
    rates, lines = divide(*histogram.confusion.fraction(metric)), []
    for group in filter(None, drawn_groups(view, histogram)):
        people = histogram.sums.people[[0, group]]
        people = people[:, LABELLED] if metric.needs_labels else people
        shown = _spaced(view, histogram, people.sum(axis=1))
        parities = divide(rates[group, shown], rates[0, shown])
        points = [
            (x, float(parity) if 0 < parity < np.inf else None)
            for x, parity in zip(histogram.thresholds[shown], parities, strict=True)
        ]
        if sum(parity is not None for _, parity in points) > 1:
            lines.append(Line(histogram.groups[group], points))
    everywhere = [point for line in lines for point in line.points]
    today = thresholds_in_use(view.parameters.cutoff)
    return Chart(
        f"{metric.rate_name.capitalize()} by {histogram.attribute.name}",
        "Cut-off",
        linear_axis((x for x, _ in everywhere), score_text),
        f"Parity with {histogram.groups[0]}",
        parity_axis(((y, y, y) for _, y in everywhere if y), view.policy.band),
        lines,
        marks=[(threshold, "Today") for threshold in today],
        spans=spans,
    )
