"""The `scales`, `model` and `mitigation` sections of an audit file."""

import math
import re
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    WrapValidator,
    field_validator,
    model_validator,
)

from evenhand.errors import listing
from evenhand.limits import MAX_COLUMNS, MAX_FOLDS, MAX_GRID_POINTS, MAX_REPEATS
from evenhand.settings import Label, Settings, Several

Constraint = Literal["demographic_parity", "equalized_odds"]
EstimatorName = Literal[
    "decision_tree",
    "logistic_regression",
    "random_forest",
    "gradient_boosting",
    "lightgbm",
    "xgboost",
]
GridValue = bool | int | float | str | None

_NUMBERED = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")


def _numbered(name: str) -> list[str]:
    """The names that `q{1..3}` or `q{01..12}` stands for."""
    span = _NUMBERED.search(name)
    if span is None:
        return [name]
    numbers = range(int(span[1]), int(span[2]) + 1)
    if not 0 < len(numbers) <= MAX_COLUMNS:
        raise ValueError(f"{span[0]} must count upwards, over at most {MAX_COLUMNS:,} columns")
    start, end = name[: span.start()], name[span.end() :]
    return [f"{start}{number:0{len(span[1])}}{end}" for number in numbers]


def _column_names(given: object) -> list[object]:
    names: list[object] = []
    for name in given if isinstance(given, list | tuple) else [given]:
        names += _numbered(name) if isinstance(name, str) else [name]
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"name at most {MAX_COLUMNS:,} columns")
    return names


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"{listing(repeated)} is listed more than once")
    return names


ColumnNames = Annotated[
    tuple[str, ...],
    BeforeValidator(_column_names, json_schema_input_type=str | list[str]),
    AfterValidator(_distinct),
]


class ScaleSettings(Settings):
    """A questionnaire scale, scored from 0 to 1."""

    instrument: Literal["pss10", "jss", "mfi20"] | None = None
    """A built-in key, which supplies the range, the reversed items and any subscales."""
    items: ColumnNames = Field(min_length=1)
    """The answers' columns, in the questionnaire's order. `q{1..10}` stands for q1 to q10."""
    reverse: ColumnNames | None = None
    """The items to reverse. With an instrument, this replaces its own list."""
    range: tuple[float, float] | None = None
    """The lowest and highest answer. With an instrument, this shifts its own range."""
    denominator: Literal["answered", "all"] = "answered"
    """Average over the items answered, or over all items with a skipped one as 0."""
    min_answered: float | None = Field(default=None, gt=0, le=1)
    """The share of a scale's items that someone must answer to get a score. By default, any one."""
    answers: dict[Label, float] = Field(default_factory=dict)
    """The number that each worded answer stands for, such as `Never: 0`."""
    missing: Several[Label] = ()
    """Codes that mean no answer, such as 9 or -99."""

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if self.instrument is None and self.range is None:
            raise ValueError("give the answers' `range`, such as [1, 5], or an `instrument`")
        if self.range is not None and not 0 <= self.range[0] < self.range[1]:
            raise ValueError("`range` is the lowest answer, 0 or more, and then the highest")
        if strangers := sorted(set(self.reverse or ()) - set(self.items)):
            raise ValueError(f"`reverse` names {listing(strangers)}, which `items` does not list")
        return self


def _or_object(given: object, named: Callable[[object], object]) -> object:
    """Only Python can pass one, so an audit file never names code to run."""
    return given if hasattr(given, "get_params") and not isinstance(given, type) else named(given)


class ModelSettings(Settings):
    """A model to train in the run. Beside decisions, it says how alternatives to them are built."""

    features: ColumnNames = Field(min_length=1)
    """The columns and scales that the model learns from."""
    estimator: Annotated[EstimatorName, WrapValidator(_or_object), PlainSerializer(str)] = (
        "decision_tree"
    )
    """The kind of model. In Python, it may be any scikit-learn classifier or pipeline."""
    grid: dict[str, Several[GridValue]] | None = None
    """scikit-learn parameters and the values to try. This replaces the estimator's own grid."""
    cv: int = Field(default=7, ge=2, le=MAX_FOLDS)
    """The number of cross-validation folds in the grid search."""
    balance: bool = True
    """Undersample the larger class in the training rows."""

    @field_validator("grid")
    @classmethod
    def _check_grid_size(
        cls, grid: dict[str, tuple[GridValue, ...]] | None
    ) -> dict[str, tuple[GridValue, ...]] | None:
        points = math.prod(len(values) for values in (grid or {}).values())
        if points == 0:
            raise ValueError("give each parameter at least one value")
        if points > MAX_GRID_POINTS:
            raise ValueError(f"the grid has over {MAX_GRID_POINTS:,} points; try fewer values")
        return grid


class MitigationSettings(Settings):
    """A study of threshold rules that narrow the gaps between groups."""

    sensitive: Annotated[Several[str], AfterValidator(_distinct)] = Field(min_length=1)
    """The protected attribute to equalise across, or a list of them for their intersection."""
    constraints: Annotated[Several[Constraint], AfterValidator(_distinct)] = (
        "demographic_parity",
        "equalized_odds",
    )
    """The constraints to fit. One common threshold for everyone is always studied too."""
    repeats: int = Field(default=30, ge=2, le=MAX_REPEATS)
    """How many random splits of the rows to measure."""
    in_sample: bool = False
    """Also train, fit and measure on the same rows, beside the held-out figures."""
    alternatives: bool = False
    """Also search for a fairer model that decides without the group. This needs `model`."""
