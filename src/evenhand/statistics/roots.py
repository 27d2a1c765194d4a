"""Many roots at once.

SciPy's `elementwise.find_root` gives the same ones, but makes an exact odds ratio six times slower,
and importing it adds a third to `evenhand test`.
"""

from collections.abc import Callable

import numpy as np

from evenhand.statistics.pairs import Floats

_MOST_STEPS = 100


def find_roots(
    rising: Callable[[Floats], Floats], guess: Floats, scale: Floats, tolerance: float = 1e-10
) -> Floats:
    """Where each element of a rising function crosses 0, by Chandrupatla's (1997) method.

    `scale` is roughly how far off `guess` may be. The roots are found to `tolerance` times it.
    """
    (a, fa), (b, fb) = (_bracket_end(rising, guess, side * scale) for side in (-1, 1))
    precision = tolerance * scale + 4 * np.spacing(np.abs(guess) + scale)
    step = np.full_like(guess, 0.5)
    for _ in range(_MOST_STEPS):
        x = a + step * (b - a)
        fx = rising(x)
        same_side = (fx > 0) == (fa > 0)
        c, fc = np.where(same_side, a, b), np.where(same_side, fa, fb)
        b, fb = np.where(same_side, b, a), np.where(same_side, fb, fa)
        a, fa = x, fx
        width = np.abs(b - a)
        found = (width <= 2 * precision) | (fa == 0)
        if found.all():
            break
        with np.errstate(all="ignore"):
            xi, phi = (a - b) / (c - b), (fa - fb) / (fc - fb)
            smooth = (phi**2 < xi) & ((1 - phi) ** 2 < 1 - xi)
            parabola = fa / (fb - fa) * fc / (fb - fc)
            parabola += (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
            least = precision / width
            step = np.minimum(np.maximum(np.where(smooth, parabola, 0.5), least), 1 - least)
        step[found] = 0
    return a


def _bracket_end(
    rising: Callable[[Floats], Floats], guess: Floats, reach: Floats
) -> tuple[Floats, Floats]:
    for _ in range(_MOST_STEPS):
        value = rising(guess + reach)
        short = value * reach < 0
        if not short.any():
            return guess + reach, value
        reach = np.where(short, 2 * reach, reach)
    raise ArithmeticError("the function does not cross zero")
