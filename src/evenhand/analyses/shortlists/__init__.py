"""Shortlists that are all of one group. They are often too short for a test to fail."""

from collections.abc import Iterator
from dataclasses import replace

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.policy.holes import Hole
from evenhand.policy.summaries import Summaries
from evenhand.policy.tables import grouped, stacked
from evenhand.report.blocks import Item, Lead, Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.reading import FILE_DAY
from evenhand.store.manifest import Kind, RunParameters

_COLUMNS = dict.fromkeys(["column", "stratum", "attribute", "group"], "str")
_COLUMNS |= dict.fromkeys(["n", "selected"], "int64")
_MOST_TOLD = 3


class Shortlists(Analysis):
    name = "shortlists"
    tables = {"uniform_shortlists": Schema(_COLUMNS, groups("group"))}

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.shortlist)

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        """Each group of those lists that a lottery would seldom fill so, for their number."""
        within, counts, parts = parameters.ranked_within, summaries.counts, []
        counts = counts.assign(selected=counts["n"] * counts["predicted"])
        counts["list"] = counts["stratum"] if within else ""
        rare = parameters.policy.alpha / counts["list"].nunique()
        for name in (each.name for each in parameters.attributes if not each.is_intersection):
            rows = counts.groupby(["list", name], dropna=False)[["n", "selected"]].sum()
            lists = rows.groupby("list").transform("sum")
            is_known = rows.index.get_level_values(name).notna()
            chance = (rows["n"] / lists["n"]) ** lists["selected"]
            chance = chance.where((rows["selected"] == lists["selected"]) & is_known)
            rows = rows[chance.groupby("list").transform("min") < rare]
            parts.append(rows.reset_index(names=["stratum", "group"]).assign(attribute=name))
        table = stacked(parts).assign(column=within).replace({"stratum": {"": None}})
        return Output({"uniform_shortlists": table.reindex(columns=[*_COLUMNS]).astype(_COLUMNS)})

    def run(self, context: Context) -> Output:
        """Where ties more than double the places, most of the choice is made elsewhere."""
        cells, output, shortlist = (
            context.population.contingency,
            super().run(context),
            context.audit.shortlist,
        )
        assert shortlist
        lists = cells.filter([FILE_DAY, *(["stratum"] if shortlist.within else [])]).assign(all=0)
        selected = (
            (cells["n"] * cells["predicted"].fillna(False)).groupby([*map(lists.get, lists)]).sum()
        )
        tied = (selected - shortlist.top).clip(0).sum()
        if 2 * tied <= selected.sum():
            return output
        hole = Hole(kind="tied_scores", size=tied, share=tied / selected.sum())
        return replace(output, remarks=Remarks(holes=(hole,)))

    def sections(self, view: View) -> Iterator[Section]:
        lists = grouped(view.all_rows("uniform_shortlists"), lambda r: (r.stratum, r.attribute))
        leads = []
        for rows in (rows for rows in lists.values() if all(row.is_shown for row in rows)):
            top = max(rows, key=lambda row: row.selected)
            where = f"Where {top.column} is “{top.stratum}”, the" if top.column else "The"
            who = view.phrases.members(top.attribute, top.group)
            text = f"{where} {top.selected:,} shortlisted are all {who}."
            detail = f"That group is {top.n:,} of the {sum(row.n for row in rows):,} audited there."
            leads.append(Lead("warning", Item(text, detail)))
        told = "Every row was ranked, even if it is not audited. All who tie for a place get it."
        yield Section("Shortlists", [told, *leads[:_MOST_TOLD]])
