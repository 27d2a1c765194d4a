"""One verdict for a whole model, from its tests, its accepted findings and its gaps in data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict

from evenhand.errors import some
from evenhand.policy.attributes import Attribute
from evenhand.policy.disposition import acceptance_of
from evenhand.policy.gaps import missing_data
from evenhand.policy.settings import Policy
from evenhand.statistics.metrics import ALL_METRICS

Verdict = Literal["pass", "fail", "inconclusive"]

_MOST_NAMED = 5
_LEADS = {
    "expired": "Acceptance has expired",
    "exceeded": "Past the limit of its acceptance",
    "worsened": "Not accepted, since it is further from parity than the champion",
    "holds": "Accepted for now",
}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Finding(Frozen):
    """One test: a group of an attribute, on a metric. A group too small to name is None."""

    attribute: str
    group: str | None
    metric: str
    against: str | None = None
    privileged: str | None = None
    column: str | None = None
    stratum: str | None = None

    def __str__(self) -> str:
        rate = ALL_METRICS[self.metric].rate_name
        within = f" where {self.column} is {self.stratum or 'a rare value'}" if self.column else ""
        is_pair = self.against and self.privileged and self.against != self.privileged
        pair = f" against {self.against}" if is_pair else ""
        return f"{rate} of {self.group or 'a small group'}{pair} ({self.attribute}){within}"


class AcceptedFinding(Finding):
    reason: str
    until: date


class Judgement(Frozen):
    """A model's verdict. It holds no outcome counts or rates, so it can go into an alert."""

    verdict: Verdict
    reasons: list[str]
    failures: list[Finding]
    """Failed tests that no acceptance covers."""
    accepted: list[AcceptedFinding]
    """Tests that did not pass, but are accepted."""
    expired: list[AcceptedFinding]
    """Tests that did not pass, and whose acceptance has run out."""
    not_judged: list[Finding]
    """Unsettled tests of groups too small to hold up a pass."""
    remarks: list[str] = []
    """Those of the reasons that neither `gaps` nor the failed, open and accepted tests give."""
    gaps: list[str]
    """Those of the reasons that say the data is too incomplete, or too uniform, to judge."""
    unknown: dict[str, int]
    """Rows of unknown group, by attribute."""
    unlabelled: int
    """Rows with no actual label."""


def judge(
    tests: pd.DataFrame,
    counts: pd.DataFrame,
    attributes: Sequence[Attribute],
    policy: Policy,
    blind_spots: Sequence[str] = (),
    shown: pd.DataFrame | None = None,
    matured: pd.DataFrame | None = None,
) -> Judgement:
    """Judge one model, from its counts and its tests with their standing.

    The judgement names the tests as they are `shown`. Labels are those of any `matured` counts.
    """
    found = _sort_findings(tests if shown is None else shown, policy)
    rows, labelled = counts["n"].to_numpy(), counts if matured is None else matured
    unknown = {
        attribute.name: int(rows[counts[list(attribute.columns)].isna().any(axis=1)].sum())
        for attribute in attributes
    }
    failures = _sentence("Outside the band", found.failures)
    gaps = [*blind_spots, *missing_data(counts, attributes, policy, matured)]
    untested = list(_untested_attributes(tests, attributes, policy))
    obstacles = [
        *_sentence("Too few rows to decide", found.inconclusive),
        *_sentence("Parity is undefined", found.undefined),
        *untested,
        *gaps,
    ]
    small = f"Not judged, in groups of under {policy.min_group_size:,} people"
    asides = [*_sentence(small, found.not_judged), *_idle_acceptances(tests, policy)]
    is_open = obstacles or (tests["standing"] == "undecided").any()
    return Judgement(
        verdict="fail"
        if (tests["standing"] == "failure").any()
        else "inconclusive"
        if is_open
        else "pass",
        reasons=[
            *(failures + obstacles or [_pass_sentence(policy, bool(found.acceptances["holds"]))]),
            *(
                s
                for state, lead in _LEADS.items()
                for s in _sentence(lead, found.acceptances[state])
            ),
            *asides,
        ],
        remarks=[*untested, *asides],
        failures=found.failures,
        accepted=found.acceptances["holds"],
        expired=found.acceptances["expired"],
        not_judged=found.not_judged,
        gaps=gaps,
        unknown=unknown,
        unlabelled=int(labelled["n"][labelled["actual"].isna()].sum()),
    )


@dataclass
class _Findings:
    failures: list[Finding] = field(default_factory=list)
    inconclusive: list[Finding] = field(default_factory=list)
    undefined: list[Finding] = field(default_factory=list)
    not_judged: list[Finding] = field(default_factory=list)
    acceptances: dict[str, list[AcceptedFinding]] = field(default_factory=lambda: defaultdict(list))


def _sort_findings(tests: pd.DataFrame, policy: Policy) -> _Findings:
    found = _Findings()
    is_stratum = tests["column"].notna() & (tests["standing"] == "not_judged")
    listed = tests[(tests["standing"] != "pass") & ~is_stratum].astype(object)
    for test in listed.where(listed.notna(), None).itertuples():
        key = {name: getattr(test, name) for name in Finding.model_fields}
        if test.acceptance and (entry := acceptance_of(test, policy)):
            known = AcceptedFinding(**key, reason=entry.reason, until=entry.until)
            found.acceptances[test.acceptance].append(known)
        if test.standing == "failure":
            found.failures.append(Finding(**key))
        elif test.standing == "not_judged":
            found.not_judged.append(Finding(**key))
        elif test.standing == "undecided":
            undecided = found.undefined if test.verdict == "undefined" else found.inconclusive
            undecided.append(Finding(**key))
    return found


def _sentence(lead: str, findings: Sequence[Finding]) -> list[str]:
    return [f"{lead}: {some(map(str, findings), _MOST_NAMED)}."] if findings else []


def _pass_sentence(policy: Policy, some_accepted: bool) -> str:
    return (
        f"Every test of a group of {policy.min_group_size:,} or more people lies inside the band"
        f"{' or is accepted' if some_accepted else ''}."
    )


def _untested_attributes(
    tests: pd.DataFrame, attributes: Sequence[Attribute], policy: Policy
) -> Iterator[str]:
    tested = set(tests["attribute"][tests["group_size"] >= policy.min_group_size])
    for attribute in attributes:
        if attribute.name not in tested:
            yield (
                f"By {attribute.name}, no group of {policy.min_group_size:,} or more people can be "
                f"compared with {attribute.privileged}."
            )


def _idle_acceptances(tests: pd.DataFrame, policy: Policy) -> Iterator[str]:
    """A misspelt entry would otherwise do nothing in silence."""
    for entry in policy.accept:
        if not any(map(entry.covers, tests[tests["column"].isna()].itertuples())):
            yield (
                f"The accept entry for {entry.metric} of {entry.group} ({entry.attribute}) "
                "matches no test."
            )
