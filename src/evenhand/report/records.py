"""What lets a reader trust a run: its rows, its contract, its methods and its origin."""

import math
from collections.abc import Iterator, Sequence

from evenhand.report import summary, wording
from evenhand.report.blocks import Block, Entry, Facts, Folded, Item, Items, Table, listed
from evenhand.report.view import Row, View
from evenhand.store.manifest import RowCounts, SplitSizes

BAD_ROWS = "bad_rows.csv"

_MOST_BREACHES = 20
_MOST_INPUTS = 10


def notes(view: View) -> Iterator[Block]:
    manifest = view.manifest
    if items := [Item(note) for note in [*manifest.notes, *alerts_raised(view)]]:
        yield Items(items)


def alerts_raised(view: View) -> list[str]:
    """Their kinds alone, since the findings and shifts have said the rest."""
    kinds = [alert.kind.replace("_", " ") for alert in view.manifest.alerts]
    unheard = "" if view.manifest.audit.get("notify") else " Nobody is told: there is no `notify`."
    return [f"Alerts raised: {wording.series(kinds)}.{unheard}"] if kinds else []


def row_accounting(view: View) -> Iterator[Block]:
    manifest = view.manifest
    notes = list(_gaps_in_rows(view)) if manifest.judgements else []
    caption = "Every row received is audited or left out for a reason"
    if matured := view.matured:
        yield _accounts(caption, manifest.rows, None, notes)
        yield _accounts(
            f"The same for the outcomes, of {matured.period}", matured.rows, manifest.split
        )
    else:
        yield _accounts(caption, manifest.rows, manifest.split, notes)
    yield from _match_rates(view)


def _accounts(
    caption: str, rows: RowCounts, split: SplitSizes | None, notes: Sequence[str] = ()
) -> Table:
    counts = {"Received": rows.received}
    counts |= {f"Left out, {why}": n for why, n in summary.exclusions(rows).items()}
    counts["Audited"] = rows.audited
    if split:
        parts = {
            "Of those, for training the model": split.trained,
            "Of those, for fitting the rules": split.fitted,
            "Of those, held out and tested": split.measured,
        }
        counts |= {name: n for name, n in parts.items() if n}
    if rows.people not in (0, rows.audited):
        counts["People among the audited rows"] = rows.people
    return Table(
        caption, ["Rows", "Number"], [[name, f"{n:,}"] for name, n in counts.items()], notes
    )


def _gaps_in_rows(view: View) -> Iterator[str]:
    for name, n in view.judgement.unknown.items():
        if n:
            yield f"Rows that are in no group by {name}, which count in the other tests: {n:,}."
    if unknown := summary.taken_as_unknown(view.manifest):
        yield f"{unknown} To test one as a group, name it under `merge`."
    if unlabelled := view.judgement.unlabelled:
        which = (
            f"of {view.matured.period}" if view.matured else "which count in selection rates alone"
        )
        yield f"Rows with no actual outcome, {which}: {unlabelled:,}."


def _match_rates(view: View) -> Iterator[Block]:
    rows: list[list[Entry]] = [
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


def bad_rows(view: View) -> str:
    is_listed = any(row.message and len(row.first_rows) for row in view.rows("validation"))
    return f"The rows are listed in {BAD_ROWS}, in the run's folder." if is_listed else ""


def contract(view: View) -> Iterator[Block]:
    if not (checks := view.rows("validation")):
        return
    broken = [Item(row.message, mark=row.severity) for row in checks if row.message]
    met = sum(row.success for row in checks)
    yield f"The data met {met:,} of its contract's {wording.counted(len(checks), 'check')}."
    yield from listed(broken, _MOST_BREACHES, "breaches")
    yield from filter(None, [bad_rows(view)])
    header = ["Column", "Rule", "Origin", "Rows in breach", "Result"]
    table = Table("Every check", header, [_check(row) for row in checks], text_columns=3)
    yield Folded(table.caption, [table])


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


def _check(row: Row) -> list[Entry]:
    breaches = "" if row.unexpected_count is None else f"{row.unexpected_count:,}"
    result = Item(mark="met" if row.success else row.severity)
    return [row.column or "All", row.rule, row.origin, breaches, result]
