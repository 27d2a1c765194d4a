"""The sentences of an alert, which must be enough to act on."""

import math
from collections.abc import Sequence

from evenhand.errors import some
from evenhand.monitoring.parities import Parity, parities_of, rate_name, worst_first
from evenhand.report import wording
from evenhand.report.phrases import Phrases, group_name
from evenhand.store.manifest import Manifest
from evenhand.store.run_folder import RunFolder

_MOST_NAMED = 3
_LAPSES: dict[str | None, str] = {
    "expired": "Its acceptance has expired.",
    "exceeded": "It is past the limit of its acceptance.",
    "worsened": "It is further from parity than the champion, which no acceptance covers.",
}


def failure_sentence(test: Parity, among: Sequence[Parity], manifest: Manifest) -> str:
    assert manifest.run_parameters
    policy, subject = manifest.run_parameters.policy, test.subject
    opening = f"The {rate_name(test.metric)} of {subject.who}{',' if subject.column else ''}"
    outside = f"outside the band of {wording.band(policy)}"
    if test.parity is None:
        return f"{opening} is {outside}. Its figures would give away a few people's outcomes."
    times = wording.ratio(test.parity)
    if 0.01 <= test.parity < math.inf:
        times = wording.outside(test.parity, policy.band, places=2)
    sentence = (
        f"{opening} is {times} times that of {group_name(test.against)} "
        f"({wording.level(policy)} interval {wording.interval(test.lb, test.ub)}), {outside}."
    )
    if days := manifest.days_of(test.metric):
        sentence += f" These are the decisions of {days}."
    more = _in_own_words(test, manifest), _LAPSES.get(test.lapse), _widest_stratum(test, among)
    return " ".join(filter(None, [sentence, *more]))


def level_before(test: Parity, earlier: Sequence[Parity], run: RunFolder) -> str:
    """A stratum that is new, as a model version is, had no level: that of all rows stands in."""
    when = f"on {run.day}" if run.day else "in the run before"
    if days := run.manifest.days_of(test.metric):
        when = f"in the decisions of {days}"
    by_comparison = {one.comparison: one for one in earlier if one.parity is not None}
    if same := by_comparison.get(test.comparison):
        return f"It was {wording.ratio(same.parity)} {when}."
    whole = by_comparison.get(test.overall)
    return f"Over all rows it was {wording.ratio(whole.parity)} {when}." if whole else ""


def check_message(check: RunFolder) -> str:
    manifest = check.manifest
    assert manifest.promotion
    outcome = "is blocked" if manifest.decision == "block" else "is not promoted (inconclusive)"
    tests = parities_of(check.tests(), manifest)
    failing = [test for test in worst_first(tests) if test.standing == "failure"]
    # The sentence of a test that fails over all rows speaks for its strata.
    overall = {test.comparison for test in failing if not test.subject.column}
    failures = [test for test in failing if not (test.subject.column and test.overall in overall)]
    lines = [
        f"The candidate for {manifest.name}, {candidate_name(manifest)}, {outcome}.",
        " ".join(manifest.promotion.reasons),
        some((failure_sentence(test, tests, manifest) for test in failures), _MOST_NAMED, "\n"),
    ]
    return "\n".join(filter(None, lines))


def candidate_name(check: Manifest) -> str:
    column = check.audit["columns"].get("candidate")
    name = f"the column {column}" if column else "the retrained model"
    tags = ", ".join(f"{key}={value}" for key, value in check.tags.items())
    return f"{name} ({tags})" if tags else name


def _in_own_words(test: Parity, manifest: Manifest) -> str:
    """The two rates, and who is worse off if `positive_is` says so."""
    assert manifest.run_parameters
    phrases, attribute = Phrases.of(manifest), test.subject.attribute or ""
    sides = {"group": test.subject.group, "against": test.against}
    who = {side: phrases.members(attribute, group) for side, group in sides.items()}
    worse_off = test.worse_off(manifest.run_parameters.positive_is)
    harm = f"Worse off: {who[worse_off]}." if worse_off else ""
    if not phrases.rate(test.metric):
        return harm
    rates = phrases.compared(
        test.metric, (test.rate, who["group"]), (test.against_rate, who["against"])
    )
    return f"{wording.capitalised(rates)}. {harm}".rstrip()


def _widest_stratum(test: Parity, among: Sequence[Parity]) -> str:
    if test.subject.column:
        return ""
    strata = [
        one
        for one in among
        if one.subject.stratum and one.standing == "failure" and one.parity is not None
        if one.overall == test.comparison
    ]
    if not strata:
        return ""
    widest = worst_first(strata)[0]
    others = f", and it fails in {len(strata) - 1:,} more of the strata" if strata[1:] else ""
    where = f"{widest.subject.column} is {widest.subject.stratum}"
    return f"The gap is clearest where {where}, at {widest.figures}{others}."
