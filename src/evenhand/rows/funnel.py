"""A decision that is made in stages: the last that each row reached, and how it fared there."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from pydantic import Field

from evenhand.labels import label_key
from evenhand.limits import MAX_STAGES
from evenhand.rows.batch import Batch, in_words
from evenhand.settings import Label, Settings
from evenhand.statistics.pairs import Flags

if TYPE_CHECKING:
    from evenhand.rows.spec import Spec

LAST_STAGE, WITHDRAWN = "stage", "_withdrawn"
"""Columns of the contingency cells."""


class Funnel(Settings):
    bare_key = "order"

    order: tuple[Label, ...] = Field(min_length=2, max_length=MAX_STAGES)
    """A column of decisions for each stage. With `column`, its values, from everyone's first."""
    column: str | None = None
    """The furthest that each row got."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.order[1:] if self.column else self.order

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if self.column else self.order


class Progress(NamedTuple):
    stage: pd.Categorical
    decision: pd.Categorical
    """At that stage, and so of the whole way."""
    is_withdrawn: Flags
    """Whether that decision is a value under `unknown`."""
    is_astray: Flags
    """Whether the row does not fit the order."""


def progress(batch: Batch, spec: "Spec") -> Progress:
    def read() -> Progress:
        funnel = spec.stages
        assert funnel
        place, decision, is_astray = (_furthest if funnel.column else _in_turn)(batch, funnel, spec)
        is_withdrawn, as_written = np.zeros(len(batch), bool), replace(batch, unknown=())
        for at, column in enumerate(funnel.columns):
            if batch.unknown_in(column):
                is_unknown = batch.labels(column).isna() & ~as_written.is_empty(column)
                is_withdrawn |= is_unknown & (place == at)
        stage = pd.Categorical.from_codes(place, funnel.names, validate=False)
        return Progress(stage, decision, is_withdrawn, is_astray)

    return batch.once("progress", read)


def _in_turn(batch: Batch, funnel: Funnel, spec: "Spec") -> tuple[Any, pd.Categorical, Flags]:
    """The cells after the one at which a row stopped are no decisions, but must not be passes."""
    cells = [batch.outcomes(column, spec.named_labels) for column in funnel.order]
    passed = np.array([_of_each(each, spec.is_positive, False) for each in cells])
    place = np.logical_and.accumulate(passed[:-1]).sum(axis=0)
    decision = union_categoricals(cells)[place * len(batch) + np.arange(len(batch))]
    is_refused = _of_each(decision, lambda label: not spec.is_positive(label), False)
    return place, decision, is_refused & (passed.sum(axis=0) > place)


def _furthest(batch: Batch, funnel: Funnel, spec: "Spec") -> tuple[Any, pd.Categorical, Flags]:
    keys = [label_key(in_words(name, funnel.column, batch.value_labels)) for name in funnel.order]
    places, last = {key: at for at, key in enumerate(keys)}, len(keys) - 1
    cells = batch.outcomes(funnel.columns[0], funnel.order)
    got = _of_each(cells, lambda label: places.get(label_key(label), -1), -1)
    decision = pd.Categorical.from_codes(np.where(got < 0, -1, got == last), [False, True])
    return got.clip(0, last - 1), decision, (got < 0) & ~cells.isna()


def _of_each(cells: pd.Categorical, read: Callable[[str], Any], empty: Any) -> Any:
    return np.array([*map(read, cells.categories), empty])[cells.codes]
