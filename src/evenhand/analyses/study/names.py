"""Names and marks that the study's sections share."""

from collections.abc import Collection
from typing import NamedTuple

from evenhand.report import wording
from evenhand.report.view import Row, View

SELECTION_MEASURES = ("selection_rate", "demographic_parity_ratio", "demographic_parity_difference")
_APPROACHES = {
    "baseline": "The baseline",
    "refit": "Trained anew, with no remedy",
    "unaware": "Without {}",
    "without_feature": "Without {}",
    "reweighing": "Reweighing",
    "reduction": "Reduction, {}",
}


def alternative_name(candidate: Row) -> str:
    """For a row of the table of alternatives."""
    return _APPROACHES[candidate.method].format(candidate.setting)


def sensitive_columns(view: View) -> list[str]:
    given = view.manifest.audit["mitigation"]["sensitive"]
    return [given] if isinstance(given, str) else list(given)


def sensitive_name(view: View) -> str:
    return wording.series(sensitive_columns(view))


def honest_mark(view: View, method: str) -> str:
    """Green only for a method that both passes the audit and is shown to help."""
    verdict = view.manifest.judgements[method].verdict
    if verdict == "pass":
        return "helped" if view.manifest.conclusions[method].helped else "unproven"
    return verdict


class Aim(NamedTuple):
    """What a method is called, the measure that it is judged on, and that measure in words."""

    subject: str
    measure: str
    wording: str


_AIMS = {
    "demographic_parity": Aim(
        "The demographic parity rule",
        "demographic_parity_difference",
        "the gap between the groups' selection rates",
    ),
    "equalized_odds": Aim(
        "The equalized odds rule",
        "equalized_odds_difference",
        "the larger gap between the groups' error rates",
    ),
    "common_threshold": Aim(
        "The common threshold",
        "demographic_parity_ratio",
        "the lowest selection rate as a share of the highest",
    ),
}


def aim_of(method: str, metrics: Collection[str], merit: str = "accuracy") -> Aim:
    """A rule has its own aim. The alternative's follows the `metrics` that the policy tests."""
    if method in _AIMS:
        return _AIMS[method]
    is_of_selection = "pp" in metrics or "rrp" in metrics or merit != "accuracy"
    aim = _AIMS["common_threshold" if is_of_selection else "equalized_odds"]
    return aim._replace(subject="The group-blind alternative")


def groups_shown(view: View) -> dict[str, int]:
    """The held-out people of each group that is not withheld, largest first."""
    people = {row.group: row.people for row in view.rows("changes") if row.group}
    return dict(sorted(people.items(), key=lambda item: -item[1]))
