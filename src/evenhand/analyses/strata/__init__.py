"""The policy's comparisons within strata, where a pooled gap can vanish or turn around."""

from collections.abc import Iterator

import pandas as pd
from pydantic import Field

from evenhand.analyses.analysis import Analysis, Context, Output, Tables
from evenhand.analyses.blind_spots import unknown_for_many
from evenhand.analyses.strata import section
from evenhand.analyses.strata.tables import (
    BY_STRATUM_COLUMNS,
    STRATA_COLUMNS,
    beside_champion,
    layers_of,
    stratified_tests,
    tests_by_stratum,
    with_unknown,
)
from evenhand.audit_file.schema import Audit
from evenhand.limits import MAX_ATTRIBUTES
from evenhand.policy.confusion import BASELINE, JOINT, by_model, without_joint
from evenhand.policy.moments import moment_columns, of_model
from evenhand.policy.tables import to_frame
from evenhand.policy.tests_table import TESTS, tests_table
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.moments import moments_table
from evenhand.rows.needs import Needs
from evenhand.settings import Several
from evenhand.statistics.metrics import CELLS
from evenhand.store.manifest import Kind, RunParameters


class Strata(Analysis):
    name = "strata"
    days = "by metric"
    summaries = {"stratum_moments": moment_columns(CELLS, column="str", stratum="str")}
    tables = {"strata": STRATA_COLUMNS, "by_stratum": BY_STRATUM_COLUMNS}

    strata: Several[str] = Field((), max_length=MAX_ATTRIBUTES)
    """Columns to compare groups within, such as the department. Each is taken alone."""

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
        return Needs(count_by={"stratum": None, **self.columns})

    def gather(self, context: Context) -> Tables:
        if "moments" not in context.counted:
            return {}
        parts = [
            moments_table(rows.relabelled(**{name: with_unknown(rows.contingency[name])}), name)
            .rename(columns={name: "stratum"})
            .assign(column=column)
            for model, rows in context.models.items()
            for name, column in self.columns.items()
            if model != JOINT
        ]
        types = self.summaries["stratum_moments"]
        return {"stratum_moments": pd.concat(parts, ignore_index=True)[list(types)].astype(types)}

    def compute(self, summaries: Tables, parameters: RunParameters) -> Tables:
        layers = {
            model: list(
                layers_of(
                    counts,
                    self.columns,
                    parameters.attributes,
                    *(
                        of_model(summaries.get(name), model)
                        for name in ("moments", "stratum_moments")
                    ),
                )
            )
            for model, counts in by_model(without_joint(summaries["counts"])).items()
        }
        judged = layers.get("candidate") or layers.get(BASELINE, [])  # Empty if all are hidden.
        strata = to_frame(stratified_tests(judged, parameters.policy), STRATA_COLUMNS)
        if parameters.format_version == 1:
            return {"strata": strata}
        families = {
            model: tests_by_stratum(
                model, own, parameters.policy, parameters.prior, parameters.positive_is
            )
            for model, own in layers.items()
            if parameters.policy.tested_metrics
        }
        tests = {model: family.tests() for model, family in families.items()}
        if "champion" in families:
            tests["candidate"] = beside_champion(tests["candidate"], families["champion"])
        return {
            "strata": strata,
            "by_stratum": to_frame([each.rows for each in families.values()], BY_STRATUM_COLUMNS),
            TESTS: tests_table(tests.values()),
        }

    def run(self, context: Context) -> Output:
        """Gaps may cancel among people whose stratum is unknown, so many withhold a pass."""
        output, rows = super().run(context), context.population
        if context.is_reduced:
            return output
        untested = (
            why
            for name, column in self.columns.items()
            for why in unknown_for_many(context.audit, rows, rows.contingency[name].isna(), column)
        )
        return Output(output.tables, Remarks(blind_spots=tuple(untested)))

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Within strata", list(section.strata(view, list(self.columns.values()))))
