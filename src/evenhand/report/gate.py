"""A check's champion beside its candidate, in the one table that the decision rests on."""

from collections.abc import Iterator

from evenhand.policy.promotion import MERITS, Change
from evenhand.policy.results import OVERALL, TestResult, severity
from evenhand.policy.summaries import CHAMPION
from evenhand.report import wording
from evenhand.report.blocks import Block, Entry, Item, Table
from evenhand.report.view import View
from evenhand.statistics.metrics import ALL_METRICS

_MOST_PARITIES = 6
_MOVES = {"fairer": "Fairer", "further": "Less fair", None: "No clear change"}


def both_models(view: View) -> Iterator[Block]:
    """It has no badges, so that the decision above it is the only verdict in sight."""
    promotion = view.manifest.promotion
    if promotion is None or CHAMPION not in view.manifest.judgements:
        return
    compared = [
        test for test in view.tests if test.scope == OVERALL and test.champion_parity is not None
    ]
    tests = sorted(
        compared, key=lambda t: (t.verdict != "fail" and t.moved != "further", severity(t))
    )
    measures = {"Accuracy": promotion.accuracy, "Balanced accuracy": promotion.balanced_accuracy}
    if (one_sided := view.parameters.one_sided) and not view.withheld("accuracy"):
        measures[wording.capitalised(MERITS[one_sided[0]])] = one_sided[1]
    rows = [
        *(_parities(test) for test in tests[:_MOST_PARITIES]),
        *([name, *_change(change)] for name, change in measures.items() if change),
    ]
    if error := promotion.error:
        change = wording.estimate(error.change, error.lb, error.ub, "{:+z.2%}".format)
        rows.append(
            [
                "Mean absolute error",
                *map(view.phrases.money, (error.champion, error.candidate)),
                change,
            ]
        )
    notes = [
        f"A parity of 1 means equal rates, and the band is {wording.band(view.policy)}. "
        f"Small figures are {wording.level(view.policy)} intervals."
    ]
    if rest := tests[_MOST_PARITIES:]:
        notes.append(f"These are the worst parities. The other {len(rest):,} are further down.")
    header = ["Measure", "Champion", "Candidate", "Change"]
    yield Table("The model in use and the candidate, on the same people", header, rows, notes)


def _parities(test: TestResult) -> list[Entry]:
    subject = wording.capitalised(f"{ALL_METRICS[test.metric].rate_name} by {test.attribute}")
    return [
        Item(f"Parity of {test.group} against {test.against}", subject),
        wording.ratio(test.champion_parity),
        wording.estimate(test.parity, test.parity_lb, test.parity_ub),
        _MOVES[test.moved],
    ]


def _change(change: Change) -> list[Entry]:
    gain, low, high = (f"{100 * value:+z.2f}" for value in (change.change, change.lb, change.ub))
    accuracies = map(wording.percent, (change.champion, change.candidate))
    return [*accuracies, Item(f"{gain} points", f"{low} to {high}")]
