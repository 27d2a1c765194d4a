"""Who fares worst, and in which slices of the rows a group's gap concentrates."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from pydantic import Field

from evenhand.analyses.analysis import Analysis, Context, Output, Tables
from evenhand.analyses.strata import Strata
from evenhand.analyses.subgroups import section
from evenhand.analyses.subgroups.columns import counted_column, covariate_column
from evenhand.analyses.subgroups.disclosure import safe_to_show
from evenhand.analyses.subgroups.searching import Found, SubgroupTask, where, who
from evenhand.analyses.subgroups.tables import (
    SEARCH_COLUMNS,
    SUBGROUP_COLUMNS,
    findings,
    notes,
    searched_columns,
    searches,
)
from evenhand.audit_file.schema import Audit
from evenhand.limits import MAX_SEARCH_COLUMNS
from evenhand.policy.confusion import baseline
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
    summaries = {"searches": SEARCH_COLUMNS}
    tables = {"subgroups": SUBGROUP_COLUMNS}

    search: Several[str] = Field((), max_length=MAX_SEARCH_COLUMNS)
    """Columns in whose slices to look for a wider gap, such as the channel and the region."""

    def mistakes(self, audit: Audit) -> Iterator[str]:
        columns = audit.columns
        for name in self.search:
            if name in (columns.target, columns.prediction, columns.score):
                yield f"search: {name!r} is an outcome, so slicing by it would invent gaps"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return kind == "audit"

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        is_wanted = self.search and self.applies(audit, kind)
        return Needs.holding(self.search, "search") if is_wanted else Needs()

    def run_for_readers(self, everyone: Context, shown: Context | None) -> tuple[Output, Output]:
        """Readers get the findings that are safe, and learn of each search what it left out."""
        searched = self._search(everyone)
        output, tasks, found = self._search(shown) if shown else searched
        # The last search reads whatever columns the others do.
        is_safe = safe_to_show(found, tasks[-1].population, everyone.parameters.mask_below)
        table, record = output.tables["subgroups"], output.tables["searches"]
        kept = np.array(is_safe, dtype=bool)
        tables = {
            "subgroups": table[kept],
            "searches": record.assign(
                was_searched=record["column"].isin(searched_columns(tasks)),
                has_withheld=record["kind"].isin(table["kind"][~kept]),
            ),
        }
        return searched[0], replace(output, tables=tables)

    def compute(self, summaries: Tables, parameters: RunParameters) -> Tables:
        """The same searches, where the counts hold all that they read."""
        searched = summaries["searches"]
        if searched["needs_rows"].any():
            return {}
        counts = Population(
            parameters.attributes, baseline(summaries["counts"]), [], None, Account()
        )
        slices = searched[searched["kind"] == "where"]
        strata = dict(zip(slices["counted_as"], slices["column"], strict=True))
        tasks = list(self._tasks(counts, strata, parameters))
        return {"subgroups": findings(tasks, parameters.policy)[0]}

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Who and where", list(section.subgroups(view)))

    def finding(self, view: View, attribute: str, group: str, metric: str) -> str | None:
        return section.top_finding(view, attribute, group, metric)

    def _search(self, context: Context) -> tuple[Output, list[SubgroupTask], list[Found]]:
        population, parameters = context.population, context.parameters
        counted_by = Strata.of(context.audit).columns
        strata = {key: name for key, name in counted_by.items() if name not in self.search}
        tasks = list(self._tasks(population, strata, parameters))
        table, found = findings(tasks, parameters.policy)
        tables = {"subgroups": table, "searches": searches(tasks, population.has_design)}
        remarks = Remarks(notes=tuple(dict.fromkeys(notes(tasks))))
        return Output(tables, remarks), tasks, found

    def _tasks(
        self, population: Population, strata: Mapping[str, str], parameters: RunParameters
    ) -> Iterator[SubgroupTask]:
        # Where nobody is hidden these findings are the ones shown, so they keep to the same rule.
        fewest = max(parameters.policy.min_group_size, parameters.mask_below)
        criteria = Criteria(parameters.policy.band, fewest, max(parameters.mask_below, 1))
        attributes = [each for each in population.attributes if len(each.columns) == 1]
        tallied = replace(population, batches=[], covariates=None)
        sampled = population if population.has_design else tallied
        protected = [counted_column(population, a.name, a.name, fewest) for a in attributes]
        yield who(sampled, protected, parameters, criteria)

        columns = [counted_column(population, *named, fewest) for named in strata.items()]
        if self.search:
            sampled = population.holding(rows := population.whole())
            columns += [covariate_column(rows, name, fewest) for name in dict.fromkeys(self.search)]
        for attribute in attributes if columns else ():
            yield where(sampled, attribute, columns, parameters, criteria)
