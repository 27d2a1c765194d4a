"""A document as Markdown, cut to a size that suits a Prefect artifact."""

import re
from collections.abc import Iterable, Iterator, Sequence

from evenhand.plain_text import terminal_text
from evenhand.report.blocks import (
    Block,
    Document,
    Entry,
    Facts,
    Folded,
    Heading,
    Item,
    Items,
    Note,
    Table,
)
from evenhand.report.wording import with_plain_quotes

_MOST_ROWS = 40
_ACTIVE = re.compile(
    r"""
      [\\`*\[\]|~$\#@]
    | (?<![^\W_])_ | _(?![^\W_])    # An underscore inside a word is harmless.
    | :(?=//) | (?<=www)\.          # These would make links.
    | ^[-+=>]
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?=\s|$)")
_ENTITY = re.compile(r"&(?=[\w#])")


def to_markdown(document: Document) -> str:
    parts = [f"# {document.kind}: {_text(document.title)}"]
    parts += [_text(text) for text in (document.description, document.dateline) if text]
    parts += [_cell(document.headline)] if document.headline else []
    parts += [f"**Next step:** {_prose(document.next_step)}"] if document.next_step else []
    parts += _blocks(document.opening)
    for section in document.sections:
        if blocks := list(_blocks(section.blocks)):
            parts += [f"## {section.title}", *blocks]
    parts.append("The plots and the full tables are in report.html.")
    return "\n\n".join(parts) + "\n"


def _text(text: str) -> str:
    """The text on one line, with nothing in it that Markdown or HTML would act on."""
    line = _ENTITY.sub("&amp;", " ".join(terminal_text(text).split())).replace("<", "&lt;")
    return _NUMBERED.sub(r"\1\\\2", _ACTIVE.sub(r"\\\g<0>", line))


def _prose(text: str) -> str:
    return _text(with_plain_quotes(text))


def _cell(cell: Entry) -> str:
    if isinstance(cell, str):
        return _text(cell)
    parts = [
        cell.mark and f"**{cell.mark.capitalize()}**",
        _prose(cell.text),
        cell.detail and f"({_prose(cell.detail)})",
    ]
    return " ".join(filter(None, parts))


def _blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case str():
                yield _prose(block)
            case Note(text):
                yield _prose(text)
            case Heading(text):
                yield f"### {_text(text)}"
            case Items(items):
                yield _bullets(items)
            case Facts(pairs):
                yield "\n".join(f"- **{name}:** {_prose(text)}" for name, text in pairs)
            case Table():
                yield from _table(block)
            case Folded(title, [Items(items)]) if len(items) <= _MOST_ROWS:
                yield from (f"**{_text(title)}**", _bullets(items))
            case Folded(title):
                yield f"*{_text(title)}: see report.html.*"


def _bullets(items: Sequence[Item]) -> str:
    return "\n".join(f"- {_cell(item)}" for item in items)


def _table(table: Table) -> Iterator[str]:
    width = len(table.header)
    rule = [":--"] * table.text_columns + ["--:"] * (width - table.text_columns)
    rows = [
        [f"**{_cell(row[0])}**"] if len(row) == 1 else [_cell(cell) for cell in row]
        for row in table.rows[:_MOST_ROWS]
    ]
    lines = ([*row, *[""] * (width - len(row))] for row in [table.header, rule, *rows])
    yield f"**{_text(table.caption)}**"
    yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
    if rest := table.rows[_MOST_ROWS:]:
        yield f"*{len(rest):,} more rows: see report.html.*"
    yield from map(_prose, table.notes)
