"""The rules that every row must keep, whichever way it comes in."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from evenhand.limits import MAX_BAD_ROWS_LISTED
from evenhand.readers.places import Place
from evenhand.readers.values import MISSING_WORDS, to_labels
from evenhand.rows.batch import Batch, missing_outcomes
from evenhand.rows.funnel import Funnel, progress
from evenhand.rows.groups import OLDEST, ages, birth_days
from evenhand.rows.ids import NO_ID_WORDS
from evenhand.rows.probabilities import do_not_add_up
from evenhand.rows.protected import Protected, are_codes, is_ordinary_code
from evenhand.rows.spec import Spec
from evenhand.statistics.pairs import Flags

Severity = Literal["error", "warning"]

# A rule is stored under the name of the expectation that says the same.
IN_SET = "expect_column_values_to_be_in_set"
BETWEEN = "expect_column_values_to_be_between"
NOT_NULL = "expect_column_values_to_not_be_null"
UNIQUE = "expect_column_values_to_be_unique"
HOLDS_DATES = "holds dates"
ROW_COUNT = "expect_table_row_count_to_be_between"

ALL_BUT_ONE = float(np.nextafter(1, 0))
_MOST_WITHOUT_DECISION = 0.05
_AMOUNT_CODES = (
    (-99, -1, -9, -77, -88, -97, -98, -999, -9_999, -99_999),
    (999, 9_999, 99_999, 999_999),
    (999_999, 9_999_999, 99_999_999),
)
_MOST_AMOUNT = 1e18  # Past any currency, and far from where its powers overflow.


@dataclass(frozen=True)
class Breaches:
    """`count` of `total` rows broke a rule. They add up in the order of the rows."""

    count: int = 0
    total: int = 0
    rows: tuple[int, ...] = ()
    """Their numbers, as far as they are listed."""

    def then(self, later: "Breaches", rows_before: int) -> "Breaches":
        more = (row + rows_before for row in later.rows[: MAX_BAD_ROWS_LISTED - len(self.rows)])
        return Breaches(self.count + later.count, self.total + later.total, (*self.rows, *more))


@dataclass(frozen=True)
class RuleResult:
    """How the data fared under one rule, of evenhand's or of a contract."""

    column: str | None
    rule: str
    """What must hold, in words that follow the column's name."""
    expectation: str
    success: bool
    breaches: Breaches | None = None
    """None unless the rule judges rows."""
    remedy: str = ""
    severity: Severity = "error"
    origin: str = "implied"
    means_late: bool = False
    """Whether a failure may only mean that the data has not arrived yet."""
    message: str | None = None
    """Once it is validated: of a failure, unless another's message names its cells already."""
    places: tuple[Place, ...] = field(default=(), repr=False)
    """Likewise: the rows that break it, as an editor numbers them. Of a success, the first."""


@dataclass(frozen=True)
class Guard:
    """A `rule` for a `column`, whose `offends` marks the rows of a batch that break it."""

    column: str
    rule: str
    offends: Callable[[Batch], Flags]
    remedy: str = ""
    expectation: str = IN_SET
    tolerance: float = 0
    """The share of rows that may offend."""
    exempts: Callable[[Batch], Flags] | None = None
    severity: Severity = "error"
    before_window: bool = False
    """Whether rows outside the audited days count too."""
    origin: str = "implied"
    means_late: bool = False

    def breaches(self, batch: Batch) -> Breaches:
        total = batch.size() - (batch.size(self.exempts(batch)) if self.exempts else 0)
        if not (offending := self.offends(batch)).any():
            return Breaches(total=total)
        rows = tuple(batch.row_numbers[offending][:MAX_BAD_ROWS_LISTED].tolist())
        return Breaches(batch.size(offending), total, rows)

    def result(self, found: Breaches) -> RuleResult:
        success = not found.count or found.count / found.total <= self.tolerance
        return RuleResult(
            *(self.column, self.rule, self.expectation, success, found, self.remedy),
            *(self.severity, self.origin, self.means_late),
        )


def guards_of(spec: Spec, *, windowed: bool, reads_score: bool) -> Iterator[Guard]:
    columns = spec.columns
    if columns.count:
        uncountable = partial(Batch.bad_counts, column=columns.count)
        yield Guard(columns.count, "counts whole people, 0 or more", uncountable, "Correct them.")
    if weight := columns.weight:
        remedy = "Give every row a weight, and 0 to one that must not count."
        yield Guard(weight, "holds weights, 0 or more", partial(_unweighed, weight), remedy)
    if columns.design_stratum:
        yield mostly_filled(columns.design_stratum, NO_ID_WORDS, most_empty=0)
    if time := columns.time:
        yield replace(holds_dates(time), before_window=True)
        if windowed:
            yield replace(mostly_filled(time, MISSING_WORDS), before_window=True)
    for name in spec.protected:
        yield from group_guards(name, spec)
    for column, condition in spec.where.items():
        if condition.bounds:
            yield holds_dates(column) if condition.is_of_days else holds_numbers(column)
    yield from _amount_guards(spec) if columns.amount else _decision_guards(spec, reads_score)


def holds_numbers(column: str, missing: Collection[str] = ()) -> Guard:
    remedy = "Correct them, or list the value under `unknown`."
    return Guard(column, "holds numbers", lambda b: b.numbers(column, missing).unreadable, remedy)


def holds_dates(column: str) -> Guard:
    remedy = "Correct them, or set `date_format`."
    return Guard(column, HOLDS_DATES, lambda batch: batch.days(column).unreadable, remedy)


def has_values(column: str, missing: Collection[str] = ()) -> Guard:
    is_empty = partial(Batch.is_empty, column=column, missing=missing)
    remedy = "Check that it is the right column."
    return Guard(column, "is not entirely empty", is_empty, remedy, NOT_NULL, ALL_BUT_ONE)


def group_guards(name: str, spec: Spec) -> Iterator[Guard]:
    column, settings = spec.column_of(name), spec.protected[name]
    labels = [*spec.named_labels, *(each.privileged for each in spec.protected.values())]
    is_coded = sum(label.isdecimal() for label in labels) > 1 and isinstance(spec.unknown, tuple)
    shared_codes = tuple(filter(is_ordinary_code, spec.unknown)) if is_coded else ()
    for other in settings.override:
        yield replace(has_values(other), severity="warning")
    if settings.probabilities:
        yield from [has_values(settings.area)] if settings.area else []
        yield from map(holds_numbers, settings.probabilities.values())
        rule = "adds up to 1, or 100, with the other groups"
        remedy = "List a column for every group."
        yield Guard(column, rule, partial(do_not_add_up, settings), remedy)
    elif settings.indicators:
        for box in settings.indicators.values():
            remedy = f"List any other number under {name}'s `unknown:`."
            yield Guard(
                box, "marks a group with 1 or 0", partial(_other_number, box, settings), remedy
            )
    elif settings.birth_date:
        time = spec.columns.time
        yield replace(holds_dates(column), offends=lambda b: birth_days(b, settings).unreadable)
        yield Guard(
            column,
            f"gives an age from 0 to {OLDEST}",
            lambda batch: abs(ages(batch, settings, time) - OLDEST / 2) > OLDEST / 2,
            f"A day such as 1900-01-01 is a code. List it under {name}'s `unknown:`.",
        )
    elif settings.bands:
        yield holds_numbers(column, settings.unknown)
        yield Guard(
            column,
            "holds no code for a missing value",
            lambda b: are_codes(b.numbers(column, settings.unknown).values, column, settings.bands),
            f"A number such as -99 or 999 is a code. List it under {name}'s `unknown:`.",
        )
    elif ambiguous := [code for code in shared_codes if code not in settings.unknown]:
        yield Guard(
            column,
            "has no code that may be meant for another column",
            lambda batch: to_labels(batch.table[column]).isin(ambiguous),
            "A list under `unknown:` holds for every column, so it would erase a group here. "
            f"Give it by column, as in `unknown: {{COLUMN: [{', '.join(ambiguous)}]}}`.",
        )


def _decision_guards(spec: Spec, reads_score: bool) -> Iterator[Guard]:
    columns, remedy = spec.columns, "Fill them in, or leave those rows out with `where`."
    for role, column in [
        ("predicted", columns.prediction or columns.score),
        ("candidate_predicted", columns.candidate),
    ]:
        if spec.stages and role == "predicted":
            yield from _stage_guards(spec.stages, spec)
        elif column and role in spec.outcome_columns:
            by_column = " If a value means no decision, list it by column under `unknown`."
            advice = remedy + by_column if spec.unknown else remedy
            yield mostly_filled(column, missing_outcomes(spec.named_labels), advice, _no_label)
        elif column:
            yield replace(holds_numbers(column), before_window=bool(spec.shortlist))
            yield mostly_filled(column, (), remedy, lambda b, **cells: b.numbers(**cells).empty)
    if columns.prediction and columns.score and reads_score:
        yield holds_numbers(columns.score)
    if columns.score and spec.shortlist and (within := spec.shortlist.within):
        yield mostly_filled(within, (), remedy, _no_label)


def _stage_guards(funnel: Funnel, spec: Spec) -> Iterator[Guard]:
    def is_empty(batch: Batch, **_: object) -> Flags:
        own = progress(batch, spec)
        return np.asarray(own.decision.isna() & ~own.is_withdrawn & ~own.is_astray)

    column, unknown = " or ".join(funnel.columns), "List a value such as withdrawn under `unknown`."
    yield mostly_filled(column, (), f"Fill in each stage that was reached. {unknown}", is_empty)
    rule, remedy = "passes no stage after failing one", "Check the order of `stages`."
    if funnel.column:
        rule, remedy = "holds only the stages under `order`", f"Add any other stage. {unknown}"
    yield Guard(column, rule, lambda batch: progress(batch, spec).is_astray, remedy)


def _amount_guards(spec: Spec) -> Iterator[Guard]:
    for role, column in spec.amount_columns.items():
        yield holds_numbers(column)
        yield Guard(
            column,
            f"holds amounts of under {_MOST_AMOUNT:g}",
            partial(_too_large, column),
            "Correct them, or list the value under `unknown`.",
        )
        if not spec.is_numeric(column):
            yield from (_holds_no_codes(column, codes) for codes in _AMOUNT_CODES)
        if role == "truth":
            continue
        remedy = "Fill them in, or leave those rows out with `where`."
        yield mostly_filled(column, (), remedy, lambda b, **cells: b.numbers(**cells).empty)
        if spec.log_amount:
            remedy = (
                "A logarithm needs that. Remove `log_amount`, or leave those rows out with `where`."
            )
            yield Guard(column, "is above 0", partial(_not_positive, column), remedy)


def _holds_no_codes(column: str, codes: tuple[int, ...]) -> Guard:
    """Real amounts that lie as far out as some codes are not mostly those very codes."""

    def is_nearer(batch: Batch) -> Flags:
        amounts = batch.numbers(column).values
        return np.asarray(~(amounts < 0 if codes[0] < 0 else amounts >= codes[0]))

    def is_code(batch: Batch) -> Flags:
        is_far = ~is_nearer(batch)
        return np.isin(batch.numbers(column).values, codes) if is_far.any() else is_far

    rule = f"holds no code for a missing amount, such as {codes[0]}"
    remedy = "List it under `unknown`. If it is a real amount, list the column under `numeric`."
    return Guard(column, rule, is_code, remedy, tolerance=0.5, exempts=is_nearer)


def _not_positive(column: str, batch: Batch) -> Flags:
    return np.asarray(batch.numbers(column).values <= 0)


def _too_large(column: str, batch: Batch) -> Flags:
    return np.asarray(np.abs(batch.numbers(column).values) >= _MOST_AMOUNT)


def mostly_filled(
    column: str,
    missing: Collection[str],
    remedy: str = "Fill them in.",
    is_empty: Callable[..., Flags] = Batch.is_empty,
    most_empty: float = _MOST_WITHOUT_DECISION,
) -> Guard:
    rule = f"is at most {most_empty * 100:g}% empty" if most_empty else "is never empty"
    offends = partial(is_empty, column=column, missing=missing)
    return Guard(column, rule, offends, remedy, NOT_NULL, most_empty)


def _no_label(batch: Batch, column: str, missing: Collection[str]) -> Flags:
    """A value that is declared unknown for this very column is no fault in the data."""
    is_declared = not isinstance(batch.unknown, tuple) and batch.unknown_in(column)
    return (replace(batch, unknown=()) if is_declared else batch).is_empty(column, missing)


def _unweighed(column: str, batch: Batch) -> Flags:
    return np.asarray(~(batch.numbers(column).values >= 0))


def _other_number(column: str, settings: Protected, batch: Batch) -> Flags:
    """A 2 may mean no."""
    labels = batch.labels(column, (*settings.unknown, "0", "1"))
    return np.asarray(labels.isin([c for c in labels.categories if re.fullmatch(r"-?[\d.]*\d", c)]))
