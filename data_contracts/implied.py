"""The contract that an audit file implies, which is checked whether or not there is another."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from evenhand.audit_file.schema import Audit
from evenhand.data_contracts import checks, views
from evenhand.data_contracts.checks import IN_SET, Check, Labels
from evenhand.data_contracts.views import View
from evenhand.labels import label_key
from evenhand.readers.values import MISSING_WORDS, Parsed
from evenhand.rows import outcomes
from evenhand.rows.cells import Cells, missing_outcomes
from evenhand.rows.combinations import people_by_label
from evenhand.rows.rows import counted_columns
from evenhand.scales.answers import answer_numbers
from evenhand.scales.keys import Key
from evenhand.scales.of_audit import keys_of, raw_features

MOST_WITHOUT_DECISION = 0.05
_CONTAINS = "expect_column_distinct_values_to_contain_set"


def implied_checks(audit: Audit, windowed: bool) -> Iterator[Check]:
    """What can be asked before any row is seen."""
    columns = audit.columns
    if columns.count:
        yield checks.is_sound(views.countability(columns.count), "counts whole people, 0 or more")
    if columns.time:
        yield checks.holds_dates(columns.time).on_all_rows()
    if columns.time and windowed:
        yield checks.is_filled(columns.time, MISSING_WORDS, MOST_WITHOUT_DECISION).on_all_rows()
    for name, settings in audit.protected.items():
        if settings.bands:
            yield checks.holds_numbers(audit.column_of(name), settings.unknown)
    yield from _decision_checks(audit)
    for key in keys_of(audit):
        yield from _answer_checks(key)
    for feature in raw_features(audit):
        yield checks.has_values(feature, ())


def outcome_views(audit: Audit) -> dict[str, View]:
    """A view of each column of labels, by its name in the count table."""
    columns, missing = audit.columns, missing_outcomes(audit.named_labels)
    roles = {"actual": columns.target, "predicted": columns.prediction}
    if columns.prediction:
        roles["candidate_predicted"] = columns.candidate
    return {role: views.label_keys(column, missing) for role, column in roles.items() if column}


def label_checks(audit: Audit, labelled: pd.DataFrame) -> Iterator[Check]:
    """What can only be asked once the labels are known. `labelled` has the columns that exist."""
    for name, settings in audit.protected.items():
        if name in labelled:
            column, groups = audit.column_of(name), people_by_label(labelled, name)
            yield Check(
                "holds the privileged group",
                _CONTAINS,
                Labels(tuple(map(label_key, groups))),
                column,
                {"value_set": [label_key(settings.privileged)]},
                outcomes.absent_privileged_message(settings.privileged, column, groups),
            )
    shown = {role: view for role, view in outcome_views(audit).items() if role in labelled}
    found = {role: people_by_label(labelled, role) for role in shown}
    labels = people_by_label(labelled, *shown)
    if not labels:
        return
    is_foreign = not audit.negative and outcomes.is_foreign(audit.positive, labels)
    keys = {*map(label_key, labels), *([] if is_foreign else [label_key(audit.positive)])}
    yield Check(
        "can hold the positive label",
        _CONTAINS,
        Labels(tuple(keys)),
        next(iter(shown.values())).column,
        {"value_set": [label_key(audit.positive)]},
        outcomes.foreign_positive_message(audit.positive, labels),
    )
    stray = set() if is_foreign else outcomes.unknown_labels(found, audit.positive, audit.negative)
    known = {*audit.named_labels, *(labels.keys() - stray)}
    for role, view in shown.items():
        remedy = outcomes.stray_labels_message(stray & found[role].keys(), labels)
        allowed = {"value_set": sorted(map(label_key, known))}
        yield Check("holds known labels", IN_SET, view, view.column, allowed, remedy)


def _decision_checks(audit: Audit) -> Iterator[Check]:
    columns = audit.columns
    remedy = "Fill them in, or remove those rows before the audit."
    scores = [columns.score] if columns.score in counted_columns(audit) else []
    labels = [columns.prediction] if columns.prediction else []
    if columns.candidate:
        (labels or scores).append(columns.candidate)
    for column in labels:
        missing = missing_outcomes(audit.named_labels)
        yield checks.is_filled(column, missing, MOST_WITHOUT_DECISION, remedy)
    for column in filter(None, scores):
        yield checks.holds_numbers(column)
        yield checks.is_filled(column, MISSING_WORDS, MOST_WITHOUT_DECISION, remedy)


def _answer_checks(key: Key) -> Iterator[Check]:
    for item in key.items:
        kind, parse = f"answer to {key.name}", partial(_answers, key, item)
        yield checks.is_sound(
            views.readability(item, kind, parse),
            "holds answers that can be scored",
            f"Give each wording's number under `scales.{key.name}.answers`.",
        )
        remedy = f"Correct `scales.{key.name}.range`, or list the code under its `missing`."
        yield checks.lies_within(item, kind, parse, (key.low, key.high), remedy)
        yield replace(checks.has_values(item, MISSING_WORDS), severity="warning")


def _answers(key: Key, item: str, cells: Cells) -> Parsed:
    parse = partial(answer_numbers, cells.table[item], key, cells.options)
    return cells.once(("answers", key.name, item), parse)
