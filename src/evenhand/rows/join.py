"""An entry of `join`: a table whose columns are added to the data's rows."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr

from evenhand.rows.read_settings import ReadSettings
from evenhand.settings import Several

A_FRAME = "a frame"


def _as_pairs(on: Any) -> Any:
    names = [on] if isinstance(on, str | int) else on
    return {str(name): name for name in names} if isinstance(names, list | tuple) else names


class Join(ReadSettings):
    """A left join: every row of the data stays, and one without a match has empty cells."""

    data: str = Field(min_length=1)
    """Anything that the audit's own `data` can be."""
    on: Annotated[
        dict[str, str],
        BeforeValidator(_as_pairs, json_schema_input_type=str | list[str] | dict[str, str]),
        Field(min_length=1),
    ]
    """The key: a column, several, or {its name in the data: its name in this table}."""
    latest: str | None = None
    """A column of times or numbers. Of the rows with one key, that with the largest is taken."""
    columns: Several[str] | None = None
    """Take only these columns from this table, even if the data has them too."""

    _frame: Any = PrivateAttr(None)

    @property
    def is_dated(self) -> bool:
        return "{date}" in self.data + (self.query or "")

    @property
    def source(self) -> Any:
        return self.data if self._frame is None else self._frame

    def of_frame(self, frame: Any) -> Self:
        """The same join of data in memory, which stays out of all that is stored."""
        join = self.model_copy()
        join._frame = frame
        return join
