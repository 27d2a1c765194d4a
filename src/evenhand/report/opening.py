"""What a reader must know first. The report opens with it, and the terminal prints it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from evenhand.policy.results import TestResult
from evenhand.policy.tables import grouped
from evenhand.report import summary, wording
from evenhand.report.blocks import Item, Section, leads_of
from evenhand.report.findings import (
    findings,
    is_harm,
    significant_but_no_failure,
    statement,
    wider_the_other_way,
    within,
)
from evenhand.report.phrases import is_ranked
from evenhand.report.view import View

_FINDINGS_IN_VIEW = 3
_MOST_FINDINGS = 200
_MOST_NAMED = 3

Finding = Sequence[TestResult]


@dataclass(frozen=True)
class Opening:
    headline: Item
    reasons: list[Item]
    """What the verdict or the decision rests on, beside the findings."""
    findings: list[Item]
    more_findings: list[Item]
    accepted: list[Item]
    warnings: list[Item]
    scores: list[Item]
    """For each attribute, what the score means and what another cut-off would do."""
    causes: list[Item]
    remedies: list[Item]
    """Without badges: a remedy's pass under the run's failure would read as two verdicts."""

    @classmethod
    def of(cls, view: View, sections: Sequence[Section]) -> Self:
        is_open = view.judgement.verdict == "inconclusive"
        found = findings(view, "undecided" if is_open else "failure")
        first = _in_view(found)
        return cls(
            headline=_headline(view, found),
            reasons=summary.reasons(view),
            findings=_statements(view, [found[place] for place in first]),
            more_findings=_statements(view, [f for at, f in enumerate(found) if at not in first]),
            accepted=_statements(view, findings(view, "accepted")),
            warnings=[
                *(
                    replace(item, mark=item.mark or "warning")
                    for item in leads_of(sections, "warning")
                ),
                *summary.warnings(view),
                *significant_but_no_failure(view),
                *wider_the_other_way(view),
            ],
            scores=leads_of(sections, "score"),
            causes=leads_of(sections, "cause"),
            remedies=[
                *(replace(item, mark="") for item in leads_of(sections, "remedy")),
                *_next_steps(view),
            ],
        )


def _in_view(found: Sequence[Finding]) -> list[int]:
    """The worst findings, and the worst of each attribute, so that none crowds out another."""
    kinds = grouped(
        range(len(found)), lambda at: (found[at][0].attribute, found[at][0].group is None)
    )
    first = [places[0] for places in kinds.values()][: 2 * _FINDINGS_IN_VIEW]
    others = [at for at in range(min(len(found), _FINDINGS_IN_VIEW)) if at not in first]
    return sorted(first + others[: max(_FINDINGS_IN_VIEW - len(first), 0)])


def _statements(view: View, found: Sequence[Finding]) -> list[Item]:
    items = [statement(view, finding) for finding in found[:_MOST_FINDINGS]]
    if rest := len(found) - len(items):
        items.append(Item(f"Another {rest:,} are in tests.parquet."))
    return items


def _headline(view: View, found: Sequence[Finding]) -> Item:
    plain = summary.headline(view.manifest)
    if plain.mark != "fail":
        return plain
    worst = [own[0][0] for own in grouped(found, lambda f: f[0].attribute).values()]
    whole = {each.name for each in view.parameters.attributes if not each.is_intersection}
    worst = [each for each in worst if each.attribute in whole] or worst
    if harmed := [each for each in worst if is_harm(view, each)]:
        names = [
            f"{view.phrases.members(each.attribute, each.group)} {within(each)}".strip()
            for each in harmed
        ]
        text = f"The decisions fall hardest on {wording.series(names, _MOST_NAMED)}."
    else:
        attributes = wording.series([each.attribute for each in worst], _MOST_NAMED)
        text = f"The decisions differ by {attributes}, by more than the policy allows."
    return Item(text, plain.text, plain.mark)


def ways_out(view: View) -> Iterator[Item]:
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


def _next_steps(view: View) -> Iterator[Item]:
    audit, verdict = view.manifest.audit, view.judgement.verdict
    if verdict == "inconclusive":
        yield from ways_out(view)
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
        "Look for a model that does as well with a smaller gap. Keep this one only on a recorded "
        "justification.",
        f"{searches}`policy.accept` records a reason and an end date.",
    )
