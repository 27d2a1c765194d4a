"""What a reader must know first. The report opens with it, and the terminal prints it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from evenhand.policy.results import TestResult
from evenhand.policy.tables import grouped
from evenhand.report import summary
from evenhand.report.answer import Answer
from evenhand.report.blocks import Item, Section, leads_of
from evenhand.report.findings import (
    findings,
    significant_but_no_failure,
    statement,
    wider_the_other_way,
)
from evenhand.report.next_steps import next_steps
from evenhand.report.view import View

_FINDINGS_IN_VIEW = 3
_MOST_FINDINGS = 200

Finding = Sequence[TestResult]


@dataclass(frozen=True)
class Opening:
    answer: Answer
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
            answer=Answer.of(view),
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
                *next_steps(view),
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
