"""The parity tests, plotted and in tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from evenhand.document import summary, wording
from evenhand.document.axis import parity_axis
from evenhand.document.blocks import (
    Block,
    Cell,
    Figure,
    Folded,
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
from evenhand.document.view import Run, grouped
from evenhand.limits import MAX_GROUPS
from evenhand.policy.settings import Policy
from evenhand.statistics.metrics import METRICS, Metric

_MOST_PLOTTED = 20


def parity_plot(run: Run) -> Iterator[Block]:
    if not run.tests:
        return
    models = list(run.manifest.judgements) if run.manifest.kind == "check" else [run.model]
    points = {
        code: list(_plotted(run, tests, models))
        for code, tests in grouped(run.tests, lambda test: test.metric).items()
    }
    axis = parity_axis(intervals(chain(*points.values())), run.policy.band)
    yield Figure(
        "parities",
        [Panel(_name(METRICS[code]), axis, own) for code, own in points.items()],
        plot_caption(run.policy) + (" 0 and ∞ lie past a dotted break." if axis.breaks else ""),
    )


def plot_caption(policy: Policy) -> str:
    return (
        "Parity is a group's rate divided by the privileged group's, so 1 means equal rates. "
        f"The shaded band is {wording.band(policy)}, on a log scale. A line is the "
        f"{wording.level(policy)} interval, and an arrow means that it runs off the scale."
    )


def parity_point(label: str, test: Row) -> Point:
    text = "hidden" if test.hidden else wording.ratio(test.parity)
    return Point(label, text, test.verdict, test.parity, test.parity_lb, test.parity_ub)


def undecided_tests(run: Run) -> Iterator[Block]:
    if not (tests := undecided(run)):
        return
    least = run.policy.min_group_size
    yield (
        f"{len(tests):,} of {wording.counted(len(run.tests), 'test')} neither passed nor failed. "
        "The rows needed are for the whole data, if its rates and its mix of groups stay as they "
        f"are. A group of under {least:,} people does not hold up a pass."
    )
    header = ["Group", "People", "Parity", "Rows needed", "More rows"]
    tested = summary.people_tested(run.manifest)
    rows: list[list[Cell]] = []
    for (attribute, code), own in grouped(tests, lambda t: (t.attribute, t.metric)).items():
        rows.append([f"{METRICS[code].rate_name.capitalize()} by {attribute}"])
        rows += _some(own, lambda test: [test.group, f"{test.group_size:,}", *_needs(test, tested)])
    notes = ["These count held-out rows, a part of the data."] if run.manifest.split else []
    yield folded_if_long(Table("Undecided tests", header, rows, notes))


def metric_tables(run: Run) -> Iterator[Block]:
    own = (row for row in run.rows("parity") if row.model == run.model)
    by_metric = grouped(own, lambda row: row.metric)
    yield (
        f"Small figures are {wording.level(run.policy)} intervals. A Bayes factor above 1 favours "
        "a difference between groups, and one below 1 favours none. Only the policy's metrics "
        "have a verdict."
    )
    if len(run.manifest.judgements) > 1:
        yield Note(f"These are the figures of the {run.model} model.")
    for code in _policy_first(run, by_metric):
        yield _in_view_if_judged(run, code, _metric_table(run, METRICS[code], by_metric[code]))
    if len(by_metric) < len(METRICS):
        yield Note("The other metrics need actual outcomes, and this data has none.")


def side_by_side(run: Run, codes: Sequence[str]) -> Iterator[Block]:
    """Every model's parities, a table for each of these metrics."""
    models = list(run.manifest.judgements)
    header = ["Group", "People", *map(wording.title, models)]
    compared = (r for r in run.rows("parity") if r.model == run.model and r.group != r.privileged)
    by_metric = grouped(compared, lambda row: row.metric)
    for code in _policy_first(run, [code for code in codes if code in by_metric]):
        rows: list[list[Cell]] = []
        for own in grouped(by_metric[code], lambda row: row.attribute).values():
            rows.append([_against(own[0])])
            rows += _some(own, lambda test: _models_row(run, test, models))
        table = Table(f"{_name(METRICS[code])}, by model", header, rows)
        yield _in_view_if_judged(run, code, table)


def _policy_first(run: Run, codes: Iterable[str]) -> list[str]:
    return sorted(codes, key=lambda code: code not in run.policy.tested_metrics)


def _in_view_if_judged(run: Run, code: str, table: Table) -> Block:
    is_judged = code in run.policy.tested_metrics
    return folded_if_long(table) if is_judged else Folded(table.caption, [table])


def _plotted(run: Run, tests: list[Row], models: Sequence[str]) -> Iterator[Point | str]:
    for own in grouped(tests, lambda test: test.attribute).values():
        shown = most_telling(own, _MOST_PLOTTED)
        part = f": {len(shown)} of {len(own):,} groups, failures first" if shown != own else ""
        yield _against(own[0]) + part
        for test in shown:
            for model in models:
                label = f"{test.group}, {model}" if len(models) > 1 else test.group
                yield parity_point(label, run.parity(model, test))


def _needs(test: Row, tested: int) -> list[Cell]:
    if test.hidden or test.parity is None:
        return [test.reason]
    parity = wording.estimate(test.parity, test.parity_lb, test.parity_ub)
    if test.rows_needed is None:
        return [parity, test.reason]
    return [parity, f"{test.rows_needed:,}", f"{test.rows_needed - tested:,}"]


def _models_row(run: Run, test: Row, models: Sequence[str]) -> list[Cell]:
    cells = [test.reason] if test.hidden else [_judged(run.parity(m, test)) for m in models]
    return [test.group, f"{test.group_size:,}", *cells]


def _judged(test: Row) -> Item:
    if test.parity is None:
        return Item(wording.UNDEFINED)
    parity = wording.estimate(test.parity, test.parity_lb, test.parity_ub)
    return replace(parity, mark=test.verdict or "")


def _metric_table(run: Run, metric: Metric, parities: list[Row]) -> Table:
    header = ["Group", "People", "Count", "Rate", "Parity", "Odds ratio", "p", "Bayes factor"]
    if not metric.is_rate:
        header = ["Group", "People", "Predicted positive", "Ratio"]
    elif metric.code in run.policy.tested_metrics:
        header.append("Verdict")
    overall = {
        row.attribute: row
        for row in run.rows("overall")
        if (row.model, row.metric) == (run.model, metric.code)
    }
    rows: list[list[Cell]] = []
    for attribute, own in grouped(parities, lambda row: row.attribute).items():
        rows.append([Item(_against(own[0]), _overall(overall[attribute]))])
        rows += [_metric_row(own[0]), *_some(own[1:], _metric_row)]
    gaps = grouped(filter(_has_gap, parities), lambda row: row.reason)
    notes = [
        f"Count: among {metric.among}, those who {metric.event}.",
        *(f"{wording.series([r.group for r in own])}: {why}" for why, own in gaps.items()),
    ]
    return Table(_name(metric), header, rows, notes)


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


def _name(metric: Metric) -> str:
    name = metric.name.capitalize()
    rate = "" if metric.name.startswith(metric.rate_name) else f": {metric.rate_name}"
    return f"{name} ({metric.code}){rate}"


def _against(row: Row) -> str:
    return f"{row.attribute}, against {row.privileged}"


def _some(parities: list[Row], worded: Callable[[Row], list[Cell]]) -> list[list[Cell]]:
    """A table's rows for one attribute. Only an intersection can have too many."""
    shown = most_telling(parities, MAX_GROUPS)
    rows = [worded(row) for row in shown]
    if rest := len(parities) - len(shown):
        rows.append([f"{rest:,} more groups", "See parity.parquet."])
    return rows
