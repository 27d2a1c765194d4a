"""Who is worse off in a comparison, and by how much."""

from typing import Literal

PositiveIs = Literal["good", "bad"] | None

# Whether a higher rate means more positive decisions for like people.
_MORE_POSITIVES = {"pp": 1, "dp": 1, "tprp": 1, "fprp": 1, "fnrp": -1, "sp": -1}
_BETTER_WHEN_HIGHER = ("ap", "auc", "impact")


def benefit(metric: str, positive_is: PositiveIs) -> int:
    """1 if a higher rate is better for a group, -1 if it is worse, and 0 if that is not known."""
    if metric in _BETTER_WHEN_HIGHER:
        return 1
    return _MORE_POSITIVES.get(metric, 0) * {"good": 1, "bad": -1, None: 0}[positive_is]
