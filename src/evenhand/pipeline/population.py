"""The people who are audited, and the account of those who are not."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.audit_file.schema import Audit
from evenhand.data_contracts.implied import outcome_views
from evenhand.errors import RefusedError
from evenhand.labels import find_label, label_key, usual_spellings
from evenhand.pipeline.daily_files import repeated_rows
from evenhand.pipeline.plan import Plan
from evenhand.pipeline.record import Record
from evenhand.pipeline.scan import Scan
from evenhand.policy.attributes import Attribute
from evenhand.readers.joining import join_tables
from evenhand.rows.cells import Cells
from evenhand.rows.combinations import people_by_label
from evenhand.rows.count_table import attributes_of, settle_labels
from evenhand.rows.outcomes import label_listing, shared_labels
from evenhand.rows.rows import FILE_DAY
from evenhand.scales.of_audit import keys_of
from evenhand.scales.scoring import score

ROW = "_row"


@dataclass(frozen=True)
class Population:
    audit: Audit
    attributes: list[Attribute]
    labels: pd.DataFrame
    """The count table's columns: for each person where there are `cells`, and else tallied."""
    cells: Cells | None
    scores: pd.DataFrame | None = None

    def take(self, rows: NDArray[Any]) -> "Population":
        return replace(
            self,
            labels=self.labels.iloc[rows].reset_index(drop=True),
            cells=self.cells and replace(self.cells, table=self.cells.table.take(rows)),
            scores=None if self.scores is None else self.scores.iloc[rows].reset_index(drop=True),
        )

    def without(self, record: Record, left_out: Any, reason: str) -> "Population":
        """The others, once these are on record."""
        left_out = np.asarray(left_out)
        if left_out.all():
            raise RefusedError(f"Every row is excluded ({reason}), so there is nothing to audit.")
        if not left_out.any():
            return self
        record.excluded[reason] += int(self.labels["n"][left_out].sum())
        return self.take(np.flatnonzero(~left_out))

    def labelled(self) -> "Population":
        has_label = self.labels["actual"].notna().to_numpy()
        if not has_label.any():
            raise RefusedError("No row has an actual label, so there is nothing to learn from.")
        return self if has_label.all() else self.take(np.flatnonzero(has_label))

    def ids(self) -> pd.Categorical | None:
        column = self.audit.columns.id
        return self.cells.labels(column) if self.cells and column else None


def gather_population(record: Record, plan: Plan, scan: Scan) -> Population:
    """The validated rows, with spellings merged and outcomes as positive or not."""
    audit, (labelled,) = plan.gathering.audit, scan.frames
    _name_labels(record, audit, labelled)
    labels = settle_labels(labelled, audit)
    cells = plan.gathering.cells(join_tables(scan.kept)) if scan.kept else None
    if cells:
        labels[ROW] = np.concatenate(scan.kept_rows)
    if FILE_DAY in labels and "day" not in labels:
        labels["day"] = labels[FILE_DAY]
    population = Population(audit, attributes_of(audit, labels), labels, cells)
    if FILE_DAY in labels and len(plan.sources) > 1:
        population = population.without(record, repeated_rows(labels), "day_in_another_file")
    return population


def score_scales(record: Record, population: Population) -> Population:
    assert population.cells
    audit, cells = population.audit, population.cells
    scored = score(cells.table, keys_of(audit), cells.options)
    population = replace(population, scores=scored.scores).without(
        record, scored.skipped, "skipped_scale"
    )
    ids = population.ids()
    who = {"row": population.labels[ROW]} if ids is None else {audit.columns.id: ids.astype("str")}
    record.tables["scores"] = pd.DataFrame(who).join(population.scores)
    record.tables["reliability"] = scored.reliability
    return population


def _name_labels(record: Record, audit: Audit, labelled: pd.DataFrame) -> None:
    people = people_by_label(labelled, *outcome_views(audit))
    labels = sorted(set(usual_spellings(people).values()))
    record.results.positive = find_label(audit.positive, labels) or audit.positive
    negative = [label for label in labels if label_key(label) != label_key(audit.positive)]
    record.results.negative = [label for label in shared_labels(people) if label in negative]
    if len(negative) > 1 and not audit.negative:
        record.warnings.append(
            f"All of these count as negative: {label_listing(people, negative)}."
        )
