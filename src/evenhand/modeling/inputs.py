"""What a study reads: its columns, its scales' scores, and the table that a model is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.analyses.decisions import Products
from evenhand.analyses.study.columns import typed
from evenhand.audit_file.schema import Audit
from evenhand.modeling.scales import answer_guards, score
from evenhand.modeling.scoring_keys import raw_features, scoring_keys_of
from evenhand.readers.values import to_labels
from evenhand.rows.batch import Batch
from evenhand.rows.guards import has_values
from evenhand.rows.needs import Needs
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows

_PREFIX = "scale "


@dataclass(frozen=True)
class Scored:
    population: Population
    products: Products

    @property
    def outline(self) -> str:
        return self.population.outline


def add_scale_scores(audit: Audit, population: Population) -> Scored:
    """Score the questionnaires. The scores stay with the rows, for a model to learn from.

    Args:
        audit: One that has `scales`.
        population: Every row, held in one batch. Those who skipped a scale are excluded.
    """
    rows = population.whole()
    with population.naming_rows(rows):
        scored = score(rows.covariates, scoring_keys_of(audit))
    rows = rows.with_values(**{_PREFIX + name: s.to_numpy() for name, s in scored.scores.items()})
    population = population.holding(rows).without_rows(scored.skipped, "skipped_scale")
    rows, column = population.whole(), audit.columns.id
    who = {column: rows.covariates.labels(column).astype("str")} if column else {}
    table = pd.DataFrame(who or {"row": rows.values["row_number"]}).join(scale_scores(rows))
    reliability = typed(scored.reliability, "reliability")
    return Scored(population, Products({"scores": table, "reliability": reliability}))


def scale_scores(rows: Rows) -> pd.DataFrame:
    held = rows.values.items()
    return pd.DataFrame({n.removeprefix(_PREFIX): v for n, v in held if n.startswith(_PREFIX)})


def study_needs(audit: Audit) -> Needs:
    """What the scales, the model and mitigation want of the data.

    Args:
        audit: Any audit. One with no study needs nothing.
    """
    keys, features = scoring_keys_of(audit), raw_features(audit)
    columns = audit.columns
    names = [*(item for key in keys for item in key.items), *features]
    if audit.mitigation and audit.columns.score:
        names.append(audit.columns.score)
    if names and audit.columns.id:
        names.append(audit.columns.id)
    return Needs(
        score=bool(audit.mitigation or audit.model or (columns.target and columns.candidate)),
        covariates=tuple(names),
        guards=(*(g for key in keys for g in answer_guards(key)), *map(has_values, features)),
        explanatory=tuple((name, "features") for name in features),
    )


def feature_table(batch: Batch, scores: pd.DataFrame, names: Sequence[str]) -> pa.Table:
    """The model's columns: scales' scores, and cells with SPSS words in and unknown values out."""

    def column(name: str) -> Any:
        if name in scores:
            return pa.array(scores[name], from_pandas=True)
        if batch.is_worded(name) and batch.options.kind_of(name) != "quantity":
            return pa.array(batch.labels(name))
        if batch.unknown_in(name):
            unknown = to_labels(batch.table[name], missing=batch.unknown_in(name)).isna()
            return batch.table[name].take(pa.array(np.arange(len(batch)), mask=unknown))
        return batch.table[name]

    return pa.table({name: column(name) for name in names})
