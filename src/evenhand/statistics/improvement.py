"""How much a measure changed over repeated runs, and whether chance explains it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr

from evenhand.errors import RefusedError

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Improvement:
    """The means before and after, and Student's test. `reason` explains any NaN."""

    before: float
    after: float
    percent: float
    direction: Literal["rose", "fell", "unchanged"]
    t: float
    df: int
    p_value: float
    reason: str | None


def improvement(before: ArrayLike, after: ArrayLike) -> Improvement:
    """Compare a measure's values before and after mitigation, one value per run.

    `percent` is |after - before| / before x 100, between the means. It has no sign, so read it
    with `direction`. The test is Student's two-sample test, and `t` is positive for a fall. It
    takes the runs to be independent, and is anti-conservative when they share rows.

    Args:
        before: The measure in each of two or more runs without mitigation.
        after: The measure in each of two or more runs with it. The counts need not match.

    Returns:
        The two means, the change and the test. Its `reason` explains any NaN.

    >>> change = improvement([0.4, 0.5, 0.3], [0.1, 0.2, 0.0])
    >>> change.direction, round(change.percent), round(change.t, 2), change.df
    ('fell', 75, 3.67, 4)
    """
    old, new = _runs(before, "before"), _runs(after, "after")
    old_mean, new_mean = float(old.mean()), float(new.mean())
    noise = _ROUNDING * max(abs(old_mean), abs(new_mean))
    fall = old_mean - new_mean if abs(old_mean - new_mean) > noise else 0.0
    df = old.size + new.size - 2
    pooled_variance = (old.var() * old.size + new.var() * new.size) / df
    error = math.sqrt(pooled_variance * (1 / old.size + 1 / new.size))
    t = fall / error if error > noise else math.nan

    reasons = []
    if old_mean == 0:
        reasons.append("The mean before is 0, so the change has no percentage.")
    if math.isnan(t):
        reasons.append("The values do not vary between runs, so Student's test is undefined.")
    return Improvement(
        before=old_mean,
        after=new_mean,
        percent=abs(fall / old_mean) * 100 if old_mean else math.nan,
        direction="fell" if fall > 0 else "rose" if fall < 0 else "unchanged",
        t=t,
        df=df,
        p_value=_two_sided(t, df),
        reason=" ".join(reasons) or None,
    )


def corrected_p_value(changes: NDArray[np.float64], measured_per_other: float) -> float:
    """Nadeau and Bengio's paired test over random splits that share rows.

    `changes` has the measure after less before, in each split. `measured_per_other` is the
    measured rows over all other rows. The result is NaN when the change never varies.
    """
    variance = changes.var(ddof=1) * (1 / changes.size + measured_per_other)
    if math.sqrt(variance) <= _ROUNDING:
        return math.nan
    return _two_sided(changes.mean() / math.sqrt(variance), changes.size - 1)


def _two_sided(t: float, df: int) -> float:
    return float(2 * stdtr(df, -abs(t)))


def _runs(values: ArrayLike, name: str) -> NDArray[np.float64]:
    remedy = f"`{name}` must be a list of two or more numbers, one for each run"
    try:
        runs = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise RefusedError(f"{remedy}.") from None
    if runs.ndim != 1 or runs.size < 2:
        raise RefusedError(f"{remedy}.")
    if not np.isfinite(runs).all():
        raise RefusedError(f"{remedy}. Leave out the runs in which it is missing or infinite.")
    return runs
