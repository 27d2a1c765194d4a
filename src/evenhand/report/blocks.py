"""What a page says, apart from how it looks. All text is plain; each renderer escapes it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Literal, TypeAlias

from evenhand.report.axis import Axis

_LONG_TABLE = 40
_TONES = {
    **dict.fromkeys(["pass", "promote", "helped", "met"], "good"),
    **dict.fromkeys(["fail", "block", "below", "error", "expired", "failure"], "bad"),
    **dict.fromkeys(
        ["refused", "refusal", "crash", "overdue", "drift", "attention", "damaged"], "bad"
    ),
    **dict.fromkeys(
        ["inconclusive", "warning", "change", "unproven", "legal", "unaudited"], "open"
    ),
}


@dataclass(frozen=True)
class Item:
    """A statement, its small print, and a word such as `fail` that is shown as a badge."""

    text: str = ""
    detail: str = ""
    mark: str = ""


Entry: TypeAlias = Item | str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Items:
    items: Sequence[Item]


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """A row of one cell heads those below it. In any other short row, the last cell spans."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    notes: Sequence[str] = ()
    text_columns: int = 1
    """How many of the first columns hold words. The others hold numbers."""


@dataclass(frozen=True)
class Point:
    """An estimate and its interval. Without an estimate, `text` stands alone."""

    label: str
    text: str
    mark: str = ""
    estimate: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Panel:
    """Points against one axis. A string among them heads those that follow."""

    title: str
    axis: Axis
    points: Sequence[Point | str]


@dataclass(frozen=True)
class Figure:
    """`kind` is `parities`, `bars` (side by side), `parts` (of a whole) or `answer`."""

    kind: str
    panels: Sequence[Panel]
    caption: str


@dataclass(frozen=True)
class Line:
    """Values of y by x. A None leaves a gap. A guide, such as a diagonal, is drawn faintly."""

    label: str
    points: Sequence[tuple[float, float | None]]
    is_guide: bool = False
    stroke: int = 0
    """Which of the six it is drawn with. A group keeps its own from chart to chart."""


@dataclass(frozen=True)
class Dot:
    """A single place on a chart. Its label, if it has one, is written beside it."""

    x: float
    y: float
    label: str = ""
    mark: str = ""
    label_below: bool = False


@dataclass(frozen=True)
class Chart:
    """Lines and dots against two axes. An axis's band is shaded. Six lines can be told apart."""

    title: str
    x_name: str
    x: Axis
    y_name: str
    y: Axis
    lines: Sequence[Line] = ()
    dots: Sequence[Dot] = ()
    marks: Sequence[tuple[float, str]] = ()
    """Values of x to rule and label."""
    spans: Sequence[tuple[float, float]] = ()
    """Ranges of x to shade as good."""


@dataclass(frozen=True)
class Charts:
    """Charts two abreast. Markdown leaves them out, so the text should say what they show."""

    charts: Sequence[Chart]
    caption: str


@dataclass(frozen=True)
class Branch:
    """A node of a decision tree, and the answer that leads to it."""

    answer: str
    item: Item
    branches: Sequence["Branch"] = ()


@dataclass(frozen=True)
class Folded:
    """Detail that opens on a click and always prints. Markdown keeps only short lists."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Lead:
    """A statement that a section hands up to the report's opening, and does not show itself."""

    topic: Literal["score", "warning", "cause", "remedy", "step"]
    """A `step` is the first screen's, in a reader's words; a `remedy` may name keys."""
    item: Item


Block: TypeAlias = (
    str | Heading | Note | Items | Facts | Table | Figure | Charts | Branch | Folded | Lead
)


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    kind: str
    title: str
    description: str | None
    dateline: str
    headline: Item | None
    opening: Sequence[Block]
    sections: Sequence[Section]
    picture: Figure | None = None
    next_step: str = ""


def listed(items: Sequence[Item], most: int, noun: str) -> list[Block]:
    """The first items in view, and any others folded."""
    blocks: list[Block] = [Items(items[:most])] if items[:most] else []
    if rest := items[most:]:
        title = f"More {noun}" if most else noun.capitalize()
        blocks.append(Folded(f"{title} ({len(rest):,})", [Items(rest)]))
    return blocks


def leads_of(sections: Iterable[Section], topic: str) -> list[Item]:
    """What the sections hand up to the opening. They take turns, so that each one is heard."""
    by_section = [
        [block.item for block in section.blocks if isinstance(block, Lead) and block.topic == topic]
        for section in sections
    ]
    return list(dict.fromkeys(filter(None, chain(*zip_longest(*by_section)))))


def folded_if_long(table: Table) -> Block:
    return Folded(table.caption, [table]) if len(table.rows) > _LONG_TABLE else table


def intervals(points: Iterable[Point | str]) -> Iterator[tuple[float, float, float]]:
    for point in points:
        match point:
            case Point(estimate=float(estimate), low=float(low), high=float(high)):
                yield estimate, low, high
            case Point(estimate=float(estimate)):
                yield estimate, estimate, estimate


def tone(mark: str) -> str:
    """Good, bad, open or plain. It sets a mark's shape as well as its colour."""
    return _TONES.get(mark, "plain")
