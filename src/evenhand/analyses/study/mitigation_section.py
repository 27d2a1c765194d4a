"""The mitigation study: what each method did, for whom, and at what cost."""

import math
from collections.abc import Iterator, Sequence

from evenhand.document import wording
from evenhand.document.axis import SHARES
from evenhand.document.blocks import (
    Block,
    Cell,
    Figure,
    Folded,
    Heading,
    Item,
    Items,
    Panel,
    Point,
    Table,
    folded_if_long,
)
from evenhand.document.masking import Row
from evenhand.document.parities import side_by_side
from evenhand.document.view import View, grouped

_PROTOCOLS = {"held_out": "Held out", "in_sample": "In sample"}
_SELECTION = ("selection_rate", "demographic_parity_ratio", "demographic_parity_difference")
_ERRORS = ("false_negative_rate", "equalized_odds_ratio", "equalized_odds_difference")
_TRADE_OFF = (
    *("demographic_parity_difference", "equalized_odds_difference"),
    *("accuracy_score", "balanced_accuracy_score"),
)
_MOST_GROUPS = 6
_SPREAD = "A bar is the mean over the repeats, and its line spans the middle 80% of them."
_BETTER = (
    "A change is in percent of the figure before. It is an improvement when a difference or a "
    "false negative rate falls, or a ratio or an accuracy rises."
)
_IN_SAMPLE = (
    "In-sample figures come from the very rows that the model and rule were fitted to, so they "
    "flatter. Rely on the held-out ones."
)
_LAW = (
    "The demographic parity and equalized odds rules give each group its own cut-off. For "
    "employment tests in the United States, 42 U.S.C. § 2000e-2(l) forbids cut-offs that differ "
    "by race, colour, religion, sex or national origin. The common threshold is one cut-off for "
    "everyone. Take legal advice before using any of them."
)


def mitigation(view: View) -> Iterator[Block]:
    manifest = view.manifest
    if not manifest.conclusions:
        return
    settings = manifest.audit["mitigation"]
    sensitive = settings["sensitive"]
    by = sensitive if isinstance(sensitive, str) else wording.series(sensitive)
    yield (
        f"Each method tries to even out decisions by {by}. It was fitted and measured "
        f"on {settings['repeats']} random splits of the data. The first split's rule is the one "
        "delivered, and its verdict is the one given here."
    )
    yield Items([_conclusion(view, method) for method in manifest.conclusions])
    if settings["constraints"]:
        yield Items([Item(_LAW, mark="legal")])
    by_method = grouped(view.rows("improvement"), lambda row: row.method)
    yield Heading("Accuracy against parity")
    yield _trade_off(by_method)
    yield from side_by_side(view, view.policy.tested_metrics)
    yield Heading("Who gains and who loses")
    yield folded_if_long(_changes(view))
    for method, rows in by_method.items():
        yield Heading(f"{wording.title(method)}: before and after")
        yield _before_and_after(view, rows, _ERRORS if method == "equalized_odds" else _SELECTION)
        table = _improvements(method, rows)
        yield Folded(table.caption, [table])


def _conclusion(view: View, method: str) -> Item:
    conclusion, judgement = view.manifest.conclusions[method], view.manifest.judgements[method]
    detail = f"Verdict under this rule: {judgement.verdict}. {judgement.reasons[0]}"
    if judgement.verdict == "pass" and not conclusion.helped:
        detail += " A pass alone does not show that the rule helps."
    if conclusion.set_aside:
        names = wording.series(conclusion.set_aside)
        detail += f" Set aside for too few rows of an outcome: {names}."
    return Item(conclusion.sentence, detail, "helped" if conclusion.helped else "unproven")


def _bar(label: str, row: Row, when: str) -> Point:
    mean, low, high = (getattr(row, f"{when}{end}") for end in ("", "_low", "_high"))
    return Point(label, "hidden" if row.hidden else wording.percent(mean), when, mean, low, high)


def _trade_off(by_method: dict[str, list[Row]]) -> Figure:
    held_out = (row for rows in by_method.values() for row in rows if row.protocol == "held_out")
    by_measure = grouped(held_out, lambda row: row.measure)
    panels = [
        Panel(
            wording.title(measure),
            SHARES,
            [
                _bar("Baseline", by_measure[measure][0], "before"),
                *(_bar(wording.title(row.method), row, "after") for row in by_measure[measure]),
            ],
        )
        for measure in _TRADE_OFF
    ]
    return Figure(
        "bars", panels, f"On held-out rows. Smaller differences may cost accuracy. {_SPREAD}"
    )


def _before_and_after(view: View, rows: list[Row], measures: Sequence[str]) -> Figure:
    sizes = {row.group: row.n for row in view.rows("changes") if row.group is not None}
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_GROUPS]
    shown = grouped((r for r in rows if r.group in (None, *largest)), lambda row: row.measure)
    panels = [
        Panel(
            f"({letter}) {wording.title(measure)}",
            SHARES,
            [point for row in shown.get(measure, []) for point in _pair(row)],
        )
        for letter, measure in zip("abc", measures, strict=True)
    ]
    caption = [_SPREAD, _BETTER]
    if len(sizes) > len(largest):
        caption.append(f"The {len(largest)} largest of {len(sizes):,} groups are drawn.")
    if rows[-1].protocol == "in_sample":
        caption.append(_IN_SAMPLE)
    return Figure("bars", panels, " ".join(caption))


def _pair(row: Row) -> list[Point | str]:
    head = ", ".join(filter(None, [_PROTOCOLS[row.protocol], row.group]))
    if row.before is not None:
        head += f": {_movement(row)}"
    return [head, _bar("Before", row, "before"), _bar("After", row, "after")]


def _movement(row: Row) -> str:
    """Percent improvement has no sign, so it never goes without its direction."""
    if math.isclose(row.before, row.after):
        return "no change"
    direction = "rose" if row.after > row.before else "fell"
    if row.percent_improvement is None:
        return f"{direction} from 0"
    return f"{direction} by {row.percent_improvement:,.1f}%"


def _changes(view: View) -> Table:
    rows: list[list[Cell]] = []
    for method, own in grouped(view.rows("changes"), lambda row: row.method).items():
        rows.append([wording.title(method)])
        for row in own:
            moved = [row.reason] if row.hidden else [f"{row.gained:,}", f"{row.lost:,}"]
            rows.append([row.group or "Group unknown", f"{row.n:,}", *moved])
    return Table(
        "Held-out people whose decision changes under the delivered rule",
        ["Group", "People", "Gain a positive decision", "Lose a positive decision"],
        rows,
    )


def _improvements(method: str, measured: list[Row]) -> Table:
    rows: list[list[Cell]] = []
    for protocol, own in grouped(measured, lambda row: row.protocol).items():
        rows.append([_PROTOCOLS[protocol]])
        rows += [[Item(wording.title(row.measure), row.group or ""), *_change(row)] for row in own]
    gaps = grouped((r for r in measured if r.reason and not r.hidden), lambda row: row.reason)
    notes = [
        f"{_BETTER} "
        "Repeats share rows, so Student's test overstates the evidence: rely on the corrected p.",
        *(f"{wording.series(_measure_names(own), 3)}: {why}" for why, own in gaps.items()),
    ]
    header = ["Measure", "Before", "After", "Change", "Student's t", "p", "Corrected p"]
    return Table(f"{wording.title(method)}: every measure and its tests", header, rows, notes)


def _measure_names(rows: list[Row]) -> list[str]:
    names = (f"{wording.title(r.measure)} ({_PROTOCOLS[r.protocol].lower()})" for r in rows)
    return list(dict.fromkeys(names))


def _change(row: Row) -> list[Cell]:
    if row.before is None:
        return [row.reason]
    return [
        wording.percent(row.before),
        wording.percent(row.after),
        _movement(row),
        Item(wording.decimal(row.t), "" if row.df is None else f"df {row.df}"),
        wording.p_value(row.p_value),
        wording.p_value(row.p_corrected),
    ]
