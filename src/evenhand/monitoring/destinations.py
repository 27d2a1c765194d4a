"""Handing alerts to the services of an Apprise URL, so that each live target gets each once."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from evenhand.audit_file.schedule import Destination
from evenhand.errors import RefusedError
from evenhand.plain_text import terminal_text
from evenhand.store.manifest import sha256

# Where chat services would see a mention or a link in a group's name.
_MARKUP = re.compile(r"(?<=<)(?=[!@#]|\w+:|at>)|(?<=@)(?=\w)|(?<=\])(?=\()")
_TYPES = {"recovery": "success"} | dict.fromkeys(
    ["drift", "data_change", "edit", "test"], "warning"
)
# For a second try, since a webhook does not say how much it takes.
_SHORT = 500
_LONGEST_ESCAPE = len("&nbsp;")
# Beside those whose URL takes a `dedup` key, these open an incident for whatever they are sent.
_PAGERS = ("Opsgenie", "Jira", "Better Stack", "Spike.sh", "xMatters")
NO_APPRISE_URL = "not an Apprise URL, such as slack://..., or jsons://... for a webhook"

_is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)


@dataclass(frozen=True)
class Message:
    kind: str
    title: str
    text: str
    raised: str
    link: str
    """Where the whole report is, if there is one."""
    sent_to: list[str]
    """Hashes of the services and targets that have it. Sending adds to them."""

    def body(self, most: int) -> str:
        """Apprise escapes a body and then cuts its end. Where it might, the link comes first."""
        text = _MARKUP.sub("\N{ZERO WIDTH SPACE}", terminal_text(self.text))
        whole = f"{text}\n\n{self.raised}\n{self.link}".strip()
        if _LONGEST_ESCAPE * len(self.title + whole) <= most:
            return whole
        body, room = f"{self.link}\n{text}\n\n{self.raised}".strip(), most - len(self.title) - 2
        return body if len(body) <= room else f"{body[: max(room - 1, len(self.link) + 1)]}…"


def fingerprint(text: str) -> str:
    # Short, so that it can tell destinations apart but cannot confirm a guess at one.
    return sha256(text.encode())[:6]


def is_apprise_url(url: str) -> bool:
    """Of one that still holds a ${NAME}, only the scheme can be checked."""
    from apprise.plugins import N_MGR

    with _without_logs():
        if "${" in url:
            scheme = url.partition("://")[0]
            return "${" in scheme or scheme in ("http", "https") or scheme in N_MGR
        return bool(_apprise(None).add(url))


def require_valid_destinations(notify: Sequence[Destination], where: str) -> None:
    for number, destination in enumerate(notify, start=1):
        if not is_apprise_url(destination.url):
            raise RefusedError(f"{where}: `notify` entry {number} is {NO_APPRISE_URL}.")


def send_in_order(url: str, messages: Sequence[Message], save: Callable[[], None]) -> int:
    """Returns how many of the first messages have now reached everyone at `url`.

    `save` is called after each delivery, so a kill can repeat only the one under way.
    """
    with _without_logs():
        senders = [_Sender(service, save) for service in _apprise(url)]
        return min((sender.send_in_order(messages) for sender in senders), default=0)


class _Sender:
    """One service, which may have several targets, such as channels or addresses.

    A service asks `is_delivered` before it sends to a target, and calls `mark_delivered` after.
    Apprise forgets the answers when the call ends, so here they are kept with the message.
    """

    def __init__(self, service: Any, save: Callable[[], None]) -> None:
        from apprise import OverflowMode

        self._service, self._save = service, save
        self._sent_to: list[str] = []
        self._asked: set[str] = set()
        self._behind: set[str] = set()
        """Targets that lack an earlier message. A recovery must not overtake its cause."""
        service.is_delivered, service.mark_delivered = self._is_delivered, self._mark_delivered
        service.overflow_mode = OverflowMode.TRUNCATE

    def send_in_order(self, messages: Sequence[Message]) -> int:
        whole, done = fingerprint(f"service {self._service.url()}"), 0
        for message in messages:
            if whole not in message.sent_to and self._takes(message):
                was_taken = self._send(message)
                reached = self._asked & set(message.sent_to)
                if not (was_taken or reached):
                    break
                if not was_taken or self._behind:
                    self._behind |= self._asked - reached
                    if not self._behind:  # It failed, and did not say for whom.
                        break
                    continue
                message.sent_to.append(whole)
                self._save()
            done += not self._behind
        return done

    def _takes(self, message: Message) -> bool:
        """A recovery would page someone anew, unless the URL says which incident it closes."""
        service = self._service
        is_pager = "dedup" in service.template_args or str(service.service_name) in _PAGERS
        closes = "dedup=" in service.url() and "action=map" in service.url()
        return message.kind != "recovery" or closes or not is_pager

    def _send(self, message: Message) -> bool:
        self._sent_to, self._asked = message.sent_to, set()
        most = self._service.body_maxlen
        return any(
            _apprise(self._service).notify(
                title=message.title,
                body=body,
                notify_type=_TYPES.get(message.kind, "failure"),
                body_format="text",
            )
            for body in dict.fromkeys([message.body(most), message.body(min(most, _SHORT))])
        )

    def _target(self, key: object) -> str | None:
        """Apprise also tracks the message as a whole, under a bare object."""
        if type(key) is object:
            return None
        return fingerprint(f"{self._service.url_id() or self._service.url()} {key!r}")

    def _is_delivered(self, key: object, per_message: bool = False) -> bool:
        if target := self._target(key):
            self._asked.add(target)
        return target in self._sent_to or target in self._behind

    def _mark_delivered(self, key: object, per_message: bool = False) -> None:
        if target := self._target(key):
            self._sent_to.append(target)
            self._save()


def _apprise(services: Any) -> Any:
    import apprise

    # Without these, messages ask the reader's client for a logo on a host that nobody configured.
    asset = apprise.AppriseAsset(image_url_mask="", image_url_logo="", async_mode=False)
    return apprise.Apprise(services, asset=asset)


@contextmanager
def _without_logs() -> Iterator[None]:
    """Drop what is logged from here, which may hold the URL. Other threads log as ever."""

    def keep(_record: logging.LogRecord) -> bool:
        return not _is_sending.get()

    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = {handler for each in loggers for handler in getattr(each, "handlers", ())}
    handlers |= set(filter(None, [logging.lastResort]))
    for handler in handlers:
        handler.addFilter(keep)
    token = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(token)
        for handler in handlers:
            handler.removeFilter(keep)
