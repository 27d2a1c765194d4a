"""Whether a method helped on held-out rows, in one sentence."""

import math
from collections.abc import Collection
from typing import Any

import pandas as pd

from evenhand.analyses.study.names import Aim
from evenhand.statistics.pairs import Floats
from evenhand.store.manifest import Conclusion

ALMOST_NONE = 0.05
_TOO_OFTEN = 0.25


def conclude(
    aim: Aim,
    held_out: pd.DataFrame,
    selected: Floats,
    set_aside: tuple[str, ...],
    alpha: float,
    base_rate: float = 0.5,
    unnamed: Collection[str] = (),
) -> Conclusion:
    """From the method's held-out improvements, and the share that it selected in each repeat.

    The `unnamed` groups are too small for a reader to be told of.
    """
    rows = held_out.set_index("measure")
    change, extreme = rows.loc[aim.measure], _extreme(selected, base_rate)
    significant = bool(change["p_corrected"] < alpha)
    helped = significant and bool(change["improved"]) and not extreme
    if extreme:
        finding = f"is no remedy, because it {extreme}"
    elif math.isnan(change["before"]):
        finding = "could not be judged"
    elif significant:
        finding = "helped" if helped else "made matters worse"
    else:
        finding = "showed no clear benefit"
    cost = (
        f"accuracy {_movement(rows.loc['accuracy_score'])} "
        f"and balanced accuracy {_movement(rows.loc['balanced_accuracy_score'])}"
    )
    aside = ""
    if set_aside:
        aside = f" with {len(set_aside):,} group{'s' * (len(set_aside) > 1)} set aside"
    gap = _movement(change) + _evidence(change["p_corrected"])
    sentence = (
        f"{aim.subject} {finding}: on held-out rows{aside}, {aim.wording} {gap}, while {cost}."
    )
    named = tuple(name for name in set_aside if name not in unnamed)
    return Conclusion(helped=helped, sentence=sentence, set_aside=named)


def _extreme(selected: Floats, base_rate: float) -> str | None:
    """Treating nearly everyone alike closes any gap. The first repeat's rule is delivered."""
    # Where the outcome itself is rare, selecting few is what a good rule does.
    no_one = selected <= min(ALMOST_NONE, base_rate / 2)
    everyone = selected >= 1 - min(ALMOST_NONE, (1 - base_rate) / 2)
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
