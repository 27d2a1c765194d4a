"""One page on where every audit stands."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from evenhand.monitoring.status import AuditStatus
from evenhand.reports import standing, summary, wording
from evenhand.reports.axis import parity_axis
from evenhand.reports.document import (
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
    listed,
)
from evenhand.reports.findings import most_telling
from evenhand.reports.html_page import to_html
from evenhand.reports.masking import Row, masked, rows_of
from evenhand.reports.parities import parity_point
from evenhand.reports.run import grouped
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
    yield Note(" ".join(filter(None, [latest and latest.description, standing.last_run(status)])))
    items = [standing.headline(status), *standing.troubles(status)]
    yield from listed(items, _MOST_TROUBLES, "problems")
    if latest:
        yield Link("Open the latest report", f"{status.name}/{latest.run_id}/report.html")
    if len(status.trend):
        yield from _trends(status)
    if runs := status.recent:
        refused = sum(run.status == "refused" for run in runs)
        caption = f"The last {wording.counted(len(runs), 'run')}, of which {refused:,} refused"
        rows = [_run_line(run) for run in reversed(runs)]
        yield Folded(caption, [Table(caption, ["Day", "Verdict", "Why"], rows, text_columns=3)])


def _run_line(run: Manifest) -> list[Cell]:
    headline = summary.headline(run)
    return [_day(run), Item(mark=headline.mark), run.refusal or headline.text]


def _day(run: Manifest) -> str:
    return str(run.date or run.last_day or run.finished_at.date())


def _trends(status: AuditStatus) -> Iterator[Block]:
    trend, runs = status.trend, status.recent
    newest = trend["run_id"].iloc[-1]
    policy = next(run.basis.policy for run in runs if run.basis and run.run_id == newest)
    tests = rows_of(trend[trend["run_id"] == newest])
    drawn = most_telling(tests, _MOST_TRENDS)
    shown = trend[trend["group"].isin([test.group for test in drawn])]
    rows = masked({"trend": shown}, max(run.mask_below for run in runs))["trend"]
    history = grouped(rows, _key)
    panels = [_trend(test, history[_key(test)], runs, policy.band) for test in drawn]
    part = f" These are the worst {len(drawn)} of {len(tests):,} tests." if drawn != tests else ""
    yield Figure(
        "trends",
        panels,
        f"Parity in each run, with its {wording.level(policy)} interval, on a log scale. The "
        f"shaded band is {wording.band(policy)}. A diamond failed, a dot passed and a ring was "
        f"inconclusive. A cross is a run that was refused or has no parity to show.{part}",
    )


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
    rate = METRICS[test.metric].rate_name.capitalize()
    axis = parity_axis((point.estimate for point in points), band)
    return Panel(f"{rate}: {test.group} against {test.privileged}", axis, points)
