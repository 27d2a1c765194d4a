"""The scales and the model that a run made, and a candidate beside its champion."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from evenhand.document import wording
from evenhand.document.blocks import Block, Branch, Cell, Facts, Heading, Item, Note, Table
from evenhand.document.masking import Row
from evenhand.document.parities import side_by_side
from evenhand.document.view import Run, grouped
from evenhand.policy.promotion import Change
from evenhand.statistics.metrics import METRICS

_MOST_NODES = 63


def comparison(run: Run) -> Iterator[Block]:
    manifest, promotion = run.manifest, run.manifest.promotion
    if promotion is None or "champion" not in manifest.judgements:
        return
    measures = {"Accuracy": promotion.accuracy, "Balanced accuracy": promotion.balanced_accuracy}
    judged = [manifest.judgements[model] for model in ("champion", "candidate")]
    rows: list[list[Cell]] = [
        ["Verdict", *(Item(mark=judgement.verdict) for judgement in judged), ""],
        ["Failed tests", *(f"{len(judgement.failures):,}" for judgement in judged), ""],
        *([name, *_change(change)] for name, change in measures.items() if change),
    ]
    yield Table(
        "Both models, on the same people",
        ["Measure", "Champion", "Candidate", "Change in points"],
        rows,
        [f"Small figures are {wording.level(run.policy)} intervals."],
    )
    yield from side_by_side(run, list(METRICS))


def scales(run: Run) -> Iterator[Block]:
    if not (scored := run.rows("reliability")):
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


def trained_model(run: Run) -> Iterator[Block]:
    if not (grid := run.rows("grid")):
        return
    settings, chosen = run.manifest.audit["model"], next(row for row in grid if row.chosen)
    parameters = ", ".join(f"{k} {v}" for k, v in (run.manifest.parameters or {}).items())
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
    if nodes := run.rows("tree"):
        yield Heading("The decision tree")
        yield _branch(nodes[0], grouped(nodes, lambda node: node.parent), _levels_drawn(nodes))
        yield Note("The counts are of the rows that the tree learned from.")


def _change(change: Change) -> list[Cell]:
    def points(value: float | None) -> str:
        return f"{100 * (value or 0):+.2f}"

    gain = wording.estimate(change.change, change.lb, change.ub, points)
    return [wording.percent(change.champion), wording.percent(change.candidate), gain]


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
