"""Matched pairs: rows that are alike but for the group, so that it causes their net flips."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.flips.tables import FLIPS_COLUMNS, judged_flips
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.policy.attributes import Attribute
from evenhand.policy.summaries import Summaries
from evenhand.policy.tables import Tables, stacked
from evenhand.report import wording
from evenhand.report.blocks import Entry, Item, Section, Table, folded_if_long
from evenhand.report.view import Row, View
from evenhand.rows.rows import Rows
from evenhand.statistics.pairs import divide
from evenhand.store.manifest import Kind, RunParameters

_KEYS = dict.fromkeys(["model", "attribute", "group"], "str")
_KEYS |= dict.fromkeys(["size", "rate", "against_rate"], "float64")


class Flips(Analysis):
    name = "flips"
    every_model = True
    summaries = {"pair_counts": Schema(_KEYS | {"n": "int64"})}
    tables = {"flips": Schema(FLIPS_COLUMNS, groups("group", "privileged"))}

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.columns.pair)

    def summarise(self, context: Context) -> Tables:
        rows, types = context.population, self.summaries["pair_counts"].columns
        counts = stacked(part for a in rows.attributes for part in rows.map(partial(_count, a)))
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


def _count(attribute: Attribute, rows: Rows) -> pd.DataFrame:
    """For each group, the pairs by their rows of any group, and by the share that is positive of
    its own rows and of the privileged. A side that a pair lacks has none."""
    labels, pair, parts = rows.groups(attribute), np.asarray(rows.units.unit), []
    sides = (labels.codes == code for code in range(len(labels.categories)))
    rates = (divide(np.bincount(pair, own & rows.y_pred), np.bincount(pair, own)) for own in sides)
    pairs = pd.DataFrame({"size": np.bincount(pair, ~labels.isna()), "against_rate": next(rates)})
    for group, rate in zip(labels.categories[1:], rates, strict=True):
        counted = pairs.assign(rate=rate).value_counts(dropna=False).reset_index(name="n")
        parts.append(counted.assign(attribute=attribute.name, group=group))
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
