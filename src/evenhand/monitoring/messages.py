"""The sentences of an alert, which must be enough to act on. A test's own are the report's."""

from collections.abc import Sequence

from evenhand.errors import some
from evenhand.monitoring.problems import Subject, comparison
from evenhand.policy.results import IN_PARTS, OVERALL, STRATUM, TestResult, severity
from evenhand.report import wording
from evenhand.report.findings import is_harm, statement
from evenhand.report.summary import candidate_name
from evenhand.report.view import View
from evenhand.store.run_folder import RunFolder

_MOST_NAMED = 3


def failures(view: View) -> dict[TestResult, str]:
    """The worst failing test of each subject, in words. Those over all rows come first."""
    failing = sorted((test for test in view.tests if test.disposition == "failure"), key=severity)
    strata: dict[object, list[TestResult]] = {}
    worst: dict[str, TestResult] = {}
    for test in sorted(failing, key=lambda test: (test.scope == STRATUM, test.scope != OVERALL)):
        worst.setdefault(Subject.of(test).key, test)
        if test.stratum and test.parity is not None:
            strata.setdefault(comparison(test, over_all=True), []).append(test)
    return {test: _failure(view, test, strata.get(_extent(test), [])) for test in worst.values()}


def worse_off(view: View, test: TestResult) -> str | None:
    return test.from_worse_side(view.parameters.positive_is).group if is_harm(view, test) else None


def figures(test: TestResult) -> str:
    if test.parity is None:
        gap = test.difference_lb is not None and f"a gap of {wording.amount(test.difference)}"
        return gap or "no figure can be shown"
    interval = wording.interval(test.parity_lb, test.parity_ub)
    return wording.ratio(test.parity) + (f" ({interval})" if interval else "")


def level_before(test: TestResult, earlier: Sequence[TestResult], run: RunFolder) -> str:
    """A stratum that is new, as a model version is, had no level: that of all rows stands in."""
    when = f"on {run.day}" if run.day else "in the run before"
    if days := run.manifest.days_of(test.metric):
        when = f"in the decisions of {days}"
    levels = {comparison(one): wording.ratio(one.parity) for one in earlier if not one.is_withheld}
    if same := levels.get(comparison(test)):
        return f"It was {same} {when}."
    whole = levels.get(comparison(test, over_all=True))
    return f"Over all rows it was {whole} {when}." if whole else ""


def check_message(check: View) -> str:
    manifest, failing = check.manifest, failures(check)
    assert manifest.promotion
    outcome = "is blocked" if manifest.decision == "block" else "is not promoted (inconclusive)"
    # The sentence of a test that fails over all rows speaks for its strata.
    overall = set(map(_extent, failing))
    told = [
        sentence
        for test, sentence in failing.items()
        if test.scope != STRATUM or comparison(test, over_all=True) not in overall
    ]
    opening = f"The candidate for {manifest.name}, {candidate_name(manifest)}, {outcome}."
    lines = [opening, " ".join(manifest.promotion.reasons), some(told, _MOST_NAMED, "\n")]
    return "\n".join(lines).strip()


def _extent(test: TestResult) -> tuple[str, ...]:
    """A test across strata, or under controls, covers all rows as the plain one does."""
    return comparison(test, over_all=test.scope not in IN_PARTS)


def _failure(view: View, test: TestResult, strata: Sequence[TestResult]) -> str:
    """`strata` are those in which the same comparison fails, the worst first."""
    said = statement(view, [test])
    sentences = [f"The {test} fails.", said.text, said.detail]
    if harmed := worse_off(view, test):
        sentences.append(f"Worse off: {view.phrases.members(test.attribute, harmed)}.")
    for widest in strata[:1]:
        others = f", and it fails in {len(strata) - 1:,} more of the strata" if strata[1:] else ""
        where = f"{widest.column} is {widest.stratum}"
        sentences.append(f"The gap is clearest where {where}, at {figures(widest)}{others}.")
    return " ".join(filter(None, sentences))
