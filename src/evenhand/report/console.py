"""Lines for a terminal, in which no text of a user's can move the cursor."""

import shutil
import sys
import textwrap

from rich.console import Console
from rich.text import Text

from evenhand.plain_text import terminal_text
from evenhand.report.blocks import tone

_WIDEST = 100
_COLOURS = {"good": "bold green", "bad": "bold red", "open": "bold yellow", "plain": "bold"}


def print_marked(name: str, mark: str, rest: str = "") -> None:
    word = Text(mark.upper(), _COLOURS[tone(mark)])
    Console(soft_wrap=True).print(Text.assemble((terminal_text(name), "bold"), ": ", word, rest))


def print_line(text: str, bullet: str = "") -> None:
    """Wrapped for a person, and on one line for a pipe."""
    width = min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else sys.maxsize
    first, later = f"  {bullet}", " " * (2 + len(bullet))
    print(
        textwrap.TextWrapper(width, first, later, break_on_hyphens=False).fill(terminal_text(text))
    )
