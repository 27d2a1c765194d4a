"""The models whose decisions are analysed, and what keeps those decisions from passing."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from evenhand.audit_file.schema import Audit
from evenhand.policy.holes import Hole
from evenhand.policy.summaries import BASELINE, CANDIDATE, CHAMPION, JOINT
from evenhand.policy.tables import Tables
from evenhand.rows.account import Account
from evenhand.rows.normalising import with_decisions
from evenhand.rows.population import Population


@dataclass(frozen=True)
class Products:
    """What a stage made for the run's folder. Products add up."""

    tables: Tables = field(default_factory=dict, repr=False)
    files: Mapping[str, Callable[[], bytes]] = field(default_factory=dict, repr=False)
    """Each is made only if the run is kept, since not every model can be stored."""
    entries: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the manifest."""
    alternative: Any = field(default=None, repr=False)
    """The chosen model, for a caller in Python."""

    def __add__(self, other: "Products") -> "Products":
        return Products(
            {**self.tables, **other.tables},
            {**self.files, **other.files},
            {**self.entries, **other.entries},
            other.alternative or self.alternative,
        )


@dataclass(frozen=True)
class Decided:
    models: Mapping[str, Population]
    account: Account
    products: Products = field(default_factory=Products)
    people: int | None = None
    """Among the audited rows, where the models have only the held-out ones."""

    def after(self, earlier: Products) -> "Decided":
        return replace(self, products=earlier + self.products)

    @property
    def outline(self) -> str:
        return "; ".join(f"{name}: {rows.size:,} rows" for name, rows in self.models.items())


def given_decisions(everyone: Population) -> Decided:
    """The models of an audit whose decisions came with the data."""
    if "candidate_predicted" in everyone.contingency:
        models = side_by_side(everyone)
        return Decided(models, models[CANDIDATE].account)
    decided = with_decisions(everyone)
    return Decided({BASELINE: decided}, decided.account)


def side_by_side(both: Population) -> dict[str, Population]:
    """A check's models, each on the rows that it decided; and the rows that both did."""
    own, theirs = (both.contingency[name] for name in ("predicted", "candidate_predicted"))
    alone = replace(both, contingency=both.contingency.drop(columns="candidate_predicted"))
    return {
        CHAMPION: alone.relabelled(CHAMPION).without(own.isna(), "no_prediction"),
        CANDIDATE: alone.relabelled(CANDIDATE, predicted=theirs).without(
            theirs.isna(), "no_candidate"
        ),
        JOINT: with_decisions(both).relabelled(JOINT),
    }


def lacking_groups(audit: Audit, rows: Population) -> Iterator[Hole]:
    """The many rows of a few known people must not make up for the others."""
    for attribute in rows.attributes if rows.people_repeat else ():
        is_unknown = rows.contingency[list(attribute.columns)].isna().any(axis=1)
        if _share(rows.contingency["n"], is_unknown) <= audit.policy.max_unknown:
            yield from unknown_for_many(audit, rows, is_unknown, attribute.name)


def unknown_for_many(
    audit: Audit, rows: Population, is_unknown: pd.Series, name: str
) -> Iterator[Hole]:
    if not is_unknown.any():
        return
    share = _share(pd.Series(rows.people_by_cell()), is_unknown)
    if share > audit.policy.max_unknown:
        yield Hole(kind="unknown_people", attribute=name, share=share)


def _share(sizes: pd.Series, among: pd.Series) -> float:
    return round(float(sizes[among.to_numpy()].sum() / sizes.sum()), 12)
