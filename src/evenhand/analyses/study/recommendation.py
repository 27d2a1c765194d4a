"""The one course that a study recommends, for the report's opening."""

from evenhand.analyses.study.alternatives_section import has_gained, proxy_remark
from evenhand.analyses.study.names import groups_shown, sensitive_columns, sensitive_name
from evenhand.policy.summaries import ALTERNATIVE, BASELINE
from evenhand.report import wording
from evenhand.report.blocks import Item
from evenhand.report.view import View

_DROPPING = ("unaware", "without_feature")
_COMMON = "common_threshold"
_WIDER = "A higher `policy.max_accuracy_loss` lets the search buy a wider margin. "


def recommendation(view: View) -> Item:
    """It rests on held-out rows, and never advises a cut-off by group."""
    judgements, conclusions = view.manifest.judgements, view.manifest.conclusions
    if judgements[BASELINE].verdict == "pass":
        return Item("Keep the current model: it passes the audit, so it needs no remedy.")
    blind = [ALTERNATIVE, *([] if view.manifest.protected_features else [_COMMON])]
    usable = [m for m in blind if m in conclusions and _is_remedy(view, m)]
    if usable:
        figures = {row.method: row for row in view.rows("methods")}
        best = max(
            usable, key=lambda m: (judgements[m].verdict == "pass", figures[m].accuracy or 0)
        )
        return _use(view, best)
    if judgements[BASELINE].holes:
        return Item("Mend the data or the audit file first: until then no remedy can be judged.")
    if judgements[BASELINE].verdict == "inconclusive":
        return Item(
            "Change nothing on this evidence: the rows are too few to show either a gap or a "
            "group-blind remedy.",
            "Add more labelled rows, and run the study again.",
        )
    return _nothing_passes(view)


def _is_remedy(view: View, method: str) -> bool:
    """It passes, or every estimate is inside the band and only the rows are too few to show it."""
    judgement, (low, high) = view.manifest.judgements[method], view.policy.band
    if judgement.verdict == "fail" or judgement.holes:
        return False
    undecided = [t for t in view.rows("tests") if t.model == method and t.standing == "undecided"]
    inside = all(test.parity is not None and low <= test.parity <= high for test in undecided)
    # The alternative selects the baseline's share, so it cannot get there by treating all alike.
    mends = method == ALTERNATIVE and view.manifest.judgements[BASELINE].verdict == "fail"
    return inside and (mends or view.manifest.conclusions[method].helped)


def _use(view: View, method: str) -> Item:
    passes = view.manifest.judgements[method].verdict == "pass"
    verdict = "passes the audit" if passes else "is inside the band, on too few rows to pass yet"
    advice = "Use" if passes else "Try"
    sentence = f"{advice} {_name(view, method)}: it {verdict}, {_effect(view, method)}."
    command = f"evenhand apply RUN_DIR FILE --method {method}"
    detail = f"To decide new rows, with this run's folder as RUN_DIR: {command}"
    if method == ALTERNATIVE and (remark := proxy_remark(view)):
        detail = f"{remark.text} {detail}"
    if passes:
        return Item(sentence, detail, "pass")
    wider = _WIDER if method == ALTERNATIVE else ""
    return Item(
        sentence, f"Audit it on more rows before relying on it. {wider}{detail}", "inconclusive"
    )


def _nothing_passes(view: View) -> Item:
    manifest, tried = view.manifest, view.rows("alternatives")
    if not tried:
        add = "Set `alternatives: true` under `mitigation`" + (
            "" if manifest.audit["model"] else ", with the score among `model.features`,"
        )
        return Item(
            "No remedy was found that treats every group alike: moving the one cut-off is not "
            "enough, at a tolerable cost.",
            f"{add} to search for a fairer model that never asks for the group.",
            "fail",
        )
    chosen = manifest.judgements.get(ALTERNATIVE, manifest.judgements[BASELINE])
    elsewhere = [
        name for name in manifest.audit["protected"] if name not in sensitive_columns(view)
    ]
    failing = [name for name in elsewhere if any(f.attribute == name for f in chosen.failures)]
    detail = "What was tried is listed under “Group-blind alternatives”."
    if has_gained(view):
        detail += f" The nearest is {_name(view, ALTERNATIVE)}, {_effect(view, ALTERNATIVE)}."
        detail += "" if failing else f" {_WIDER}".rstrip()
    if failing:
        detail += (
            f" The audit fails by {wording.series(failing)}, which the search did not aim at: "
            "add that to `mitigation.sensitive`."
        )
    return Item(
        f"None of the {wording.counted(len(tried) - 1, 'group-blind model')} that were tried "
        "passes the audit at a tolerable cost.",
        detail,
        "fail",
    )


def _name(view: View, method: str) -> str:
    if method == _COMMON:
        return "the common threshold"
    chosen = next(row for row in view.rows("alternatives") if row.chosen)
    how = f"without {chosen.setting}" if chosen.method in _DROPPING else f"by {chosen.method}"
    return f"the group-blind alternative, trained {how}"


def _effect(view: View, method: str) -> str:
    """The delivered model against the baseline, on the same held-out rows."""
    figures = {row.method: row for row in view.rows("methods")}
    before, after = figures[BASELINE], figures[method]
    loss = 100 * ((before.accuracy or 0) - (after.accuracy or 0))
    cost = f"a cost of {loss:.1f} points of accuracy" if loss >= 0.05 else "no cost in accuracy"
    if after.accuracy is None:
        cost = "a cost in accuracy that is withheld"
    if round(loss, 1) > (allowed := round(100 * view.policy.max_accuracy_loss, 6)):
        cost += f" (the policy allows {allowed:g})"
    moved = f"from {wording.ratio(before.parity)} to {wording.ratio(after.parity)}"
    return f"taking parity by {sensitive_name(view)} {moved} at {cost}{_who_gains(view, method)}"


def _who_gains(view: View, method: str) -> str:
    side, shown = view.manifest.audit.get("positive_is"), groups_shown(view)
    rows = [row for row in view.rows("changes") if row.method == method and row.group in shown]
    sign = -1 if side == "bad" else 1
    net = {row.group: sign * (row.gained - row.lost) / row.n for row in rows}
    if not net or max(net.values()) <= 0:
        return ""
    most, least = max(net, key=net.__getitem__), min(net, key=net.__getitem__)
    phrases, by = view.phrases, sensitive_name(view)
    gain = (
        f"; of every 100 {phrases.members(by, most)}, {100 * net[most]:.1f} more "
        f"{phrases.negative if side == 'bad' else phrases.positive}"
    )
    if net[least] >= 0:
        return gain
    return f"{gain}, and of 100 {phrases.members(by, least)}, {-100 * net[least]:.1f} fewer"
