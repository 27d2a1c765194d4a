"""Sending an audit's alerts. One that cannot be sent waits for the next try."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evenhand.audit_file.schedule import AlertKind, Destination, last_complete_day, report_link
from evenhand.audit_file.schema import Audit
from evenhand.errors import EvenhandError, RefusedError
from evenhand.monitoring.alerts import AlertState, Waiting
from evenhand.monitoring.destinations import (
    NO_APPRISE_URL,
    Message,
    fingerprint,
    is_apprise_url,
    send_in_order,
)
from evenhand.monitoring.saved_state import load_state, save_state
from evenhand.progress import logger
from evenhand.store.store import Store


def send_alerts(
    store: Store, audit: Audit, note: Callable[[AlertState], object] | None = None
) -> None:
    """Send all that is waiting or due, after `note` has had its say about the state."""
    with store.lock(audit.name):
        state = load_state(store, audit.name)
        saved = state.record

        def save() -> None:
            nonlocal saved
            if state.record != saved:
                save_state(store, audit.name, state)
                saved = state.record

        if note:
            note(state)
        _remind(audit, state)
        save()  # First, so that a kill while sending loses nothing.
        _deliver(audit, state, save)
        save()


@contextmanager
def alerting_on_crash(
    store: Store, audit: Audit, enabled: bool, day: dt.date | None = None
) -> Iterator[None]:
    try:
        yield
    except EvenhandError as error:
        if enabled and not isinstance(error, RefusedError):
            report_crash(store, audit, str(error), day)
        raise


def report_crash(store: Store, audit: Audit, cause: str, day: dt.date | None = None) -> None:
    day = day and min(day, last_complete_day(dt.datetime.now(dt.UTC), audit.timezone))
    message = f"The run of {audit.name}{f' for {day}' if day else ''} broke off. {cause}"
    try:
        send_alerts(store, audit, lambda state: state.note_trouble("crash", message, day))
    except Exception:  # The store may be what broke. A repeated alert is better than none.
        state = AlertState()
        state.post("crash", message)
        _deliver(audit, state, save=lambda: None)


def report_event(
    store: Store, audit: Audit, kind: AlertKind, message: str, run_id: str | None = None
) -> None:
    """Tell of something that is over once it has happened, and so opens no problem."""
    send_alerts(store, audit, lambda state: state.post(kind, message, run_id))


def send_test(audit: Audit) -> list[bool]:
    """Whether each destination takes a message. No alert state is touched."""
    text = f"This is a test of the alerts of {audit.name}. Nothing is wrong."
    title = f"evenhand: {audit.name}: test"
    return [
        bool(send_in_order(to.url, [Message("test", title, text, "", "", [])], lambda: None))
        for to in audit.notify
    ]


def _remind(audit: Audit, state: AlertState) -> None:
    now = dt.datetime.now(dt.UTC)
    for problem in state.open.values():
        if problem.told is None:
            problem.told = {fingerprint(d.url): now for d in audit.notify if problem.kind in d.on}
    for destination in audit.notify:
        wanted = [problem for problem in state.open.values() if problem.kind in destination.on]
        state.remind(fingerprint(destination.url), wanted, destination.remind)


def _deliver(audit: Audit, state: AlertState, save: Callable[[], None]) -> None:
    for number, destination in enumerate(audit.notify, start=1):
        owed = [waiting for waiting in state.outbox if _is_owed(waiting, destination)]
        if not owed:
            continue
        sent = send_in_order(destination.url, [_message(audit, one) for one in owed], save)
        for waiting in owed[:sent]:
            waiting.sent_to.append(fingerprint(destination.url))
        if sent < len(owed):
            is_valid = is_apprise_url(destination.url)
            why = "It will be tried again" if is_valid else f"It is {NO_APPRISE_URL}"
            logger.warning("An alert could not be sent to `notify` entry %d. %s.", number, why)
    state.drop_unless(lambda waiting: any(_is_owed(waiting, to) for to in audit.notify))


def _is_owed(waiting: Waiting, destination: Destination) -> bool:
    """Whoever would hear of a failure's recovery hears that an edit has closed it."""
    kind = waiting.alert.kind
    is_wanted = kind in destination.on or (kind == "edit" and "recovery" in destination.on)
    return is_wanted and waiting.is_for(fingerprint(destination.url))


def _message(audit: Audit, waiting: Waiting) -> Message:
    kind, link = waiting.alert.kind, f"Run: {waiting.run_id}" if waiting.run_id else ""
    if waiting.run_id and audit.report_url:
        link = f"Report: {report_link(audit.report_url, audit.name, waiting.run_id)}"
    title = f"evenhand: {audit.name}: {kind.replace('_', ' ')}"
    raised = f"Raised {waiting.raised_at:%Y-%m-%d %H:%M} UTC."
    return Message(kind, title, waiting.alert.message, raised, link, waiting.sent_to)
