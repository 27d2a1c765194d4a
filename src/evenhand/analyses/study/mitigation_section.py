"""The mitigation study: what each method did, for whom, and at what cost."""

import math
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import get_args

from evenhand.analyses.study.names import (
    SELECTION_MEASURES,
    aim_of,
    groups_shown,
    honest_mark,
    sensitive_name,
)
from evenhand.analyses.study.recommendation import recommendation
from evenhand.audit_file.study import Constraint
from evenhand.policy.promotion import MERITS
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.axis import SHARES
from evenhand.report.blocks import (
    Block,
    Entry,
    Facts,
    Figure,
    Folded,
    Heading,
    Item,
    Items,
    Lead,
    Note,
    Panel,
    Point,
    Table,
    folded_if_long,
)
from evenhand.report.parities import side_by_side
from evenhand.report.view import Row, View

_PROTOCOLS = {"held_out": "Held out", "in_sample": "In sample"}
_ERRORS = ("false_negative_rate", "equalized_odds_ratio", "equalized_odds_difference")
_TRADE_OFF = (
    *("demographic_parity_difference", "equalized_odds_difference"),
    *("accuracy_score", "balanced_accuracy_score"),
)
_MOST_GROUPS = 6
_MEASURE = ["protocol", "method", "measure", "group"]
_SPREAD = "A bar is the mean over the repeats, and its line spans the middle 80% of them."
_BETTER = (
    "A change is in percent of the figure before. It is an improvement when a difference or a "
    "false negative rate falls, or a ratio or an accuracy rises."
)
_IN_SAMPLE = (
    "In-sample figures come from the very rows that the model and rule were fitted to, so they "
    "flatter. Rely on the held-out ones."
)
_ONE_SIDED = (
    "Outcomes are known for one side of today's decisions only, such as the approved. Nothing is "
    "known of how the others would have fared, so no cost in accuracy is stated, and no cut-off is "
    "moved. Models are compared by {}. Parity and the share selected count everyone."
)
_LAW = (
    "A demographic parity or equalized odds rule gives each group its own cut-off. In the United "
    "States, 42 U.S.C. § 2000e-2(l) forbids that for employment tests, by race, colour, religion, "
    "sex or national origin, and 12 CFR 1002.6(b)(9) bars a creditor from considering those in a "
    "credit decision. The common threshold and a group-blind alternative have one cut-off for "
    "everyone. Take legal advice before using any of them."
)
_GAINS = {
    "good": "To gain is to get a positive decision, which is good for the person.",
    "bad": "To gain is to be spared a positive decision, which is bad for the person.",
}
_TERMS = {
    "Baseline": "The model as it is, before any remedy.",
    "Held out": "Measured on rows that took no part in training a model or in setting a cut-off.",
    "Demographic parity": (
        "Equal selection rates. Its difference is the highest rate less the lowest, and its ratio "
        "the lowest over the highest."
    ),
    "Equalized odds": (
        "Equal true and false positive rates. Its difference and ratio are those of the worse one."
    ),
    "Common threshold": "The one cut-off for everyone that is fairest at little cost.",
    "Balanced accuracy": "Accuracy with both outcomes counting equally, however rare one is.",
    "Corrected p": "A p-value which allows for the splits sharing rows.",
}


def mitigation(view: View) -> Iterator[Block]:
    manifest = view.manifest
    if "methods" not in view.stored:
        return
    yield from recommendation(view)
    if manifest.judged_by != "accuracy":
        yield Lead("remedy", Item(_ONE_SIDED.format(MERITS[manifest.judged_by])))
    if not manifest.conclusions:
        return
    settings, by_method = manifest.audit["mitigation"], grouped(_measured(view), lambda r: r.method)
    by_group = [name for name in by_method if name in get_args(Constraint)]
    for name in by_group if settings["in_sample"] else ():
        figures = _both_protocols(view, name, by_method[name])
        yield Lead("remedy", Item(figures, _IN_SAMPLE if name == by_group[-1] else ""))
    yield (
        f"Each method tries to even out decisions by {sensitive_name(view)}. It was fitted and "
        f"measured on {settings['repeats']} random splits of the data. The first split's result is "
        "the one delivered, and its verdict is the one given here."
    )
    yield Items([_conclusion(view, method) for method in manifest.conclusions])
    first = "every row" if view.is_deployed else "the first split's held-out rows"
    yield Note(
        f"The baseline's rates appear twice, and differ. The verdict's are of {first}. A figure "
        f"“before” is the mean over the held-out rows of all {settings['repeats']} splits."
    )
    yield Items([Item(_LAW, mark="legal")])
    yield Folded("Terms", [Facts(list(_TERMS.items()))])
    yield Heading("What each method costs")
    yield _trade_off(by_method)
    yield from side_by_side(view, view.policy.tested_metrics)
    yield Heading("Who gains and who loses")
    yield _changes(view)
    guide = f"{_SPREAD} {_BETTER} {_IN_SAMPLE}" if settings["in_sample"] else f"{_SPREAD} {_BETTER}"
    for method, rows in by_method.items():
        aim = aim_of(method, view.policy.tested_metrics, manifest.judged_by).measure
        yield Heading(f"{wording.title(method)}: before and after")
        if method == next(iter(by_method)):
            yield Note(guide)
        yield _before_and_after(view, rows, _ERRORS if "odds" in aim else SELECTION_MEASURES)
        table = _improvements(method, rows)
        yield Folded(table.caption, [table])


def _measured(view: View) -> list[Row]:
    """The improvements that may be shown, with the first and last decile of their repeats."""
    shown, repeats = groups_shown(view), view.frames["repeats"].dropna(subset=["before", "after"])
    values = repeats.fillna({"group": ""}).groupby(_MEASURE)[["before", "after"]]
    low, high = (
        values.quantile(share).add_suffix(suffix).to_dict("index")
        for share, suffix in [(0.1, "_low"), (0.9, "_high")]
    )
    rows = []
    for row in view.rows("improvement"):
        if row.group is None or row.group in shown:
            key = (row.protocol, row.method, row.measure, row.group or "")
            rows.append(SimpleNamespace(**vars(row) | low.get(key, {}) | high.get(key, {})))
    return rows


def _both_protocols(view: View, method: str, rows: list[Row]) -> str:
    """The figures that a study in sample would report, beside those for new people."""
    aim = aim_of(method, ())
    held_out, in_sample = (row for row in rows if row.measure == aim.measure)
    helped = view.manifest.conclusions[method].helped
    status = "needs the group to decide" if helped else "is not shown to be a remedy"
    return (
        f"{aim.subject} {status}. For comparison: {aim.wording} {_movement(in_sample)} in sample"
        f"{_tests(in_sample.t, in_sample.p_value, 'p')}, and {_movement(held_out)} on "
        f"held-out rows{_tests(held_out.t, held_out.p_corrected, 'corrected p')}."
    )


def _tests(t: float | None, p: float | None, name: str) -> str:
    if t is None or p is None:
        return ""
    return f" (t = {wording.decimal(t)}, {name} {'= ' if p >= 0.001 else ''}{wording.p_value(p)})"


def _conclusion(view: View, method: str) -> Item:
    conclusion, judgement = view.manifest.conclusions[method], view.manifest.judgements[method]
    detail = f"Its verdict: {judgement.verdict}. {judgement.reasons[0]}"
    if method in get_args(Constraint):
        detail += " It sets cut-offs by group: see the legal note below."
    if judgement.verdict == "pass" and not conclusion.helped:
        detail += " A pass alone does not show that it helps."
    if named := [name for name in conclusion.set_aside if name in groups_shown(view)]:
        detail += f" Set aside for too few rows of an outcome: {wording.series(named)}."
    sentence = conclusion.sentence
    if conclusion.helped and judgement.verdict == "fail":
        sentence += " It still fails the audit."
    return Item(sentence, detail, honest_mark(view, method))


def _bar(label: str, row: Row, when: str) -> Point:
    if (mean := getattr(row, when)) is None:
        return Point(label, wording.UNDEFINED, when)
    low, high = getattr(row, f"{when}_low"), getattr(row, f"{when}_high")
    return Point(label, wording.percent(mean), when, mean, low, high)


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
        if measure in by_measure
    ]
    return Figure(
        "bars", panels, f"On held-out rows. Smaller differences may cost accuracy. {_SPREAD}"
    )


def _before_and_after(view: View, rows: list[Row], measures: Sequence[str]) -> Figure:
    sizes = groups_shown(view)
    largest = list(sizes)[:_MOST_GROUPS]
    shown = grouped((r for r in rows if r.group in (None, *largest)), lambda row: row.measure)
    panels = [
        Panel(
            f"({letter}) {wording.title(measure)}",
            SHARES,
            [point for row in shown.get(measure, []) for point in _pair(row)],
        )
        for letter, measure in zip("abc", measures, strict=True)
    ]
    drawn = f"The {len(largest)} largest of {len(sizes):,} groups are drawn."
    return Figure("bars", panels, drawn if len(sizes) > len(largest) else "")


def _pair(row: Row) -> list[Point | str]:
    head = ", ".join(filter(None, [_PROTOCOLS[row.protocol], row.group]))
    if row.before is not None:
        head += f": {_movement(row)}"
    return [head, _bar("Before", row, "before"), _bar("After", row, "after")]


def _movement(row: Row) -> str:
    """Percent improvement has no sign, so it never goes without its direction."""
    if row.before is None:
        return "was undefined"
    if math.isclose(row.before, row.after):
        return "did not change"
    direction = "rose" if row.after > row.before else "fell"
    if row.percent_improvement is None:
        return f"{direction} from 0"
    return f"{direction} by {row.percent_improvement:,.1f}%"


def _changes(view: View) -> Block:
    if not view.rows("changes"):
        return Note(
            "Figures by group are left out, since some would rest on under "
            f"{wording.people(view.manifest.mask_below)}. changes.parquet has them."
        )
    side = view.manifest.audit.get("positive_is")
    rows: list[list[Entry]] = []
    for method, own in grouped(view.rows("changes"), lambda row: row.method).items():
        rows.append([wording.title(method)])
        for row in own:
            moved = (row.lost, row.gained) if side == "bad" else (row.gained, row.lost)
            rows.append([row.group or "Unknown", *(f"{n:,}" for n in (row.n, *moved))])
    repeat = any(row.n != row.people for row in view.rows("changes"))
    moves = ["Gain", "Lose"] if side else ["Newly positive", "No longer positive"]
    notes = [*([_GAINS[side]] if side else []), *view.withheld_note("changes")]
    table = Table(
        "Held-out decisions that the delivered method changes",
        ["Group", "Decisions" if repeat else "People", *moves],
        rows,
        notes,
    )
    return folded_if_long(table)


def _improvements(method: str, measured: list[Row]) -> Table:
    rows: list[list[Entry]] = []
    for protocol, own in grouped(measured, lambda row: row.protocol).items():
        rows.append([_PROTOCOLS[protocol]])
        rows += [[Item(wording.title(row.measure), row.group or ""), *_change(row)] for row in own]
    by_reason = grouped((r for r in measured if r.reason), lambda row: row.reason)
    notes = [
        "Repeats share rows, so Student's test overstates the evidence: rely on the corrected p.",
        *(f"{wording.series(_measure_names(own), 3)}: {why}" for why, own in by_reason.items()),
    ]
    header = ["Measure", "Before", "After", "Change", "Student's t", "p", "Corrected p"]
    return Table(f"{wording.title(method)}: every measure and its tests", header, rows, notes)


def _measure_names(rows: list[Row]) -> list[str]:
    names = (f"{wording.title(r.measure)} ({_PROTOCOLS[r.protocol].lower()})" for r in rows)
    return list(dict.fromkeys(names))


def _change(row: Row) -> list[Entry]:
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
