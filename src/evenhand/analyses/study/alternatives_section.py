"""The search for a group-blind model: its frontier, its proxies, and all that was tried."""

from collections.abc import Iterator
from operator import attrgetter

from evenhand.analyses.study.names import alternative_name, honest_mark, sensitive_name
from evenhand.policy.promotion import MERITS
from evenhand.policy.summaries import ALTERNATIVE, BASELINE
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.axis import linear_axis
from evenhand.report.blocks import Block, Chart, Charts, Dot, Entry, Item, Items, Line, Table
from evenhand.report.view import Row, View

_STRONG_PROXY = 0.65
_MOST_PROXIES = 3
_APPROACHES = (
    "Reweighing trains with weights under which the outcome does not depend on the group. The "
    "reduction trains with a price, its multiplier, on unequal rates. Only training sees the group."
)


def alternatives(view: View) -> Iterator[Block]:
    if not (tried := view.rows("alternatives")):
        return
    chosen = next(row for row in tried if row.chosen)
    outcome = "The baseline was kept"
    if chosen.method != BASELINE:
        outcome = f"The choice is “{alternative_name(chosen)}”"
    yield (
        f"The search trained {wording.counted(len(tried) - 1, 'model')} that read no protected "
        "column. Each has one cut-off for everyone, set to select the same share as the "
        f"baseline. {outcome}. That was decided on other rows than those measured here."
    )
    if view.manifest.kind == "check":
        candidate = tried[1] if view.is_deployed and chosen is tried[0] else chosen
        yield f"This check's candidate is “{alternative_name(candidate)}”."
    if not any(row.method == "reweighing" for row in tried):
        yield "The estimator takes no sample weights, which reweighing and the reduction need."
    if remark := proxy_remark(view):
        yield Items([remark])
    yield from _frontier(view, tried)
    yield _record(view, tried)


def has_gained(baseline: Row, model: Row) -> bool:
    """Whether it is fairer, in the figures as they are shown."""
    return bool(round(model.parity or 0, 2) > round(baseline.parity or 0, 2))


def proxy_remark(view: View) -> Item | None:
    """Whether the chosen model's gain comes through features that stand in for the group."""
    chosen = next((row for row in view.rows("alternatives") if row.chosen), None)
    proxies = [row for row in view.rows("proxies") if (row.proxy_auc or 0) >= _STRONG_PROXY]
    if chosen is None or not proxies or not has_gained(view.rows("alternatives")[0], chosen):
        return None
    by = sensitive_name(view)
    if chosen.method == "without_feature":
        dropped = [row for row in proxies if row.feature == chosen.setting]
        text = f"The gain comes from leaving out {_named(dropped)}, a proxy for {by}."
        return Item(text) if dropped else None
    if chosen.method not in ("reweighing", "reduction"):
        return None
    return Item(
        f"The model's gain comes through proxies for {by}: {_named(proxies[:_MOST_PROXIES])}.",
        "It never reads the group, but learned to treat these features differently because they "
        "go with it. An AUC of 0.5 tells nothing of the group, and 1 gives it away. Ask counsel "
        "whether that use is allowed.",
        "legal",
    )


def _named(proxies: list[Row]) -> str:
    return wording.series([f"{row.feature} (AUC {row.proxy_auc:.2f})" for row in proxies])


def _frontier(view: View, tried: list[Row]) -> Iterator[Block]:
    rules = [row for row in view.rows("methods") if row.method not in (BASELINE, ALTERNATIVE)]
    name = wording.capitalised(MERITS[view.manifest.judged_by])
    merit = attrgetter(view.manifest.judged_by)
    tried, rules = ([r for r in own if None not in (r.parity, merit(r))] for own in (tried, rules))
    if not tried:
        return
    best: list[tuple[float, float | None]] = []
    for row in sorted(tried, key=lambda row: (-row.parity, -merit(row))):
        if not best or merit(row) > (best[0][1] or 0):
            best.insert(0, (row.parity, merit(row)))
    # One poor model would squeeze the others together.
    named = [*rules, *(row for row in tried if row.chosen or row.method == BASELINE)]
    floor = min([best[-1][1] or 0, *(merit(row) for row in named)])
    drawn = sorted((row for row in tried if merit(row) >= floor), key=lambda row: row.chosen)
    # The rules by group often lie side by side, so the lowest has its label underneath.
    rules.sort(key=lambda row: -merit(row))
    dots = [
        *(
            Dot(r.parity, merit(r), wording.title(r.method), label_below=r is rules[-1])
            for r in rules
        ),
        *(Dot(row.parity, merit(row), *_label(view, row)) for row in drawn),
    ]
    low, high = view.policy.band
    chart = Chart(
        f"{name} against parity",
        "Parity: the lowest rate over the highest",
        linear_axis([*(dot.x for dot in dots), low, 1]),
        name,
        linear_axis((dot.y for dot in dots), lambda share: f"{100 * share:.4g}%"),
        lines=[Line("The best of the models tried", best)],
        dots=dots,
        spans=[(max(low, 1 / high), 1)],
    )
    caption = "Each dot is a model on held-out rows, and the band is shaded."
    if rules:
        caption += " The threshold rules select other shares, which moves their accuracy too."
    if poor := len(tried) - len(drawn):
        caption += f" Left out as poorer than any shown: {wording.counted(poor, 'model')}."
    yield Charts([chart], caption)


def _label(view: View, row: Row) -> tuple[str, str]:
    if row.method == BASELINE or not row.chosen:
        return "Baseline" if row.method == BASELINE else "", ""
    mark = honest_mark(view, ALTERNATIVE) if view.manifest.conclusions else view.judgement.verdict
    return "Chosen", mark


def _record(view: View, tried: list[Row]) -> Table:
    has_accuracy = view.manifest.judged_by == "accuracy"
    shares = ["accuracy", "balanced_accuracy"] if has_accuracy else ["agreement"]
    rows: list[list[Entry]] = [
        [
            Item(alternative_name(row), mark="chosen" if row.chosen else ""),
            wording.ratio(row.parity),
            *(wording.percent(getattr(row, name)) for name in ("selection_rate", *shares)),
            wording.decimal(row.auc, 3),
        ]
        for row in tried
    ]
    return Table(
        "Every model that was tried, on held-out rows",
        ["Model", "Parity", "Selected", *map(wording.title, shares), "AUC"],
        rows,
        [
            f"Parity is the lowest rate by {sensitive_name(view)} over the highest, on the tested "
            "metric where that is least.",
            _APPROACHES,
            *(
                f"{wording.series([*map(alternative_name, own)], 3)}: {reason}"
                for reason, own in grouped(tried, lambda row: row.reason).items()
                if reason
            ),
        ],
    )
