"""Names and marks that the study's sections share."""

from evenhand.report import wording
from evenhand.report.view import Row, View

_APPROACHES = {
    "baseline": "The current model",
    "unaware": "Without {}",
    "without_feature": "Without {}",
    "reweighing": "Reweighing",
    "reduction": "Reduction, {}",
}


def candidate_name(candidate: Row) -> str:
    """For a row of the table of alternatives."""
    return _APPROACHES[candidate.method].format(candidate.setting)


def sensitive_columns(view: View) -> list[str]:
    given = view.manifest.audit["mitigation"]["sensitive"]
    return [given] if isinstance(given, str) else list(given)


def sensitive_name(view: View) -> str:
    return wording.series(sensitive_columns(view))


def honest_mark(view: View, method: str) -> str:
    """Green only for a method that both passes the audit and is shown to help."""
    verdict = view.manifest.judgements[method].verdict
    if verdict == "pass":
        return "helped" if view.manifest.conclusions[method].helped else "unproven"
    return verdict
