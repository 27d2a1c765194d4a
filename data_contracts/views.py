"""The ways in which a column is shown to an expectation."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.labels import label_key
from evenhand.readers.values import Parsed
from evenhand.rows.cells import Cells
from evenhand.rows.combinations import relabel

SOUND = "sound"
Bounds = tuple[float | None, float | None]
Parse = Callable[[Cells], Parsed]


@dataclass(frozen=True)
class View:
    """A value for each row, which an expectation judges without regard to the other rows."""

    column: str
    kind: str
    read: Callable[[Cells], Any] = field(compare=False)
    bounds: Bounds | None = None
    """Set when only a number's place against these bounds matters."""
    before_window: bool = False
    """Whether rows outside the audited days count too."""


def as_numbers(column: str, missing: Collection[str] = ()) -> Parse:
    return partial(Cells.numbers, column=column, missing=missing)


def as_days(column: str) -> Parse:
    return partial(Cells.days, column=column)


def values(column: str, kind: str, parse: Parse, bounds: Bounds | None = None) -> View:
    return View(column, kind, partial(_values, parse), bounds)


def readability(column: str, kind: str, parse: Parse) -> View:
    """SOUND where a cell is empty or can be parsed."""
    return View(column, f"readable {kind}", partial(_readable, parse))


def wholeness(column: str, missing: Collection[str]) -> View:
    """SOUND where a cell is empty or a whole number."""
    return View(column, "whole", partial(_whole, column, missing))


def presence(column: str, missing: Collection[str]) -> View:
    """Null where a cell is empty or says one of `missing`."""
    return View(column, f"present but for {missing}", partial(_present, column, missing))


def label_keys(column: str, missing: Collection[str]) -> View:
    return View(column, f"labels but for {missing}", partial(_keys, column, missing))


def text(column: str) -> View:
    return View(column, "text", partial(_text, column))


def _values(parse: Parse, cells: Cells) -> NDArray[Any]:
    return parse(cells).values


def _flag(faulty: NDArray[np.bool_], fault: str | None) -> pd.Categorical:
    if fault is None:
        return pd.Categorical.from_codes(-faulty.view(np.int8), [SOUND], validate=False)
    return pd.Categorical.from_codes(faulty.view(np.int8), [SOUND, fault], validate=False)


def _readable(parse: Parse, cells: Cells) -> pd.Categorical:
    return _flag(parse(cells).unreadable, "unreadable")


def _whole(column: str, missing: Collection[str], cells: Cells) -> pd.Categorical:
    parsed = cells.numbers(column, missing)
    return _flag(parsed.unreadable | (parsed.values > np.floor(parsed.values)), "not whole")


def _present(column: str, missing: Collection[str], cells: Cells) -> pd.Categorical:
    return _flag(cells.is_empty(column, missing), None)


def _keys(column: str, missing: Collection[str], cells: Cells) -> pd.Categorical:
    return relabel(cells.labels(column, missing), label_key)


def _text(column: str, cells: Cells) -> Any:
    return pd.array(cells.trimmed(column), dtype="str")
