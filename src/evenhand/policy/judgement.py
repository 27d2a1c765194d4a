"""One verdict for a whole model, from its tests, its accepted findings and its gaps in data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from evenhand.errors import some
from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import by_model
from evenhand.policy.settings import Acceptance, Policy
from evenhand.statistics.metrics import ALL_METRICS

Verdict = Literal["pass", "fail", "inconclusive"]

_MOST_NAMED = 5


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Finding(Frozen):
    """One test: a group of an attribute, on a metric. A group too small to name is None."""

    attribute: str
    group: str | None
    metric: str
    against: str | None = None
    column: str | None = None
    stratum: str | None = None

    def __str__(self) -> str:
        rate = ALL_METRICS[self.metric].rate_name
        within = f" where {self.column} is {self.stratum or 'a rare value'}" if self.column else ""
        return f"{rate} of {self.group or 'a small group'} ({self.attribute}){within}"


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
    gaps: list[str]
    """Those of the reasons that say the data is too incomplete, or too uniform, to judge."""
    unknown: dict[str, int]
    """People of unknown group, by attribute."""
    unlabelled: int
    """People with no actual label."""


def with_standing(tests: pd.DataFrame, policy: Policy, today: date) -> pd.DataFrame:
    """Say what each test means for the run. One in a stratum or a small group holds up no pass."""
    holds_up = (tests["group_size"] >= policy.min_group_size).fillna(False) & tests["column"].isna()
    cases = {
        "pass": tests["verdict"] == "pass",
        "accepted": [
            (entry := _acceptance(test, policy)) is not None and today <= entry.until
            for test in (tests.itertuples() if policy.accept else ())
        ]
        or False,
        "failure": tests["verdict"] == "fail",
        "undecided": holds_up.to_numpy(dtype=bool),
    }
    standing = np.select([np.asarray(case) for case in cases.values()], list(cases), "not_judged")
    return tests.assign(standing=pd.array(standing, dtype="str"))


def judge(
    tests: pd.DataFrame,
    counts: pd.DataFrame,
    attributes: Sequence[Attribute],
    policy: Policy,
    blind_spots: Sequence[str] = (),
    shown: pd.DataFrame | None = None,
) -> dict[str, Judgement]:
    """The judgement of each model in a count table. It names the tests as they are `shown`."""
    shown = tests if shown is None else shown
    return {
        model: _judge_model(
            tests[tests["model"] == model],
            _sort_findings(shown[shown["model"] == model], policy),
            own,
            attributes,
            policy,
            blind_spots,
        )
        for model, own in by_model(counts).items()
    }


def _judge_model(
    tests: pd.DataFrame,
    found: "_Findings",
    counts: pd.DataFrame,
    attributes: Sequence[Attribute],
    policy: Policy,
    blind_spots: Sequence[str],
) -> Judgement:
    people = counts["n"].to_numpy()
    unknown = {
        attribute.name: int(people[counts[list(attribute.columns)].isna().any(axis=1)].sum())
        for attribute in attributes
    }
    unlabelled = int(people[counts["actual"].isna()].sum())
    failures = _sentence("Outside the band", found.failures)
    gaps = [*blind_spots, *_missing_data(unknown, unlabelled, int(people.sum()), policy)]
    obstacles = [
        *_sentence("Too few rows to decide", found.inconclusive),
        *_sentence("Parity is undefined", found.undefined),
        *_untested_attributes(tests, attributes, policy),
        *gaps,
    ]
    small = f"Not judged, in groups of under {policy.min_group_size:,} people"
    return Judgement(
        verdict="fail" if failures else "inconclusive" if obstacles else "pass",
        reasons=[
            *(failures + obstacles or [_pass_sentence(policy, bool(found.accepted))]),
            *_sentence("Acceptance has expired", found.expired),
            *_sentence("Accepted for now", found.accepted),
            *_sentence(small, found.not_judged),
            *_idle_acceptances(tests, policy),
        ],
        failures=found.failures,
        accepted=found.accepted,
        expired=found.expired,
        not_judged=found.not_judged,
        gaps=gaps,
        unknown=unknown,
        unlabelled=unlabelled,
    )


@dataclass
class _Findings:
    failures: list[Finding] = field(default_factory=list)
    inconclusive: list[Finding] = field(default_factory=list)
    undefined: list[Finding] = field(default_factory=list)
    not_judged: list[Finding] = field(default_factory=list)
    accepted: list[AcceptedFinding] = field(default_factory=list)
    expired: list[AcceptedFinding] = field(default_factory=list)


def _acceptance(test: Any, policy: Policy) -> Acceptance | None:
    """The entry that covers a test for longest, whether or not it has expired."""
    entries = [entry for entry in policy.accept if entry.covers(test)]
    return max(entries, key=lambda entry: entry.until, default=None)


def _sort_findings(tests: pd.DataFrame, policy: Policy) -> _Findings:
    found = _Findings()
    is_stratum = tests["column"].notna() & (tests["standing"] == "not_judged")
    listed = tests[(tests["standing"] != "pass") & ~is_stratum].astype(object)
    for test in listed.where(listed.notna(), None).itertuples():
        key = {name: getattr(test, name) for name in Finding.model_fields}
        if entry := _acceptance(test, policy):
            known = AcceptedFinding(**key, reason=entry.reason, until=entry.until)
            (found.accepted if test.standing == "accepted" else found.expired).append(known)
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
                f"{attribute.name} has no test of a group of {policy.min_group_size:,} or more "
                f"people against {attribute.privileged}."
            )


def _missing_data(
    unknown: dict[str, int], unlabelled: int, people: int, policy: Policy
) -> Iterator[str]:
    limit = f"more than the {policy.max_unknown * 100:g}% that max_unknown allows"
    for name, count in unknown.items():
        if count / people > policy.max_unknown:
            yield f"{name} is unknown for {count / people:.1%} of people, {limit}."
    if needing := [code for code in policy.all_metrics if ALL_METRICS[code].needs_labels]:
        if unlabelled == people:
            yield f"Nobody has an actual label, so {', '.join(needing)} cannot be tested."
        elif unlabelled / people > policy.max_unknown:
            yield f"The actual label is missing for {unlabelled / people:.1%} of people, {limit}."


def _idle_acceptances(tests: pd.DataFrame, policy: Policy) -> Iterator[str]:
    """A misspelt entry would otherwise do nothing in silence."""
    for entry in policy.accept:
        if not any(map(entry.covers, tests.itertuples())):
            yield (
                f"The accept entry for {entry.metric} of {entry.group} ({entry.attribute}) "
                "matches no test."
            )
