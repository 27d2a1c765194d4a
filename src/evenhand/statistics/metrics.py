"""Metrics, each a ratio of two measures, and the registry of all that a policy may test."""

from dataclasses import dataclass
from typing import Literal

PositiveIs = Literal["good", "bad"] | None

CELLS = ("tn", "fp", "fn", "tp", "unlabelled_negative", "unlabelled_positive")
"""The measures of a decision: people by actual label (negative, positive, none), and prediction."""
AMOUNTS = ("one", "amount", "labelled", "predicted", "truth", "error")
"""The measures of an amount. The last four are 0 where the true amount is not known."""
LEVEL, LOG_LEVEL = "level", "log_level"
"""An amount, or its logarithm, less what the controls account for."""
BLANKS, ZERO = "blanks", "zero"
"""The part of that which blank controls account for; and 1 for an amount of 0."""
_LABELLED = ("tn", "fp", "fn", "tp")
_SELECTED = ("fp", "tp", "unlabelled_positive")


@dataclass(frozen=True)
class Metric:
    """A group's total of some measures over its total of others.

    Args:
        code: Its name in a policy and in tables.
        name: The name of its parity.
        rate_name: The name of the ratio itself, such as "selection rate".
        numerator: The measures that are added up above the line.
        denominator: Those below it.
        among: With `event`, the words for a rate: of so many `among`, so many `event`.
        event: What befell those in the numerator.
        higher_is: What a higher value means for a group: `better`, `worse`, or more `positive` or
            `negative` decisions for like people, which the audit's `positive_is` then weighs.
        needs_labels: Whether it rests on the true outcomes.
        view_of: The metric whose disparity it shows in another way. They share acceptances.
        by_difference: Whether a policy holds its difference to a band, in place of its ratio.
    """

    code: str
    name: str
    rate_name: str
    numerator: tuple[str, ...] = ()
    denominator: tuple[str, ...] = ()
    among: str = "people"
    event: str = ""
    higher_is: Literal["better", "worse", "positive", "negative"] | None = None
    needs_labels: bool = False
    view_of: str | None = None
    by_difference: bool = False

    @property
    def is_rate(self) -> bool:
        """False for a bare count, which has a ratio but no interval or test."""
        return self.code != "dp"

    @property
    def is_of_decisions(self) -> bool:
        return bool(self.numerator) and set(self.numerator) <= set(CELLS)

    @property
    def is_of_amounts(self) -> bool:
        return self.code in AMOUNT_METRICS

    @property
    def subject(self) -> str:
        """The code that stands for its disparity."""
        return self.view_of or self.code

    def benefit(self, positive_is: PositiveIs) -> int:
        """1 if a higher value is better for a group, -1 if it is worse, and 0 if not known."""
        side = {"good": 1, "bad": -1, None: 0}[positive_is]
        signs = {"better": 1, "worse": -1, "positive": side, "negative": -side, None: 0}
        return signs[self.higher_is]


ALL_METRICS: dict[str, Metric] = {}
"""Whatever a test may be about, by code. An analysis adds its own with `register`."""


def register(metric: Metric) -> Metric:
    ALL_METRICS[metric.code] = metric
    return metric


METRICS = {
    metric.code: register(metric)
    for metric in (
        Metric(
            "prp",
            "predictive rate parity",
            "precision",
            numerator=("tp",),
            denominator=("tp", "fp"),
            among="people predicted positive",
            event="had a positive outcome",
            needs_labels=True,
        ),
        Metric(
            "pp",
            "proportional parity",
            "selection rate",
            numerator=_SELECTED,
            denominator=CELLS,
            event="were predicted positive",
            higher_is="positive",
        ),
        Metric(
            "ap",
            "accuracy parity",
            "accuracy",
            numerator=("tp", "tn"),
            denominator=_LABELLED,
            among="people with a known outcome",
            event="were predicted correctly",
            higher_is="better",
            needs_labels=True,
        ),
        Metric(
            "fnrp",
            "false negative rate parity",
            "false negative rate",
            numerator=("fn",),
            denominator=("tp", "fn"),
            among="people with a positive outcome",
            event="were predicted negative",
            higher_is="negative",
            needs_labels=True,
        ),
        Metric(
            "fprp",
            "false positive rate parity",
            "false positive rate",
            numerator=("fp",),
            denominator=("tn", "fp"),
            among="people with a negative outcome",
            event="were predicted positive",
            higher_is="positive",
            needs_labels=True,
        ),
        Metric(
            "tprp",
            "true positive rate parity",
            "true positive rate",
            numerator=("tp",),
            denominator=("tp", "fn"),
            among="people with a positive outcome",
            event="were predicted positive",
            higher_is="positive",
            needs_labels=True,
        ),
        Metric(
            "npvp",
            "negative predictive value parity",
            "negative predictive value",
            numerator=("tn",),
            denominator=("tn", "fn"),
            among="people predicted negative",
            event="had a negative outcome",
            needs_labels=True,
        ),
        Metric(
            "sp",
            "specificity parity",
            "specificity",
            numerator=("tn",),
            denominator=("tn", "fp"),
            among="people with a negative outcome",
            event="were predicted negative",
            higher_is="negative",
            needs_labels=True,
        ),
        Metric(
            "dp",
            "demographic parity",
            "number predicted positive",
            numerator=_SELECTED,
            denominator=CELLS,
            event="were predicted positive",
            higher_is="positive",
        ),
    )
}
"""The nine of R's jfa, which every audit of decisions measures."""

REFUSAL = register(
    Metric(
        "rrp",
        "rejection rate parity",
        "rate of negative decisions",
        numerator=("tn", "fn", "unlabelled_negative"),
        denominator=CELLS,
        event="were predicted negative",
        higher_is="negative",
        view_of="pp",
    )
)
FLIPS = register(Metric("flips", "net flips", "selection rate", higher_is="positive", view_of="pp"))
IMPACT, SCORING = (
    register(Metric(code, name, rate_name, higher_is="better", view_of="pp"))
    for code, name, rate_name in (
        ("impact", "impact ratio", "rate of the good outcome"),
        ("scoring", "scoring rate parity", "scoring rate"),
    )
)
SLOPE = register(
    Metric("slope", "slope parity", "calibration slope", needs_labels=True, view_of="calibration")
)
SCORE_METRICS = {
    metric.code: register(metric)
    for metric in (
        Metric(
            "auc",
            "AUC parity",
            "Gini coefficient (2 AUC - 1)",
            higher_is="better",
            needs_labels=True,
        ),
        Metric(
            "calibration",
            "calibration parity",
            "ratio of observed to expected outcomes",
            needs_labels=True,
        ),
    )
}
"""Measured on scores, at no cut-off. They are no plain ratios of totals."""
AMOUNT_METRICS = {
    metric.code: register(metric)
    for metric in (
        Metric(
            "mean", "mean amount parity", "mean amount", ("amount",), ("one",), higher_is="positive"
        ),
        Metric(
            "bias",
            "bias parity",
            "ratio of predicted to true amounts",
            ("predicted",),
            ("truth",),
            higher_is="positive",
            needs_labels=True,
        ),
        Metric(
            "mae",
            "error parity",
            "mean absolute error",
            ("error",),
            ("labelled",),
            higher_is="worse",
            needs_labels=True,
        ),
    )
}

EQUALIZED_ODDS = "eo"


def expand_metric(code: str) -> tuple[str, ...]:
    """Equalized odds is two tests, so that opposite gaps cannot cancel."""
    return ("tprp", "fprp") if code == EQUALIZED_ODDS else (code,)
