"""The pipeline's parity table, without the pipeline."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from evenhand.analyses.parity.tables import measure_parity
from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError, refuse_rows
from evenhand.labels import find_label
from evenhand.policy.confusion import BASELINE
from evenhand.readers.bundles import Bundle, bundle
from evenhand.readers.source import open_source
from evenhand.rows import outcomes
from evenhand.rows.cells import Cells, ValueLabels
from evenhand.rows.combinations import add_up, count_combinations, people_by_label
from evenhand.rows.count_table import attributes_of, count_table, settle_labels
from evenhand.rows.labelled import Data
from evenhand.rows.parallel import on_threads
from evenhand.rows.rows import (
    audit_in_words,
    counted_columns,
    label_rows,
    outcome_words,
    read_options_of,
)
from evenhand.settings import parse_settings


def parity_table(
    data: Data,
    protected: Mapping[str, Any],
    *,
    target: str | None = None,
    predictions: str | None = None,
    positive: object = None,
    score: str | None = None,
    threshold: float | None = None,
    count: str | None = None,
    intersections: Sequence[Sequence[str]] = (),
    **settings: Any,
) -> pd.DataFrame:
    """Every metric of every group against its privileged one: a run's parity.parquet.

    `protected` maps each column to its privileged group. Give `predictions`, or `score` and
    `threshold`. `positive` may be left out for 0/1, true/false and yes/no. Other keywords are keys
    of the audit file, such as `policy`, `prior`, `negative`, `unknown` and `encoding`. The table's
    ``attrs["rows"]`` accounts for every row.

    >>> rows = pd.DataFrame({"sex": list("ffmm"), "hired": [1, 0, 1, 0], "n": [30, 70, 60, 40]})
    >>> table = parity_table(rows, {"sex": "m"}, predictions="hired", count="n")
    >>> table.query("metric == 'pp' and group == 'f'")[["parity", "verdict"]].values.tolist()
    [[0.5, 'fail']]
    """
    given = {
        **settings,
        "name": "table",
        "data": "given",
        "columns": {"target": target, "prediction": predictions, "score": score, "count": count},
        "positive": 1 if positive is None else positive,
        "threshold": threshold,
        "protected": protected,
        "intersections": intersections,
    }
    if predictions is None and threshold is None:
        raise RefusedError("Name the column of `predictions`, or give `score` and `threshold`.")
    audit = parse_settings(Audit, given, "The arguments of parity_table")
    source = open_source(data, counted_columns(audit), read_options_of(audit))
    words = outcome_words(audit, source.value_labels)
    audit = audit_in_words(audit, words)
    by_bundle = on_threads(partial(_count_bundle, audit, words), bundle(source.parts))
    tallies = [counted for batches in by_bundle for counted in batches if len(counted)]
    if not tallies:
        raise RefusedError("The data has no rows. Check that it is the right file or frame.")
    labelled = add_up(tallies)
    if positive is None:
        audit = _with_affirmative(audit, labelled)
    _refuse_foreign_labels(audit, labelled)
    settled = settle_labels(labelled, audit)
    decided = settled[settled["predicted"].notna()]
    if decided.empty:
        raise RefusedError("No row has a prediction. Check that the right column is named.")
    counts = count_table(decided, audit, BASELINE)
    table = measure_parity(counts, attributes_of(audit, settled), audit.policy, audit.prior)[0]
    received, audited = int(settled["n"].sum()), int(counts["n"].sum())
    excluded = {"no_prediction": received - audited} if received > audited else {}
    table.attrs["rows"] = {"received": received, "audited": audited, "excluded": excluded}
    return table


def _count_bundle(audit: Audit, words: ValueLabels, files: Bundle) -> list[pd.DataFrame]:
    columns, tallies, rows_before = audit.columns, [], 0
    banded = {audit.column_of(n): p.unknown for n, p in audit.protected.items() if p.bands}
    numeric = banded | ({columns.score: ()} if columns.score and not columns.prediction else {})
    for batch, _ in files.batches():
        cells = Cells(batch, read_options_of(audit), audit.unknown, words)
        for column, missing in numeric.items():
            problem = f"Column {column!r} does not hold a number"
            refuse_rows(
                cells.numbers(column, missing).unreadable, problem, "Correct it.", rows_before
            )
        cells.require_counts(columns.count, rows_before)
        rows_before += len(cells)
        tallies.append(count_combinations(label_rows(cells, audit), cells.people(columns.count)))
    return tallies


def _found_labels(audit: Audit, labelled: pd.DataFrame) -> dict[str, Counter[str]]:
    roles = {"actual": audit.columns.target, "predicted": audit.columns.prediction}
    return {role: people_by_label(labelled, role) for role, name in roles.items() if name}


def _with_affirmative(audit: Audit, labelled: pd.DataFrame) -> Audit:
    labels = people_by_label(labelled, *_found_labels(audit, labelled))
    positive = outcomes.affirmative(labels) if labels else audit.positive
    if positive is None:
        raise RefusedError(outcomes.unnamed_positive_message(labels))
    return audit.model_copy(update={"positive": positive})


def _refuse_foreign_labels(audit: Audit, labelled: pd.DataFrame) -> None:
    for name, settings in audit.protected.items():
        groups = people_by_label(labelled, name)
        if not find_label(settings.privileged, groups):
            raise RefusedError(
                outcomes.absent_privileged_message(settings.privileged, name, groups)
            )
    found = _found_labels(audit, labelled)
    labels = people_by_label(labelled, *found)
    if not audit.negative and outcomes.is_foreign(audit.positive, labels):
        raise RefusedError(outcomes.foreign_positive_message(audit.positive, labels))
    if stray := outcomes.unknown_labels(found, audit.positive, audit.negative):
        raise RefusedError(outcomes.stray_labels_message(stray, labels))
