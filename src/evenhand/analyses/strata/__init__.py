"""The policy's comparisons within strata, where a pooled gap can vanish or turn around."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Self

from pydantic import Field

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.decisions import unknown_for_many
from evenhand.analyses.strata import section
from evenhand.analyses.strata.holes import holes_in_strata
from evenhand.analyses.strata.tables import (
    BY_STRATUM_COLUMNS,
    STRATA_COLUMNS,
    STRATUM_AMOUNTS,
    layers_of,
    stratified_tests,
    tests_across_strata,
    tests_by_stratum,
    with_unknown,
)
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.limits import MAX_ATTRIBUTES
from evenhand.policy.comparisons import parity_frame
from evenhand.policy.results import TESTS
from evenhand.policy.summaries import Summaries, moment_columns
from evenhand.policy.tables import Tables, stacked, to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.amounts import amount_moments
from evenhand.rows.moments import moments_table
from evenhand.rows.needs import Needs
from evenhand.settings import Several
from evenhand.statistics.metrics import CELLS
from evenhand.store.manifest import Kind, RunParameters


class Strata(Analysis):
    name = "strata"
    days = "by metric"
    every_model = True
    summaries = {
        "stratum_moments": Schema(moment_columns(CELLS, column="str", stratum="str")),
        STRATUM_AMOUNTS: Schema(),
    }
    tables = {
        "strata": Schema(STRATA_COLUMNS, groups("group", "privileged")),
        "by_stratum": Schema(BY_STRATUM_COLUMNS),
    }

    strata: Several[str] = Field((), max_length=MAX_ATTRIBUTES)
    """Columns to compare groups within, such as the department. Each is taken alone."""

    @classmethod
    def of(cls, audit: Audit) -> Self:
        within = filter(None, [audit.shortlist and audit.shortlist.within])
        return cls(strata=(*within, *super().of(audit).strata))

    @property
    def columns(self) -> dict[str, str]:
        """The data's column behind each of the count table's."""
        numbered = enumerate(dict.fromkeys(self.strata), start=1)
        return {"stratum" if n == 1 else f"stratum_{n}": column for n, column in numbered}

    def mistakes(self, audit: Audit) -> Iterator[str]:
        for name in self.columns.keys() & audit.protected.keys():
            yield f"protected: the name {name!r} is taken by `strata`. Choose another"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(self.strata)

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        return Needs(count_by=self.columns)

    def summarise(self, context: Context) -> Tables:
        rows, tables = context.population, {}
        makers = {"stratum_moments": moments_table} if rows.has_design else {}
        for table, moments in (
            makers | ({STRATUM_AMOUNTS: amount_moments} if rows.has_amounts else {})
        ).items():
            parts = (
                moments(rows.relabelled(**{name: with_unknown(rows.contingency[name])}), name)
                .rename(columns={name: "stratum"})
                .assign(column=column)
                for name, column in self.columns.items()
            )
            tables[table] = stacked(parts).astype(self.summaries[table].columns)
        return tables

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        layers = list(layers_of(summaries, self.columns, parameters.attributes))
        policy = parameters.policy
        family = tests_by_stratum(layers, summaries, parameters) if policy.tested_metrics else None
        tables = {
            "strata": to_frame(stratified_tests(layers, policy), STRATA_COLUMNS),
            "by_stratum": parity_frame(family.rows, BY_STRATUM_COLUMNS)
            if family
            else to_frame([], BY_STRATUM_COLUMNS),
        }
        if not family:
            return Output(tables)
        across = stacked(tests for each in layers for tests in tests_across_strata(each, policy))
        found = (
            holes_in_strata(each, tables["by_stratum"], summaries, self.columns, parameters)
            for each in layers
        )
        holes = {hole.key: hole for hole in chain.from_iterable(found)}
        return Output({**tables, TESTS: across}, [family], Remarks(holes=tuple(holes.values())))

    def run(self, context: Context) -> Output:
        """Disparities may cancel among people whose stratum is unknown, so many withhold a pass."""
        rows = context.population
        untested = (
            hole
            for name, column in self.columns.items()
            for hole in unknown_for_many(context.audit, rows, rows.contingency[name].isna(), column)
        )
        output = super().run(context)
        return replace(output, remarks=output.remarks + Remarks(holes=tuple(untested)))

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Within strata", list(section.strata(view, list(self.columns.values()))))
