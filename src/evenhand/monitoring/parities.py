"""A run's tests, one by one, as alerts, status and metrics speak of them."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from evenhand.labels import label_key
from evenhand.monitoring.problems import Subject
from evenhand.policy.judgement import Accepted
from evenhand.policy.summaries import BASELINE
from evenhand.report import wording
from evenhand.statistics.metrics import ALL_METRICS, PositiveIs
from evenhand.store.manifest import Manifest

_SUBJECT = ("attribute", "group", "metric", "column", "stratum")
_AS_STORED = ("against", "parity", "rate", "against_rate", "verdict", "standing")
_COLUMNS = ["model", *_SUBJECT, *_AS_STORED, "parity_lb", "parity_ub", "acceptance", "privileged"]
_WORST_FIRST = ("failure", "accepted", "undecided", "pass", "not_judged")

Comparison = tuple[str, str, str]


@dataclass(frozen=True)
class Parity:
    """A test that would give away a few people has no figures."""

    subject: Subject
    metric: str
    against: str | None
    parity: float | None
    lb: float | None
    ub: float | None
    rate: float | None
    against_rate: float | None
    verdict: str
    standing: str
    acceptance: Accepted | None
    lapse: str | None
    """Why the acceptance of a failure no longer holds."""
    trails_privileged: bool = False
    """Whether the group is known to be worse off than the privileged one."""

    @cached_property
    def comparison(self) -> Comparison:
        return self.subject.key, self.metric, label_key(self.against)

    @cached_property
    def overall(self) -> Comparison:
        """The same comparison over all strata."""
        return self.subject.overall.key, *self.comparison[1:]

    def covers(self, subject: Subject) -> bool:
        """Whether it measured the subject's group and metric, in any stratum or over all."""
        return self.rate is not None and any(
            self.subject.overall.model_copy(update={"group": group}).key == subject.overall.key
            for group in (self.subject.group, self.against, None)
        )

    def worse_off(self, positive_is: PositiveIs) -> Literal["group", "against"] | None:
        if self.parity is None or not (sign := ALL_METRICS[self.metric].benefit(positive_is)):
            return None
        return "group" if (self.parity - 1) * sign < 0 else "against"

    @property
    def title(self) -> str:
        against = f", against {self.against}" if self.against else ""
        rate = rate_name(self.metric)
        return f"{rate[0].upper()}{rate[1:]} of {self.subject.who}{against}"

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


def rate_name(metric: str | None) -> str:
    return ALL_METRICS[metric].rate_name if metric else ""


def parities_of(
    tests: pa.Table, manifest: Manifest, watched: Collection[Subject] = ()
) -> list[Parity]:
    """The tests of the run's own model. Of the many in strata, those that fail or are `watched`."""
    model = "candidate" if manifest.kind == "check" else BASELINE
    accepted = {
        tuple(getattr(known, name) for name in _SUBJECT): known
        for known in manifest.judgements[model].accepted
    }
    positive_is = manifest.run_parameters.positive_is if manifest.run_parameters else None
    strata = {label_key(subject.stratum) for subject in watched if subject.column}
    tests = tests.select(_COLUMNS)
    if tests["column"].null_count < len(tests):
        names = [
            name for name in tests["stratum"].unique().to_pylist() if label_key(name) in strata
        ]
        is_watched = pc.field("stratum").isin(pa.array(names, tests["stratum"].type))
        tests = tests.filter(
            pc.field("column").is_null() | (pc.field("standing") == "failure") | is_watched
        )
    return [
        _parity(row, accepted.get(tuple(row[name] for name in _SUBJECT)), positive_is)
        for row in tests.to_pylist()
        if row["model"] == model
    ]


def worst_first(tests: Iterable[Parity]) -> list[Parity]:
    """A group that trails the privileged one trails the favoured by more, so it comes first."""
    return sorted(
        tests, key=lambda t: (_WORST_FIRST.index(t.standing), not t.trails_privileged, -t.gap)
    )


def _parity(row: dict[str, Any], acceptance: Accepted | None, positive_is: PositiveIs) -> Parity:
    # A gap in selection rates is one problem, whichever of the two tests shows it on a night.
    metric = "pp" if row["metric"] == "impact" else row["metric"]
    parity = Parity(
        subject=Subject(**{name: row[name] for name in _SUBJECT} | {"metric": metric}),
        lb=row["parity_lb"],
        ub=row["parity_ub"],
        acceptance=acceptance if row["standing"] == "accepted" else None,
        lapse=row["acceptance"] if row["standing"] == "failure" else None,
        **{name: row[name] for name in ("metric", *_AS_STORED)},
    )
    trails = row["against"] == row["privileged"] and parity.worse_off(positive_is) == "group"
    return replace(parity, trails_privileged=trails)
