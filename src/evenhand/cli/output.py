"""Printing for programs and for people."""

import json
import math
import sys
from collections.abc import Mapping
from typing import Any

from evenhand.errors import describe, whole_traceback
from evenhand.plain_text import terminal_text


def print_json(record: Mapping[str, Any]) -> None:
    """Print one line of strict JSON. NaN is null, and infinity the text "Infinity"."""
    print(json.dumps(_plain(record), allow_nan=False, default=str), flush=True)


def print_error(error: BaseException, debug: bool = False) -> None:
    if debug:
        print(terminal_text(whole_traceback(error)), file=sys.stderr)
    print(f"evenhand: {terminal_text(describe(error))}", file=sys.stderr)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value
