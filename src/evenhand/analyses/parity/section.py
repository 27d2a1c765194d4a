"""The parity tests, plotted and in tables."""

from collections.abc import Iterator, Sequence
from itertools import chain

from evenhand.document import summary, wording
from evenhand.document.axis import parity_axis
from evenhand.document.blocks import (
    Block,
    Cell,
    Figure,
    Item,
    Note,
    Panel,
    Point,
    Table,
    folded_if_long,
    intervals,
)
from evenhand.document.findings import most_telling, undecided
from evenhand.document.masking import Row
from evenhand.document.parities import (
    against,
    in_view_if_judged,
    metric_title,
    parity_point,
    plot_caption,
    policy_first,
    side_by_side,
    table_rows,
)
from evenhand.document.view import View, grouped
from evenhand.policy.promotion import Change
from evenhand.statistics.metrics import METRICS, Metric

_MOST_PLOTTED = 20


def parity_plot(view: View) -> Iterator[Block]:
    if not view.parity_tests:
        return
    models = list(view.manifest.judgements) if view.manifest.kind == "check" else [view.model]
    points = {
        code: list(_plotted(view, tests, models))
        for code, tests in grouped(view.parity_tests, lambda test: test.metric).items()
    }
    axis = parity_axis(intervals(chain(*points.values())), view.policy.band)
    yield Figure(
        "parities",
        [Panel(metric_title(METRICS[code]), axis, own) for code, own in points.items()],
        plot_caption(view.policy) + (" 0 and ∞ lie past a dotted break." if axis.breaks else ""),
    )


def undecided_tests(view: View) -> Iterator[Block]:
    if not (tests := undecided(view)):
        return
    least = view.policy.min_group_size
    yield (
        f"{len(tests):,} of {wording.counted(len(view.parity_tests), 'test')} neither "
        "passed nor failed. The rows needed are for the whole data, if its rates and its mix of "
        f"groups stay as they are. A group of under {least:,} people does not hold up "
        "a pass."
    )
    header = ["Group", "People", "Parity", "Rows needed", "More rows"]
    tested = summary.people_tested(view.manifest)
    rows: list[list[Cell]] = []
    for (attribute, code), own in grouped(tests, lambda t: (t.attribute, t.metric)).items():
        rows.append([f"{METRICS[code].rate_name.capitalize()} by {attribute}"])
        rows += table_rows(
            own, lambda test: [test.group, f"{test.group_size:,}", *_needs(test, tested)]
        )
    notes = ["These count held-out rows, a part of the data."] if view.manifest.split else []
    yield folded_if_long(Table("Undecided tests", header, rows, notes))


def metric_tables(view: View) -> Iterator[Block]:
    own = (row for row in view.rows("parity") if row.model == view.model)
    by_metric = grouped(own, lambda row: row.metric)
    yield (
        f"Small figures are {wording.level(view.policy)} intervals. A Bayes factor above 1 favours "
        "a difference between groups, and one below 1 favours none. Only the policy's metrics "
        "have a verdict."
    )
    if len(view.manifest.judgements) > 1:
        yield Note(f"These are the figures of the {view.model} model.")
    for code in policy_first(view, by_metric):
        yield in_view_if_judged(view, code, _metric_table(view, METRICS[code], by_metric[code]))
    if len(by_metric) < len(METRICS):
        yield Note("The other metrics need actual outcomes, and this data has none.")


def _plotted(view: View, tests: list[Row], models: Sequence[str]) -> Iterator[Point | str]:
    for own in grouped(tests, lambda test: test.attribute).values():
        shown = most_telling(own, _MOST_PLOTTED)
        part = f": {len(shown)} of {len(own):,} groups, failures first" if shown != own else ""
        yield against(own[0]) + part
        for test in shown:
            for model in models:
                label = f"{test.group}, {model}" if len(models) > 1 else test.group
                yield parity_point(label, view.parity(model, test))


def _needs(test: Row, tested: int) -> list[Cell]:
    if test.hidden or test.parity is None:
        return [test.reason]
    parity = wording.estimate(test.parity, test.parity_lb, test.parity_ub)
    if test.rows_needed is None:
        return [parity, test.reason]
    return [parity, f"{test.rows_needed:,}", f"{test.rows_needed - tested:,}"]


def _metric_table(view: View, metric: Metric, parities: list[Row]) -> Table:
    header = ["Group", "People", "Count", "Rate", "Parity", "Odds ratio", "p", "Bayes factor"]
    if not metric.is_rate:
        header = ["Group", "People", "Predicted positive", "Ratio"]
    elif metric.code in view.policy.tested_metrics:
        header.append("Verdict")
    overall = {
        row.attribute: row
        for row in view.rows("overall")
        if (row.model, row.metric) == (view.model, metric.code)
    }
    rows: list[list[Cell]] = []
    for attribute, own in grouped(parities, lambda row: row.attribute).items():
        rows.append([Item(against(own[0]), _overall(overall[attribute]))])
        rows += [_metric_row(own[0]), *table_rows(own[1:], _metric_row)]
    gaps = grouped(filter(_has_gap, parities), lambda row: row.reason)
    notes = [
        f"Count: among {metric.among}, those who {metric.event}.",
        *(f"{wording.series([r.group for r in own])}: {why}" for why, own in gaps.items()),
    ]
    return Table(metric_title(metric), header, rows, notes)


def _metric_row(row: Row) -> list[Cell]:
    who: list[Cell] = [row.group, f"{row.group_size:,}"]
    if row.hidden:
        return [*who, Item(row.reason, mark="fail") if row.verdict == "fail" else row.reason]
    if not METRICS[row.metric].is_rate:
        return [*who, f"{row.numerator:,}", wording.ratio(row.parity)]
    rate: list[Cell] = [
        Item(f"{row.numerator:,}", f"of {row.denominator:,}"),
        wording.estimate(row.rate, row.rate_lb, row.rate_ub, wording.percent),
    ]
    if row.group == row.privileged:
        return [*who, *rate, "The privileged group"]
    holm = "" if row.p_adjusted is None else f"Holm {wording.p_value(row.p_adjusted)}"
    return [
        *who,
        *rate,
        wording.estimate(row.parity, row.parity_lb, row.parity_ub),
        wording.estimate(row.odds_ratio, row.odds_ratio_lb, row.odds_ratio_ub),
        Item(wording.p_value(row.p_value), holm),
        wording.bayes_factor(row.log_bf10),
        *([Item(mark=row.verdict)] if row.verdict else []),
    ]


def _has_gap(row: Row) -> bool:
    """Whether a figure of the row is undefined or infinite, which its reason then explains."""
    if row.hidden or not row.reason or row.group == row.privileged:
        return False
    no_odds = row.odds_ratio is None and METRICS[row.metric].is_rate
    return no_odds or row.parity in (None, float("inf"))


def _overall(test: Row) -> str:
    if test.statistic is None:
        return f"Overall test. {test.reason}"
    return (
        f"Overall: χ² {wording.decimal(test.statistic)}, df {test.df}, "
        f"p {wording.p_value(test.p_value)}, Bayes factor {wording.bayes_factor(test.log_bf10)}"
    )


def comparison(view: View) -> Iterator[Block]:
    manifest, promotion = view.manifest, view.manifest.promotion
    if promotion is None or "champion" not in manifest.judgements:
        return
    measures = {"Accuracy": promotion.accuracy, "Balanced accuracy": promotion.balanced_accuracy}
    judged = [manifest.judgements[model] for model in ("champion", "candidate")]
    rows: list[list[Cell]] = [
        ["Verdict", *(Item(mark=judgement.verdict) for judgement in judged), ""],
        ["Failed tests", *(f"{len(judgement.failures):,}" for judgement in judged), ""],
        *([name, *_change(change)] for name, change in measures.items() if change),
    ]
    yield Table(
        "Both models, on the same people",
        ["Measure", "Champion", "Candidate", "Change in points"],
        rows,
        [f"Small figures are {wording.level(view.policy)} intervals."],
    )
    yield from side_by_side(view, list(METRICS))


def _change(change: Change) -> list[Cell]:
    def points(value: float | None) -> str:
        return f"{100 * (value or 0):+.2f}"

    gain = wording.estimate(change.change, change.lb, change.ub, points)
    return [wording.percent(change.champion), wording.percent(change.candidate), gain]
