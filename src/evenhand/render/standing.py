"""Where an audit stands, in the words that the terminal and the status page share."""

from collections.abc import Sequence
from datetime import timedelta

from evenhand.document import summary, wording
from evenhand.document.blocks import Item
from evenhand.monitoring.status import AuditStatus


def overview(statuses: Sequence[AuditStatus]) -> Item:
    if troubled := [status.name for status in statuses if status.problems]:
        audits = wording.counted(len(statuses), "audit")
        verb = "needs" if len(troubled) == 1 else "need"
        text = f"{len(troubled):,} of {audits} {verb} attention: {wording.series(troubled)}."
        return Item(text, mark="attention")
    return Item("No audit has a failure, refusal, crash, drift or overdue run.", mark="clear")


def headline(status: AuditStatus) -> Item:
    if status.latest is None:
        text = (
            "The latest run cannot be read." if status.run_dir else "No run has been recorded yet."
        )
        return Item(text, mark="no run")
    return summary.headline(status.latest)


def troubles(status: AuditStatus) -> list[Item]:
    """What needs someone, beyond the verdict."""
    refusal = status.latest and status.latest.refusal
    sentences = {
        "refusal": refusal or "The latest attempt to run was refused.",
        "crash": "The latest attempt to run crashed. Its log is in Prefect.",
        "overdue": "A scheduled run has not happened. Check that the schedule is being served.",
        "damaged": f"See what is wrong with: evenhand verify {status.run_dir}",
    }
    items = [Item(sentences[kind], mark=kind) for kind in status.problems if kind in sentences]
    items += [Item(shift, mark="change") for shift in status.shifts]
    if status.unsent_alerts:
        waiting = wording.counted(status.unsent_alerts, "alert is", "alerts are")
        items.append(Item(f"{waiting} waiting to be sent.", mark="warning"))
    return items


def last_run(status: AuditStatus) -> str:
    if status.latest is None:
        return f"Last run: {'unknown' if status.run_dir else 'never'}."
    period = summary.period(status.latest)
    return f"Last run: {age(status)}{period and f', on data of {period}'}."


def age(status: AuditStatus) -> str:
    if status.age is None:
        return "never"
    for unit, length in ("day", 24 * 60), ("hour", 60), ("minute", 1):
        if (whole := status.age // timedelta(minutes=length)) >= 2:
            return f"{wording.counted(whole, unit)} ago"
    return "just now"
