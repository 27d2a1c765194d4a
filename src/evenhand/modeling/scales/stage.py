"""Scoring a run's questionnaires. The scores stay with the rows, for a model to learn from."""

from dataclasses import dataclass

import pandas as pd

from evenhand.analyses.decisions import Products
from evenhand.audit_file.schema import Audit
from evenhand.modeling.scales.keys import scoring_keys_of
from evenhand.modeling.scales.scoring import score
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
    rows = population.whole()
    with population.naming_rows(rows):
        scored = score(
            rows.covariates.table,
            scoring_keys_of(audit),
            rows.covariates.options,
            rows.covariates.value_labels,
        )
    rows = rows.with_values(**{_PREFIX + name: s.to_numpy() for name, s in scored.scores.items()})
    population = population.holding(rows).without_rows(scored.skipped, "skipped_scale")
    rows, column = population.whole(), audit.columns.id
    who = {column: rows.covariates.labels(column).astype("str")} if column else {}
    table = pd.DataFrame(who or {"row": rows.values["row_number"]}).join(scale_scores(rows))
    return Scored(population, Products({"scores": table, "reliability": scored.reliability}))


def scale_scores(rows: Rows) -> pd.DataFrame:
    held = rows.values.items()
    return pd.DataFrame({n.removeprefix(_PREFIX): v for n, v in held if n.startswith(_PREFIX)})
