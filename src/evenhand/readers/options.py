"""The settings that say how to read data where the data itself cannot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a key of the audit file and a flag of the commands. None means "find out"."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | int | None = None
    query: str | None = None
    timezone: str = "UTC"


DEFAULT_OPTIONS = ReadOptions()
