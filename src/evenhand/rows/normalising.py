"""The last step in: from a scan's raw labels to a population."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.labels import INTERSECTION_JOINER, find_label, label_key
from evenhand.limits import MAX_GROUPS, MAX_INTERSECTION_GROUPS, MAX_STRATA
from evenhand.policy.attributes import Attribute
from evenhand.policy.summaries import WEIGHT
from evenhand.policy.tables import stacked
from evenhand.readers.parts import concatenate
from evenhand.rows.account import Account, Remarks
from evenhand.rows.batch import refuse_many_groups
from evenhand.rows.contingency import in_usual_spellings, merge_spellings, people_by_label, relabel
from evenhand.rows.funnel import WITHDRAWN
from evenhand.rows.groups import combine_answers
from evenhand.rows.ids import people_repeat, require_one_case
from evenhand.rows.kinds import with_kinds
from evenhand.rows.outcomes import label_listing, shared_labels
from evenhand.rows.plan import Plan
from evenhand.rows.population import Population
from evenhand.rows.probabilities import require_one_group_each
from evenhand.rows.protected import is_mixed, is_no_answer, may_be_missing
from evenhand.rows.reading import FILE_DAY
from evenhand.rows.sample_design import checked_design
from evenhand.rows.scan import Scan
from evenhand.rows.spec import Spec
from evenhand.rows.spill_buffer import Loader, Values

_ROLES = ("actual", "predicted", "candidate_predicted")

# A snapshot may have lost a few of the rows that an earlier one had.
_ALIKE = 0.8
# Up to either of these, a day's rows in a second file are taken for late arrivals.
_LATE_SHARE, _LATE_ROWS = 0.2, 30
_MOST_WEIGHT_DIGITS = 30  # Only their ratios matter, and their products must not overflow.


@dataclass(frozen=True)
class Normalised:
    population: Population
    """It still has the rows that lack a decision."""
    raw_labels: pd.DataFrame
    """The same contingency cells, with each outcome as its label."""
    positive: list[str]
    negative: list[str]
    """Those of the other labels that may be named."""
    placeholders: dict[str, dict[str, tuple[int, int]]]
    """By attribute, the labels that were taken for no answer, with their rows and people."""
    people_with: Callable[..., Counter[str]]
    """Gives the people who have each label in some columns of `raw_labels`."""


def normalise(plan: Plan, scan: Scan) -> Normalised:
    """Give each label one spelling, and make each outcome a nullable "is it positive?"."""
    spec, needs, raw_labels = plan.spec, plan.needs, scan.contingency
    if raw_labels is None:
        raise RefusedError("The data has no rows. Check that it is the right file or frame.")
    limits = dict.fromkeys(spec.protected, MAX_GROUPS)
    limits |= {name: MAX_STRATA for name, column in needs.count_by.items() if column}
    for name, most in limits.items():
        refuse_many_groups(raw_labels[name].cat.categories, name, most)
        raw_labels = merge_spellings(raw_labels, name)
    raw_labels = merge_spellings(raw_labels, *spec.outcome_columns)
    placeholders = {}
    for name, settings in spec.protected.items():
        raw_labels = raw_labels.assign(**{name: combine_answers(raw_labels[name].array, settings)})
        rows = people_by_label(raw_labels, name)
        if found := [label for label in rows if is_no_answer(label, settings)]:
            people = scan.people_with(raw_labels, name)
            placeholders[name] = {label: (rows[label], people[label]) for label in found}
            raw_labels = raw_labels.assign(**{name: raw_labels[name].cat.remove_categories(found)})
    contingency = _with_sides(raw_labels, spec)
    is_extreme = scan.heaviest and abs(np.log10(scan.heaviest)) > _MOST_WEIGHT_DIGITS
    unit = scan.heaviest if is_extreme else 1
    rescaled = [cells.assign(**{WEIGHT: cells[WEIGHT] / unit}) for cells in scan.lost]
    lost = (_labelled_like(contingency, stacked(rescaled), spec),) if rescaled else ()
    nothing = pd.Categorical([None] * len(raw_labels))
    defaults = {
        **dict.fromkeys(needs.count_by, nothing),
        "day": raw_labels.get(FILE_DAY, nothing),
        "actual": pd.array([None] * len(raw_labels), dtype="boolean"),
    }
    contingency = contingency.assign(**{n: c for n, c in defaults.items() if n not in raw_labels})
    people = people_by_label(raw_labels, *spec.outcome_columns)
    negative = [label for label in people if not spec.is_positive(label)]
    if len(negative) > 1:
        people = scan.people_with(raw_labels, *spec.outcome_columns)
    warning = f"All of these count as negative: {label_listing(people, negative)}."
    remarks = Remarks(warnings=(warning,) if len(negative) > 1 and not spec.negative else ())
    if spec.columns.sampled_by:
        remarks += Remarks(notes=(checked_design(scan.batches, spec.columns, plan.person),))
    repeats = bool(plan.person) and people_repeat(scan.batches)
    if repeats:
        _require_whole_people(scan.batches, contingency[list(spec.protected)], plan)
    attributes = _attributes(spec, contingency)
    population = Population(
        [attribute for attribute in attributes if not attribute.estimated],
        contingency,
        [partial(_with_units, load, repeats, unit) for load in scan.batches],
        plan.batch(concatenate(scan.covariates)) if scan.covariates else None,
        Account(scan.received, scan.excluded, remarks + plan.remarks, lost),
        places=scan.places,
        counted_by=needs.count_by,
        people_repeat=repeats,
        has_amounts=bool(spec.columns.amount),
        is_log=spec.log_amount,
        is_weighted=bool(spec.columns.weight),
        estimated=[attribute for attribute in attributes if attribute.estimated],
        has_design=bool(repeats or spec.columns.sampled_by or spec.columns.weight),
    )
    if FILE_DAY in contingency and len(plan.sources) > 1:
        population = population.without(_repeated_days(contingency), "day_in_another_file")
    if needs.explanatory:
        untyped = {name for source in plan.sources.values() for name in source.untyped_columns}
        population = with_kinds(population, needs.explanatory, {*needs.covariates} - untyped)
    return Normalised(
        population,
        raw_labels,
        [find_label(label, people) or label for label in spec.positive],
        [label for label in shared_labels(people) if label in negative],
        placeholders,
        partial(scan.people_with, raw_labels),
    )


def _require_whole_people(batches: Sequence[Loader], groups: pd.DataFrame, plan: Plan) -> None:
    if not plan.spec.id_case:
        require_one_case(batches, groups, plan.person)
    if plan.spec.columns.weight:
        require_one_group_each(batches, groups)


def with_decisions(population: Population) -> Population:
    """The rows that have a prediction, and a candidate's where there is one."""
    if WITHDRAWN in population.contingency:
        population = population.without(population.contingency[WITHDRAWN].astype(bool), "withdrawn")
    for column, reason in ("predicted", "no_prediction"), ("candidate_predicted", "no_candidate"):
        if column in population.contingency:
            population = population.without(population.contingency[column].isna(), reason)
    return population


def _labelled_like(audited: pd.DataFrame, lost: pd.DataFrame, spec: Spec) -> pd.DataFrame:
    """Rows that were lost in the scan, in the groups and on the sides that they would have had."""
    for name, settings in spec.protected.items():
        known = audited[name].cat.categories
        groups = combine_answers(in_usual_spellings(pd.Categorical(lost[name])), settings, known)
        groups = groups.remove_categories(
            [g for g in groups.categories if is_no_answer(g, settings)]
        )
        usual = {label_key(group): group for group in [*groups.categories, *known]}
        spelt = {group: usual[label_key(group)] for group in groups.categories}
        lost = lost.assign(**{name: relabel(groups, spelt.get)})
    return _with_sides(lost, spec)


def _with_sides(cells: pd.DataFrame, spec: Spec) -> pd.DataFrame:
    roles = cells.columns.intersection(_ROLES)
    return cells.assign(**{role: _is_positive(pd.Categorical(cells[role]), spec) for role in roles})


def _is_positive(labels: pd.Categorical, spec: Spec) -> pd.arrays.BooleanArray:
    # A cut-off has given True or False already.
    flags = [spec.is_positive(c) if isinstance(c, str) else c for c in labels.categories]
    values = np.array([*flags, False], dtype=bool)[labels.codes]
    return pd.arrays.BooleanArray(values, labels.isna())


def _attributes(spec: Spec, contingency: pd.DataFrame) -> list[Attribute]:
    """The attributes and intersections, their privileged groups written as in the data."""
    privileged = {
        name: find_label(settings.privileged, contingency[name].cat.categories)
        or settings.privileged
        for name, settings in spec.protected.items()
    }
    for parts in spec.intersections:
        if len(contingency[list(parts)].drop_duplicates().dropna()) > MAX_INTERSECTION_GROUPS:
            raise RefusedError(
                f"{INTERSECTION_JOINER.join(parts)} has more than {MAX_INTERSECTION_GROUPS:,} "
                "groups, the limit for an intersection. Merge groups, or cross fewer attributes."
            )

    estimated: dict[str, Any] = {
        name: (name, tuple(dict.fromkeys([each.privileged, *each.probabilities])), bool(each.area))
        for name, each in spec.protected.items()
        if each.probabilities
    }

    def unnamed(parts: Sequence[str], is_such: Callable[[str], bool]) -> tuple[str, ...]:
        groups = ((name, group) for name in parts for group in contingency[name].cat.categories)
        return tuple(g for name, g in groups if is_such(g) and not spec.protected[name].names(g))

    return [
        Attribute(
            INTERSECTION_JOINER.join(parts),
            parts,
            INTERSECTION_JOINER.join(privileged[p] for p in parts),
            unnamed(parts, may_be_missing),
            unnamed(parts, is_mixed),
            *next((estimated[name] for name in parts if name in estimated), ()),
        )
        for parts in [*((name,) for name in spec.protected), *spec.intersections]
    ]


def _with_units(load: Loader, people_repeat: bool, unit_of_weight: float) -> Values:
    """Ids matter only if they repeat. A person is then the unit, unless there are clusters."""
    values = load()
    values.pop("capitals", None)
    if unit_of_weight != 1:
        values["weight"] = values["weight"] / unit_of_weight
    person = values.pop("person", np.empty(0))
    return {"unit": person, "person": person} | values if people_repeat else values


def _repeated_days(labels: pd.DataFrame) -> NDArray[np.bool_]:
    """The rows of earlier files, if the newest is a snapshot that holds them all; else none."""
    days = labels[["day", FILE_DAY]].astype("datetime64[s]").assign(n=labels["n"])
    sizes = days.pivot_table("n", "day", FILE_DAY, aggfunc="sum", fill_value=0)
    if (sizes.iloc[:, -1] >= _ALIKE * sizes.max(axis=1)).all():
        return np.asarray(days[FILE_DAY] != sizes.columns[-1])
    second, first = np.sort(sizes.to_numpy())[:, -2:].T
    if (twice := second > np.maximum(_LATE_SHARE * first, _LATE_ROWS)).any():
        raise RefusedError(
            f"Two daily files hold many rows of {sizes.index[twice][0]:%Y-%m-%d}, so they "
            "may be the same people. If they are, shorten `window` to the days that one file "
            "holds. If they are not, name their folder in `data`, without {date}."
        )
    return np.zeros(len(labels), dtype=bool)
