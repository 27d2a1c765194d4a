"""Whether a method helped on held-out rows, in one sentence."""

import math
from typing import Any

import pandas as pd

from evenhand.analyses.study.names import Aim
from evenhand.report import wording
from evenhand.statistics.pairs import Floats

_ALMOST_NONE = 0.05
_TOO_OFTEN = 0.25
_COSTS = {"accuracy_score": "accuracy", "balanced_accuracy_score": "balanced accuracy"}


def conclude(
    aim: Aim, held_out: pd.DataFrame, extreme: str | None, set_aside: int, alpha: float
) -> tuple[bool, str]:
    """From the method's held-out improvements, and the number of groups that they leave out."""
    rows = held_out.set_index("measure")
    change = rows.loc[aim.measure]
    significant = bool(change["p_corrected"] < alpha)
    # Selecting more people raises a ratio of rates while their difference grows.
    gap = rows.loc["demographic_parity_difference"]
    widens = "ratio" in aim.measure and gap["p_corrected"] < alpha and not gap["improved"]
    helped = significant and bool(change["improved"]) and not (extreme or widens)
    if extreme:
        finding = f"is no remedy, because it {extreme}"
    elif math.isnan(change["before"]):
        finding = "could not be judged"
    elif widens:
        finding = f"is no remedy, because the gap in points {_movement(gap)}"
    elif significant:
        finding = "helped" if helped else "made matters worse"
    else:
        finding = "showed no clear benefit"
    costs = [f"{words} {_movement(rows.loc[m])}" for m, words in _COSTS.items() if m in rows.index]
    cost = f", while {' and '.join(costs)}" if costs else ""
    aside = f" with {wording.counted(set_aside, 'group')} set aside" if set_aside else ""
    movement = _movement(change) + _evidence(change["p_corrected"])
    return helped, (
        f"{aim.subject} {finding}: on held-out rows{aside}, {aim.wording} {movement}{cost}."
    )


def extreme_selection(selected: Floats, base_rate: float) -> str | None:
    """Treating nearly all alike closes any disparity. The first repeat's rule is delivered."""
    # Where the outcome itself is rare, selecting few is what a good rule does.
    no_one = selected <= min(_ALMOST_NONE, base_rate / 2)
    everyone = selected >= 1 - min(_ALMOST_NONE, (1 - base_rate) / 2)
    if everyone[0] or no_one[0]:
        return f"selects almost {'everyone' if everyone[0] else 'no one'}"
    if (everyone | no_one).mean() > _TOO_OFTEN:
        repeats = f"{(everyone | no_one).sum()} of {selected.size} repeats"
        return f"selected almost everyone or almost no one in {repeats}"
    return None


def _movement(change: Any) -> str:
    if math.isnan(change["before"]):
        return "was undefined for lack of rows"
    before, after = f"{change['before']:.1%}", f"{change['after']:.1%}"
    if before == after:
        return f"stayed at {before}"
    return f"{'rose' if change['after'] > change['before'] else 'fell'} from {before} to {after}"


def _evidence(p_value: float) -> str:
    if math.isnan(p_value):
        return ""
    return " (corrected p < 0.001)" if p_value < 0.001 else f" (corrected p = {p_value:.3f})"
