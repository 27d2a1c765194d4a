"""Whether a run ends an open failure. Only its own test can, or an edit of the audit file.

Nothing else that a run shows is evidence, so no loss of data can bring a recovery.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from evenhand.errors import some
from evenhand.labels import label_key
from evenhand.monitoring.messages import figures
from evenhand.monitoring.problems import Subject
from evenhand.policy.holes import BY_DESIGN, Hole
from evenhand.policy.judgement import acceptance_of
from evenhand.policy.results import IN_PARTS, OVERALL, TestResult, held_to
from evenhand.policy.summaries import BASELINE
from evenhand.report.view import View
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.manifest import Manifest

# The keys that cannot move a test into the band.
_ASIDES = (
    *("name", "description", "extends", "data", "contract", "schedule", "notify", "report_url"),
    *("check_on", "wording", "mask_below", "search", "policy.metrics", "policy.accept"),
    *("policy.max_accuracy_loss", "policy.max_parity_loss", "policy.promote_if_fairer"),
)
_BANDS = ("policy.band", "policy.bands", "policy.max_difference")
# A rise in missing rows counts from this many standard deviations, and this share of the group.
_NOISE, _TELLING_SHARE = 4, 0.1
_WHO = ("protected", "intersections", "unknown", "where", "query")
# For each part of a test that a run may lack, the keys that decide whether it is asked for.
_ASKED_BY = {
    "attribute": ("protected", "intersections"),
    "metric": ("policy.metrics", "positive_is", "impact_table", "columns", "threshold"),
    "comparison": ("strata", "controls", "stages", "columns", "policy.min_group_size", *_WHO),
    "group": (*_WHO, "mask_below"),
    "stratum": ("strata", "stages", "threshold", "where", "query", "mask_below"),
}


@dataclass(frozen=True)
class Ruling:
    outcome: Literal["open", "over", "edited", "reversed"]
    """It is `reversed` where the test still fails, to the harm of the other side."""
    why: str = ""


def rule_on(
    failed: TestResult, then: Manifest | None, now: View, tests: Sequence[TestResult]
) -> Ruling:
    """What a run says of a failure.

    Args:
        failed: The test as it last failed.
        then: The run that showed that, if it can still be read.
        now: The run that is to rule.
        tests: Its tests, with those in the failure's stratum.
    """
    own = [test for test in tests if Subject.of(test).key == Subject.of(failed).key]
    if failing := [test for test in own if test.disposition == "failure"]:
        same = [test for test in failing if test.metric == failed.metric]
        is_reversed = same and all(_are_opposite(test, failed) for test in same)
        return Ruling("reversed" if is_reversed else "open")
    own.sort(key=lambda test: not _is_like(test, failed))
    edits = dict(_edits(then, now.manifest)) if then else {}
    entry = acceptance_of(failed, now.policy)
    is_accepted = "policy.accept" in edits and (
        not failed.group or bool(entry and entry.until >= now.parameters.judged_on)
    )
    if is_accepted and not all(test.verdict == "pass" for test in own or [failed]):
        return _edited("It has been accepted", failed, own)
    if part := _lacking(failed, own, tests):
        if asked := [edits[key] for key in _ASKED_BY[part] if key in edits]:
            return _edited(some(asked, 3), failed, own)
        gone = f"Its {part} is gone from the data, or has too few people to be tested."
        return Ruling("open", f"{gone} If that is for good, add it to `policy.accept`.")
    is_thinned = failed.scope != OVERALL and then and _has_lost_more(own[0], then, now.manifest)
    if is_thinned or any(_bears_on(hole, failed, now) for hole in now.judgement.holes):
        return Ruling("open", "Too much data is missing to tell whether it is over.")
    if not _has_enough(own[0], failed, now.policy.min_group_size):
        return Ruling("open", "It has too few people to tell whether it is over.")
    if any(test.disposition == "accepted" for test in own):
        return _edited("Its acceptance covers it again", failed, own)
    # The others must pass only if a run needs them to.
    deciding = [test for test in own if _is_like(test, failed) or test.disposition != "not_judged"]
    if not all(_is_inside(test, failed, now.policy.band_for(test.metric)) for test in deciding):
        return Ruling("open", f"It is now {figures(own[0])}, which does not show it to be over.")
    old = then.run_parameters.policy if then and then.run_parameters else now.policy
    bands = ((old.band_for(test.metric), test) for test in deciding)
    if all(_lies_in(band, *held_to(band, test)[1:]) for band, test in bands):
        edits = {key: edit for key, edit in edits.items() if key not in _BANDS}
    causes = [edit for key, edit in edits.items() if key not in _ASIDES]
    return _edited(some(causes, 3), failed, own) if causes else Ruling("over")


def _edited(cause: str, failed: TestResult, own: Sequence[TestResult]) -> Ruling:
    now = f"is {figures(own[0])}" if own else "is not tested"
    return Ruling("edited", f"{cause}. The {failed} was {figures(failed)}, and {now}.")


def _are_opposite(one: TestResult, other: TestResult) -> bool:
    return (one.difference or 0) * (other.difference or 0) < 0


def _lacking(
    failed: TestResult, own: Sequence[TestResult], tests: Sequence[TestResult]
) -> str | None:
    """The first part of what the failure compared that no test of this run has."""
    alike = [test for test in tests if label_key(test.attribute) == label_key(failed.attribute)]
    if not alike:
        return "attribute"
    if not (alike := [test for test in alike if test.metric == failed.metric]):
        return "metric"
    if failed.scope not in (*IN_PARTS, *(test.scope for test in alike)):
        return "comparison"
    sides = {label_key(side) for test in alike for side in (test.group, test.against)}
    if {label_key(failed.group), label_key(failed.against or failed.group)} - sides:
        return "group"
    if any(_is_like(test, failed) for test in own):
        return None
    return "stratum" if failed.scope in IN_PARTS else "group"


def _is_like(test: TestResult, failed: TestResult) -> bool:
    """One problem may rest on several tests, such as the raw gap and the one across strata."""
    return (test.metric, test.scope) == (failed.metric, failed.scope)


def _bears_on(hole: Hole, failed: TestResult, now: View) -> bool:
    """All do, but for the unknowns of another attribute, and labels that it does not need."""
    if "label" in hole.kind:
        return ALL_METRICS[failed.metric].needs_labels
    columns = {label_key(each.name): set(each.columns) for each in now.parameters.attributes}
    own = columns.get(label_key(failed.attribute), set())
    return bool(hole.group or own & columns.get(label_key(hole.attribute), own))


def _has_lost_more(test: TestResult, then: Manifest, now: Manifest) -> bool:
    """Too few rows to stop a pass may be all of a stratum's gap, if they went missing since."""

    def missing(run: Manifest) -> int:
        judged = run.judgements[BASELINE]
        left_out = sum(n for why, n in run.rows.excluded.items() if why not in BY_DESIGN)
        unlabelled = judged.unlabelled if ALL_METRICS[test.metric].needs_labels else 0
        return left_out + judged.unknown.get(test.attribute, 0) + unlabelled

    more = missing(now) - missing(then) * now.rows.audited / then.rows.audited
    return more > max(_NOISE * math.sqrt(missing(now)), _TELLING_SHARE * (test.group_size or 0))


def _has_enough(test: TestResult, failed: TestResult, fewest: int) -> bool:
    """A group that failed while it was small may recover at that size."""
    least = min(filter(None, [fewest, failed.group_size, failed.against_size]))
    return test.is_withheld or min(test.group_size or 0, test.against_size or 0) >= least


def _is_inside(test: TestResult, failed: TestResult, band: tuple[float, float]) -> bool:
    """A test that need not pass, as a stratum's, seldom has the people to do so.

    Its estimate must then be in the band, and its interval must rule out the figure that failed.
    """
    figure, lb, ub = held_to(band, test)
    if test.disposition != "not_judged" or lb is None or ub is None:
        return test.verdict == "pass"
    return _lies_in(band, figure) and not _lies_in((lb, ub), held_to(band, failed)[0])


def _lies_in(band: tuple[float, float], *values: float | None) -> bool:
    return all(value is not None and band[0] <= value <= band[1] for value in values)


def _edits(then: Manifest, now: Manifest) -> Iterator[tuple[str, str]]:
    """Each key that differs, with the edit in words. The policy's keys count one by one."""
    old, new = (
        run.audit | {f"policy.{key}": value for key, value in run.audit["policy"].items()}
        for run in (then, now)
    )
    is_upgrade = then.versions["evenhand"] != now.versions["evenhand"]
    for key in sorted((old.keys() | new.keys()) - {"policy"}):
        if key in old and _differ(old[key], new.get(key), is_upgrade):
            is_short = key.startswith("policy.") or key == "threshold"
            values = f" from {old[key]} to {new.get(key)}" if is_short else ""
            yield key, f"`{key}` was changed{values}"


def _differ(old: Any, new: Any, is_upgrade: bool) -> bool:
    """A key that a later release has added, with its default, is no edit."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = old.keys() if is_upgrade else old.keys() | new.keys()
        return any(_differ(old.get(key), new.get(key), is_upgrade) for key in keys)
    return bool((old or None) != (new or None))
