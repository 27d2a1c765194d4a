"""How a stage hands out its work."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

Executor = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""An ordered map, on threads or on a cluster."""
