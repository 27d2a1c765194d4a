"""One page on where every audit stands."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from evenhand.monitoring.messages import figures
from evenhand.monitoring.problems import comparison
from evenhand.report import wording
from evenhand.report.html_page import render_page
from evenhand.report.summary import candidate_name
from evenhand.status import sentences
from evenhand.status.audits import AuditStatus
from evenhand.status.timeline import Timeline, Trend
from evenhand.store.store import Store

_MOST_LISTED = 20
_MOST_TRENDS = 6
_TRENDS_WHEN_CLEAR = 2


@dataclass(frozen=True)
class _Audit:
    status: AuditStatus
    timeline: Timeline | None
    trends: list[Trend]

    @property
    def undrawn(self) -> int:
        """How many of the latest tests over all rows have no chart."""
        tests = next((n.tests for n in reversed(self.status.nights) if n.tests), [])
        drawn = {comparison(trend.latest) for trend in self.trends}
        return sum(not test.column and comparison(test) not in drawn for test in tests)


def write_status_page(store: Store, statuses: Sequence[AuditStatus], now: datetime) -> str:
    page = render_page(
        "status.html",
        ("page.css", "status.css"),
        audits=[_audit(status, now) for status in sentences.most_serious_first(statuses)],
        overview=sentences.overview(statuses),
        now=now,
        sentences=sentences,
        wording=wording,
        candidate_name=candidate_name,
        figures=figures,
        most_listed=_MOST_LISTED,
    )
    return store.write_page("status.html", page.encode())


def _audit(status: AuditStatus, now: datetime) -> _Audit:
    if not status.nights:
        return _Audit(status, None, [])
    timeline = Timeline.of(status, now)
    policies = [
        n.manifest.run_parameters.policy
        for n in status.nights
        if n.manifest and n.manifest.run_parameters
    ]
    most = min(max(len(status.open), _TRENDS_WHEN_CLEAR), _MOST_TRENDS)
    tests = sentences.charted(status, most)
    trends = [Trend.of(timeline, sentences.series(status, test), policies[-1]) for test in tests]
    return _Audit(status, timeline, trends)
