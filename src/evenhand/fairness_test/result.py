"""The result of one parity test."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import pandas as pd

from evenhand.fairness_test.printing import Page, headline, summary
from evenhand.policy.confusion import ConfusionByGroup
from evenhand.statistics.pairs import Alternative

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class FairnessTest:
    """The tables are indexed by group. Wherever a number is undefined, `reason` says why."""

    data: Any
    data_name: str
    protected: str
    target: str | None
    predictions: str
    privileged: str
    unprivileged: list[str]
    positive: str
    negative: list[str]
    measure: str
    alternative: Alternative
    conf_level: float
    prior: bool | float
    """False for a classical test, else the concentration."""
    n: int
    people: int
    """Among those `n` rows."""
    excluded: dict[str, int]
    """The people who are not among the `n`, by what they lack."""
    confusion_matrix: dict[str, pd.DataFrame]
    performance: pd.DataFrame
    metric: pd.DataFrame
    parity: pd.DataFrame
    odds_ratio: pd.DataFrame
    confusion: ConfusionByGroup
    running_confusion: Callable[[], ConfusionByGroup]
    """Reads the data again, in order, for the sequential plot."""
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    bf10: float | None = None
    log_bf10: float | None = None
    reason: str | None = None
    """Why there is no overall test."""

    def __repr__(self) -> str:
        return headline(self)

    def _repr_html_(self) -> str:
        return headline(self)._repr_html_()

    def summary(self) -> Page:
        """The test with all its tables, as text that a notebook shows as HTML."""
        return summary(self)

    def plot(self, kind: str = "estimates") -> "Figure":
        """`estimates`; or, for a Bayesian test, `posterior`, `robustness` or `sequential`."""
        from evenhand.fairness_test.plots import plot

        return plot(self, kind)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the data, as plain values. A table becomes a dict by group."""
        names = (field.name for field in fields(self))
        return {
            n: _plain(getattr(self, n))
            for n in names
            if n not in ("data", "confusion", "running_confusion")
        }


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("index")
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value
