"""A protected attribute: one column of the count table, or an intersection of several."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Attribute:
    """An intersection's name and groups join their parts with `` & ``."""

    name: str
    columns: tuple[str, ...]
    privileged: str
