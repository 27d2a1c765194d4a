"""The nine fairness metrics, each a ratio of cells of a group's confusion matrix."""

from dataclasses import dataclass

CELLS = ("tn", "fp", "fn", "tp", "unlabelled_negative", "unlabelled_positive")
"""People by actual label (negative, positive, none yet), then by prediction."""

_LABELLED = ("tn", "fp", "fn", "tp")
_SELECTED = ("fp", "tp", "unlabelled_positive")


@dataclass(frozen=True)
class Metric:
    """A metric, and the words for it: of so many `among`, so many `event`."""

    code: str
    name: str
    rate_name: str
    numerator: tuple[str, ...]
    denominator: tuple[str, ...]
    among: str
    event: str

    @property
    def needs_labels(self) -> bool:
        return self.denominator != CELLS

    @property
    def is_rate(self) -> bool:
        """False for a bare count, which has a ratio but no interval or test."""
        return self.code != "dp"


METRICS = {
    metric.code: metric
    for metric in (
        Metric(
            "prp",
            "predictive rate parity",
            "precision",
            numerator=("tp",),
            denominator=("tp", "fp"),
            among="people predicted positive",
            event="had a positive outcome",
        ),
        Metric(
            "pp",
            "proportional parity",
            "selection rate",
            numerator=_SELECTED,
            denominator=CELLS,
            among="people",
            event="were predicted positive",
        ),
        Metric(
            "ap",
            "accuracy parity",
            "accuracy",
            numerator=("tp", "tn"),
            denominator=_LABELLED,
            among="people with a known outcome",
            event="were predicted correctly",
        ),
        Metric(
            "fnrp",
            "false negative rate parity",
            "false negative rate",
            numerator=("fn",),
            denominator=("tp", "fn"),
            among="people with a positive outcome",
            event="were predicted negative",
        ),
        Metric(
            "fprp",
            "false positive rate parity",
            "false positive rate",
            numerator=("fp",),
            denominator=("tn", "fp"),
            among="people with a negative outcome",
            event="were predicted positive",
        ),
        Metric(
            "tprp",
            "true positive rate parity",
            "true positive rate",
            numerator=("tp",),
            denominator=("tp", "fn"),
            among="people with a positive outcome",
            event="were predicted positive",
        ),
        Metric(
            "npvp",
            "negative predictive value parity",
            "negative predictive value",
            numerator=("tn",),
            denominator=("tn", "fn"),
            among="people predicted negative",
            event="had a negative outcome",
        ),
        Metric(
            "sp",
            "specificity parity",
            "specificity",
            numerator=("tn",),
            denominator=("tn", "fp"),
            among="people with a negative outcome",
            event="were predicted negative",
        ),
        Metric(
            "dp",
            "demographic parity",
            "number predicted positive",
            numerator=_SELECTED,
            denominator=CELLS,
            among="people",
            event="were predicted positive",
        ),
    )
}

SCORE_METRICS = {
    code: Metric(code, f"{name} parity", rate_name, (), _LABELLED, among, event)
    for code, name, rate_name, among, event in (
        (
            "auc",
            "AUC",
            "AUC",
            "pairs of people with different outcomes",
            "were ranked in the right order",
        ),
        (
            "calibration",
            "calibration",
            "ratio of observed to expected outcomes",
            "outcomes that the scores lead one to expect",
            "happened",
        ),
    )
}
"""Measured on scores, at no cut-off. Their tests have a `rate`, but no numerator or denominator."""

IMPACT = Metric(
    "impact",
    "impact ratio",
    "rate of the good outcome",
    (),
    CELLS,
    "people",
    "had the good outcome",
)

ALL_METRICS = METRICS | SCORE_METRICS | {IMPACT.code: IMPACT}
"""Whatever a test may be about."""

EQUALIZED_ODDS = "eo"


def expand_metric(code: str) -> tuple[str, ...]:
    """Equalized odds is two tests, so that opposite gaps cannot cancel."""
    return ("tprp", "fprp") if code == EQUALIZED_ODDS else (code,)
