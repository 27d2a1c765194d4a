"""What lets a reader trust a run: its rows, its contract, its methods and its origin."""

import math
from collections.abc import Iterator

from evenhand.document import summary, wording
from evenhand.document.blocks import Block, Cell, Facts, Folded, Item, Items, Table, listed
from evenhand.document.masking import Row
from evenhand.document.view import View

_MOST_BREACHES = 20
_MOST_INPUTS = 10


def notes(view: View) -> Iterator[Block]:
    manifest = view.manifest
    if items := [Item(note) for note in [*manifest.notes, *alerts_raised(view)]]:
        yield Items(items)


def alerts_raised(view: View) -> list[str]:
    """Their kinds alone, since the findings and shifts have said the rest."""
    kinds = [alert.kind.replace("_", " ") for alert in view.manifest.alerts]
    return [f"Alerts raised: {wording.series(kinds)}."] if kinds else []


def row_accounting(view: View) -> Iterator[Block]:
    manifest = view.manifest
    counts = {"Received": manifest.rows.received}
    counts |= {f"Left out, {why}": n for why, n in summary.exclusions(manifest).items()}
    counts["Audited"] = manifest.rows.audited
    if split := manifest.split:
        parts = {
            "Of those, for training the model": split.trained,
            "Of those, for fitting the rules": split.fitted,
            "Of those, held out and tested": split.measured,
        }
        counts |= {name: n for name, n in parts.items() if n}
    gaps = []
    if manifest.judgements:
        gaps = [
            f"{name} is unknown for {wording.people(n)}, who count in the other attributes' tests."
            for name, n in view.judgement.unknown.items()
            if n
        ]
        if unlabelled := view.judgement.unlabelled:
            gaps.append(
                f"There is no actual outcome for {wording.people(unlabelled)}, "
                "who count in selection rates alone."
            )
    rows = [[name, f"{n:,}"] for name, n in counts.items()]
    yield Table(
        "Everyone received is audited or left out for a reason", ["Rows", "People"], rows, gaps
    )
    yield from _match_rates(view)


def _match_rates(view: View) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [
            join.data,
            ", ".join(join.on),
            f"{join.rows:,}",
            f"{join.rows - join.matched:,}",
            "No rows"
            if join.match_rate is None
            else f"{math.floor(1000 * join.matched / join.rows) / 10:g}%",
        ]
        for join in view.manifest.joins
    ]
    if rows:
        header = ["Table", "Key", "Rows", "Without a match", "Match rate"]
        note = "A row without a match is audited, with that table's columns unknown."
        yield Table(
            "How many rows found a match in each joined table", header, rows, [note], text_columns=2
        )


def contract(view: View) -> Iterator[Block]:
    if not (checks := view.rows("validation")):
        return
    broken = [Item(row.message, mark=row.severity) for row in checks if row.message]
    met = sum(row.success for row in checks)
    yield f"The data met {met:,} of its contract's {wording.counted(len(checks), 'check')}."
    yield from listed(broken, _MOST_BREACHES, "breaches")
    header = ["Column", "Rule", "Origin", "Rows in breach", "Result"]
    table = Table("Every check", header, [_check(row) for row in checks], text_columns=3)
    yield Folded(table.caption, [table])


def methods(view: View) -> Iterator[Block]:
    if not view.manifest.basis:
        return
    policy, level = view.policy, wording.level(view.policy)
    pairs = [
        (
            "A test's verdict",
            f"A test passes when its {level} interval lies wholly inside {wording.band(policy)}. "
            "It fails when the interval, widened for the number of tests, lies wholly outside, "
            f"and its p-value after Holm's correction is below {policy.alpha:.6g}. Otherwise it "
            "is inconclusive, or undefined where a rate cannot be compared.",
        ),
        (
            "The run's verdict",
            "A run fails if any test fails that is not accepted. It passes if each attribute has "
            f"a test of a group of {policy.min_group_size:,} or more people, all such tests pass "
            "or are accepted, and the group or a needed outcome is unknown for at most "
            f"{100 * policy.max_unknown:g}% of people. It cannot pass if a larger share of such "
            "a group has no prediction, or if a threshold puts everyone on one side. Otherwise it "
            "is inconclusive.",
        ),
        (
            "Intervals",
            "Clopper-Pearson for rates, Miettinen-Nurminen for parities, and exact ones for odds "
            "ratios, which are conditional maximum likelihood estimates.",
        ),
        (
            "Tests",
            "Fisher's exact test for a group. Pearson's chi-squared over all groups, with Yates's "
            "correction where there are two. Bayes factors are Gunel and Dickey's, with a prior "
            f"concentration of {view.basis.prior:g}.",
        ),
    ]
    if view.manifest.conclusions:
        mitigation = (
            "Rules by group come from fairlearn's ThresholdOptimizer, which maximises balanced "
            "accuracy here; a group that they set aside gets the cut-off that is best over all "
            "rows. The common threshold is the most even single cut-off among those that lose at "
            f"most {100 * policy.max_accuracy_loss:g} of the 100 points of balanced accuracy. The "
            "corrected p-value is from Nadeau and Bengio's paired test."
        )
        pairs.append(("Mitigation", mitigation))
    if view.manifest.mask_below > 1:
        masking = (
            f"The outcomes of groups of under {view.manifest.mask_below:,} people are not shown. "
            "They count in every test and in the larger groups that hold them, so a reader may "
            "be able to work some out by subtraction."
        )
        pairs.append(("Small groups", masking))
    limits = (
        "This report is statistical evidence about these rows. It does not show why a gap exists, "
        "and is neither legal advice nor a finding of compliance with any law."
    )
    yield Facts([*pairs, ("Limits", limits)])


def provenance(view: View) -> Iterator[Block]:
    manifest = view.manifest
    facts = {
        "Run": manifest.run_id,
        "Champion's run": manifest.champion,
        "Started": wording.moment(manifest.started_at),
        "Finished": wording.moment(manifest.finished_at),
        "Seed": str(manifest.seed),
        "Software": ", ".join(f"{name} {number}" for name, number in manifest.versions.items()),
        "To verify": "Run “evenhand verify” on the folder that holds this report. It checks each "
        "file's hash and recomputes the tests from the counts.",
    }
    yield Facts([(name, text) for name, text in facts.items() if text])
    inputs = [
        Item(one.path, f"SHA-256 {one.sha256}" if one.sha256 else "", mark="input")
        for one in manifest.inputs
    ]
    yield from listed(inputs, _MOST_INPUTS, "inputs")


def _check(row: Row) -> list[Cell]:
    breaches = "" if row.unexpected_count is None else f"{row.unexpected_count:,}"
    result = Item(mark="met" if row.success else row.severity)
    return [row.column or "All", row.rule, row.origin, breaches, result]
