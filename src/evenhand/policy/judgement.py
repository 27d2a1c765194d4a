"""One verdict for a whole model, from its tests, its accepted findings and its gaps in data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict

from evenhand.errors import some
from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import by_model
from evenhand.policy.settings import Policy
from evenhand.statistics.metrics import METRICS

Verdict = Literal["pass", "fail", "inconclusive"]

_MOST_NAMED = 5


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Finding(Frozen):
    """One test: a group of an attribute, on a metric."""

    attribute: str
    group: str
    metric: str

    def __str__(self) -> str:
        return f"{METRICS[self.metric].rate_name} of {self.group} ({self.attribute})"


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


def judge(
    parity: pd.DataFrame,
    counts: pd.DataFrame,
    attributes: Sequence[Attribute],
    policy: Policy,
    today: date,
    blind_spots: Sequence[str] = (),
) -> dict[str, Judgement]:
    """The judgement of each model in a count table, given its parity table."""
    tests = parity[parity["verdict"].notna()]
    return {
        model: _judge_model(
            tests[tests["model"] == model], own, attributes, policy, today, blind_spots
        )
        for model, own in by_model(counts).items()
    }


def _judge_model(
    tests: pd.DataFrame,
    counts: pd.DataFrame,
    attributes: Sequence[Attribute],
    policy: Policy,
    today: date,
    blind_spots: Sequence[str],
) -> Judgement:
    found = _sort_findings(tests, policy, today)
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


def _sort_findings(tests: pd.DataFrame, policy: Policy, today: date) -> _Findings:
    """File each test that did not pass under what it means for the run."""
    found = _Findings()
    for test in tests[tests["verdict"] != "pass"].itertuples():
        key = {"attribute": test.attribute, "group": test.group, "metric": test.metric}
        if entries := [entry for entry in policy.accept if entry.covers(**key)]:
            latest = max(entries, key=lambda entry: entry.until)
            known = AcceptedFinding(**key, reason=latest.reason, until=latest.until)
            if today <= latest.until:
                found.accepted.append(known)
                continue
            found.expired.append(known)
        if test.verdict == "fail":
            found.failures.append(Finding(**key))
        elif test.group_size < policy.min_group_size:
            found.not_judged.append(Finding(**key))
        elif test.verdict == "undefined":
            found.undefined.append(Finding(**key))
        else:
            found.inconclusive.append(Finding(**key))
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
    if needing := [code for code in policy.tested_metrics if METRICS[code].needs_labels]:
        if unlabelled == people:
            yield f"Nobody has an actual label, so {', '.join(needing)} cannot be tested."
        elif unlabelled / people > policy.max_unknown:
            yield f"The actual label is missing for {unlabelled / people:.1%} of people, {limit}."


def _idle_acceptances(tests: pd.DataFrame, policy: Policy) -> Iterator[str]:
    """A misspelt entry would otherwise do nothing in silence."""
    for entry in policy.accept:
        keys = zip(tests["attribute"], tests["group"], tests["metric"], strict=True)
        if not any(entry.covers(*key) for key in keys):
            yield (
                f"The accept entry for {entry.metric} of {entry.group} ({entry.attribute}) "
                "matches no test."
            )
