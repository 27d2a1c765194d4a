"""The one course that a study recommends, for the report's opening."""

from collections.abc import Iterator, Sequence

from scipy.special import ndtri

from evenhand.analyses.study.alternatives_section import has_gained, proxy_remark
from evenhand.analyses.study.names import (
    alternative_name,
    groups_shown,
    sensitive_columns,
    sensitive_name,
)
from evenhand.policy.promotion import MERITS
from evenhand.policy.summaries import ALTERNATIVE, BASELINE
from evenhand.report import wording
from evenhand.report.blocks import Item, Lead
from evenhand.report.view import Row, View
from evenhand.statistics.metrics import ALL_METRICS

_DROPPING = ("unaware", "without_feature")
_COMMON = "common_threshold"
_WIDER = "A higher `policy.max_accuracy_loss` lets the search buy a wider margin. "


def recommendation(view: View) -> Iterator[Lead]:
    """It rests on held-out rows, and never advises a cut-off by group."""
    baseline = view.manifest.judgements[BASELINE]
    reads = [] if view.is_deployed else view.manifest.protected_features
    p_values = [test.p_adjusted for test in view.tests if test.disposition == "undecided"]
    has_gap = any(p is not None and p < view.policy.alpha for p in p_values)
    is_needed = bool(baseline.failures or has_gap or reads)
    if (baseline.verdict != "pass" or reads) and (method := _remedy(view, is_needed, reads)):
        yield from _use(view, method)
        return
    advice = _without_remedy(view, has_gap, reads)
    yield Lead("remedy", advice)
    if baseline.verdict != "fail" and not (baseline.holes or baseline.accepted):
        yield Lead("step", advice)


def _remedy(view: View, is_needed: bool, reads: Sequence[str]) -> str | None:
    # The alternative selects the baseline's share, so it cannot get there by treating all alike.
    is_sound = any(row.chosen and not row.reason for row in view.rows("alternatives")[1:])
    helped = {name for name, each in view.manifest.conclusions.items() if each.helped}
    mends = {
        ALTERNATIVE: is_sound and (is_needed or ALTERNATIVE in helped),
        _COMMON: _COMMON in helped and not reads,
    }
    usable = [method for method in mends if mends[method] and _is_inside(view, method)]
    judgements = view.manifest.judgements
    accuracy = {row.method: row.accuracy or 0 for row in view.rows("methods")}
    return max(usable, key=lambda m: (judgements[m].verdict == "pass", accuracy[m]), default=None)


def _without_remedy(view: View, has_gap: bool, reads: Sequence[str]) -> Item:
    baseline = view.manifest.judgements[BASELINE]
    if baseline.verdict == "pass" and not reads:
        if view.is_deployed:
            return Item("Keep the current model: it passes the audit, so it needs no remedy.")
        return Item("The model trained in this run passes. That clears no model that is in use.")
    if baseline.holes and not (baseline.failures and view.rows("alternatives")):
        return Item("Mend the data or the audit file first: until then no remedy can be judged.")
    if baseline.verdict == "fail":
        return _nothing_passes(view)
    if reads:
        return Item(
            f"Take {wording.series(reads)} out of the model: one that reads the group treats "
            "people differently by it, whatever its rates are.",
            "Its inputs are listed under `model.features`.",
        )
    advice = "Change nothing on this evidence: the rows are too few to show a gap"
    if has_gap:
        advice = "A gap is shown, but the rows are too few to show whether it is tolerable"
    return Item(f"{advice}, or to find a group-blind remedy. Study it again on more rows.")


def _is_inside(view: View, method: str) -> bool:
    """It passes, or every estimate is inside the band and only the rows are too few to show it."""
    judgement, (low, high) = view.manifest.judgements[method], view.policy.band
    if judgement.verdict == "fail" or judgement.holes:
        return False
    undecided = [t for t in view.rows("tests") if t.model == method and t.standing == "undecided"]
    estimates = [test.parity for test in undecided]
    if any(test.metric == "pp" for test in undecided):  # One split may have been lucky.
        means = {(r.protocol, r.method, r.measure): r.after for r in view.rows("improvement")}
        estimates.append(means.get(("held_out", method, "demographic_parity_ratio")))
    return all(parity is not None and low <= parity <= high for parity in estimates)


def _use(view: View, method: str) -> Iterator[Lead]:
    passes = view.manifest.judgements[method].verdict == "pass"
    verdict = "passes the audit" if passes else "is inside the band, on too few rows to pass yet"
    advice = "Use" if passes else "Try"
    before, *tried = view.rows("alternatives" if method == ALTERNATIVE else "methods")
    after = next(row for row in tried if row.method == method or getattr(row, "chosen", False))
    effect = _effect(view, before, after) + _who_gains(view, method)
    step = f"{advice} {_name(after)}: it {verdict}"
    yield Lead("step", Item(f"{step}. First weigh its cost, under “What to do”."))
    sentence = " ".join([f"{step}, {effect}.", *_worsened(view, method)])
    if view.manifest.audit.get("controls"):
        sentence += " Only `evenhand check` tests it with the controls held equal."
    command = f"evenhand apply RUN_DIR FILE --method {method}"
    detail = f"To decide new rows, with this run's folder as RUN_DIR: {command}"
    if method == ALTERNATIVE and (remark := proxy_remark(view)):
        detail = f"{remark.text} {detail}"
    if not passes:
        wider = _WIDER if method == ALTERNATIVE else ""
        detail = f"Audit it on more rows before relying on it. {wider}{detail}"
    yield Lead("remedy", Item(sentence, detail))


def _nothing_passes(view: View) -> Item:
    manifest, tried = view.manifest, view.rows("alternatives")
    if not tried:
        return Item(
            "No remedy was found that treats every group alike, at a tolerable cost.",
            "With `model`, `mitigation.alternatives` searches for one that never reads the group.",
            "fail",
        )
    chosen = manifest.judgements.get(ALTERNATIVE, manifest.judgements[BASELINE])
    elsewhere = [
        name for name in manifest.audit["protected"] if name not in sensitive_columns(view)
    ]
    failing = [name for name in elsewhere if any(f.attribute == name for f in chosen.failures)]
    detail = "What was tried is listed under “Group-blind alternatives”."
    best = max(tried, key=lambda row: 0 if row.reason else row.parity)
    if has_gained(tried[0], best) and not best.reason:
        detail += f" The nearest is “{alternative_name(best)}”, {_effect(view, tried[0], best)}."
        detail += "" if failing else f" {_WIDER}".rstrip()
    if chosen.verdict == "inconclusive":
        detail += f" The chosen one is undecided. {chosen.reasons[0]}"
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


def _name(model: Row) -> str:
    if model.method == _COMMON:
        return "the common threshold"
    how = f"without {model.setting}" if model.method in _DROPPING else f"by {model.method}"
    return f"the group-blind alternative, trained {'anew' if model.method == 'refit' else how}"


def _effect(view: View, before: Row, after: Row) -> str:
    """A model against the baseline, on the same held-out rows."""
    merit, allowed = view.manifest.judged_by, round(100 * view.policy.max_accuracy_loss, 6)
    names = {merit: MERITS[merit]} | {"balanced_accuracy": "balanced accuracy"}
    losses = {
        name: round(100 * (getattr(before, key) - getattr(after, key)), 1)
        for key, name in names.items()
        if getattr(after, key) is not None
    }
    costs = [f"{loss} points of {name}" for name, loss in losses.items() if loss > 0]
    cost = f"a cost of {' and '.join(costs)}" if costs else f"no cost in {names[merit]}"
    if not losses:
        cost = "a cost that is withheld"
    elif max(losses.values()) > allowed:
        cost += f" (the policy allows {allowed:g})"
    if after.method == _COMMON and after.selection_rate is not None:
        cost += f", selecting {after.selection_rate:.1%} in place of {before.selection_rate:.1%}"
    moved = f"from {wording.ratio(before.parity)} to {wording.ratio(after.parity)}"
    return f"taking held-out parity by {sensitive_name(view)} {moved} at {cost}"


def _worsened(view: View, method: str) -> Iterator[str]:
    """By any attribute, each tested rate and error rate whose gap widens significantly.

    The two models' errors are taken as independent, which asks for more evidence.
    """
    rows = view.frames["parity"].set_index(["model", "attribute", "metric", "privileged", "group"])
    own, gaps = rows["rate_se"] ** 2, 100 * rows["difference"].abs()
    is_privileged = rows.index.get_level_values(3) == rows.index.get_level_values(4)
    variance = own + own.where(is_privileged).groupby(level=[0, 1, 2]).transform("max")
    if {BASELINE, method} - set(rows.index.unique("model")):
        return
    z = (gaps[method] - gaps[BASELINE]) / (100 * (variance[method] + variance[BASELINE]) ** 0.5)
    for key in z[z > ndtri(1 - view.policy.alpha / 2)].groupby(level=[0, 1]).idxmax():
        attribute, code, *groups = key
        if code in (*view.policy.tested_metrics, "tprp", "fprp"):
            sides = " and ".join(view.phrases.members(attribute, group) for group in groups[::-1])
            yield (
                f"It widens the gap in {ALL_METRICS[code].rate_name} between {sides}, from "
                f"{gaps[BASELINE][key]:.1f} to {gaps[method][key]:.1f} points."
            )


def _who_gains(view: View, method: str) -> str:
    side, shown = view.manifest.audit.get("positive_is"), groups_shown(view)
    rows = [row for row in view.rows("changes") if row.method == method and row.group in shown]
    sign = -1 if side == "bad" else 1
    net = {row.group: sign * (row.gained - row.lost) / row.n for row in rows}
    # The changes are counted in rows, which under weights are no fair share of anyone.
    if not net or max(net.values()) <= 0 or view.manifest.audit["columns"]["weight"]:
        return ""
    most, least = max(net, key=net.__getitem__), min(net, key=net.__getitem__)
    phrases, by = view.phrases, sensitive_name(view)
    event = phrases.negative if side == "bad" else phrases.positive
    if not view.manifest.audit["wording"]["positive"]:  # Those words are of the baseline's rule.
        event = f"were predicted {'negative' if side == 'bad' else 'positive'}"
    gain = f"; of every 100 {phrases.members(by, most)}, {100 * net[most]:.1f} more {event}"
    if net[least] >= 0:
        return gain
    return f"{gain}, and of 100 {phrases.members(by, least)}, {-100 * net[least]:.1f} fewer"
