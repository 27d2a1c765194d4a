"""The figures of the public summary: selection and scoring rates, overall and in each job."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenhand.analyses.impact.tables import IMPACT_COLUMNS, GoodOutcomes, impact_table
from evenhand.analyses.stages import Stages
from evenhand.analyses.strata import Strata
from evenhand.disclosure.suppression import MOST_STRATA
from evenhand.policy.further_tests import further_tests
from evenhand.policy.results import BESIDE, STAGE, STRATUM
from evenhand.policy.summaries import Summaries, group_stats
from evenhand.policy.tables import stacked
from evenhand.rows.count_table import count_table
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.median import median_score
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.estimates import RateContrast
from evenhand.statistics.metrics import SCORING, PositiveIs
from evenhand.statistics.pairs import divide
from evenhand.store.manifest import RunParameters

SCORING_COUNTS = "scoring_counts"
SELECTION, SCORED = "Selection rate", "Scoring rate"
SUMMARY_COLUMNS = {
    **dict.fromkeys(["measure", "column", "stratum"], "str"),
    **IMPACT_COLUMNS,
    "against": "str",
    "unknown": "int64",
    "median": "float64",
    "strata": "int64",
    "no_stratum": "Int64",
}
"""`unknown` is the rows of the same table that have no group. `strata` is how many its column has,
and `no_stratum` the rows in which that column is blank."""


def summary_table(
    summaries: Summaries, parameters: RunParameters, leave_out_below: float
) -> pd.DataFrame:
    """Each assessment counts once, with no weights."""
    counts, cutoff, attributes = summaries.counts, parameters.cutoff, parameters.attributes
    jobs = Strata.model_validate(parameters.analyses.get(Strata.name, {})).columns

    def rates(counts: pd.DataFrame, side: PositiveIs = None) -> list[GoodOutcomes]:
        return [GoodOutcomes.of(group_stats(counts, each), each, side) for each in attributes]

    def tables(counts: pd.DataFrame, side: PositiveIs) -> Iterator[pd.DataFrame]:
        yield impact_table(rates(counts, side), leave_out_below, whole).assign(strata=0)
        for name, column in jobs.items():
            by_job, blank = counts.groupby(name), counts["n"][counts[name].isna()].sum()
            for job in sorted(by_job["n"].sum().nlargest(MOST_STRATA).index):
                table = impact_table(rates(by_job.get_group(job), side), leave_out_below, whole)
                yield table.assign(
                    column=column, stratum=job, strata=by_job.ngroups, no_stratum=blank
                )

    whole, measures = rates(counts), {SELECTION: (counts, parameters.positive_is, np.nan)}
    if cutoff and cutoff.side == "above":  # No threshold is, so this is the median.
        measures = {SCORED: (counts, parameters.positive_is, cutoff.value)}
    elif len(scored := summaries.tables.get(SCORING_COUNTS, pd.DataFrame())):
        measures[SCORED] = scored, None, scored["median"].iloc[0]
    table = stacked(
        table.assign(measure=measure, median=median)
        for measure, (own, side, median) in measures.items()
        for table in tables(own, side)
    )
    stages = Stages.model_validate(parameters.analyses.get(Stages.name, {}))
    for name, own in stages.by_stage(summaries).items():
        more = impact_table(rates(own.counts, parameters.positive_is), leave_out_below, whole)
        about = {"scope": STAGE, "column": STAGE, "stratum": name, "strata": 0}
        table = stacked([table, more.assign(measure=SELECTION, **about)])
    table = table.reindex(columns=[*SUMMARY_COLUMNS, "scope"]).astype(SUMMARY_COLUMNS)
    return table.assign(is_private=table["n"] < parameters.mask_below)  # Few may have a score.


def scoring_tests(summary: pd.DataFrame, parameters: RunParameters) -> Iterator[pd.DataFrame]:
    """Each ratio of scoring rates that the summary prints, where no selection rate is the same."""
    rows = summary[summary["measure"] == SCORED]
    if len(rows) == len(summary):
        return
    keys = ["column", "stratum", "attribute"]
    top = rows[[*keys, "group", "n", "selected"]].rename(columns={"group": "against"})
    rows = rows[rows["against"].notna() & (rows["against"] != rows["group"])]
    rows = rows.merge(top, on=[*keys, "against"], suffixes=("", "_top"))
    privileged = {attribute.name: attribute.privileged for attribute in parameters.attributes}
    tests = further_tests(
        RateContrast.of(*rows[["selected", "n", "selected_top", "n_top"]].to_numpy(float).T),
        parameters.policy,
        BESIDE,
        **rows[[*keys, "group", "against"]].to_dict("list"),
        privileged=rows["attribute"].map(privileged).tolist(),
        metric=SCORING.code,
        rate=rows["rate"].to_numpy(),
        against_rate=divide(rows["selected_top"], rows["n_top"]),
        group_size=rows["n"].to_numpy(),
        against_size=rows["n_top"].to_numpy(),
    )
    # The benchmark was chosen for being highest, so each test stands for those against any other.
    others = rows.groupby(keys, dropna=False)["n"].transform("size").to_numpy()
    scope = np.where(rows["stratum"].isna(), BESIDE, STRATUM)
    yield tests.assign(p_value=np.minimum(tests["p_value"] * (others + 1) / 2, 1), scope=scope)


def is_low_good(parameters: RunParameters) -> bool:
    is_low_positive = bool(parameters.cutoff and parameters.cutoff.side == "below")
    return is_low_positive != (parameters.positive_is == "bad")


def scoring_counts(population: Population, parameters: RunParameters) -> pd.DataFrame:
    """A count table of the scored, in which `predicted` means on the good side of `median`."""
    median = median_score(population)

    def counted(rows: Rows) -> pd.DataFrame:
        scored = rows.take(np.flatnonzero(~np.isnan(rows.values["y_score"])))
        good = Cutoff(median, "below" if is_low_good(parameters) else "above").decide(
            scored.values["y_score"]
        )
        return count_table(population.holding(scored.deciding(good)))

    counts = pd.concat(population.map(counted), ignore_index=True)
    keys = list(counts.columns.drop(["day", "n"]))
    return counts.groupby(keys, dropna=False, as_index=False)[["n"]].sum().assign(median=median)
