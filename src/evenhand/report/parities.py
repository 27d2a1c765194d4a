"""Parities as several sections and pages show them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from evenhand.limits import MAX_GROUPS
from evenhand.policy.results import held_to, is_favoured, severity
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import BASELINE, CHAMPION
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.axis import parity_axis
from evenhand.report.blocks import (
    Block,
    Entry,
    Folded,
    Item,
    Panel,
    Point,
    Table,
    folded_if_long,
    intervals,
)
from evenhand.report.view import Row, View
from evenhand.statistics.metrics import ALL_METRICS, Metric, PositiveIs


def plot_caption(policy: Policy) -> str:
    means = " The gap in means is drawn in the amount's own units." if policy.max_difference else ""
    return (
        f"Parity is one group's figure divided by the other's, so 1 means equal.{means} "
        f"The shaded band is {wording.band(policy)}. A line is the "
        f"{wording.level(policy)} interval, and an arrow means that it runs off the scale."
    )


def parity_panels(
    view: View, points: Mapping[str, Sequence[Point | str]], title: Callable[[str], str]
) -> list[Panel]:
    """A panel for each metric's points. Those with one band share an axis."""
    panels = []
    for band, codes in grouped(points, view.policy.band_for).items():
        axis = parity_axis(intervals(chain(*map(points.__getitem__, codes))), band)
        panels += [Panel(title(code), axis, points[code]) for code in codes]
    return panels


def mark_of(view: View, test: Row) -> str:
    """A test's verdict, but never a green one for a remedy that fails or a blocked candidate."""
    manifest = view.manifest
    if test.verdict != "pass" or test.model in (BASELINE, CHAMPION):
        return test.verdict or ""
    verdict = manifest.decision or manifest.judgements[test.model].verdict
    return "in band" if verdict in ("fail", "block") else "pass"


def parity_point(view: View, label: str, test: Row) -> Point:
    band = view.policy.band_for(test.metric)
    figure, lb, ub = held_to(band, test)
    text = wording.ratio(figure) if band[0] > 0 else view.phrases.money(figure)
    return Point(label, text, mark_of(view, test), figure, lb, ub)


def side_by_side(view: View, codes: Sequence[str]) -> Iterator[Block]:
    """Every model's parities, a table for each of these metrics."""
    models = list(view.manifest.judgements)
    header = ["Group", "People", *map(wording.title, models)]
    compared = (r for r in view.rows("parity") if r.model == view.model and r.group != r.privileged)
    by_metric = grouped(compared, lambda row: row.metric)
    for code in policy_first(view, [code for code in codes if code in by_metric]):
        rows: list[list[Entry]] = []
        for own in grouped(by_metric[code], lambda row: row.attribute).values():
            rows.append([against(own[0])])
            rows += table_rows(view, own, lambda test: _models_row(view, test, models))
        table = Table(f"{metric_title(ALL_METRICS[code])}, by model", header, rows)
        yield in_view_if_judged(view, code, table)


def policy_first(view: View, codes: Iterable[str]) -> list[str]:
    return sorted(codes, key=lambda code: code not in view.policy.tested_metrics)


def in_view_if_judged(view: View, code: str, table: Table) -> Block:
    is_judged = code in view.policy.tested_metrics
    return folded_if_long(table) if is_judged else Folded(table.caption, [table])


def _models_row(view: View, test: Row, models: Sequence[str]) -> list[Entry]:
    cells = [_judged(view, view.parity(m, test)) for m in models]
    return [test.group, f"{test.group_size:,}", *cells]


def _judged(view: View, test: Row | None) -> Item:
    if test is None:  # The baseline of given scores has every row, and a method the held-out ones.
        return Item("too few held out" if view.manifest.withheld is None else "withheld")
    if test.parity is None:
        return Item(wording.UNDEFINED)
    parity = wording.estimate(test.parity, test.parity_lb, test.parity_ub)
    return replace(parity, mark=mark_of(view, test))


def metric_title(metric: Metric) -> str:
    name = wording.capitalised(metric.name)
    rate = "" if metric.name.startswith(metric.rate_name) else f": {metric.rate_name}"
    return f"{name} ({metric.code}){rate}"


def worst_off_first(tests: Iterable[Row], positive_is: PositiveIs) -> list[Row]:
    """For a list of groups: by severity, but within a verdict the favoured ones come last."""
    return sorted(tests, key=lambda t: (severity(t)[0], is_favoured(t, positive_is), severity(t)))


def against(row: Row) -> str:
    return f"{row.attribute}, against {row.privileged}"


def table_rows(
    view: View, parities: list[Row], worded: Callable[[Row], list[Entry]]
) -> list[list[Entry]]:
    """A table's rows for one attribute, worst first. Only an intersection can have too many."""
    shown = worst_off_first(parities, view.parameters.positive_is)[:MAX_GROUPS]
    rows = [worded(row) for row in shown]
    if rest := len(parities) - len(shown):
        rows.append([f"{rest:,} more groups", "See parity.parquet."])
    return rows
