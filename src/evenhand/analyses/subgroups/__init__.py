"""Who fares worst, and in which slices of the rows a group's gap concentrates."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pydantic import Field

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.subgroups import section
from evenhand.analyses.subgroups.columns import counted_column, covariate_column
from evenhand.analyses.subgroups.searching import SubgroupTask, where, who
from evenhand.analyses.subgroups.tables import (
    SEARCH_COLUMNS,
    SUBGROUP_COLUMNS,
    cells_of_finding,
    findings,
    notes,
    searches,
)
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, nobody
from evenhand.limits import MAX_SEARCH_COLUMNS
from evenhand.policy.summaries import Summaries
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Account, Remarks
from evenhand.rows.needs import Needs
from evenhand.rows.population import Population
from evenhand.settings import Several
from evenhand.statistics.subgroup_search import Criteria
from evenhand.store.manifest import Kind, RunParameters


class Subgroups(Analysis):
    name = "subgroups"
    days = "by metric"
    summaries = {"searches": Schema(SEARCH_COLUMNS, nobody)}
    tables = {"subgroups": Schema(SUBGROUP_COLUMNS, cells_of_finding)}

    search: Several[str] = Field((), max_length=MAX_SEARCH_COLUMNS)
    """Columns in whose slices to look for a wider gap, such as the channel and the region."""

    def mistakes(self, audit: Audit) -> Iterator[str]:
        columns = audit.columns
        for name in self.search:
            if name in (columns.target, columns.prediction, columns.score, columns.amount):
                yield f"search: {name!r} is an outcome, so slicing by it would invent gaps"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        has_columns = len(audit.protected) > 1 or self.search or getattr(audit, "strata", ())
        return kind == "audit" and bool(has_columns or not audit.columns.amount)

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        return Needs.holding(self.search, "search") if self.search else Needs()

    def run(self, context: Context) -> Output:
        population, parameters = context.population, context.parameters
        strata = {
            k: name for k, name in population.counted_by.items() if name and name not in self.search
        }
        tasks = list(self._tasks(population, strata, parameters))
        table, slices = findings(tasks, parameters.policy)
        tables = {
            "subgroups": table,
            "searches": searches(tasks, population.has_design or population.has_amounts),
        }
        return Output(
            tables, remarks=Remarks(notes=tuple(dict.fromkeys(notes(tasks)))), slices=slices
        )

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        """The same searches, where the counts hold all that they read."""
        searched = summaries.tables["searches"]
        if searched["needs_rows"].any():
            return Output()
        counts = Population(parameters.attributes, summaries.counts, [], None, Account())
        slices = searched[searched["kind"] == "where"]
        strata = dict(zip(slices["counted_as"], slices["column"], strict=True))
        tasks = list(self._tasks(counts, strata, parameters))
        return Output({"subgroups": findings(tasks, parameters.policy)[0]})

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Who and where", list(section.subgroups(view)))

    def finding(self, view: View, attribute: str, group: str, metric: str) -> str | None:
        return section.top_finding(view, attribute, group, metric)

    def _tasks(
        self, population: Population, strata: Mapping[str, str], parameters: RunParameters
    ) -> Iterator[SubgroupTask]:
        fewest = max(parameters.policy.min_group_size, parameters.mask_below)
        criteria = Criteria(fewest, max(parameters.mask_below, 1), parameters.earns_passes)
        attributes = [each for each in population.attributes if not each.is_intersection]
        tallied = replace(population, batches=[], covariates=None)
        sampled = population if population.has_design or population.has_amounts else tallied
        protected = [counted_column(population, a.name, a.name, fewest) for a in attributes]
        yield who(sampled, protected, parameters, criteria)

        columns = [counted_column(population, *named, fewest) for named in strata.items()]
        if self.search:
            sampled = population.holding(rows := population.whole())
            columns += [covariate_column(rows, name, fewest) for name in dict.fromkeys(self.search)]
        for attribute in attributes if columns else ():
            yield where(sampled, attribute, columns, parameters, criteria)
