"""Deciding what is news: one alert when something changes, not one a night."""

import datetime as dt
from collections.abc import Sequence
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ValidationError

from evenhand.errors import some
from evenhand.policy.judgement import Finding, Judgement
from evenhand.progress import logger
from evenhand.store.manifest import Alert, AlertKind
from evenhand.store.store import Store

Trouble = Literal["refusal", "crash", "missed"]

# A shift that hovers at the edge of detection is one piece of news, not several.
_QUIET_DAYS = 7
_MOST_WAITING = 100
_MOST_NAMED = 10


class Waiting(BaseModel):
    alert: Alert
    raised_at: dt.datetime
    sent_to: list[str] = []
    """Hashes of the destinations that have it."""


class AlertState(BaseModel):
    """What an audit's owners have been told, and what is still to be sent."""

    day: dt.date | None = None
    """The latest day audited. A backfill of earlier days is not news."""
    failing: list[Finding] = []
    shifts: dict[str, dt.date] = {}
    """The day on which each drift or change in the data was last seen."""
    troubles: list[Trouble] = []
    has_gaps: bool = False
    owes_recovery: bool = False
    watched_since: dt.datetime | None = None
    """When the monitor first looked, which tells it if a first run is overdue."""
    outbox: list[Waiting] = []

    @classmethod
    def load(cls, store: Store, name: str) -> "AlertState":
        try:
            return cls.model_validate_json(store.read_state(name) or b"{}")
        except ValidationError:
            logger.warning(
                "The alert state of %s is damaged, so open alerts are raised anew.", name
            )
            return cls()

    def save(self, store: Store, name: str) -> None:
        store.write_state(name, self.model_dump_json(indent=2).encode())

    @property
    def _on_day(self) -> str:
        return f" on the data of {self.day}" if self.day else ""

    def is_past(self, day: dt.date | None) -> bool:
        return bool(day and self.day and day < self.day)

    def post(self, kind: AlertKind, message: str) -> Alert:
        alert = Alert(kind=kind, message=message)
        waiting = Waiting(alert=alert, raised_at=dt.datetime.now(dt.UTC))
        self.outbox = [*self.outbox, waiting][-_MOST_WAITING:]
        return alert

    def note_trouble(self, kind: Trouble, message: str) -> list[Alert]:
        """A run that did not complete. Its kind is news once, until a run does."""
        if kind != "missed":
            self.troubles = [trouble for trouble in self.troubles if trouble != "missed"]
        if kind in self.troubles or (kind == "missed" and "crash" in self.troubles):
            return []
        self.troubles.append(kind)
        self.owes_recovery = True
        return [self.post(kind, message)]

    def note_run(
        self,
        day: dt.date | None,
        judgement: Judgement,
        parity: pd.DataFrame,
        drift: pd.DataFrame | None,
    ) -> list[Alert]:
        """A completed run, and the parity table of the model that its verdict is about."""
        self.day, self.troubles = day, []
        alerts = self._note_failures(judgement, parity)
        if day and drift is not None:
            alerts += self._note_shifts(day, drift[drift["drifted"]])
        if judgement.verdict == "pass" and self.owes_recovery:
            self.owes_recovery = False
            alerts.append(
                self.post(
                    "recovery",
                    " ".join([f"The audit passes again{self._on_day}.", *judgement.reasons]),
                )
            )
        return alerts

    def note_gaps(self, gaps: Sequence[str]) -> list[Alert]:
        """Sentences on data that is too incomplete to rely on: news when there were none."""
        is_news, self.has_gaps = gaps and not self.has_gaps, bool(gaps)
        return [self.post("data_change", some(gaps, _MOST_NAMED, " "))] if is_news else []

    def _note_failures(self, judgement: Judgement, parity: pd.DataFrame) -> list[Alert]:
        # A failure has not gone away until its test passes or is accepted.
        passed = parity[parity["verdict"] == "pass"].itertuples()
        settled = {*map(_key, passed), *map(_key, judgement.accepted)}
        told = set(map(_key, self.failing))
        new = [finding for finding in judgement.failures if _key(finding) not in told]
        still_open = [] if judgement.verdict == "pass" else [*self.failing, *new]
        self.failing = [finding for finding in still_open if _key(finding) not in settled]
        if not new:
            return []
        self.owes_recovery = True
        tests = some(map(str, new), _MOST_NAMED)
        return [
            self.post("failure", f"The audit fails{self._on_day}. Newly outside the band: {tests}.")
        ]

    def _note_shifts(self, day: dt.date, drifted: pd.DataFrame) -> list[Alert]:
        recent = {
            key: seen for key, seen in self.shifts.items() if (day - seen).days <= _QUIET_DAYS
        }
        news: dict[AlertKind, list[str]] = {}
        for shift in drifted.itertuples():
            key = f"{shift.kind}/{_key(shift)}"
            if key not in recent:
                news.setdefault("drift" if shift.kind == "parity" else "data_change", []).append(
                    shift.reason
                )
            recent[key] = day
        self.shifts = recent
        return [self.post(kind, some(reasons, _MOST_NAMED, " ")) for kind, reasons in news.items()]


def _key(test: Finding) -> str:
    return f"{test.attribute}/{test.group}/{test.metric}".casefold()
