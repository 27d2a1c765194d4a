"""The models whose decisions are analysed, and what keeps those decisions from passing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from evenhand.audit_file.schema import Audit
from evenhand.policy.holes import Hole
from evenhand.policy.summaries import BASELINE, CANDIDATE, CHAMPION, JOINT
from evenhand.policy.tables import Tables
from evenhand.rows.account import Account, Remarks
from evenhand.rows.intake import with_decisions
from evenhand.rows.people import people_by_cell
from evenhand.rows.population import Population
from evenhand.statistics.metrics import ALL_METRICS


@dataclass(frozen=True)
class Products:
    """What a stage made for the run's folder. Products add up."""

    tables: Tables = field(default_factory=dict, repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    entries: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the manifest."""

    def __add__(self, other: "Products") -> "Products":
        return Products(
            {**self.tables, **other.tables},
            {**self.files, **other.files},
            {**self.entries, **other.entries},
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


def given_decisions(audit: Audit, everyone: Population) -> Decided:
    """The models of an audit whose decisions came with the data."""
    decided = with_decisions(everyone)
    is_check = "candidate_predicted" in decided.contingency
    models = side_by_side(decided) if is_check else {BASELINE: decided}
    lost = Remarks(holes=tuple(lacking_decisions(audit, everyone)))
    return Decided(models, decided.account.remarking(lost))


def side_by_side(both: Population) -> dict[str, Population]:
    """A check's models, from rows that have both the champion's and the candidate's decision."""
    alone = replace(both, contingency=both.contingency.drop(columns="candidate_predicted"))
    return {
        CHAMPION: alone.relabelled(CHAMPION),
        CANDIDATE: alone.relabelled(CANDIDATE, predicted=both.contingency["candidate_predicted"]),
        JOINT: both.relabelled(JOINT),
    }


def lacking_decisions(audit: Audit, everyone: Population) -> Iterator[Hole]:
    decisions = everyone.contingency.filter(["predicted", "candidate_predicted"])
    return _lacking(audit, everyone, decisions.isna().any(axis=1), "no_prediction")


def lacking_labels(audit: Audit, rows: Population) -> Iterator[Hole]:
    """A few labels can give a group tight intervals, and say nothing of the rest of it."""
    is_unlabelled = rows.contingency["actual"].isna()
    are_needed = any(ALL_METRICS[code].needs_labels for code in audit.policy.all_metrics)
    if are_needed and _share(rows.contingency["n"], is_unlabelled) <= audit.policy.max_unknown:
        yield from _lacking(audit, rows, is_unlabelled, "no_label")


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
    share = _share(pd.Series(people_by_cell(rows)), is_unknown)
    if share > audit.policy.max_unknown:
        yield Hole(kind="unknown_people", attribute=name, share=share)


def _lacking(audit: Audit, rows: Population, lacks: pd.Series, kind: str) -> Iterator[Hole]:
    if not lacks.any():
        return
    people = people_by_cell(rows)
    counted = pd.DataFrame({"all": people, "lacking": people * lacks.to_numpy()})
    for name in audit.protected:
        groups = counted.groupby(rows.contingency[name].array, observed=True).sum().round(9)
        large = groups[groups["all"] >= max(audit.policy.min_group_size, audit.mask_below)]
        for group, share in (large["lacking"] / large["all"]).items():
            if share > audit.policy.max_unknown:
                yield Hole(kind=kind, attribute=name, group=group, share=share)


def _share(sizes: pd.Series, among: pd.Series) -> float:
    return round(float(sizes[among.to_numpy()].sum() / sizes.sum()), 12)
