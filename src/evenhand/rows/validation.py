"""The guards' results for all the data, and the one wording of a refusal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product

import pandas as pd
import pyarrow as pa

from evenhand.errors import DataNotReadyError, RefusedError, listing
from evenhand.labels import find_label, label_key, label_keys
from evenhand.limits import MAX_BAD_ROWS_LISTED
from evenhand.rows.contingency import ROWS_NAMED, people_by_label
from evenhand.rows.groups import combine_answers
from evenhand.rows.guards import IN_SET, ROW_COUNT, Breaches, RuleResult
from evenhand.rows.outcomes import is_foreign, label_listing, unknown_labels
from evenhand.rows.plan import Plan
from evenhand.rows.scan import Scan
from evenhand.rows.spec import Spec
from evenhand.rows.where import is_slip

_CONTAINS = "expect_column_distinct_values_to_contain_set"
VALIDATION_COLUMNS = {
    **dict.fromkeys(["column", "rule", "expectation", "origin", "severity"], "str"),
    "success": "bool",
    **dict.fromkeys(["unexpected_count", "element_count"], "Int64"),
    "first_rows": "object",
    "message": "str",
}


@dataclass(frozen=True)
class Validation:
    results: Sequence[RuleResult] = ()

    def require_success(self) -> None:
        """Refuse the data with all its errors at once."""
        if errors := {r.message: r for r in self.results if r.message and r.severity == "error"}:
            kind = DataNotReadyError if all(r.means_late for r in errors.values()) else RefusedError
            raise kind("\n- ".join(["The data breaks its contract:", *errors]))

    def table(self) -> pd.DataFrame:
        rows = [dict(vars(result)) for result in self.results]
        for row, result in zip(rows, self.results, strict=True):
            row["first_rows"] = [place.row for place in result.places[:ROWS_NAMED]]
            if found := result.breaches:
                row |= {"unexpected_count": found.count, "element_count": found.total}
        return pd.DataFrame(rows, columns=list(VALIDATION_COLUMNS)).astype(VALIDATION_COLUMNS)

    def bad_rows(self) -> pa.Table:
        """Where each broken rule is broken, for the data's owner. It quotes no cell."""
        rows = [
            {"file": place.file, "row": place.row, "column": each.column, "rule": each.rule}
            for each in self.results
            if each.message
            for place in each.places
        ]
        table = pa.Table.from_pylist(rows)
        return table.drop_columns("file") if rows and not rows[0]["file"] else table

    @property
    def outline(self) -> str:
        return f"{sum(r.success for r in self.results):,} of {len(self.results):,} rules met"


def validate(plan: Plan, scan: Scan) -> Validation:
    """Judge the data by the guards and the contracts."""
    guarded = zip(plan.guards, scan.breaches, strict=True)
    absences = {column: scan.places.discreet(why or "") for column, why in plan.absences.items()}
    results = [
        *(
            RuleResult(column, "is present", "expect_column_to_exist", not why, remedy=why)
            for column, why in absences.items()
        ),
        _has_rows(plan, scan),
        *(guard.result(found) for guard, found in guarded if found.total or scan.selected),
        *(plan.terms.judge(plan, scan) if plan.terms else ()),
        *_label_results(plan.spec, scan),
        *_absent_values(plan.spec, scan),
        *_one_unit(plan.spec, scan),
    ]
    told = _to_tell(results)
    rows = [
        each.breaches.rows[: None if n in told else ROWS_NAMED] if each.breaches else ()
        for n, each in enumerate(results)
    ]
    places = scan.places.of(chain(*rows))
    for n, result in enumerate(results):
        located = replace(result, places=tuple(places[row] for row in rows[n]))
        results[n] = replace(located, message=_message(located) if n in told else None)
    return Validation(results)


def _to_tell(results: Sequence[RuleResult]) -> set[int]:
    """The places of the failures, less those that only repeat a graver or a wider one."""

    def weight(place: int) -> tuple[bool, int]:
        result = results[place]
        return result.severity == "error", result.breaches.count if result.breaches else 0

    failures = [place for place, result in enumerate(results) if not result.success]
    told: dict[str | None, list[int]] = {}
    for place in sorted(failures, key=weight, reverse=True):
        of_column = told.setdefault(results[place].column, [])
        if not any(_repeats(results[place], results[other]) for other in of_column):
            of_column.append(place)
    return {place for of_column in told.values() for place in of_column}


def _repeats(result: RuleResult, other: RuleResult) -> bool:
    mine, theirs = result.breaches, other.breaches
    if not (result.column and mine and mine.count and theirs) or other.means_late:
        return False
    are_all_named = len(mine.rows) < MAX_BAD_ROWS_LISTED or mine.count == theirs.count
    return are_all_named and set(mine.rows) <= set(theirs.rows)


def _has_rows(plan: Plan, scan: Scan) -> RuleResult:
    remedy = "Check that it is the right data, and that the export has finished."
    if window := plan.window:
        days = " to ".join(map(str, dict.fromkeys(window)))
        remedy = f"Only rows of {days} count: choose others with --date and `window`."
    if filtered := scan.excluded["filtered"]:
        remedy = f"`where` leaves out all {filtered:,} rows. Check how its values are written."
    rule = "the number of rows is at least 1"
    return RuleResult(None, rule, ROW_COUNT, scan.selected > 0, remedy=remedy, means_late=True)


def _label_results(spec: Spec, scan: Scan) -> Iterator[RuleResult]:
    """What can only be asked once all the labels are known."""
    if scan.contingency is None:
        return
    sizes = partial(people_by_label, scan.contingency)
    shared = partial(scan.people_with, scan.contingency)
    for name, settings in spec.protected.items():
        column, groups, privileged = spec.column_of(name), sizes(name), settings.privileged
        combined = combine_answers(scan.contingency[name].array, settings).dropna()
        is_there = bool(
            find_label(privileged, combined.unique()) or (settings.probabilities and groups)
        )
        remedy = (
            f"`privileged` is {privileged!r}, but the groups in {column!r} are "
            f"{label_listing(groups if is_there else shared(name))}. Name one."
            if groups
            else "Every cell is empty or unknown. Check the export, and `unknown`."
        )
        yield RuleResult(column, "holds the privileged group", _CONTAINS, is_there, remedy=remedy)
    columns = spec.outcome_columns
    if spec.stages and "predicted" in columns:
        columns["predicted"] = " or ".join(spec.stages.columns)
    if not (labels := sizes(*columns)):
        return
    foreign = not spec.negative and all(is_foreign(label, labels) for label in spec.positive)
    found = {role: sizes(role) for role in columns}
    doubtful = set() if foreign else unknown_labels(found, spec.positive, spec.negative)
    if foreign or doubtful:
        labels = shared(*columns)
    named = ", ".join(map(repr, spec.positive))
    remedy = f"`positive` is {named}, but the labels are {label_listing(labels)}. Name one."
    first = next(iter(columns.values()))
    yield RuleResult(first, "can hold the positive label", _CONTAINS, not foreign, remedy=remedy)
    for role, column in columns.items():
        stray = doubtful & found[role].keys()
        rows = sorted(row for label in stray for row in scan.first_rows[role, label])
        count = sum(found[role][label] for label in stray)
        remedy = (
            f"Among the labels {label_listing(labels)}, evenhand cannot place "
            f"{label_listing(labels, stray)}. Correct the cells, list real labels under `negative` "
            "and those that mean no label under `unknown`, or give scores a `threshold`."
        )
        breaches = Breaches(count, found[role].total(), tuple(rows[:MAX_BAD_ROWS_LISTED]))
        yield RuleResult(column, "holds known labels", IN_SET, not stray, breaches, remedy)


def _one_unit(spec: Spec, scan: Scan) -> Iterator[RuleResult]:
    """A bare number may be in the currency of the others, but 5 beside 5% could be either."""
    signs = scan.signs
    if len(signs if "%" in signs else signs - {""}) > 1:
        found = listing(sorted(sign or "no sign" for sign in signs))
        remedy = f"The amounts are written with {found}. Convert them to one, or audit each apart."
        yield RuleResult(spec.columns.amount, "is in one unit", IN_SET, False, remedy=remedy)


def _absent_values(spec: Spec, scan: Scan) -> Iterator[RuleResult]:
    """A mistyped value under `where` would audit the wrong people."""
    for column, condition in spec.where.items():
        absent = [value for value in condition.values if (column, value) not in scan.found_values]
        if not (absent and scan.received):
            continue
        shared = {value for name, value in scan.shared_values if name == column}
        others = sorted(shared - set(label_keys(condition.values)))
        slips = (
            f"It has no {value!r}, but it has {meant!r}. Correct it, or name both."
            for value, meant in product(absent, others)
            if is_slip(label_key(value), meant)
        )
        rule = "has the values that `where` names"
        if slip := next(slips, None):
            yield RuleResult(column, rule, _CONTAINS, False, remedy=slip)
        else:  # Where no value is shared, each is some person's own.
            named = listing(absent) if shared else f"{len(absent):,} of them"
            yield RuleResult(column, rule, _CONTAINS, False, None, f"It lacks {named}.", "warning")


def _message(result: RuleResult) -> str:
    sentence = f"Column {result.column!r} breaks" if result.column else "The data breaks"
    sentence += f' the rule "{result.rule}"'
    if (found := result.breaches) and found.count:
        rows = ", ".join(map(str, result.places[:ROWS_NAMED]))
        sentence += f" in {found.count:,} of {found.total:,} rows (first: {rows})"
    return f"{sentence}. {result.remedy}".strip()
