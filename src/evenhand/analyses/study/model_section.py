"""The scales and the model that a run made."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from evenhand.document import wording
from evenhand.document.blocks import Block, Branch, Facts, Heading, Item, Note, Table
from evenhand.document.masking import Row
from evenhand.document.view import View, grouped

_MOST_NODES = 63


def scales(view: View) -> Iterator[Block]:
    if not (scored := view.rows("reliability")):
        return
    yield Table(
        "How well each scale's items agree",
        ["Scale", "Items", "Complete answers", "Cronbach's alpha", "Key probably wrong"],
        [
            [
                *(row.scale, f"{row.items:,}", f"{row.n:,}", wording.decimal(row.alpha)),
                row.suspect_items or "none",
            ]
            for row in scored
        ],
        [
            "A key is probably wrong where an item correlates negatively with the rest.",
            *(f"{row.scale}: {row.reason}" for row in scored if row.reason),
        ],
    )


def trained_model(view: View) -> Iterator[Block]:
    if not (grid := view.rows("grid")):
        return
    settings, chosen = view.manifest.audit["model"], next(row for row in grid if row.chosen)
    parameters = ", ".join(f"{k} {v}" for k, v in (view.manifest.parameters or {}).items())
    yield Facts(
        [
            ("Estimator", wording.title(settings["estimator"])),
            ("Features", wording.series(settings["features"], most=50)),
            (
                "Chosen",
                f"{parameters or 'The defaults'}, of {wording.counted(len(grid), 'setting')}",
            ),
            ("Cross-validated accuracy", wording.percent(chosen.mean_accuracy)),
        ]
    )
    if nodes := view.rows("tree"):
        yield Heading("The decision tree")
        yield _branch(nodes[0], grouped(nodes, lambda node: node.parent), _levels_drawn(nodes))
        yield Note("The counts are of the rows that the tree learned from.")


def _levels_drawn(nodes: list[Row]) -> int:
    depths: dict[int | None, int] = {None: 0}
    for node in nodes:
        depths[node.node] = depths[node.parent] + 1
    widths = Counter(depths[node.node] for node in nodes)
    return sum(total <= _MOST_NODES for total in accumulate(n for _, n in sorted(widths.items())))


def _branch(node: Row, children: dict[int | None, list[Row]], levels: int) -> Branch:
    answer, size = node.side or "", wording.people(node.n)
    if node.question is None and node.hidden:
        return Branch(answer, Item("Outcome hidden", size))
    if node.question is None:
        verdict = "Predict positive" if node.share_positive > 0.5 else "Predict negative"
        return Branch(
            answer, Item(verdict, f"{size}, {wording.percent(node.share_positive)} positive")
        )
    if levels == 1:
        return Branch(answer, Item(f"{node.question}?", f"{size}; continues in tree.parquet"))
    below = sorted(children[node.node], key=lambda child: child.side != "yes")
    branches = [_branch(child, children, levels - 1) for child in below]
    return Branch(answer, Item(f"{node.question}?", size), branches)
