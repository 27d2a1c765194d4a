"""Where an audit stands, in the words that the terminal and the status page share."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from evenhand.monitoring.messages import figures
from evenhand.monitoring.problems import Problem, Subject, comparison
from evenhand.policy.judgement import acceptance_of
from evenhand.policy.results import PAIRED, TestResult, severity
from evenhand.policy.summaries import BASELINE
from evenhand.report import wording
from evenhand.report.blocks import Item
from evenhand.report.summary import candidate_name
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.status.audits import AuditStatus, Night, never_audited, seriousness
from evenhand.store.manifest import Manifest

_MARKS = {"failure": "fail", "refusal": "refused", "data_change": "change"}
_WHAT = {
    "failure": "{rate} outside the band",
    "refusal": "A run was refused",
    "crash": "A run broke off",
    "overdue": "A scheduled run has not come",
    "damaged": "The latest run cannot be read",
    "unaudited": "Days were never audited",
    "parity": "parity in {rate} has shifted",
    "selection_rate": "The selection rate has shifted",
    "volume": "The number of rows has shifted",
    "group_mix": "The share of people has shifted",
    "missing": "The share unknown has shifted",
    "left_out": "The share left out for missing data has shifted",
    "match_rate": "A join's match rate has shifted",
    "new_group": "A new group",
    "hole": "The data is not fit to pass",
    "file": "The audit file cannot be used",
    "silence": "Rows have stopped coming",
}


def most_serious_first(statuses: Sequence[AuditStatus]) -> list[AuditStatus]:
    troubled = [status for status in statuses if status.open]
    others = [status for status in statuses if not status.open]
    return [
        *sorted(troubled, key=lambda status: seriousness(status.open[0])),
        *sorted(others, key=lambda status: mark(status) != "inconclusive"),
    ]


def overview(statuses: Sequence[AuditStatus]) -> Item:
    audits = wording.counted(len(statuses), "audit")
    if troubled := [status.name for status in most_serious_first(statuses) if status.open]:
        if len(statuses) == 1:
            return Item(f"{troubled[0]} needs attention.", mark="attention")
        verb = "needs" if len(troubled) == 1 else "need"
        text = f"{len(troubled):,} of {audits} {verb} attention: {wording.series(troubled, 5)}."
        return Item(text, mark="attention")
    undecided = sum(mark(status) == "inconclusive" for status in statuses)
    rest = f" {undecided:,} of {audits} could not decide, which is no pass." if undecided else ""
    return Item(f"No audit has an open problem.{rest}", mark="clear")


def mark(status: AuditStatus) -> str:
    """Its most serious problem, whatever the latest day's verdict."""
    if status.open:
        return mark_of(status.open[0])
    return night_mark([*status.checks[:1], *status.nights][-1])


def mark_of(problem: Problem) -> str:
    return _MARKS.get(problem.status, problem.status)


def night_mark(night: Night) -> str:
    run = night.manifest
    return (run.decision or run.verdict or "refused") if run else "damaged"


def what(problem: Problem) -> str:
    subject = problem.subject
    rate = ALL_METRICS[subject.metric].rate_name if subject.metric else ""
    if problem.test and problem.test.scope == PAIRED:
        return "Matched pairs flip"
    return wording.capitalised(_WHAT[subject.check or problem.status].format(rate=rate))


def since(problem: Problem, status: AuditStatus) -> str:
    """A summary is of the day that last showed the problem, which may not be the latest."""
    latest = status.nights[-1].folder.day if status.nights else None
    is_older = latest and problem.last_seen and problem.last_seen < latest
    last_seen = f" (last seen on {problem.last_seen}, and not seen to end)" if is_older else ""
    return f"since {problem.began}{last_seen}"


def headlines(status: AuditStatus) -> list[Problem]:
    """The worst problem and, behind a run that did not complete, the worst failure."""
    failures = [problem for problem in status.open if problem.test][:1]
    return list({problem.key: problem for problem in (*status.open[:1], *failures)}.values())


def data_day(status: AuditStatus) -> str:
    """The latest day that has a verdict."""
    days = [night.folder.day for night in status.nights if night.tests and night.folder.day]
    return f"data of {days[-1]}" if days else ""


def last_decision(status: AuditStatus) -> str:
    check = status.checks[0]
    of = f" of {candidate_name(check.manifest)}" if check.manifest else ""
    return f"The last check{of}, on {check.when:%Y-%m-%d}: {night_mark(check)}."


def without_problems(status: AuditStatus) -> str:
    if not status.latest:
        return last_decision(status)
    if accepted := len(acceptances(status)):
        return (
            f"No open problem. {wording.counted(accepted, 'finding is', 'findings are')} accepted."
        )
    return "No open problem." if mark(status) == "pass" else why(status.latest)


def why(run: Manifest) -> str:
    """What kept a run from passing, or decided a check."""
    if run.promotion:
        return " ".join(run.promotion.reasons)
    if run.verdict in (None, "pass"):
        return run.refusal or ""
    return run.judgements[BASELINE].reasons[0]


def acceptances(status: AuditStatus) -> list[Item]:
    """From the latest run that was judged: what does not count against it, why and how long."""
    judged = next((n for n in reversed(status.nights) if n.tests), None)
    parameters = judged and judged.manifest and judged.manifest.run_parameters
    items = []
    for test in judged.tests if judged else ():
        if parameters and test.disposition == "accepted" and not test.column:
            entry = acceptance_of(test, parameters.policy)
            assert entry
            text = f"The {test}: {figures(test)}. It does not count against the audit"
            items.append(
                Item(
                    f"{text} until {entry.until}.", f"The reason given: {entry.reason}", "accepted"
                )
            )
    return items


def charted(status: AuditStatus, most: int) -> list[TestResult]:
    """The tests with an open problem, and then the furthest from parity."""
    troubled = [one.subject.model_copy(update={"check": None}).key for one in status.open]
    latest: dict[str, TestResult] = {}
    for night in reversed(status.nights):
        is_latest = not latest
        for test in sorted(night.tests, key=severity) if is_latest or troubled else ():
            key = Subject.of(test).key
            if test.parity is not None and (key in troubled or (is_latest and not test.column)):
                latest.setdefault(key, test)
    first = [latest.pop(key) for key in troubled if key in latest]
    return [*first, *latest.values()][:most]


def series(status: AuditStatus, test: TestResult) -> list[TestResult | None]:
    """The same comparison on each night."""
    key = comparison(test)
    return [night.by_comparison.get(key) for night in status.nights]


def remarks(status: AuditStatus) -> list[str]:
    """What is no open problem, but should be known."""
    waiting = wording.counted(status.unsent_alerts, "alert is", "alerts are")
    lines = [f"{waiting} waiting to be sent."] if status.unsent_alerts else []
    if status.never_audited and "unaudited" not in status.problems:
        lines.append(never_audited(status.never_audited))
    return lines


def last_run(status: AuditStatus, now: datetime) -> str:
    if not (last := status.last_run_at or (status.checks and status.checks[0].when)):
        return "never"
    for unit, length in ("day", 24 * 60), ("hour", 60), ("minute", 1):
        if (whole := (now - last) // timedelta(minutes=length)) >= 2:
            return f"{wording.counted(whole, unit)} ago"
    return "just now"
