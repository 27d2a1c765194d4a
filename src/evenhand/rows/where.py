"""An entry of `where`: the values of a column whose rows are audited."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from evenhand.labels import label_keys
from evenhand.readers.keys import to_keys
from evenhand.settings import Label, Settings, Several
from evenhand.statistics.pairs import Flags

if TYPE_CHECKING:
    from evenhand.rows.batch import Batch


def _as_bound(given: object) -> float | date:
    for read in float, date.fromisoformat:
        try:
            return read(str(given))
        except ValueError:
            continue
    raise ValueError("give a number, or a day such as 2026-03-31")


Bound = Annotated[float | date, BeforeValidator(_as_bound)]


class Condition(Settings):
    """Rows are kept if they meet every part. An empty cell meets only `not`."""

    model_config = ConfigDict(serialize_by_alias=True)

    among: Annotated[Several[Label], Field(min_length=1)] | None = Field(None, alias="in")
    but: Several[Label] = Field((), alias="not")
    min: Bound | None = None
    max: Bound | None = None

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if not (self.among or self.but or self.bounds):
            raise ValueError("give values, `not`, `min` or `max`")
        if len(set(map(type, self.bounds))) > 1 or self.bounds != sorted(self.bounds):
            raise ValueError("`min` and `max` are two numbers or two days, the smaller first")
        return self

    @property
    def bounds(self) -> list[Any]:
        return [bound for bound in (self.min, self.max) if bound is not None]

    @property
    def is_of_days(self) -> bool:
        return any(isinstance(bound, date) for bound in self.bounds)

    def rejects(self, column: str, cells: "Batch") -> Flags:
        """A cell that should be a number or a day, and is none, is kept for a guard to refuse."""
        kept = np.ones(len(cells), bool)
        if self.among:
            kept &= _spells_any(cells, column, self.among)
        if self.but:
            kept &= ~_spells_any(cells, column, self.but)
        if self.bounds:
            parsed = cells.days(column) if self.is_of_days else cells.numbers(column)
            for bound, meets in (self.min, np.greater_equal), (self.max, np.less_equal):
                if bound is not None:
                    limit = np.array(bound, parsed.values.dtype)
                    kept &= meets(parsed.values, limit) | parsed.unreadable
        return ~kept


def _as_condition(given: Any) -> Any:
    return given if isinstance(given, dict | Condition) else {"in": given}


Where = Annotated[
    Condition,
    BeforeValidator(_as_condition, json_schema_input_type=Condition | Several[Label]),
]


def _spells_any(cells: "Batch", column: str, values: tuple[str, ...]) -> Flags:
    """By code or by value label, and whether or not `unknown` lists the value."""
    keys = label_keys(values)
    worded = cells.value_labels.get(column, {}).items()
    keys |= label_keys(tuple(code for code, word in worded if label_keys((word,)) <= keys))
    found = to_keys(cells.table[column]).dictionary_encode()
    listed = pc.is_in(found.dictionary.cast(pa.string()), pa.array(keys, pa.string()))
    return np.asarray(listed.take(found.indices).fill_null(False))
