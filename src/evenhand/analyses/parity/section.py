"""The parity tests, plotted and in tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from evenhand.policy.results import OVERALL, TestResult, held_to, is_favoured, severity
from evenhand.policy.summaries import CHAMPION
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.blocks import (
    Block,
    Entry,
    Figure,
    Item,
    Lead,
    Note,
    Point,
    Table,
    folded_if_long,
)
from evenhand.report.parities import (
    against,
    in_view_if_judged,
    mark_of,
    metric_title,
    parity_panels,
    parity_point,
    plot_caption,
    policy_first,
    side_by_side,
    table_rows,
    worst_off_first,
)
from evenhand.report.view import Row, View
from evenhand.statistics.metrics import ALL_METRICS, METRICS, Metric

_MOST_PLOTTED = 20
_MOST_PAIRS_PLOTTED = 5


def comparison(view: View) -> Iterator[Block]:
    if CHAMPION in view.manifest.judgements:
        yield from side_by_side(view, list(ALL_METRICS))


def parity_plot(view: View) -> Iterator[Block]:
    if not (tests := sorted(_named_tests(view), key=severity)):
        return
    by_metric = grouped(tests, lambda test: test.metric)
    points = {code: list(_plotted(view, own)) for code, own in by_metric.items()}
    panels = parity_panels(view, points, lambda code: metric_title(ALL_METRICS[code]))
    breaks = " 0 and ∞ lie past a dotted break." if any(each.axis.breaks for each in panels) else ""
    yield Figure("parities", panels, plot_caption(view.policy) + breaks)


def beyond_the_policy(view: View) -> Iterator[Block]:
    """A clear disparity in a rate that the policy does not test is still a line in the opening."""
    policy = view.policy
    others = [
        row
        for row in view.rows("parity")
        if row.model == view.model and row.verdict is None and row.p_value is not None
        if row.group_size >= policy.min_group_size
    ]
    found = [
        row
        for row in sorted(others, key=severity)
        if row.p_value * len(others) < policy.alpha
        for band in [policy.band_for(row.metric)]
        if not band[0] <= (held_to(band, row)[0] or 0) <= band[1]
    ]
    if found and view.judgement.verdict != "fail":
        worst = [own[0] for own in grouped(found, lambda row: row.metric).values()]
        parts = [
            f"the {ALL_METRICS[row.metric].rate_name} of "
            f"{view.phrases.members(row.attribute, row.group)} ({wording.ratio(row.parity)} times)"
            for row in worst
        ]
        text = f"Outside the band, but not tested by the policy: {wording.series(parts, 3)}."
        detail = "Each is against the privileged group, and beyond chance."
        yield Lead("warning", Item(text, detail))


def undecided_tests(view: View) -> Iterator[Block]:
    named = _named_tests(view)
    tests = sorted((test for test in named if test.verdict not in ("pass", "fail")), key=severity)
    if not tests:
        return
    yield (
        f"{len(tests):,} of {wording.counted(len(named), 'test')} neither passed nor failed. The "
        "rows needed are for the whole data, if its rates and its mix of groups stay as they are. "
        f"A group of under {wording.people(view.policy.min_group_size)} does not hold up a pass."
    )
    rows: list[list[Entry]] = []
    for (attribute, code), own in grouped(tests, lambda t: (t.attribute, t.metric)).items():
        rows.append([wording.capitalised(f"{ALL_METRICS[code].rate_name} by {attribute}")])
        rows += table_rows(view, own, lambda test: _undecided_row(view, test))
    is_held_out = view.rows_tested != view.manifest.rows.audited
    notes = ["These count held-out rows, a part of the data."] if is_held_out else []
    header = ["Comparison", "What is missing", "People", "Parity"]
    yield folded_if_long(Table("Undecided tests", header, rows, notes, text_columns=2))


def metric_tables(view: View) -> Iterator[Block]:
    own = (row for row in view.rows("parity") if row.model == view.model)
    by_metric = grouped(own, lambda row: row.metric)
    are_rates = not view.manifest.audit["columns"].get("amount")
    bayes = " A Bayes factor above 1 favours a difference between groups, and one below 1 none."
    yield (
        f"Small figures are {wording.level(view.policy)} intervals.{bayes if are_rates else ''} "
        "Only the policy's metrics have a verdict."
    )
    if len(view.manifest.judgements) > 1:
        yield Note(f"These are the figures of the {view.model} model.")
    for code in policy_first(view, by_metric):
        yield in_view_if_judged(view, code, _metric_table(view, ALL_METRICS[code], by_metric[code]))
    withheld = {row.metric for row in view.withheld("parity")}
    if hidden := [
        METRICS[code].rate_name for code in METRICS if code in withheld - by_metric.keys()
    ]:
        yield Note(f"Withheld for every group: {wording.series(hidden)}.")
    if are_rates and METRICS.keys() - withheld - by_metric.keys():
        yield Note("The other metrics need actual outcomes, and this data has none.")


def _named_tests(view: View) -> list[TestResult]:
    return [test for test in view.tests if test.scope == OVERALL and not test.is_withheld]


def _plotted(view: View, tests: list[Row]) -> Iterator[Point | str]:
    """Whole attributes come before their intersections, unless those have a worse verdict."""
    parts = {attribute.name: len(attribute.columns) for attribute in view.parameters.attributes}
    by_attribute = grouped(tests, lambda test: test.attribute).values()
    for own in sorted(
        by_attribute, key=lambda own: (own[0].verdict != "fail", parts[own[0].attribute])
    ):
        direct = [test for test in own if test.against == test.privileged]
        pairs = [test for test in own if test.against != test.privileged]
        if direct:
            ordered = worst_off_first(direct, view.parameters.positive_is)
            yield from _points(view, against(own[0]), ordered, _MOST_PLOTTED)
        if pairs:
            heading = f"{own[0].attribute}, between other groups"
            yield from _points(view, heading, pairs, _MOST_PAIRS_PLOTTED)


def _points(view: View, heading: str, tests: Sequence[Row], most: int) -> Iterator[Point | str]:
    if rest := Counter(test.verdict for test in tests[most:]):
        others = wording.series([f"{n:,} {verdict}" for verdict, n in rest.items()])
        heading += f": the worst {most} of {len(tests):,}. Not drawn: {others}"
    yield heading
    for test in tests[:most]:
        is_direct = test.against == test.privileged
        label = test.group if is_direct else f"{test.group} against {test.against}"
        if test.verdict == "fail" and is_favoured(test, view.parameters.positive_is):
            label += " (better off)"
        if (
            is_direct
            and test.metric in view.policy.tested_metrics
            and CHAMPION in view.manifest.judgements
        ):
            if before := view.parity(CHAMPION, test):
                yield replace(parity_point(view, f"{label}, champion", before), mark="in use")
            label += ", candidate"
        point = parity_point(view, label, test)
        if is_direct and (pair := _worse_pair(view, test)):
            point = replace(point, label=f"{label} (see against {pair.against})", mark=pair.verdict)
        yield point


def _undecided_row(view: View, test: Row) -> list[Entry]:
    missing = test.reason
    if test.rows_needed is not None:
        missing = wording.capitalised(
            wording.rows_to_settle(test.rows_needed, view.rows_behind(test))
        )
    parity = wording.estimate(test.parity, test.parity_lb, test.parity_ub)
    return [f"{test.group} against {test.against}", missing, f"{test.group_size:,}", parity]


def _metric_table(view: View, metric: Metric, parities: list[Row]) -> Table:
    header = ["Group", "People", "Count", "Rate", "Parity", "Odds ratio", "p", "Bayes factor"]
    if metric.is_of_amounts:
        header = ["Group", "People", "Value", "Parity", "p"]
    if not metric.is_rate:
        header = ["Group", "People", "Count", "Ratio"]
    elif metric.code in view.policy.tested_metrics:
        header.append("Verdict")
    overall = {
        row.attribute: row
        for row in view.rows("overall")
        if (row.model, row.metric) == (view.model, metric.code)
    }
    rows: list[list[Entry]] = []
    for attribute, own in grouped(parities, lambda row: row.attribute).items():
        test = _overall(overall.get(attribute)) if own[0].numerator is not None else ""
        rows.append([Item(against(own[0]), test)])
        rows += [_metric_row(view, own[0]), *table_rows(view, own[1:], partial(_metric_row, view))]
    undefined = grouped(filter(_is_undefined, parities), lambda row: row.reason)
    notes = [
        _count_note(view, metric),
        *(f"{wording.series([r.group for r in own])}: {why}" for why, own in undefined.items()),
        *view.withheld_note("parity", model=view.model, metric=metric.code),
    ]
    return Table(metric_title(metric), header, rows, notes)


def _count_note(view: View, metric: Metric) -> str:
    if metric.is_of_amounts:
        is_adjusted = metric.code == "mean" and view.manifest.audit["controls"]
        return (
            "Parity is after the controls." if is_adjusted else "No controls enter these figures."
        )
    among, event = view.phrases.rate(metric.code) or (None, view.phrases.positive)
    return f"Count: {f'among those who {among}, ' if among else ''}those who {event}."


def _metric_row(view: View, row: Row) -> list[Entry]:
    who: list[Entry] = [row.group, f"{row.group_size:,}"]
    if not ALL_METRICS[row.metric].is_rate:
        return [*who, f"{row.numerator:,}", wording.ratio(row.parity)]
    is_counted, worded = (
        ALL_METRICS[row.metric].is_of_decisions,
        partial(view.phrases.figure, row.metric),
    )
    count = (
        "estimated"
        if row.numerator is None
        else Item(f"{row.numerator:,}", f"of {row.denominator:,}")
    )
    rate: list[Entry] = [count] if is_counted else []
    rate.append(wording.estimate(row.rate, row.rate_lb, row.rate_ub, worded))
    if row.group == row.privileged:
        remark = "The privileged group"
        return [*who, *rate, _against_another(view, row, remark) or remark]
    holm = "" if row.p_adjusted is None else f"Holm {wording.p_value(row.p_adjusted)}"
    odds = wording.estimate(row.odds_ratio, row.odds_ratio_lb, row.odds_ratio_ub)
    p_value = Item(wording.p_value(row.p_value), holm)
    return [
        *who,
        *rate,
        wording.estimate(row.parity, row.parity_lb, row.parity_ub),
        *([odds, p_value, wording.bayes_factor(row.log_bf10)] if is_counted else [p_value]),
        *([_against_another(view, row) or Item(mark=mark_of(view, row))] if row.verdict else []),
    ]


def _against_another(view: View, row: Row, text: str = "") -> Item | None:
    """A group that passes against the privileged one may still be worse off than another."""
    if pair := _worse_pair(view, row):
        return Item(text, f"against {pair.against}: {wording.ratio(pair.parity)}", pair.verdict)
    return None


def _worse_pair(view: View, row: Row) -> Row | None:
    pair = view.worst_pairs.get((row.attribute, row.group, row.metric))
    if pair is None or pair.verdict == "pass" or is_favoured(pair, view.parameters.positive_is):
        return None
    return pair if row.group == row.privileged or severity(pair)[0] < severity(row)[0] else None


def _is_undefined(row: Row) -> bool:
    """Whether a figure of the row is undefined or infinite, which its reason then explains."""
    if not row.reason or row.group == row.privileged:
        return False
    no_odds = (
        row.odds_ratio is None and row.numerator is not None and ALL_METRICS[row.metric].is_rate
    )
    return no_odds or row.parity in (None, float("inf"))


def _overall(test: Row | None) -> str:
    if test is None:
        return "The overall test is withheld, as a group is."
    if test.statistic is None:
        return f"Overall test. {test.reason}"
    return (
        f"Overall: χ² {wording.decimal(test.statistic)}, df {test.df}, "
        f"p {wording.p_value(test.p_value)}, Bayes factor {wording.bayes_factor(test.log_bf10)}"
    )
