"""The columns that may explain a gap: `controls`, and those to `search`."""

from evenhand.drafting import clues
from evenhand.drafting.outline import Outline
from evenhand.drafting.questions import Choices, split_names

_MOST_SUGGESTED = 10


def settle_factors(outline: Outline, choices: Choices) -> None:
    """Only the user knows which factors are legitimate, so without a flag they are suggestions."""
    profile = outline.profile
    items = {item for scale in outline.scales.values() for item in scale.items}
    factors = clues.factors([column for column in outline.unused if column.name not in items])
    numbers_first = sorted(factors, key=lambda column: column.kind != "number")
    for key, suited in ("controls", numbers_first), ("search", numbers_first[::-1]):
        if given := split_names(getattr(choices, key), profile.names):
            outline.factors[key] = [profile.column(name).name for name in given]
        elif suited:
            first = suited[:_MOST_SUGGESTED]
            outline.suggestions[key] = [column.name for column in factors if column in first]
