"""The result of one parity test."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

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
    rare: list[str]
    """Groups and classes that so few people share that they may be a person's own text."""
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    bf10: float | None = None
    log_bf10: float | None = None
    reason: str | None = None
    """Why there is no overall test."""

    def __repr__(self) -> str:
        return headline(self.anonymised())

    def _repr_html_(self) -> str:
        return headline(self.anonymised())._repr_html_()

    def summary(self) -> Page:
        """The test with all its tables, as text that a notebook shows as HTML."""
        return summary(self.anonymised())

    def plot(self, kind: str = "estimates") -> "Figure":
        """`estimates`; or, for a Bayesian test, `posterior`, `robustness` or `sequential`."""
        from evenhand.fairness_test.plots import plot

        return plot(self.anonymised(), kind)

    def anonymised(self) -> Self:
        """The test as it is printed and plotted, with each rare label replaced by a number."""
        names = {label: f"(rare value {n})" for n, label in enumerate(self.rare, 1)}
        tables = ("performance", "metric", "parity", "odds_ratio")
        return replace(
            self,
            privileged=names.get(self.privileged, self.privileged),
            unprivileged=[names.get(group, group) for group in self.unprivileged],
            negative=[names.get(label, label) for label in self.negative],
            confusion_matrix={
                names.get(group, group): matrix.rename(index=names, columns=names)
                for group, matrix in self.confusion_matrix.items()
            },
            **{name: getattr(self, name).rename(index=names) for name in tables},
        )

    def to_dict(self) -> dict[str, Any]:
        """Everything but the data, as plain values. A table becomes a dict by group."""
        names = (field.name for field in fields(self))
        return {
            n: _plain(getattr(self, n))
            for n in names
            if n not in ("data", "confusion", "running_confusion", "rare")
        }


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("index")
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value
