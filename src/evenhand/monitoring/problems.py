"""A problem: something wrong with an audit, open from the day it began until it is seen to end."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from evenhand.policy.holes import Frozen
from evenhand.policy.judgement import Verdict
from evenhand.report.phrases import group_name
from evenhand.store.alert_state import problem_key

Trouble = Literal["refusal", "crash", "missed"]
"""Why a run did not complete."""
ProblemKind = Literal["failure", "drift", "data_change", "damaged", Trouble]

GAP, SILENCE = "gap", "silence"
"""The checks that the data is complete enough to judge, and that it still comes."""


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
    """Which gap."""

    @property
    def key(self) -> str:
        return problem_key("", vars(self))

    @property
    def is_shift(self) -> bool:
        return self.check not in (None, GAP, SILENCE)

    @property
    def who(self) -> str:
        if self.attribute is None:
            return "everyone"
        who = f"{group_name(self.group)} ({self.attribute})" if self.group else self.attribute
        if self.metric and not self.group:
            who = f"a group of {self.attribute} that is too small to name"
        if self.column and not self.stratum:
            return f"{who}, in a small stratum of {self.column}"
        return f"{who}, where {self.column} is {self.stratum}" if self.column else who

    @property
    def overall(self) -> "Subject":
        """The same test over all strata."""
        return self.model_copy(update={"column": None, "stratum": None})


class Problem(BaseModel):
    kind: ProblemKind
    subject: Subject = Subject()
    summary: str
    """What was last seen of it, in words that any reader may see."""
    worse_off: str | None = None
    """The group that a failure harms, where that is known."""
    background: str = ""
    """How things stood before it began, and where to look first."""
    began: dt.date
    days: list[dt.date] = []
    """The audited days that showed it."""
    run_id: str | None = None
    history_key: str | None = None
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

    @property
    def holds_up_recovery(self) -> bool:
        """A shift fades into the history, and some audits always have gaps."""
        return self.subject.check in (None, SILENCE)


@dataclass(frozen=True)
class Observation:
    """What one completed run saw."""

    name: str
    run_id: str
    day: dt.date | None
    verdict: Verdict
    problems: Sequence[Problem]
    """The most serious first."""
    rules_out: Callable[[Problem], bool]
    """Whether the run shows an open problem to be over. One that cannot tell does not."""
