"""Printing results for programs and for people, and progress and warnings on stderr."""

import json
import logging
import math
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from evenhand.errors import describe, whole_traceback
from evenhand.plain_text import terminal_text
from evenhand.progress import logger, progress_logger

_CLEAR_LINE = "\r\x1b[K"
_SECONDS_BETWEEN_LINES = 2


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


class _Display(logging.Handler):
    """A terminal gets one line that changes. A log file gets a line every few seconds."""

    def __init__(self, subject: str) -> None:
        super().__init__()
        self.subject, self.is_terminal, self.last_line = subject, sys.stderr.isatty(), 0.0

    def emit(self, record: logging.LogRecord) -> None:
        line = terminal_text(f"{self.subject}: {record.getMessage()}")
        if record.name != progress_logger.name:
            self.write(f"{line}\n")
        elif self.is_terminal:
            self.write(f"{line} ...")
        elif time.monotonic() - self.last_line > _SECONDS_BETWEEN_LINES:
            self.last_line = time.monotonic()
            self.write(f"{line} ...\n")

    def write(self, text: str) -> None:
        print(_CLEAR_LINE + text if self.is_terminal else text, end="", file=sys.stderr, flush=True)


@contextmanager
def showing_progress(subject: str) -> Iterator[None]:
    display = _Display(subject)
    logger.setLevel(logging.INFO)
    logger.addHandler(display)
    try:
        yield
    finally:
        logger.removeHandler(display)
        display.write("")
