"""Numbers and names as a reader sees them. None is a number that is undefined."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

from evenhand.plain_text import counted as counted
from evenhand.policy.settings import Policy
from evenhand.report.blocks import Item

UNDEFINED = "undefined"

_MOST_PLACES = 8
_MOST_GROWTH = 100
_ANY_SIZE = Context(prec=3, Emin=MIN_EMIN, Emax=MAX_EMAX)


def people(number: int) -> str:
    return counted(number, "person", "people")


def percent(share: float | None) -> str:
    if share is None:
        return UNDEFINED
    # Rounding must not turn some into none, or most into all.
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def ratio(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    return f"{value:z.2g}" if abs(value) < 0.01 else f"{value:,.2f}"


def decimal(value: float | None, places: int = 2) -> str:
    return UNDEFINED if value is None else f"{value:z,.{places}f}"


def number(value: float | None) -> str:
    """To three digits, or else to the unit."""
    if value is None:
        return UNDEFINED
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.3g}"


def points(difference: float) -> str:
    """A difference of two shares."""
    return "under 0.1 points" if 0 < difference < 0.001 else f"{100 * difference:z.1f} points"


def rows_to_settle(needed: int, present: int) -> str:
    """An estimate, so it is rounded; past a point it says only that the test is a near thing."""
    if not would_settle(needed, present):
        return f"even {_MOST_GROWTH} times the rows would not settle it"
    return f"about {rounded_up(needed):,} rows in all would settle it"


def would_settle(needed: int | None, present: int) -> bool:
    return needed is not None and needed <= _MOST_GROWTH * present


def rounded_up(number: int) -> int:
    """To two digits."""
    step: int = 10 ** max(len(str(number)) - 2, 0)
    return math.ceil(number / step) * step


def outside(value: float, band: tuple[float, float], places: int) -> str:
    """A value outside a band, with enough decimals that it does not round into it."""
    while band[0] <= round(value, places) <= band[1] and places < _MOST_PLACES:
        places += 1
    return decimal(value, places)


def p_value(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else decimal(value, 3)


def bayes_factor(log_bf10: float | None) -> str:
    """From its log, since a float cannot hold e^5000."""
    if log_bf10 is None:
        return UNDEFINED
    factor = _ANY_SIZE.exp(Decimal(log_bf10))
    return f"{factor:,f}" if -3 < factor.adjusted() < 5 else f"{factor:.1e}"


def interval(
    low: float | None, high: float | None, worded: Callable[[float | None], str] = ratio
) -> str:
    return "" if low is None else f"{worded(low)} to {worded(high)}"


def estimate(
    value: float | None,
    low: float | None,
    high: float | None,
    worded: Callable[[float | None], str] = ratio,
) -> Item:
    return Item(worded(value), interval(low, high, worded))


def band(policy: Policy) -> str:
    """Where the metrics have different ones, each with its own."""
    bands = {code: "{:.4g} to {:.4g}".format(*policy.band_for(code)) for code in policy.all_metrics}
    if len(set(bands.values())) == 1:
        return next(iter(bands.values()))
    return series([f"{each} for {code}" for code, each in bands.items()])


def amount(value: float | None, unit: str = "") -> str:
    """A sign goes before the number, and a word after it."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    size = abs(value)
    digits = (
        f"{size:,.0f}"
        if size >= 1e3
        else f"{size:,.2f}"
        if size >= 0.1 or not size
        else f"{size:.2g}"
    )
    is_sign = len(unit) <= 3 and any(unicodedata.category(letter) == "Sc" for letter in unit)
    text = unit + digits if is_sign else f"{digits} {unit}".replace(" %", "%").strip()
    return f"-{text}" if value < 0 else text


def level(policy: Policy) -> str:
    return f"{100 * policy.conf_level:g}%"


def title(code: str) -> str:
    """A method's or measure's name in words."""
    return code.removesuffix("_score").replace("_", " ").capitalize()


def capitalised(text: str) -> str:
    """Unlike str.capitalize, it leaves names and abbreviations as they are."""
    return text[:1].upper() + text[1:]


def with_plain_quotes(text: str) -> str:
    """Messages set keys in backticks, which suit a terminal and not a page. O`Brien keeps his."""
    return re.sub(r"(?<!\w)`([^`]+)`(?!\w)", r"“\1”", text)


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def series(names: Sequence[str], most: int = 12) -> str:
    shown = [*names[:most], *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
