"""The read settings, which the data and each joined table have."""

from typing import Literal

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

    def read_options_in(self, timezone: str) -> ReadOptions:
        given = {key: getattr(self, key) for key in ReadSettings.model_fields}
        return ReadOptions(**given, timezone=timezone)
