"""The read settings, which the data and each joined table have."""

from typing import Annotated, Literal

from pydantic import Field

from evenhand.readers.options import ReadOptions
from evenhand.settings import Settings


class ReadSettings(Settings):
    """How to read one table, where the table itself cannot say."""

    query: str | None = None
    """SQL that selects the rows. It may hold {date}."""
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    """A strptime format, such as %d/%m/%Y."""
    sheet: str | None = None
    header: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The names of the columns, in order, for a text file or a sheet that has no header."""

    def read_options_in(self, timezone: str) -> ReadOptions:
        given = {key: getattr(self, key) for key in ReadSettings.model_fields}
        return ReadOptions(**given, timezone=timezone)
