"""The sentences of an alert, which must be enough to act on."""

import math
from collections.abc import Sequence

from evenhand.document import wording
from evenhand.errors import some
from evenhand.monitoring.parities import Parity, parities_of, rate_name, worst_first
from evenhand.store.manifest import Manifest
from evenhand.store.run_folder import RunFolder

_MOST_NAMED = 3


def failure_sentence(test: Parity, among: Sequence[Parity], manifest: Manifest) -> str:
    assert manifest.basis
    policy, subject = manifest.basis.policy, test.subject
    opening = f"The {rate_name(subject)} of {subject.who}{',' if subject.column else ''}"
    outside = f"outside the band of {wording.band(policy)}"
    if test.parity is None:
        return f"{opening} is {outside}. Its figures would give away a few people's outcomes."
    times = wording.ratio(test.parity)
    if 0.01 <= test.parity < math.inf:
        times = wording.outside(test.parity, policy.band, places=2)
    sentence = (
        f"{opening} is {times} times that of {test.against} ({wording.level(policy)} interval "
        f"{wording.interval(test.lb, test.ub)}), {outside}: "
        f"{wording.percent(test.rate)} against {wording.percent(test.against_rate)}."
    )
    return " ".join(filter(None, [sentence, _widest_stratum(test, among)]))


def level_before(test: Parity, earlier: Sequence[Parity], when: str) -> str:
    """A stratum that is new, as a model version is, had no level: that of all rows stands in."""
    by_comparison = {one.comparison: one for one in earlier if one.parity is not None}
    if same := by_comparison.get(test.comparison):
        return f"It was {wording.ratio(same.parity)} {when}."
    whole = by_comparison.get((test.subject.overall.key, test.comparison[1]))
    return f"Over all rows it was {wording.ratio(whole.parity)} {when}." if whole else ""


def check_message(check: RunFolder) -> str:
    manifest = check.manifest
    assert manifest.promotion
    outcome = "is blocked" if manifest.decision == "block" else "is not promoted (inconclusive)"
    tests = parities_of(check.tests(), manifest)
    failures = [test for test in worst_first(tests) if test.standing == "failure"]
    lines = [
        f"The candidate for {manifest.name}, {candidate_name(manifest)}, {outcome}.",
        " ".join(manifest.promotion.reasons),
        some((failure_sentence(test, tests, manifest) for test in failures), _MOST_NAMED, "\n"),
    ]
    return "\n".join(filter(None, lines))


def candidate_name(check: Manifest) -> str:
    column = check.audit["columns"].get("candidate")
    name = f"the column {column}" if column else "the retrained model"
    tags = ", ".join(f"{key}={value}" for key, value in getattr(check, "tags", {}).items())
    return f"{name} ({tags})" if tags else name


def _widest_stratum(test: Parity, among: Sequence[Parity]) -> str:
    if test.subject.column:
        return ""
    strata = [
        one
        for one in among
        if one.subject.stratum and one.standing == "failure" and one.parity is not None
        if (one.subject.overall.key, one.comparison[1]) == test.comparison
    ]
    if not strata:
        return ""
    widest = worst_first(strata)[0]
    others = f", and it fails in {len(strata) - 1:,} more of the strata" if strata[1:] else ""
    where = f"{widest.subject.column} is {widest.subject.stratum}"
    return f"The gap is clearest where {where}, at {widest.figures}{others}."
