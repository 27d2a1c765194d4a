"""The scales and the model that a run made."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.blocks import Block, Branch, Facts, Heading, Item, Lead, Note, Table
from evenhand.report.view import Row, View

_MOST_NODES = 63


def scales(view: View) -> Iterator[Block]:
    if not (scored := view.rows("reliability")):
        return
    for row in scored:
        if row.suspect_items:
            text = (
                f"In the scale {row.scale}, the key of {row.suspect_items} is probably wrong: "
                "the answers run against the rest of the scale."
            )
            yield Lead("warning", Item(text, mark="warning"))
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
    kind = settings["estimator"]
    parameters = ", ".join(f"{k} {v}" for k, v in (view.manifest.parameters or {}).items())
    if view.manifest.kind == "audit" and not view.is_deployed:
        text = "No deployed decisions were audited: the verdict is of a model trained in this run."
        remedy = "For one in use, add `columns.prediction`, or `columns.score` and `threshold`."
        yield Lead("warning", Item(text, remedy, "warning"))
    is_judged = view.manifest.kind == "check" or not view.is_deployed
    if is_judged and (features := view.manifest.protected_features):
        text = (
            f"The model has protected data among its features ({wording.series(features)}), "
            "so its decisions can depend on the group, under any threshold rule."
        )
        yield Lead("warning", Item(text, mark="warning"))
    yield Facts(
        [
            ("Estimator", wording.title(kind) if kind.isidentifier() else kind),
            ("Features", wording.series(settings["features"], most=50)),
            (
                "Chosen",
                f"{parameters or 'The defaults'}, of {wording.counted(len(grid), 'setting')}",
            ),
            ("Cross-validated accuracy", wording.percent(chosen.mean_accuracy)),
        ]
    )
    if nodes := _nodes_shown(view.rows("tree"), view.manifest.mask_below):
        yield Heading("The decision tree")
        yield _branch(nodes[0], grouped(nodes, lambda node: node.parent), _levels_drawn(nodes))
        yield Note(
            "The counts are of the rows that the tree learned from. tree.parquet has it whole."
        )


def _nodes_shown(nodes: list[Row], mask_below: int) -> list[Row]:
    """The tree down to where a question would split off too few people, or name their label.

    Hiding such a leaf alone would not do, since its outcomes are its parent's less its sibling's.
    """
    closed = {node.parent for node in nodes if node.people < mask_below}
    shown = []
    for node in nodes:
        if node.parent in closed:
            closed.add(node.node)
        else:
            shown.append(node)
    return shown


def _levels_drawn(nodes: list[Row]) -> int:
    depths: dict[int | None, int] = {None: 0}
    for node in nodes:
        depths[node.node] = depths[node.parent] + 1
    widths = Counter(depths[node.node] for node in nodes)
    return sum(total <= _MOST_NODES for total in accumulate(n for _, n in sorted(widths.items())))


def _branch(node: Row, children: dict[int | None, list[Row]], levels: int) -> Branch:
    answer, size = node.side or "", wording.counted(node.n, "row")
    if node.question and node.node not in children:
        share = f"{size}, {wording.percent(node.share_positive)} positive"
        return Branch(answer, Item("Splits into groups too small to show", share))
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
