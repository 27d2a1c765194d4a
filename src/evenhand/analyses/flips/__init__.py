"""Matched pairs: rows that are alike but for the group, so that it causes their net flips."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.flips.tables import FLIPS_COLUMNS, judged_flips
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.policy.summaries import Summaries
from evenhand.policy.tables import Tables, stacked
from evenhand.report import wording
from evenhand.report.blocks import Entry, Item, Section, Table, folded_if_long
from evenhand.report.view import Row, View
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.pairs import divide
from evenhand.store.manifest import Kind, RunParameters

_KEYS = dict.fromkeys(["model", "attribute", "group", "column", "stratum"], "str")
_KEYS |= dict.fromkeys(["size", "rate", "against_rate"], "float64")
_KEYS |= {"is_uniform": "bool"}


class Flips(Analysis):
    name = "flips"
    every_model = True
    summaries = {"pair_counts": Schema(_KEYS | {"n": "int64"})}
    tables = {"flips": Schema(FLIPS_COLUMNS, groups("group", "privileged"))}

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.columns.pair)

    def summarise(self, context: Context) -> Tables:
        rows, types = context.population, self.summaries["pair_counts"].columns
        counts = stacked(rows.map(partial(_count, rows)))
        counts = counts.assign(model=rows.model).reindex(columns=list(types)).astype(types)
        return {"pair_counts": counts.groupby(list(_KEYS), dropna=False, as_index=False).sum()}

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        return judged_flips(summaries, parameters)

    def sections(self, view: View) -> Iterator[Section]:
        method = (
            "A pair flips when its rows, which differ only in the group, get different decisions. "
            f"A group passes when the {wording.level(view.policy)} interval of its net flips lies "
            f"within {100 * view.policy.max_flips:g}% of its pairs, and then need not be shown to "
            "lie inside the band. Otherwise it fails if McNemar's test puts them beyond chance."
        )
        header = ["Group", "Pairs", "Incomplete", "Against", "In favour", "Net", "p", "Verdict"]
        rows = [_row(view, row) for row in view.rows("flips")]
        table = Table("Pairs that flip", header, rows, view.withheld_note("flips"))
        yield Section("Matched pairs", [method, folded_if_long(table)])


def _count(population: Population, rows: Rows) -> pd.DataFrame:
    """For each group, the pairs by their rows of any group, and by the share that is positive of
    its own rows and of the privileged. A side that a pair lacks has none. They are counted once
    with no `column`, and again in the strata of each."""
    pair, parts = np.asarray(rows.units.unit), []
    one = np.unique(pair, return_index=True)[1]  # A row of each.
    strata = {name: rows.labels(own)[one] for own, name in population.counted_by.items() if name}
    groups = {attribute.name: rows.groups(attribute) for attribute in population.attributes}
    differs = np.any([each.codes != each.codes[one][pair] for each in groups.values()], axis=0)
    is_uniform = (np.bincount(pair, differs) == 0) & (np.bincount(pair) > 1)
    for attribute, labels in groups.items():
        sides = (labels.codes == code for code in range(len(labels.categories)))
        rates = (
            divide(np.bincount(pair, own & rows.y_pred), np.bincount(pair, own)) for own in sides
        )
        pairs = pd.DataFrame({"size": np.bincount(pair, ~labels.isna()), "is_uniform": is_uniform})
        pairs["against_rate"] = next(rates)
        for group, rate in zip(labels.categories[1:], rates, strict=True):
            for column, stratum in [(None, None), *strata.items()]:
                counted = pairs.assign(rate=rate, stratum=np.asarray(stratum)).value_counts(
                    dropna=False
                )
                parts.append(
                    counted.reset_index(name="n").assign(
                        attribute=attribute, group=group, column=column
                    )
                )
    return stacked(parts)


def _row(view: View, row: Row) -> list[Entry]:
    model = row.model if view.manifest.kind == "check" else ""
    return [
        Item(f"{row.group} against {row.privileged}", model),
        *(f"{n:,}" for n in (row.pairs, row.incomplete, row.against, row.in_favour)),
        wording.estimate(row.difference, row.difference_lb, row.difference_ub, "{:+z.2%}".format),
        wording.p_value(row.p_adjusted),
        Item(mark=row.verdict),
    ]
