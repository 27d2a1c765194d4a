"""What the status command prints: a line for each audit, and its open problems under it."""

import math
from collections.abc import Sequence
from datetime import datetime

from evenhand.plain_text import terminal_text
from evenhand.report import wording
from evenhand.report.console import print_line, print_marked
from evenhand.status import sentences
from evenhand.status.audits import AuditStatus

_MOST_LISTED = 3
_NIGHTS_IN_TREND = 14
_BARS = "▁▂▃▄▅▆▇█"


def print_statuses(statuses: Sequence[AuditStatus], now: datetime, page: str | None) -> None:
    for status in sentences.most_serious_first(statuses):
        facts = [
            _trend(status),
            sentences.data_day(status),
            f"last run {sentences.last_run(status, now)}",
        ]
        print_marked(status.name, sentences.mark(status), "".join(f"  {f}" for f in facts if f))
        for problem in status.open[:_MOST_LISTED]:
            since = f"{sentences.mark_of(problem).capitalize()} {sentences.since(problem, status)}"
            print_line(f"{since}: {problem.summary} {problem.doubt}".strip(), bullet="- ")
        if rest := status.open[_MOST_LISTED:]:
            print_line(f"and {len(rest):,} more on the status page", bullet="- ")
        for item in sentences.acceptances(status)[:_MOST_LISTED]:
            print_line(f"Accepted: {item.text} {item.detail}", bullet="- ")
        if status.checks and not status.nights:
            print_line(sentences.last_decision(status), bullet="- ")
        for remark in sentences.remarks(status):
            print_line(remark, bullet="- ")
    print(f"\n{sentences.overview(statuses).text}")
    if page:
        print(terminal_text(f"Status page: {page}"))


def _trend(status: AuditStatus) -> str:
    """The most telling parity over the last runs, on a log scale from a half to two."""
    if not (charted := sentences.charted(status, 1)):
        return ""
    tests = sentences.series(status, charted[0])[-_NIGHTS_IN_TREND:]
    bars = "".join("·" if not t or t.parity is None else _bar(t.parity) for t in tests)
    return f"{bars if len(tests) > 1 else 'parity'} {wording.ratio(charted[0].parity)}"


def _bar(parity: float) -> str:
    height = (math.log2(min(max(parity, 0.5), 2)) + 1) / 2
    return _BARS[round(height * (len(_BARS) - 1))]
