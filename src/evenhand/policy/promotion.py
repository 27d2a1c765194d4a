"""Whether a retrained model may replace the champion."""

from typing import Literal

import numpy as np
import pandas as pd

from evenhand.policy.judgement import Frozen
from evenhand.policy.settings import Policy
from evenhand.statistics.paired import mean_change
from evenhand.statistics.pairs import Floats

Decision = Literal["promote", "block", "inconclusive"]

_BY_VERDICT: dict[str, Decision] = {
    "pass": "promote",
    "fail": "block",
    "inconclusive": "inconclusive",
}
_WORST_FIRST: tuple[Decision, ...] = ("block", "inconclusive", "promote")


class Change(Frozen):
    """A measure of both models, and the paired interval of the candidate's gain."""

    champion: float
    candidate: float
    change: float
    lb: float
    ub: float


class Promotion(Frozen):
    """A measure is None where it cannot be taken, and `reasons` says why."""

    decision: Decision
    reasons: list[str]
    accuracy: Change | None = None
    balanced_accuracy: Change | None = None


def decide_promotion(
    joint: pd.DataFrame | None, candidate_verdict: str, policy: Policy
) -> Promotion:
    """Promote a candidate that passes, and is shown to lose no more accuracy than is allowed.

    `joint` counts people (`n`) by `actual`, the champion's `predicted` and `candidate_predicted`.
    It is None for a first model.
    """
    fairness = _BY_VERDICT[candidate_verdict], f"The candidate's verdict is {candidate_verdict}."
    if joint is None:
        first = "There is no champion, so the verdict alone decides."
        return Promotion(decision=fairness[0], reasons=[fairness[1], first])

    labelled = joint[joint["actual"].notna()]
    classes = np.array([_outcomes(rows) for _, rows in labelled.groupby("actual")])
    accuracy = _change(classes.sum(axis=0, keepdims=True), policy) if len(classes) else None
    balanced = _change(classes, policy) if len(classes) == 2 else None
    measures = {"Accuracy": accuracy, "Balanced accuracy": balanced}
    findings = [fairness, *(_weigh(name, m, policy) for name, m in measures.items() if m)]
    if gap := _label_gap(len(classes), labelled["n"].sum(), joint["n"].sum(), policy):
        findings.append(("inconclusive", gap))
    findings.sort(key=lambda finding: _WORST_FIRST.index(finding[0]))
    return Promotion(
        decision=findings[0][0],
        reasons=[reason for _, reason in findings],
        accuracy=accuracy,
        balanced_accuracy=balanced,
    )


def _outcomes(rows: pd.DataFrame) -> list[float]:
    """All people; those whom the champion, the candidate and both get right."""
    champion = rows["predicted"] == rows["actual"]
    candidate = rows["candidate_predicted"] == rows["actual"]
    right = (champion, candidate, champion & candidate)
    return [float(rows["n"].sum()), *(float(rows["n"][which].sum()) for which in right)]


def _change(outcomes: Floats, policy: Policy) -> Change:
    n, champion, candidate, both = outcomes.T
    change, lb, ub = mean_change(candidate - both, champion - both, n, policy.conf_level)
    before, after = (champion / n).mean(), (candidate / n).mean()
    return Change(champion=before, candidate=after, change=change, lb=lb, ub=ub)


def _weigh(name: str, measure: Change, policy: Policy) -> tuple[Decision, str]:
    change, lb, ub = (f"{100 * value:+.2f}" for value in (measure.change, measure.lb, measure.ub))
    figures = f"{name} changes by {change} points ({lb} to {ub})"
    allowed = f"a loss of more than {100 * policy.max_accuracy_loss:g}"
    if measure.ub < -policy.max_accuracy_loss:
        return "block", f"{figures}, which is {allowed}."
    if measure.lb >= -policy.max_accuracy_loss:
        return "promote", f"{figures}, which rules out {allowed}."
    return "inconclusive", f"{figures}; more rows are needed to rule out {allowed}."


def _label_gap(classes: int, labelled: int, people: int, policy: Policy) -> str | None:
    if classes == 0:
        return "Nobody has an actual label, so the models' accuracy cannot be compared."
    if classes == 1:
        return "Every actual label is the same, so balanced accuracy is undefined."
    if (missing := (people - labelled) / people) > policy.max_unknown:
        return f"The actual label is missing for {missing:.1%} of people, more than max_unknown."
    return None
