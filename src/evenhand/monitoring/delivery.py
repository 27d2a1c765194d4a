"""Sending alerts through Apprise. One that cannot be sent waits for the next try."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from evenhand.audit_file.schema import Audit
from evenhand.errors import EvenhandError, RefusedError
from evenhand.monitoring.alerts import AlertState, Waiting
from evenhand.plain_text import terminal_text
from evenhand.progress import logger
from evenhand.store.manifest import AlertKind, sha256
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import Store

# Where chat services would see a mention or a link in a group's name.
_MARKUP = re.compile(r"(?<=<)(?=[!@#]|\w+:|at>)|(?<=@)(?=\w)|(?<=\])(?=\()")
_NO_APPRISE_URL = "not an Apprise URL, such as slack://..., or jsons://... for a webhook"
_TYPES = {"recovery": "success", "drift": "warning", "data_change": "warning"}


def send_alerts(
    store: Store, audit: Audit, note: Callable[[AlertState], object] | None = None
) -> None:
    """Send all that is waiting, after `note` has had its say about the state."""
    with store.lock(audit.name):
        state = AlertState.load(store, audit.name)
        before = state.model_copy(deep=True)
        if note:
            note(state)
        if state != before:  # Saved first, so that a kill while sending loses nothing.
            state.save(store, audit.name)
        if state.outbox:
            _deliver(audit, state)
            state.save(store, audit.name)


@contextmanager
def alerting_on_crash(store: Store, audit: Audit, enabled: bool) -> Iterator[None]:
    try:
        yield
    except EvenhandError as error:
        if enabled and not isinstance(error, RefusedError):
            report_crash(store, audit, str(error))
        raise


def report_crash(store: Store, audit: Audit, cause: str) -> None:
    message = f"The run broke off. {cause}"
    try:
        send_alerts(store, audit, lambda state: state.note_trouble("crash", message))
    except Exception:  # The store may be what broke. A repeated alert is better than none.
        state = AlertState()
        state.post("crash", message)
        _deliver(audit, state)


def report_event(store: Store, audit: Audit, kind: AlertKind, message: str) -> None:
    """Tell of something that is over once it has happened, and so opens no problem."""
    send_alerts(store, audit, lambda state: state.post(kind, message))


def report_check(store: Store, audit: Audit, check: RunFolder) -> None:
    """Tell of a retraining check, unless it ended in promotion."""
    promotion = check.manifest.promotion
    if promotion and promotion.decision != "promote":
        candidate = check.manifest.audit["columns"]["candidate"] or "the retrained model"
        lead = f"The check of {candidate} ends in {promotion.decision}."
        report_event(store, audit, "failure", " ".join([lead, *promotion.reasons]))


def require_valid_destinations(audit: Audit) -> None:
    for number, url in enumerate(audit.notify, start=1):
        if not _notifier(url):
            raise RefusedError(f"{audit.name}: `notify` entry {number} is {_NO_APPRISE_URL}.")


def _deliver(audit: Audit, state: AlertState) -> None:
    for number, url in enumerate(audit.notify, start=1):
        if not _send_all(url, audit.name, state.outbox):
            why = "It will be tried again" if _notifier(url) else f"It is {_NO_APPRISE_URL}"
            logger.warning("An alert could not be sent to `notify` entry %d. %s.", number, why)
    everyone = set(map(_fingerprint, audit.notify))
    state.outbox = [waiting for waiting in state.outbox if not everyone <= set(waiting.sent_to)]


def _send_all(url: str, name: str, outbox: Sequence[Waiting]) -> bool:
    """Send in order, and stop at the first failure so that a recovery never overtakes its cause."""
    for waiting in outbox:
        if _fingerprint(url) in waiting.sent_to:
            continue
        kind, message = waiting.alert.kind, terminal_text(waiting.alert.message)
        sent = _notifier(url).notify(
            title=f"evenhand: {name}: {kind.replace('_', ' ')}",
            body=_MARKUP.sub("\N{ZERO WIDTH SPACE}", message)
            + f"\n\nRaised {waiting.raised_at:%Y-%m-%d %H:%M} UTC.",
            notify_type=_TYPES.get(kind, "failure"),
            body_format="text",
        )
        if not sent:
            return False
        waiting.sent_to.append(_fingerprint(url))
    return True


def _notifier(url: str) -> Any:
    import apprise

    # Its log lines and those of its HTTP library hold the URL.
    for library in ("apprise", "urllib3"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    # Without these, messages ask the reader's client for a logo on a host that nobody configured.
    asset = apprise.AppriseAsset(image_url_mask="", image_url_logo="", async_mode=False)
    return apprise.Apprise(url, asset=asset)


def _fingerprint(url: str) -> str:
    # Short, so that it can tell destinations apart but cannot confirm a guess at one.
    return sha256(url.encode())[:6]
