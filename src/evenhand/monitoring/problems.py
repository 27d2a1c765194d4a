"""A problem: something wrong with an audit, open from the day it began until it is seen to end."""

import datetime as dt
from collections.abc import Collection
from typing import Literal

from pydantic import BaseModel

from evenhand.labels import label_key
from evenhand.monitoring.days import DAYS_REMEMBERED
from evenhand.policy.holes import Frozen
from evenhand.policy.results import IN_PARTS, TestKey, TestResult
from evenhand.report.phrases import group_name
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.alert_state import problem_key

Trouble = Literal["refusal", "crash", "missed"]
"""Why a run did not complete."""
ProblemKind = Literal["failure", "drift", "data_change", "damaged", "unaudited", Trouble]

HOLE, SILENCE, FILE = "hole", "silence", "file"
"""The checks that the data is complete enough to judge, that it still comes, and that the audit
file can be used."""


class Subject(Frozen):
    """What a problem is about. A group or stratum that is too small to name is None.

    The other side of a comparison is no part of it: a group's worst pair changes by the night.
    """

    check: str | None = None
    attribute: str | None = None
    group: str | None = None
    metric: str | None = None
    column: str | None = None
    stratum: str | None = None
    detail: str | None = None
    """The kind of a hole."""

    @classmethod
    def of(cls, test: TestKey) -> "Subject":
        return cls(
            attribute=test.attribute,
            group=test.group,
            # A gap in selection rates is one problem, whichever test shows it on a night.
            metric=ALL_METRICS[test.metric].subject,
            column=test.column if test.scope in IN_PARTS else None,
            stratum=test.stratum,
        )

    @property
    def key(self) -> str:
        return problem_key("", vars(self))

    @property
    def is_shift(self) -> bool:
        return self.check not in (None, HOLE, SILENCE, FILE)

    @property
    def who(self) -> str:
        small = f"a group of {self.attribute} that is too small to name"
        who = f"{group_name(self.group)} ({self.attribute})" if self.group else self.attribute
        within = f", where {self.column} is {self.stratum or 'a rare value'}" if self.column else ""
        return f"{small if self.metric and not self.group else who}{within}"

    @property
    def overall(self) -> "Subject":
        """The same test over all strata."""
        return self.model_copy(update={"column": None, "stratum": None})


class Problem(BaseModel):
    kind: ProblemKind
    subject: Subject = Subject()
    summary: str
    """What was last seen of it, in words that any reader may see."""
    test: TestResult | None = None
    """Of a failure: its worst test, as it was last seen."""
    worse_off: str | None = None
    """The group that a failure harms, where that is known."""
    background: str = ""
    """How things stood before it began, and where to look first."""
    began: dt.date
    days: list[dt.date] = []
    """The audited days that showed it."""
    unclear: list[dt.date] = []
    """The audited days that could not tell."""
    doubt: str = ""
    """Why the latest of those could not, unless a later day has shown it."""
    run_id: str | None = None
    told: dict[str, dt.datetime] | None = None
    """When each destination last heard of it. None until its first alert has been handed over."""

    @property
    def key(self) -> str:
        return problem_key(self.kind, vars(self.subject))

    @property
    def status(self) -> str:
        """Its kind, as status and the metrics call it."""
        return "overdue" if self.kind == "missed" else self.kind

    @property
    def last_seen(self) -> dt.date | None:
        return self.days[-1] if self.days else None

    def date_anew(self, audited: Collection[dt.date]) -> None:
        """It began after the last day before its latest that neither showed it nor was unclear."""
        if self.days and not self.subject.is_shift:
            clear = set(audited).difference(self.days, self.unclear)
            last_clear = max((day for day in clear if day < self.days[-1]), default=dt.date.min)
            is_known = last_clear > self.began or len(self.days) < DAYS_REMEMBERED
            self.began = next(d for d in self.days if d > last_clear) if is_known else self.began

    @property
    def holds_up_recovery(self) -> bool:
        """A shift fades into the history, and some audits always have holes."""
        return self.subject.check in (None, SILENCE, FILE)


def comparison(test: TestKey, over_all: bool = False) -> tuple[str, ...]:
    """What makes a test the same on another night. With `over_all`, that of it over all strata."""
    subject, column = Subject.of(test), test.column or ""
    if over_all:
        subject, column = subject.overall, ""
    return subject.key, column, test.metric, label_key(test.against)
