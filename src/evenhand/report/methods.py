"""How a report's figures and verdicts were reached, under this run's own policy."""

from collections.abc import Iterator

from evenhand.policy.settings import Policy
from evenhand.report import wording
from evenhand.report.blocks import Block, Facts
from evenhand.report.view import View

_INTERVALS = (
    "Clopper-Pearson for rates, Miettinen-Nurminen for parities, and exact ones for odds ratios, "
    "which are conditional maximum likelihood estimates."
)
_SIZE = (
    "A gap in people is the difference of two rates, times the people that the worse-off side's "
    "rate is taken over: how many would fare otherwise at the other side's rate. Findings are "
    "ordered by the least gap that their interval allows."
)
_DESIGN = (
    "Rows of one person or cluster are not independent, and weights are unequal. So intervals and "
    "tests use each group's effective size, shrunk where it has few units (Korn and Graubard, "
    "1998). A count is of rows, and a rate is weighted."
)
_AMOUNTS = (
    "By linearisation over people or clusters, with Student's allowance; Fieller's for a ratio. "
    "After controls, a gap is the group's coefficient in least squares, with robust errors."
)
_LIMITS = (
    "This report is statistical evidence about these rows. It does not prove why a gap exists, "
    "and is neither legal advice nor a finding of compliance with any law."
)


def methods(view: View) -> Iterator[Block]:
    if not view.manifest.run_parameters:
        return
    facts = {
        "What is compared": _comparisons(view.policy),
        "A test's verdict": _test_verdict(view.policy),
        "The run's verdict": _run_verdict(view.policy),
        "The size of a gap": _SIZE,
        "Intervals": _INTERVALS,
        "Tests": "Fisher's exact test for two groups. Pearson's chi-squared over all groups, with "
        "Yates's correction where there are two. Bayes factors are Gunel and Dickey's, with a "
        f"prior concentration of {view.parameters.prior:g}.",
        "People and weights": _DESIGN if "moments" in view.stored else "",
        "Mitigation": _mitigation(view.policy) if view.manifest.conclusions else "",
        "Small groups": _small_groups(view.manifest.mask_below),
        "Limits": _LIMITS,
    }
    if view.phrases.amount:
        facts |= {"The size of a gap": "", "Intervals": _AMOUNTS, "Tests": "Welch's t test."}
    yield Facts([(name, text) for name, text in facts.items() if text])


def _comparisons(policy: Policy) -> str:
    pairs = (
        f" Groups of {policy.min_group_size:,} or more people are also compared with each other, "
        "both ways round."
    )
    return (
        "Each group is compared with the privileged one, which the audit names as its reference."
        + (pairs if policy.compare == "all" else "")
    )


def _test_verdict(policy: Policy) -> str:
    significant = f"its p-value after Holm's correction is below {policy.alpha:.6g}"
    shown = "its interval, widened for the number of tests, lies wholly outside"
    fails = {
        "likely": f"its ratio lies outside and {significant}. That is the four-fifths rule with "
        "statistical significance (29 CFR 1607.4(D)), where the band starts at 0.8. The failure "
        f"is “shown” if {shown}, and otherwise “likely”",
        "shown": f"{shown}, and {significant}",
    }
    return (
        f"A test passes when its {wording.level(policy)} interval lies wholly inside "
        f"{wording.band(policy)}. It fails when {fails[policy.fail_when]}. Any other test is "
        "inconclusive, or undefined where a rate cannot be compared."
    )


def _run_verdict(policy: Policy) -> str:
    return (
        "A run fails if any test fails that is not accepted: overall, within or across strata, "
        "after controls, or of the small groups together. It passes if each attribute has a test "
        f"of a group of {policy.min_group_size:,} or more people, all such tests pass or are "
        "accepted, and they would still do so whatever the missing data may hide. It cannot pass "
        f"if a group, decision or needed outcome is unknown for over {100 * policy.max_unknown:g}% "
        "of people, if the decisions are all on one side, or if they run against the outcomes. "
        "Otherwise it is inconclusive."
    )


def _mitigation(policy: Policy) -> str:
    return (
        "Rules by group come from fairlearn's ThresholdOptimizer, which maximises balanced "
        "accuracy here; a group that they set aside gets the cut-off that is best over all "
        "rows. The common threshold is the most even single cut-off among those that lose at "
        f"most {100 * policy.max_accuracy_loss:g} of the 100 points of balanced accuracy. The "
        "corrected p-value is from Nadeau and Bengio's paired test."
    )


def _small_groups(mask_below: int) -> str:
    if mask_below <= 1:
        return "Every group is shown, however small, so a figure may be about one person."
    return (
        f"The outcomes of a group or stratum of under {mask_below:,} people are withheld, and so "
        "is any figure from which a sum or difference would give them. No figure is altered. The "
        "verdicts count everyone, as do the Parquet tables beside this report."
    )
