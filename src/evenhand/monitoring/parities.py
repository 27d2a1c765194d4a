"""A run's tests, one by one, as alerts, status and metrics speak of them."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from evenhand.document import wording
from evenhand.labels import label_key
from evenhand.monitoring.problems import Subject
from evenhand.policy.confusion import BASELINE
from evenhand.policy.judgement import AcceptedFinding
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.manifest import Manifest

_SUBJECT = ("attribute", "group", "metric", "column", "stratum")
_WORST_FIRST = ("failure", "accepted", "undecided", "pass", "not_judged")


@dataclass(frozen=True)
class Parity:
    """A test that would give away a few people has no figures."""

    subject: Subject
    against: str | None
    parity: float | None
    lb: float | None
    ub: float | None
    rate: float | None
    against_rate: float | None
    verdict: str
    standing: str
    acceptance: AcceptedFinding | None

    @cached_property
    def comparison(self) -> tuple[str, str]:
        return self.subject.key, label_key(self.against)

    @property
    def title(self) -> str:
        against = f", against {self.against}" if self.against else ""
        return f"{rate_name(self.subject).capitalize()} of {self.subject.who}{against}"

    @property
    def figures(self) -> str:
        if self.parity is None:
            return "no figure can be shown"
        interval = wording.interval(self.lb, self.ub)
        return wording.ratio(self.parity) + (f" ({interval})" if interval else "")

    @property
    def gap(self) -> float:
        """How far from 1 its interval stays, as a log."""
        return math.log(max(self.lb or 0, 1 / self.ub if self.ub else 0, 1e-9))


def rate_name(subject: Subject) -> str:
    return ALL_METRICS[subject.metric].rate_name if subject.metric else ""


def parities_of(
    tests: pd.DataFrame, manifest: Manifest, watched: Collection[Subject] = ()
) -> list[Parity]:
    """The tests of the run's own model. Of the many in strata, those that fail or are `watched`."""
    model = "candidate" if manifest.kind == "check" else BASELINE
    accepted = {
        tuple(getattr(known, name) for name in _SUBJECT): known
        for known in manifest.judgements[model].accepted
    }
    strata = {label_key(subject.stratum) for subject in watched if subject.column}
    columns = {name: tests[name].to_numpy(object, na_value=None) for name in tests}
    is_wanted = (columns["model"] == model) & (
        pd.isna(columns["column"])
        | (columns["standing"] == "failure")
        | ([label_key(stratum) in strata for stratum in columns["stratum"]] if strata else False)
    )
    rows = ({name: cells[i] for name, cells in columns.items()} for i in is_wanted.nonzero()[0])
    return [_parity(row, accepted.get(tuple(row[name] for name in _SUBJECT))) for row in rows]


def worst_first(tests: Iterable[Parity]) -> list[Parity]:
    return sorted(tests, key=lambda test: (_WORST_FIRST.index(test.standing), -test.gap))


def _parity(row: dict[str, Any], acceptance: AcceptedFinding | None) -> Parity:
    return Parity(
        subject=Subject(**{name: row[name] for name in _SUBJECT}),
        lb=row["parity_lb"],
        ub=row["parity_ub"],
        acceptance=acceptance if row["standing"] == "accepted" else None,
        **{n: row[n] for n in ("against", "parity", "rate", "against_rate", "verdict", "standing")},
    )
