"""What to do about a verdict: once in a reader's words, and in full for whoever runs the audit."""

from collections.abc import Iterator, Sequence

from evenhand.report import wording
from evenhand.report.blocks import Item, Section, leads_of
from evenhand.report.phrases import is_ranked
from evenhand.report.view import View

_DECIDED = {
    "promote": "The model's owner may put it into use. Keep auditing it there.",
    "block": "Do not release this model. Send this report to whoever trained it.",
}
_MEND = "Have the data's owner settle what is named above, and audit again. This is not a pass."
_EXPLAIN = "Ask for the legitimate reasons for the gap, if there are any. "
_CORRECT = "Correct the amounts that they do not explain."
_REPLACE = "Unless it is justified in writing, change how these decisions are made."


def first_step(view: View, sections: Sequence[Section]) -> str:
    """It names no key of the audit file."""
    judgement, decision = view.judgement, view.manifest.decision
    if decision == "inconclusive":
        return "Do not release this model yet. Check it again once the evidence is there."
    if decision:
        return _DECIDED[decision]
    if advised := leads_of(sections, "step"):
        return advised[0].text
    if judgement.verdict == "fail":
        return _EXPLAIN + (_CORRECT if view.phrases.amount else _REPLACE)
    if judgement.holes:
        return _MEND
    if judgement.verdict == "inconclusive":
        return next(_ways_out(view)).text
    if judgement.accepted:
        until = min(each.until for each in judgement.accepted)
        return f"This pass rests on an accepted gap. Close it, or review it, by {until}."
    return (
        "Nothing that was tested needs a remedy. Audit again when the model or the people change."
    )


def _ways_out(view: View) -> Iterator[Item]:
    """What would settle an inconclusive verdict. More rows are asked for only if they would."""
    judgement, tests = view.judgement, [t for t in view.tests if t.disposition == "undecided"]
    yield from map(Item, dict.fromkeys(hole.remedy(view.policy) for hole in judgement.holes))
    if judgement.holes:
        return
    undefined = [test for test in tests if test.verdict == "undefined"]
    for test in undefined[:1]:
        yield Item(
            f"Make the {test} computable, or take it out of the audit. More rows alone may not.",
            test.reason or "",
        )
    shown = [test for test in tests if test not in undefined and not test.is_withheld]
    edge = [t for t in shown if not wording.would_settle(t.rows_needed, view.rows_behind(t))]
    for test in edge[:1]:
        yield Item(
            f"Narrow the gap in the {test}, or record why it is accepted. It lies so near the "
            "band's edge that more rows would not settle it."
        )
    if not (undefined or edge):
        needed = max((test.rows_needed or 0 for test in shown), default=0)
        about = f", {wording.rounded_up(needed):,} or so in all," if needed else ""
        clusters = (
            " They must come from new clusters."
            if view.manifest.audit["columns"].get("cluster")
            else ""
        )
        yield Item(
            f"Audit more decisions{about} before relying on this result. It is not a pass.",
            f"Add earlier data, or lengthen the audit's `window`.{clusters}",
        )


def next_steps(view: View) -> Iterator[Item]:
    audit, verdict = view.manifest.audit, view.judgement.verdict
    if verdict == "inconclusive":
        yield from _ways_out(view)
    if verdict != "fail" or view.manifest.kind == "check" or audit["mitigation"]:
        return
    if not (audit.get("controls") or audit["columns"].get("pair")):
        yield Item(
            "Find out whether legitimate factors account for the gap.",
            "Name them under `controls` in the audit file, and under `search` the columns to look "
            "through for where it is widest.",
        )
    if view.phrases.amount:
        yield Item(
            "Correct the amounts of those who are worse off, or record why the gap is justified.",
            "`policy.accept` records a reason, a bound and an end date.",
        )
        return
    has_no_study = audit.get("stages") or audit["columns"].get("pair") or is_ranked(view.manifest)
    searches = "" if has_no_study else "`mitigation` with `alternatives` searches for one. "
    yield Item(
        f"Look for a {'procedure' if has_no_study else 'model'} that does as well with a smaller "
        "gap. Keep this one only on a recorded justification.",
        f"{searches}`policy.accept` records a reason and an end date.",
    )
