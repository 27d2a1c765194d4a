"""From validated rows, as the data spells them, to the population that is audited."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.errors import RefusedError
from evenhand.executor import on_threads
from evenhand.labels import INTERSECTION_JOINER, find_label
from evenhand.limits import MAX_GROUPS, MAX_INTERSECTION_GROUPS, MAX_STRATA
from evenhand.policy.attributes import Attribute
from evenhand.rows.account import Account, Remarks
from evenhand.rows.batch import refuse_many_groups
from evenhand.rows.contingency import merge_spellings, people_by_label
from evenhand.rows.daily_files import repeated_rows
from evenhand.rows.holding import Loader, Values
from evenhand.rows.nesting import require_nested
from evenhand.rows.outcomes import label_listing, shared_labels
from evenhand.rows.placeholders import is_no_answer, may_be_missing
from evenhand.rows.plan import Plan
from evenhand.rows.population import Population
from evenhand.rows.reading import FILE_DAY
from evenhand.rows.scan import Scan
from evenhand.rows.sharing import sharers
from evenhand.rows.spec import Spec

OUTCOMES = ("actual", "predicted", "candidate_predicted")


class Share(NamedTuple):
    rows: int
    people: int


@dataclass(frozen=True)
class Normalised:
    population: Population
    """It still has the rows that lack a decision."""
    raw_labels: pd.DataFrame
    """The same combinations, with each outcome as its label."""
    positive: list[str]
    negative: list[str]
    """Those of the other labels that may be named."""
    placeholders: dict[str, dict[str, Share]]
    """By attribute, the labels that were taken for no answer."""


def normalise(plan: Plan, scan: Scan) -> Normalised:
    """Give each label one spelling, and make each outcome a nullable "is it positive?"."""
    spec, needs, raw_labels = plan.scan_spec.spec, plan.scan_spec.needs, scan.contingency
    if raw_labels is None:
        raise RefusedError("The data has no rows. Check that it is the right file or frame.")
    limits = dict.fromkeys(spec.protected, MAX_GROUPS)
    limits |= {name: MAX_STRATA for name, column in needs.count_by.items() if column}
    for name, most in limits.items():
        refuse_many_groups(raw_labels[name].cat.categories, name, most)
        raw_labels = merge_spellings(raw_labels, name)
    raw_labels = merge_spellings(raw_labels, *spec.outcome_columns)
    placeholders = {
        name: found
        for name in spec.protected
        if (found := _placeholders(raw_labels, scan, spec, name))
    }
    raw_labels = raw_labels.assign(
        **{
            name: raw_labels[name].cat.remove_categories([*found])
            for name, found in placeholders.items()
        }
    )
    roles = raw_labels.columns.intersection(OUTCOMES)
    contingency = raw_labels.assign(
        **{role: _is_positive(raw_labels[role].array, spec) for role in roles}
    )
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
        people = sharers(raw_labels, scan, *spec.outcome_columns)
    warning = f"All of these count as negative: {label_listing(people, negative)}."
    remarks = Remarks(warnings=(warning,) * (len(negative) > 1 and not spec.negative))
    if spec.columns.id and spec.columns.cluster:
        require_nested(scan.batches, spec.columns.id, spec.columns.cluster)
    kept = _repeating_units(scan.batches, spec)
    population = Population(
        _attributes(spec, contingency),
        contingency,
        [partial(_renamed, load, kept) for load in scan.batches],
        scan.covariates,
        Account(scan.received, scan.excluded, remarks),
        places=scan.places,
        counted_by=tuple(needs.count_by),
        people_repeat="person" in kept,
        has_design=bool(kept or spec.columns.weight),
    )
    if FILE_DAY in contingency and len(plan.sources) > 1:
        population = population.without(repeated_rows(contingency), "day_in_another_file")
    return Normalised(
        population,
        raw_labels,
        [find_label(label, people) or label for label in spec.positive],
        [label for label in shared_labels(people) if label in negative],
        placeholders,
    )


def with_decisions(population: Population) -> Population:
    """The rows that have a prediction, and a candidate's where there is one."""
    for column, reason in ("predicted", "no_prediction"), ("candidate_predicted", "no_candidate"):
        if column in population.contingency:
            population = population.without(population.contingency[column].isna(), reason)
    return population


def _placeholders(raw_labels: pd.DataFrame, scan: Scan, spec: Spec, name: str) -> dict[str, Share]:
    rows = people_by_label(raw_labels, name)
    labels = [label for label in rows if is_no_answer(label, spec.protected[name])]
    people = sharers(raw_labels, scan, name) if labels else rows
    return {label: Share(rows[label], people[label]) for label in labels}


def _is_positive(labels: pd.Categorical, spec: Spec) -> pd.arrays.BooleanArray:
    # A cut-off has given True or False already.
    flags = [spec.is_positive(c) if isinstance(c, str) else c for c in labels.categories]
    values = np.array([*flags, False], dtype=bool)[labels.codes]
    return pd.arrays.BooleanArray(values, labels.isna())


def _attributes(spec: Spec, contingency: pd.DataFrame) -> list[Attribute]:
    """The attributes and intersections, their privileged groups spelt as in the data."""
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
    return [
        Attribute(
            INTERSECTION_JOINER.join(parts),
            parts,
            INTERSECTION_JOINER.join(privileged[p] for p in parts),
            tuple(
                group
                for name in parts
                for group in contingency[name].cat.categories
                if may_be_missing(group) and not spec.protected[name].names(group)
            ),
        )
        for parts in [*((name,) for name in spec.protected), *spec.intersections]
    ]


def _repeating_units(batches: list[Loader], spec: Spec) -> dict[str, str]:
    """Of `person` and `unit`, those that rows share, and the name under which each is held."""
    if not (spec.columns.id or spec.columns.cluster):
        return {}
    names = {"unit": "unit"}
    if spec.columns.id:
        names["person"] = "person" if spec.columns.cluster else "unit"
    found = on_threads(partial(_repeating, {*names.values()}), batches)
    repeating = set().union(*found, ["unit"] if spec.columns.cluster else [])
    return {name: held for name, held in names.items() if held in repeating}


def _repeating(names: set[str], load: Loader) -> set[str]:
    values = load()
    ordered = {name: np.sort(values[name]) for name in names}
    return {name for name, hashes in ordered.items() if (hashes[1:] == hashes[:-1]).any()}


def _renamed(load: Loader, kept: dict[str, str]) -> Values:
    values = load()
    others = {name: column for name, column in values.items() if name not in ("unit", "person")}
    return others | {name: values[held] for name, held in kept.items()}
