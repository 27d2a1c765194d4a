"""A table at one moment."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.readers.parts import Part, reworded


@dataclass(frozen=True)
class Snapshot:
    name: str
    id: str | None
    """Delta's version or Iceberg's snapshot id. None for a table that was never written to."""
    parts: list[Part]
    files: Sequence[tuple[str, int, str]]
    """The path and size of each file to be read, and what has been deleted from it."""
    passed_over: int
    """The rows of its other files, which all have a time outside the window."""

    def fingerprint(self) -> dict[str, Any]:
        """A table's files never change, so their names stand for their contents."""
        return {
            "path": self.name,
            "bytes": sum(size for _, size, _ in self.files),
            "sha256": hashlib.sha256(json.dumps(sorted(self.files)).encode()).hexdigest(),
            "snapshot": self.id,
        }


def no_rows(places: Sequence[int]) -> tuple[()]:
    """What a table reads when no file of it is wanted."""
    return ()


def refusing_failures(name: str, extra: str) -> AbstractContextManager[None]:
    def refusal(error: Exception) -> RefusedError:
        if isinstance(error, ImportError):
            return RefusedError(f"To read {name}, install evenhand[{extra}].")
        if isinstance(error, OSError):
            return DataNotReadyError(f"A file of {name} is gone or out of reach. Try again later.")
        return RefusedError(
            f"The table {name} is damaged, or uses a feature that its library cannot read "
            f"({type(error).__name__}). Rewrite or compact it, or export its rows."
        )

    return reworded(name, refusal)
