"""One page on where every audit stands."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import pandas as pd

from evenhand.document import summary, wording
from evenhand.document.axis import parity_axis
from evenhand.document.blocks import (
    Block,
    Cell,
    Document,
    Figure,
    Folded,
    Item,
    Link,
    Note,
    Panel,
    Point,
    Section,
    Table,
    intervals,
    listed,
)
from evenhand.document.findings import most_telling
from evenhand.document.masking import Row, masked, rows_of
from evenhand.document.parities import parity_point, plot_caption
from evenhand.document.view import grouped
from evenhand.monitoring.status import AuditStatus
from evenhand.policy.confusion import BASELINE
from evenhand.render import standing
from evenhand.render.html_page import to_html
from evenhand.statistics.metrics import METRICS
from evenhand.store.manifest import Manifest
from evenhand.store.store import Store

_MOST_TROUBLES = 8
_MOST_TRENDS = 8


def write_status_page(store: Store, statuses: Sequence[AuditStatus], now: datetime) -> str:
    ordered = sorted(statuses, key=lambda status: not status.problems)
    header = ["Audit", "Verdict", "Last run", "Problems"]
    page = Document(
        kind="Fairness audits",
        title="Status",
        description=None,
        dateline=f"As of {wording.moment(now)}",
        headline=standing.overview(statuses),
        opening=[Table("Every audit", header, [_line(s) for s in ordered], text_columns=4)],
        sections=[Section(status.name, list(_audit(status))) for status in ordered],
    )
    return store.write_page("status.html", to_html(page).encode())


def _line(status: AuditStatus) -> list[Cell]:
    return [
        Item(status.name, (status.latest and status.latest.description) or ""),
        Item(mark=standing.headline(status).mark),
        standing.age(status),
        ", ".join(status.problems) or "none",
    ]


def _audit(status: AuditStatus) -> Iterator[Block]:
    latest = status.latest
    if latest and latest.description:
        yield latest.description
    yield Note(standing.last_run(status))
    items = [standing.headline(status), *standing.troubles(status)]
    yield from listed(items, _MOST_TROUBLES, "problems")
    if latest:
        yield Link("Open the latest report", f"{status.name}/{latest.run_id}/report.html")
    if len(status.trend):
        yield _trends(status)
    if len(runs := status.recent) > 1:
        refused = sum(run.status == "refused" for run in runs)
        caption = f"The last {len(runs):,} runs ({refused or 'none'} refused)"
        rows = [_run_line(run) for run in reversed(runs)]
        yield Folded(caption, [Table(caption, ["Day", "Verdict", "Why"], rows, text_columns=3)])


def _run_line(run: Manifest) -> list[Cell]:
    headline = summary.headline(run)
    return [_day(run), Item(mark=headline.mark), run.refusal or headline.text]


def _day(run: Manifest) -> str:
    return str(run.date or run.last_day or run.finished_at.date())


def _trends(status: AuditStatus) -> Figure:
    trend, runs = _with_privileged_size(status), status.recent
    newest = trend["run_id"].iloc[-1]
    policy = next(run.basis.policy for run in runs if run.basis and run.run_id == newest)
    tests = rows_of(trend[trend["run_id"] == newest])
    drawn = most_telling(tests, _MOST_TRENDS)
    shown = trend[trend["group"].isin([test.group for test in drawn])]
    rows = masked({"trend": shown}, max(run.mask_below for run in runs))["trend"]
    history = grouped(rows, _key)
    part = f" {len(drawn)} of {len(tests):,} tests, failures first." if drawn != tests else ""
    if len(runs) == 1:
        points = [parity_point(_title(test), history[_key(test)][0]) for test in drawn]
        panel = Panel("Parity in the only run", parity_axis(intervals(points), policy.band), points)
        return Figure("parities", [panel], plot_caption(policy) + part)
    return Figure(
        "trends",
        [_trend(test, history[_key(test)], runs, policy.band) for test in drawn],
        f"{plot_caption(policy)} Each mark is a run: a diamond failed, a dot passed, a ring was "
        f"inconclusive, and a cross was refused or has no parity to show.{part}",
    )


def _with_privileged_size(status: AuditStatus) -> pd.DataFrame:
    """The trend holds only the compared groups. The privileged one is everyone else known."""
    known = {
        (run.run_id, attribute): summary.people_tested(run) - unknown
        for run in status.recent
        if run.judgements
        for attribute, unknown in run.judgements[BASELINE].unknown.items()
    }
    trend = status.trend
    compared = trend.groupby(["run_id", "attribute", "metric"])["group_size"].transform("sum")
    everyone = [known[key] for key in zip(trend["run_id"], trend["attribute"], strict=True)]
    return trend.assign(privileged_size=everyone - compared)


def _title(test: Row) -> str:
    rate = METRICS[test.metric].rate_name
    return f"{test.group} against {test.privileged}: {rate}"


def _key(test: Row) -> tuple[str, ...]:
    return test.attribute, test.group, test.privileged, test.metric


def _trend(test: Row, rows: list[Row], runs: list[Manifest], band: tuple[float, float]) -> Panel:
    by_run = {row.run_id: row for row in rows}
    points = [
        parity_point(_day(run), by_run[run.run_id])
        if run.run_id in by_run
        else Point(_day(run), "not tested")
        for run in runs
    ]
    return Panel(_title(test), parity_axis(intervals(points), band), points)
