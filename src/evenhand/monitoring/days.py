"""Which of an audit's days have been audited, and which should have been and never were."""

import datetime as dt
from collections.abc import Collection

from pydantic import BaseModel

DAYS_REMEMBERED = 400
# As long as a scheduled run goes on looking for a late day.
_DAYS_MISSED_FOR = 7


class Coverage(BaseModel):
    audited: list[dt.date] = []
    """Those that a completed run was about."""
    missed: list[dt.date] = []
    """Those of the last week that were refused, lost or skipped, and that no run has covered."""
    not_in_window: list[dt.date] = []
    """Those whose files the latest window lacked."""

    @property
    def never_audited(self) -> list[dt.date]:
        """Up to the latest audited day. Those after it are an open refusal, crash or missed run."""
        days = {*self.missed, *self.not_in_window}.difference(self.audited)
        return sorted(day for day in days if self.audited and day < self.audited[-1])

    def note_missed(self, *days: dt.date) -> None:
        self.missed = sorted({*self.missed, *days})[-DAYS_REMEMBERED:]

    def note_run(
        self, day: dt.date, covered: Collection[dt.date], lacking: Collection[dt.date]
    ) -> None:
        """A completed run, the other days whose rows it had, and those that its window lacked."""
        self.audited = sorted({*self.audited, day})[-DAYS_REMEMBERED:]
        latest = self.audited[-1]
        self.missed = [
            one
            for one in self.missed
            if one not in covered and (latest - one).days < _DAYS_MISSED_FOR
        ]
        self.not_in_window = sorted(
            lacking if day == latest else set(self.not_in_window).difference(covered)
        )
