"""Each stage of a funnel, among those who reached it. The whole way is the ordinary decision."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.parity import judged_rates
from evenhand.analyses.stages.section import WHOLE_WAY, funnel
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.policy.comparisons import PARITY_COLUMNS, Comparisons, rates_of
from evenhand.policy.family import judge_family
from evenhand.policy.holes import Hole
from evenhand.policy.missing_data import holes_in
from evenhand.policy.missing_labels import lacks_labels
from evenhand.policy.results import STAGE
from evenhand.policy.summaries import EXCLUDED, WEIGHTED, Summaries, moment_columns
from evenhand.policy.tables import Tables, stacked, to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.funnel import LAST_STAGE, Funnel
from evenhand.rows.moments import moments_table
from evenhand.rows.rows import Rows
from evenhand.statistics.metrics import ALL_METRICS, CELLS
from evenhand.statistics.pairs import Codes, Flags
from evenhand.store.manifest import Kind, RunParameters

_LEFT = ("withdrawn", "no_prediction")
"""The reasons for leaving after which a row still counts in the stages that it passed."""
_HIDING = ("no_decision", "unlike_unknown", "unlike_labels", "empty_filter", "no_weight", "no_time")


class Stages(Analysis):
    name = "stages"
    days = "by metric"
    summaries = {"stage_moments": Schema(moment_columns(CELLS, stage="str"))}
    tables = {"stages": Schema({"stage": "str", **PARITY_COLUMNS}, groups("group", "privileged"))}

    stages: Funnel | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.stages.names if self.stages else ()

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(self.stages) and kind == "audit"  # A candidate has no stages.

    def summarise(self, context: Context) -> Tables:
        if not (rows := context.population).has_design:
            return {}
        left = [cells["n"] for cells in rows.account.lost if cells["reason"].isin(_LEFT).all()]
        cells = rows.contingency.assign(
            n=pd.concat([rows.contingency["n"], *left], axis=1).sum(axis=1)
        )
        parts = []
        for name in self.names:
            own = self._at(name, cells)
            if (n := own["n"].mask(own["predicted"].isna(), 0)).any():
                decided = rows.relabelled(predicted=own["predicted"], n=n)
                parts.append(moments_table(decided).assign(stage=name))
        return {"stage_moments": stacked(parts).astype(self.summaries["stage_moments"].columns)}

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        policy, stages = parameters.policy, self.by_stage(summaries)
        codes = list(dict.fromkeys(["pp", *policy.tested_metrics]))
        keys: dict[str, Any] = {"model": summaries.key.model, "scope": STAGE, "column": STAGE}
        parts = (
            rates_of(
                attribute,
                own.group_stats(attribute),
                ALL_METRICS[code],
                is_unlabelled=lacks_labels(own, attribute, ALL_METRICS[code], policy),
                stratum=name,
                **keys,
            )
            for name, own in stages.items()
            for attribute in parameters.attributes
            for code in codes
        )
        compared = Comparisons.joined(parts, policy.conf_level)
        compared = compared.with_odds_ratios(policy.conf_level, parameters.prior)
        family = judge_family(compared, policy.halved(), summaries.rows, parameters.positive_is)
        each = to_frame([family.rows], PARITY_COLUMNS | {"scope": "str", "stratum": "str"})
        whole = to_frame([judged_rates(summaries, parameters).rows], PARITY_COLUMNS)
        table = stacked([each, whole[whole["metric"].isin(codes)]])
        table.insert(0, "stage", table["stratum"].fillna(WHOLE_WAY))
        table["is_private"] = table["group_size"].between(1, parameters.mask_below - 1)
        slices = {f"reached {name}": partial(self._got_to, at) for at, name in enumerate(stages)}
        for at, name in enumerate(self.names[:-1]):
            slices[f"went on from {name}"] = partial(self._got_to, at + 1)
        holes = [hole for name, own in stages.items() for hole in _holes(name, own, parameters)]
        return Output({"stages": table}, [family], Remarks(holes=tuple(holes[:1])), slices)

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Stage by stage", list(funnel(view, self.names)))

    def by_stage(self, summaries: Summaries) -> dict[str, Summaries]:
        """Each stage that decided on anyone, as an audit of its own."""
        tables, found = summaries.tables, {}
        everyone = pd.concat([summaries.weighted.assign(reason=_LEFT[0]), summaries.excluded])
        for name in self.names:
            cells = self._at(name, everyone).query("n > 0")
            is_decided = cells["predicted"].notna() & cells["reason"].isin(_LEFT)
            decided = cells[is_decided].astype({"n": "int64"})
            own = {"counts": decided, WEIGHTED: decided, EXCLUDED: cells[~is_decided]}
            if (moments := tables.get("stage_moments")) is not None:
                own["moments"] = moments[moments["stage"] == name]
            if len(decided):
                found[name] = Summaries(summaries.key, own)
        return found

    def _at(self, name: str, cells: pd.DataFrame) -> pd.DataFrame:
        """The same contingency cells, with that stage's decisions and people. Whoever left without
        a decision may have gone on, and so lacks one at each later stage too."""
        beyond = self._places(cells) - self.names.index(name)
        decisions = cells["predicted"].astype("boolean").mask(beyond > 0, True)
        return cells.assign(
            predicted=decisions, n=cells["n"].mask((beyond < 0) & decisions.notna(), 0)
        )

    def _got_to(self, place: int, rows: Rows) -> Flags:
        return self._places(rows.contingency)[rows.cell] >= place

    def _places(self, cells: pd.DataFrame) -> Codes:
        return np.asarray(pd.Index(self.names).get_indexer(cells[LAST_STAGE]))


def _holes(stage: str, own: Summaries, parameters: RunParameters) -> Iterator[Hole]:
    """Those that could hide a stage's failure. The outer limits are for the whole way alone."""
    policy = parameters.policy.model_copy(update={"max_unknown": 1})
    for hole in holes_in([own], parameters.attributes, policy, "good", parameters.judged_on, ""):
        if hole.stops_pass and hole.kind in _HIDING:
            detail = f"{hole.detail} at the stage “{stage}”"
            yield hole.model_copy(update={"detail": detail, "rate": None})
