"""The models whose decisions are analysed, and what keeps those decisions from passing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evenhand.analyses.missing_data import lacking_decisions
from evenhand.audit_file.schema import Audit
from evenhand.policy.summaries import BASELINE, CANDIDATE, CHAMPION, JOINT
from evenhand.policy.tables import Tables
from evenhand.rows.account import Account, Remarks
from evenhand.rows.intake import with_decisions
from evenhand.rows.population import Population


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
