"""Whether a retrained model may replace the champion."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from evenhand.errors import some
from evenhand.policy.holes import Frozen
from evenhand.policy.judgement import Judgement
from evenhand.policy.movement import OF_CANDIDATE, OF_CHAMPION, in_cells, parity_lost
from evenhand.policy.results import ADJUSTED, OVERALL, TestResult, severity
from evenhand.policy.settings import Policy
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import ALL_METRICS, METRICS, Metric
from evenhand.statistics.paired import mean_change
from evenhand.statistics.pairs import Floats, divide

Decision = Literal["promote", "block", "inconclusive"]
Merit = Literal["accuracy", "auc", "agreement"]
"""Where outcomes are one-sided, a lottery may beat the deployed decisions in accuracy. Models are
then compared by AUC among the labelled or, with no scores, by agreement with those decisions."""
MERITS = {
    "accuracy": "accuracy",
    "auc": "AUC among those with an outcome",
    "agreement": "agreement with today's decisions",
}
Ground = tuple[Decision, str]

_BY_VERDICT: dict[str, Ground] = {
    "pass": ("promote", "The candidate meets the fairness policy."),
    "fail": ("block", "The candidate fails the fairness policy."),
    "inconclusive": ("inconclusive", "The candidate is not shown to meet the fairness policy."),
}
_WORST_FIRST: tuple[Decision, ...] = ("block", "inconclusive", "promote")
_MOST_NAMED = 3
_SHARE_SLACK = 0.1
LEAST_AGREEMENT = 2 / 3
"""A model can rank the approved well, and yet choose between them and the refused by lot."""


class Change(Frozen):
    """A measure of both models, and the paired interval of the candidate's gain."""

    champion: float
    candidate: float
    change: float
    lb: float
    ub: float


_Compared = tuple[dict[str, Any], list[Ground]]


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
    error: Change | None = None
    """Of amounts, the mean absolute error. Its change is a share of the champion's."""


def is_near(share: Any, wanted: float) -> Any:
    """Whether a share selected is as near as tied scores allow: a tenth of the smaller side."""
    return abs(share - wanted) <= _SHARE_SLACK * min(wanted, 1 - wanted)


def decide_promotion(
    everyone: GroupStats | None,
    judgement: Judgement,
    tests: Mapping[TestResult, TestResult],
    policy: Policy,
    shows_accuracy: bool = True,
    one_sided: tuple[Merit, Change] | None = None,
) -> Promotion:
    """Promote a candidate that passes, and is shown to lose no more accuracy than is allowed.

    Args:
        everyone: The two models' joint cells, as one group. None for a first model.
        judgement: The candidate's.
        tests: Each of its telling tests, and the same as a reader may see it.
        policy: What it may lose.
        shows_accuracy: Whether a reader may see everyone's accuracy.
        one_sided: What stands in for accuracy, where outcomes are one-sided.
    """
    fairness = _BY_VERDICT[judgement.verdict]
    if judgement.verdict == "pass" and judgement.accepted:
        fairness = "promote", "The candidate meets the fairness policy only by an acceptance."
    if everyone is None:
        reasons = [fairness[1], "There is no champion, so the verdict alone decides."]
        return Promotion(decision=fairness[0], reasons=reasons, deciding=reasons)
    overall = {test: shown for test, shown in tests.items() if test.scope == OVERALL}
    if judgement.verdict == "fail" and policy.promote_if_fairer:
        fairness = _if_fairer(tests, judgement, policy)
    measures: dict[str, Any] = {}
    if one_sided:
        of_accuracy = list(_keeps_lead(everyone, *one_sided, policy, shows_accuracy))
    else:
        compare = _errors if everyone.amounts else _accuracies
        measures, of_accuracy = compare(everyone, policy, shows_accuracy)
    grounds = [fairness, *_parity_losses(overall, policy), *of_accuracy]
    grounds.sort(key=lambda ground: _WORST_FIRST.index(ground[0]))
    decision, reasons = grounds[0][0], [reason for _, reason in grounds]
    if compared := [shown for shown in overall.values() if shown.champion_parity is not None]:
        reasons.insert(1, f"Parity in {_side_by_side(compared)}.")
    return Promotion(
        decision=decision,
        reasons=reasons,
        deciding=[reason for ground, reason in grounds if ground == decision],
        otherwise=[reason for ground, reason in grounds if ground != decision],
        **(measures if shows_accuracy else {}),
    )


def _accuracies(everyone: GroupStats, policy: Policy, is_shown: bool) -> _Compared:
    classes = [in_cells(cells, OF_CHAMPION) for cells in (("tn", "fp"), ("fn", "tp"))]
    classes = [among for among in classes if everyone.sums[0] @ among]
    measures = {"accuracy": _change(everyone, [np.sum(classes, axis=0)], policy)} if classes else {}
    if len(classes) == 2:
        measures["balanced_accuracy"] = _change(everyone, classes, policy)
    grounds = [
        _keeps_accuracy(name.replace("_", " ").capitalize(), each, policy, is_shown)
        for name, each in measures.items()
    ]
    labelled = sum(everyone.sums[0] @ among for among in classes) / everyone.sizes[0]
    return measures, [*grounds, *_missing_labels(len(classes), labelled, policy)]


def _errors(everyone: GroupStats, policy: Policy, is_shown: bool) -> _Compared:
    """The ratio of the two models' total errors, by linearisation over the same rows."""
    assert everyone.amounts
    amounts, labelled = everyone.amounts, everyone.sums[0] @ in_cells(("tp",), OF_CHAMPION)
    ratio = amounts.means(Metric("", "", "", ("candidate_error",), ("error",)))
    if np.isnan(ratio.se[0]):
        return {}, [
            ("inconclusive", "Too few have a true amount and an error to compare the errors.")
        ]
    before, most = amounts.means(ALL_METRICS["mae"]).value[0], policy.max_accuracy_loss
    change, lb, ub = (each[0] - 1 for each in (ratio.value, *ratio.interval(policy.conf_level)))
    error = Change(champion=before, candidate=before * (1 + change), change=change, lb=lb, ub=ub)
    by = f"{change:+z.2%} ({lb:+z.2%} to {ub:+z.2%})" if is_shown else "an amount that is withheld"
    ground = _within_loss(
        f"The mean absolute error changes by {by}",
        f"a rise of more than {100 * most:g}%",
        -ub,
        -lb,
        most,
    )
    return {"error": error}, [ground, *_missing_labels(2, labelled / everyone.sizes[0], policy)]


def _if_fairer(
    tests: Mapping[TestResult, TestResult], judgement: Judgement, policy: Policy
) -> Ground:
    """A test within a stratum has no paired test of its own, so it must also be nearer to 1."""
    for test in tests:
        is_nearer = test.scope in (OVERALL, ADJUSTED) or _loss(test) < 0
        if test.disposition in ("failure", "undecided") and not (
            test.moved == "fairer" and is_nearer
        ):
            why = "is not shown to be fairer wherever it falls short"
            return "block", f"The candidate fails, and {why}."
    if worse := [tests[t] for t in tests if t.moved == "further" and t.scope == OVERALL]:
        why = f"is further from parity in {_side_by_side(worse)}"
        return "block", f"The candidate fails, and {why}."
    if judgement.holes:
        return "inconclusive", " ".join(hole.sentence(policy) for hole in judgement.holes)
    return "promote", (
        "The candidate still fails, but is shown to be fairer than the champion there, and is no "
        "worse elsewhere."
    )


def _parity_losses(tests: Mapping[TestResult, TestResult], policy: Policy) -> Iterator[Ground]:
    if (most := policy.max_parity_loss) is None:
        return
    lost = [test for test in tests if _loss(test) > most]
    allowed = f"more than the {most:g} that max_parity_loss allows"
    if sure := [tests[test] for test in lost if test.moved == "further"]:
        yield "block", f"The candidate loses {allowed}, in {_side_by_side(sure)}."
    elif large := [tests[t] for t in lost if (t.group_size or 0) >= policy.min_group_size]:
        yield "inconclusive", f"The candidate may lose {allowed}, in {_side_by_side(large)}."


def _loss(test: TestResult) -> float:
    return float(parity_lost(*np.array([test.champion_parity, test.parity], float)))


def _side_by_side(tests: Iterable[TestResult]) -> str:
    phrases = (
        f"the {ALL_METRICS[test.metric].rate_name} of {test.group} against {test.against}: "
        f"champion {test.champion_parity:.2f}, candidate {test.parity:.2f}".replace(
            "champion inf,", "champion infinite,"
        )
        for test in sorted(tests, key=severity)
        if test.parity is not None and test.champion_parity is not None
    )
    return some(phrases, _MOST_NAMED) or "a group whose figures are withheld"


def _change(everyone: GroupStats, classes: list[Floats], policy: Policy) -> Change:
    """The mean accuracy over the classes, each at its effective size."""
    moments, right = everyone.design[0], METRICS["ap"].numerator
    champion, candidate = in_cells(right, OF_CHAMPION), in_cells(right, OF_CANDIDATE)
    shares = np.array([moments.totals * among / (moments.totals @ among) for among in classes])
    n = np.array([everyone.sums[0] @ among for among in classes])
    if everyone.moments:
        gains = [(candidate - champion) * among for among in classes]
        n = np.array(list(map(moments.effective_size, gains, classes, n)))
    gained, lost = (n * (shares @ cells) for cells in (candidate > champion, candidate < champion))
    change, lb, ub = mean_change(gained, lost, n, policy.conf_level)
    before, after = ((shares @ cells).mean() for cells in (champion, candidate))
    return Change(champion=before, candidate=after, change=change, lb=lb, ub=ub)


def _keeps_accuracy(name: str, measure: Change, policy: Policy, is_shown: bool) -> Ground:
    change, lb, ub = (
        f"{round(100 * value, 2) + 0:+.2f}" for value in (measure.change, measure.lb, measure.ub)
    )
    figures = f"{name} changes by {change} points ({lb} to {ub})"
    if not is_shown:
        figures = f"{name} changes by an amount that is withheld"
    points = 100 * policy.max_accuracy_loss
    allowed = f"a loss of more than {points:g} point{'' if points == 1 else 's'}"
    return _within_loss(figures, allowed, measure.lb, measure.ub, policy.max_accuracy_loss)


def _within_loss(figures: str, allowed: str, lb: float, ub: float, most: float) -> Ground:
    """`lb` and `ub` are the bounds of the candidate's gain."""
    if ub < -most:
        return "block", f"{figures}, which is {allowed}."
    if lb >= -most:
        return "promote", f"{figures}, which rules out {allowed}."
    return "inconclusive", f"{figures}; more rows are needed to rule out {allowed}."


def _keeps_lead(
    everyone: GroupStats, merit: Merit, measure: Change, policy: Policy, is_shown: bool
) -> Iterator[Ground]:
    """With one-sided outcomes: little loss, the champion's share, and no lottery."""
    decision, reason = _keeps_accuracy(f"The {MERITS[merit]}", measure, policy, is_shown)
    if (merit, decision) == ("agreement", "block"):  # To differ is not yet to be worse.
        decision = "inconclusive"
    yield decision, f"{reason} Nothing is known of those on the side that has no outcomes."
    half = measure.champion - max(measure.champion - 0.5, 0) / 2
    if measure.champion + measure.lb <= max(half, 0.5):
        decision = "block" if measure.champion + measure.ub < half else "inconclusive"
        yield decision, "The candidate is not shown to keep half of the lead over a lottery."
    cells = everyone.design.totals[0].reshape(3, 2, 2) / everyone.design.totals.sum()
    both = cells.sum(axis=0)
    if divide(both.diagonal(), both.sum(axis=1)).mean() < LEAST_AGREEMENT:
        yield "inconclusive", "Its decisions are too unlike the champion's to rule out a lottery."
    if not is_near(share := cells[..., 1].sum(), wanted := cells[:, 1].sum()):
        shares = f"{share:.1%} of the rows, against the champion's {wanted:.1%}"
        remedy = "Cut it at the same share, with --candidate-threshold."
        yield "inconclusive", f"The candidate selects {shares}. {remedy}"
    lacking = divide(cells[2].sum(axis=1), cells.sum(axis=(0, 2))).min()
    if merit == "auc" and round(lacking, 12) > policy.max_unknown:
        yield "inconclusive", f"Even the side with outcomes lacks {lacking:.1%}, over max_unknown."


def _missing_labels(classes: int, labelled: float, policy: Policy) -> Iterator[Ground]:
    if classes == 0:
        yield "inconclusive", "Nobody has an actual label, so accuracy cannot be compared."
    elif classes == 1:
        yield "inconclusive", "Every actual label is the same, so balanced accuracy is undefined."
    elif round(1 - labelled, 12) > policy.max_unknown:
        share = f"{1 - labelled:.1%} of the rows"
        yield "inconclusive", f"The actual label is missing for {share}, more than max_unknown."
