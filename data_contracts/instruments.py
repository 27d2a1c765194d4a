"""Scoring keys of published questionnaires. Their wording is copyrighted, and is not here."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Instrument:
    """A questionnaire's key. Items are numbered from 1, as they are printed."""

    items: int
    low: int
    high: int
    reverse: tuple[int, ...] = ()
    subscales: Mapping[str, tuple[int, ...]] = field(default_factory=dict)


INSTRUMENTS = {
    # Perceived Stress Scale
    "pss10": Instrument(items=10, low=0, high=4, reverse=(4, 5, 7, 8)),
    # Jenkins Sleep Scale
    "jss": Instrument(items=4, low=0, high=5),
    # Multidimensional Fatigue Inventory, on which 1 means "yes, that is true"
    "mfi20": Instrument(
        items=20,
        low=1,
        high=5,
        reverse=(2, 5, 9, 10, 13, 14, 16, 17, 18, 19),
        subscales={
            "GF": (1, 5, 12, 16),  # general fatigue
            "PF": (2, 8, 14, 20),  # physical fatigue
            "RA": (3, 6, 10, 17),  # reduced activity
            "RM": (4, 9, 15, 18),  # reduced motivation
            "MF": (7, 11, 13, 19),  # mental fatigue
        },
    ),
}
