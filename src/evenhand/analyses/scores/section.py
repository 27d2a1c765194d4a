"""The scores in a report: how they differ, what they mean for each group, and how they rank."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri

from evenhand.analyses.scores.histogram import LABELLED, ScoreHistogram, Sums
from evenhand.analyses.scores.tables import curve_starts, pooled_outcomes
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.axis import SHARES, linear_axis
from evenhand.report.blocks import (
    Block,
    Chart,
    Charts,
    Entry,
    Item,
    Items,
    Lead,
    Line,
    Table,
    folded_if_long,
)
from evenhand.report.view import Row, View
from evenhand.statistics.contingency import holm
from evenhand.statistics.sketch import pooled_starts

MOST_LINES, MOST_CHARTS = 6, 6

_MOST_SAID, _MOST_ROWS = 3, 100
_LEAST_SAID = {"auc": 1.02, "calibration": 1.05}
_LEAST_WARNED = 1.1
_PEOPLE_A_POINT = 20
_OF_PROBABILITIES = (
    " A slope under 1 means that the scores are too extreme. The Brier score is the mean squared "
    "error. Net benefit is true positives a person, less false ones at the threshold's odds."
)


def scores(
    view: View, histograms: Sequence[ScoreHistogram], is_probability: bool
) -> Iterator[Block]:
    rows = view.rows("score_parity")
    if not any(row.n for row in rows):
        yield "Too few people have a score for any figure to be shown."
        return
    first = {row.attribute: row for row in rows if row.group == row.privileged}
    compared = [row for row in rows if row.group != row.privileged]
    has_labels = any(each.rows_by_outcome[:, LABELLED].any() for each in histograms)
    items = [_means(view, compared, first)]
    if has_labels:
        miscalibrated = _differing(view, compared, "calibration")
        items += [_miscalibration(view, row, is_probability) for row in miscalibrated[:_MOST_SAID]]
        ranked = _differing(view, compared, "auc")
        items += [_ranking(view, row, first[row.attribute]) for row in ranked[:_MOST_SAID]]
        items += _nothing_shown(compared, calibration=not miscalibrated, auc=not ranked)
        whole = {each.name for each in view.parameters.attributes if not each.is_intersection}
        for attribute, own in grouped(rows, lambda row: row.attribute).items():
            if attribute in whole:
                yield Lead("score", _meaning(view, own, miscalibrated))
        for row in [r for r in ranked if _factor(r.gini_parity) >= _LEAST_WARNED][:1]:
            yield Lead("warning", _ranking(view, row, first[row.attribute]))
    yield Items(items)
    charts = (_curves(view, each) for each in histograms if not each.attribute.is_intersection)
    if drawn := [chart for chart in charts if chart.lines][:MOST_CHARTS]:
        yield Charts(
            drawn,
            "How often the outcome was positive at each score. Where the lines part, one score "
            "means different things for different groups. Only the largest groups are drawn.",
        )
    yield folded_if_long(_table(view, rows, has_labels, is_probability))


def _meaning(view: View, rows: Sequence[Row], miscalibrated: Sequence[Row]) -> Item:
    """Whether the score means the same in an attribute's groups, and a cut-off would pass."""
    first, (low, high) = rows[0], view.policy.band
    judged = [row for row in rows[1:] if row.n >= view.policy.min_group_size]
    z = -ndtri(view.policy.alpha / 2 / max(len(judged), 1))
    unlike = {
        _name(view, row): row.calibration_parity
        for row in miscalibrated
        if row.attribute == first.attribute
    }
    for row in (row for row in judged if row.slope_se and first.slope_se and first.slope):
        is_significant = abs(row.slope - first.slope) > z * math.hypot(row.slope_se, first.slope_se)
        if is_significant and not low <= row.slope / first.slope <= high:
            unlike[_name(view, row)] = row.slope / first.slope
    bounds = [end for r in judged for end in (r.calibration_parity_lb, r.calibration_parity_ub)]
    meaning = "may or may not mean the same for each group"
    if unlike:
        others = wording.series([*unlike], _MOST_SAID)
        meaning = f"does not mean the same for {others} as for {_name(view, first)}"
    elif bounds and all(end and low <= end <= high for end in bounds):
        meaning = "means much the same for each group that is judged"
    text = f"By {first.attribute}, the score {meaning}{_other_cutoff(view, first.attribute)}."
    is_grave = any(_factor(ratio) >= _LEAST_WARNED for ratio in unlike.values())
    return Item(text, mark="warning" if is_grave else "")


def _other_cutoff(view: View, attribute: str) -> str:
    rows = view.all_rows("cutoffs")
    passing = [at for at, row in enumerate(rows) if attribute in row.passes_by.split("\n")]
    if not (today := [at for at, row in enumerate(rows) if row.is_current]) or today[0] in passing:
        return "; today's cut-off is inside the band" if today else ""
    if not passing:
        return "; no other cut-off is shown to pass"
    nearest, now = rows[min(passing, key=lambda at: abs(at - today[0]))], rows[today[0]]
    if not (nearest.is_shown and now.is_shown):
        return "; another cut-off would pass"
    shares = f"{nearest.selection_rate:.0%} predicted positive, not {now.selection_rate:.0%}"
    return f"; another cut-off would pass, with {shares}"


def drawn_groups(view: View, histogram: ScoreHistogram) -> list[int]:
    """The privileged group, and then the largest, of those that a line would mean anything for."""
    least = max(view.policy.min_group_size, view.parameters.mask_below)
    order = [0, *(1 + np.argsort(-histogram.people[1:], kind="stable"))]
    return [group for group in order if histogram.people[group] >= least][:MOST_LINES]


def _means(view: View, compared: Sequence[Row], first: dict[str, Row]) -> Item:
    shown = [row for row in compared if row.smd_lb is not None and row.smd_lb * row.smd_ub > 0]
    if not shown:
        if all(row.smd is None for row in compared):
            return Item(
                "The mean scores cannot be compared.", compared[0].reason if compared else ""
            )
        return Item("No group's mean score is shown to differ from the privileged group's.")
    row = max(shown, key=lambda row: min(abs(row.smd_lb), abs(row.smd_ub)))
    return Item(
        f"On average, {_name(view, row)} score {'higher' if row.smd > 0 else 'lower'} than "
        f"{_name(view, row, row.privileged)}: {wording.number(row.mean)} against "
        f"{wording.number(first[row.attribute].mean)}.",
        f"That is {wording.decimal(abs(row.smd))} standard deviations, the clearest gap in means.",
    )


def _differing(view: View, compared: Sequence[Row], code: str) -> list[Row]:
    """The groups that differ beyond chance and by enough to matter, the clearest first."""
    tested = [row for row in compared if getattr(row, f"{code}_p_value") is not None]
    adjusted = holm(np.array([getattr(row, f"{code}_p_value") for row in tested], dtype=float))
    found = [
        row
        for row, p_value in zip(tested, adjusted, strict=True)
        if p_value < view.policy.alpha
        and row.n >= view.policy.min_group_size
        and _factor(getattr(row, f"{code}_parity")) >= _LEAST_SAID[code]
    ]
    return sorted(found, key=lambda row: getattr(row, f"{code}_p_value"))


def _factor(parity: float | None) -> float:
    return 1 if parity is None else max(parity, 1 / parity) if parity > 0 else math.inf


def _miscalibration(view: View, row: Row, is_probability: bool) -> Item:
    parity, bounds = row.calibration_parity, (row.calibration_parity_lb, row.calibration_parity_ub)
    lead = "for what their scores predict" if is_probability else "at the same score"
    how_many, error = ("fewer", "overstates") if parity < 1 else ("more", "understates")
    return Item(
        f"The score is miscalibrated for {_name(view, row)} compared with "
        f"{_name(view, row, row.privileged)}: {lead}, {how_many} of them {view.phrases.outcome}.",
        f"That happened {wording.ratio(parity)} times as often ({wording.interval(*bounds)}), so "
        f"by comparison the score {error} their chance of it.",
    )


def _ranking(view: View, row: Row, privileged: Row) -> Item:
    return Item(
        f"The score ranks {_name(view, row)} {'less' if row.auc < privileged.auc else 'more'} "
        f"accurately than {_name(view, row, row.privileged)}.",
        f"The AUC is {wording.decimal(row.auc, 3)} against {wording.decimal(privileged.auc, 3)}.",
    )


def _nothing_shown(compared: Sequence[Row], **alike: bool) -> list[Item]:
    names = [
        "AUC" if code == "auc" else code
        for code, is_alike in alike.items()
        if is_alike and any(getattr(row, f"{code}_p_value") is not None for row in compared)
    ]
    text = f"No group's {' or '.join(names)} is shown to differ much from the privileged group's."
    return [Item(text)] if names else []


def _name(view: View, row: Row, group: str | None = None) -> str:
    return view.phrases.members(row.attribute, group or row.group)


def _curves(view: View, histogram: ScoreHistogram) -> Chart:
    """Each group's bins are pooled until none rests on too few people."""
    scale, starts, lines = histogram.scale, curve_starts(histogram), []
    for stroke, group in enumerate(drawn_groups(view, histogram)):
        own = Sums(*(sums[[group]] for sums in histogram.sums))
        people = pooled_outcomes(own, starts)[0].people
        least = max(_PEOPLE_A_POINT, view.parameters.mask_below)
        if len(points := pooled_starts(people, least)) > 1:
            sums, observed = pooled_outcomes(own, starts[points])
            means = scale.centre + scale.spread * sums.deviation[0] / sums.weight[0]
            curve = list(zip(means, observed[0], strict=True))
            lines.append(Line(histogram.groups[group], curve, stroke=stroke))
    axis = linear_axis((x for line in lines for x, _ in line.points), wording.number)
    if lines and scale.is_probability:
        ends = np.array([axis.low, axis.high])
        exact = list(zip(ends, histogram.expected(ends), strict=True))
        lines.append(Line("Exactly as predicted", exact, is_guide=True))
    title = f"Outcomes by score and {histogram.attribute.name}"
    return Chart(title, "Score", axis, "Positive outcomes", SHARES, lines)


def _table(view: View, rows: Sequence[Row], has_labels: bool, is_probability: bool) -> Table:
    columns = {"mean": "Mean score", "smd": "Standardised difference"}
    if has_labels:
        columns["auc"] = "AUC"
        columns |= {"observed_expected": "Observed over expected"} if is_probability else {}
        columns |= {"calibration_parity": "Calibration parity", "slope": "Calibration slope"}
        columns |= {"brier": "Brier score", "net_benefit": "Net benefit"} if is_probability else {}
    body: list[list[Entry]] = []
    notes: dict[str, list[str]] = {}
    for attribute, own in grouped(rows, lambda row: row.attribute).items():
        body.append([f"{attribute}, against {own[0].privileged}"])
        shown = [own[0], *sorted(own[1:], key=lambda row: -row.n)[: _MOST_ROWS - 1]]
        for row in shown:
            body.append([row.group, f"{row.n:,}", *(_cell(row, name) for name in columns)])
            if any(getattr(row, name) is None for name in columns):
                notes.setdefault(row.reason, []).append(row.group)
        if rest := len(own) - len(shown):
            body.append([f"{rest:,} smaller groups", "See score_parity.parquet."])
    meaning = (
        "The AUC is the chance that a person with a positive outcome is ranked ahead of one "
        "without. Calibration parity is 1 where a score means the same as for the privileged group."
        f"{_OF_PROBABILITIES if is_probability else ''}"
    )
    judged = wording.series(view.policy.score_metrics)
    standing = f"The verdict tests {judged}." if judged else "These do not change the verdict."
    return Table(
        f"Scores by group, with {wording.level(view.policy)} intervals",
        ["Group", "People", *columns.values()],
        body,
        [
            f"{meaning} {standing}" if has_labels else standing,
            *(f"{wording.series(groups)}: {why}" for why, groups in notes.items()),
            *view.withheld_note("score_parity"),
        ],
    )


def _cell(row: Row, name: str) -> Entry:
    if row.group == row.privileged and name in ("smd", "calibration_parity"):
        return ""
    if not hasattr(row, f"{name}_lb"):
        return wording.decimal(getattr(row, name), 3)
    value, low, high = (getattr(row, name + end) for end in ("", "_lb", "_ub"))
    worded = {"mean": wording.number, "smd": wording.decimal}.get(name, wording.ratio)
    return wording.estimate(value, low, high, worded)
