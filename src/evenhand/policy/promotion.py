"""Whether a retrained model may replace the champion."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from evenhand.errors import some
from evenhand.policy.judgement import Frozen, Judgement
from evenhand.policy.paired import CANDIDATE, CHAMPION, Joint, evenness, in_cells, parity_lost
from evenhand.policy.settings import Policy
from evenhand.statistics.metrics import ALL_METRICS, METRICS
from evenhand.statistics.paired import mean_change
from evenhand.statistics.pairs import Floats

Decision = Literal["promote", "block", "inconclusive"]
Ground = tuple[Decision, str]

_BY_VERDICT: dict[str, Ground] = {
    "pass": ("promote", "The candidate meets the fairness policy."),
    "fail": ("block", "The candidate fails the fairness policy."),
    "inconclusive": ("inconclusive", "The candidate is not shown to meet the fairness policy."),
}
_WORST_FIRST: tuple[Decision, ...] = ("block", "inconclusive", "promote")
_MOST_NAMED = 3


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
    """Those that led to the decision come first."""
    deciding: list[str] = []
    """Those of the reasons that point to the decision."""
    otherwise: list[str] = []
    """Those that point to a better one."""
    accuracy: Change | None = None
    balanced_accuracy: Change | None = None


def decide_promotion(
    everyone: Joint | None, judgement: Judgement, tests: pd.DataFrame, policy: Policy
) -> Promotion:
    """Promote a candidate that passes, and is shown to lose no more accuracy than is allowed.

    `everyone` is None for a first model. `tests` are both models'.
    """
    own = tests[tests["model"] == "candidate"]
    fairness = _BY_VERDICT[judgement.verdict]
    if everyone is None:
        first = "There is no champion, so the verdict alone decides."
        return Promotion(
            decision=fairness[0], reasons=[fairness[1], first], deciding=[fairness[1], first]
        )
    if judgement.verdict == "fail" and policy.promote_if_fairer:
        fairness = _if_fairer(own, judgement)

    classes = [in_cells(cells, CHAMPION) for cells in (("tn", "fp"), ("fn", "tp"))]
    classes = [among for among in classes if everyone.rows[0] @ among]
    accuracy = _change(everyone, [np.sum(classes, axis=0)], policy) if classes else None
    balanced = _change(everyone, classes, policy) if len(classes) == 2 else None
    measures = {"Accuracy": accuracy, "Balanced accuracy": balanced}
    labelled = sum(everyone.rows[0] @ among for among in classes)
    grounds = [
        fairness,
        *_parity_losses(own, policy),
        *(_keeps_accuracy(name, measure, policy) for name, measure in measures.items() if measure),
        *_label_gap(len(classes), labelled / everyone.rows.sum(), policy),
    ]
    grounds.sort(key=lambda ground: _WORST_FIRST.index(ground[0]))
    reasons = [reason for _, reason in grounds]
    compared = own[own["column"].isna() & own["champion_parity"].notna()]
    if len(compared):
        reasons.insert(1, f"Parity in {_side_by_side(compared)}.")
    decision = grounds[0][0]
    deciding = [reason for ground, reason in grounds if ground == decision]
    return Promotion(
        decision=decision,
        reasons=reasons,
        deciding=deciding,
        otherwise=[reason for ground, reason in grounds if ground != decision],
        accuracy=accuracy,
        balanced_accuracy=balanced,
    )


def _if_fairer(own: pd.DataFrame, judgement: Judgement) -> Ground:
    """A test within a stratum has no paired test of its own, so it must also be nearer to 1."""
    still_open = own[own["standing"].isin(["failure", "undecided"])]
    is_nearer = still_open["column"].isna() | (parity_lost(still_open) < 0)
    if not ((still_open["moved"] == "fairer") & is_nearer).all():
        return (
            "block",
            "The candidate fails, and is not shown to be fairer wherever it falls short.",
        )
    if len(worse := own[(own["moved"] == "further") & own["column"].isna()]):
        return (
            "block",
            f"The candidate fails, and is further from parity in {_side_by_side(worse)}.",
        )
    if judgement.gaps:
        return "inconclusive", " ".join(judgement.gaps)
    return "promote", (
        "The candidate still fails, but is shown to be fairer than the champion there, and is no "
        "worse elsewhere."
    )


def _parity_losses(own: pd.DataFrame, policy: Policy) -> Iterator[Ground]:
    if (most := policy.max_parity_loss) is None:
        return
    lost = own[own["column"].isna()]
    lost = lost[parity_lost(lost) > most]
    allowed = f"more than the {most:g} that max_parity_loss allows"
    if len(shown := lost[lost["moved"] == "further"]):
        yield "block", f"The candidate loses {allowed}, in {_side_by_side(shown)}."
    elif len(open_ := lost[lost["group_size"].fillna(0) >= policy.min_group_size]):
        yield "inconclusive", f"The candidate may lose {allowed}, in {_side_by_side(open_)}."


def _side_by_side(tests: pd.DataFrame) -> str:
    worst_first = tests.iloc[np.argsort(evenness(tests["parity"]), kind="stable")]
    phrases = (
        f"the {ALL_METRICS[test.metric].rate_name} of {test.group} against {test.against}: "
        f"champion {test.champion_parity:.2f}, candidate {test.parity:.2f}".replace(
            "champion inf,", "champion infinite,"
        )
        for test in worst_first[worst_first["parity"].notna()].itertuples()
    )
    return some(phrases, _MOST_NAMED) or "a group that is too small to show"


def _change(everyone: Joint, classes: list[Floats], policy: Policy) -> Change:
    """The mean accuracy over the classes, each at its effective size."""
    moments, rows = everyone.moments[0], everyone.rows[0]
    champion, candidate = (in_cells(METRICS["ap"].numerator, m) for m in (CHAMPION, CANDIDATE))
    shares = np.array([moments.totals * among / (moments.totals @ among) for among in classes])
    n = np.array([rows @ among for among in classes])
    if everyone.has_design:
        gains = [(candidate - champion) * among for among in classes]
        n = np.array(list(map(moments.effective_size, gains, classes, n)))
    gained, lost = (n * (shares @ cells) for cells in (candidate > champion, candidate < champion))
    change, lb, ub = mean_change(gained, lost, n, policy.conf_level)
    before, after = ((shares @ right).mean() for right in (champion, candidate))
    return Change(champion=before, candidate=after, change=change, lb=lb, ub=ub)


def _keeps_accuracy(name: str, measure: Change, policy: Policy) -> Ground:
    change, lb, ub = (
        f"{round(100 * value, 2) + 0:+.2f}" for value in (measure.change, measure.lb, measure.ub)
    )
    figures = f"{name} changes by {change} points ({lb} to {ub})"
    points = 100 * policy.max_accuracy_loss
    allowed = f"a loss of more than {points:g} point{'s' * (points != 1)}"
    if measure.ub < -policy.max_accuracy_loss:
        return "block", f"{figures}, which is {allowed}."
    if measure.lb >= -policy.max_accuracy_loss:
        return "promote", f"{figures}, which rules out {allowed}."
    return "inconclusive", f"{figures}; more rows are needed to rule out {allowed}."


def _label_gap(classes: int, labelled: float, policy: Policy) -> Iterator[Ground]:
    if classes == 0:
        yield "inconclusive", "Nobody has an actual label, so accuracy cannot be compared."
    elif classes == 1:
        yield "inconclusive", "Every actual label is the same, so balanced accuracy is undefined."
    elif round(1 - labelled, 12) > policy.max_unknown:
        share = f"{1 - labelled:.1%} of the rows"
        yield "inconclusive", f"The actual label is missing for {share}, more than max_unknown."
