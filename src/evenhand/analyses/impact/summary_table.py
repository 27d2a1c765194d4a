"""The figures of the public summary: selection and scoring rates, overall and in each job."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenhand.analyses.impact.tables import IMPACT_COLUMNS, GoodOutcomes, impact_table
from evenhand.analyses.strata import Strata
from evenhand.disclosure.suppression import MOST_STRATA
from evenhand.policy.summaries import Summaries, group_stats
from evenhand.policy.tables import stacked
from evenhand.rows.count_table import count_table
from evenhand.rows.median import median_score
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.metrics import PositiveIs
from evenhand.store.manifest import RunParameters

SCORING_COUNTS = "scoring_counts"
SELECTION, SCORING = "Selection rate", "Scoring rate"
SUMMARY_COLUMNS = {
    **dict.fromkeys(["measure", "column", "stratum"], "str"),
    **IMPACT_COLUMNS,
    "against": "str",
    "unknown": "int64",
    "median": "float64",
    "strata": "int64",
}
"""`unknown` is the rows of the same table that have no group; `strata`, how many its column has."""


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
            by_job = counts.groupby(name)
            for job in sorted(by_job["n"].sum().nlargest(MOST_STRATA).index):
                table = impact_table(rates(by_job.get_group(job), side), leave_out_below, whole)
                yield table.assign(column=column, stratum=job, strata=by_job.ngroups)

    whole, measures = rates(counts), {SELECTION: (counts, parameters.positive_is, np.nan)}
    if cutoff and cutoff.side == "above":  # No threshold is, so this is the median.
        measures = {SCORING: (counts, None, cutoff.value)}
    elif len(scored := summaries.tables.get(SCORING_COUNTS, pd.DataFrame())):
        measures[SCORING] = scored, None, scored["median"].iloc[0]
    table = stacked(
        table.assign(measure=measure, median=median)
        for measure, (own, side, median) in measures.items()
        for table in tables(own, side)
    )
    table = table.reindex(columns=list(SUMMARY_COLUMNS)).astype(SUMMARY_COLUMNS)
    return table.assign(is_private=table["n"] < parameters.mask_below)  # Few may have a score.


def scoring_counts(population: Population) -> pd.DataFrame:
    """A count table of those with a score, in which `predicted` means above the `median`."""
    median = median_score(population)

    def counted(rows: Rows) -> pd.DataFrame:
        scored = rows.take(np.flatnonzero(~np.isnan(rows.values["y_score"])))
        return count_table(population.holding(scored.deciding(scored.values["y_score"] > median)))

    counts = pd.concat(population.map(counted), ignore_index=True)
    keys = list(counts.columns.drop(["day", "n"]))
    return counts.groupby(keys, dropna=False, as_index=False)[["n"]].sum().assign(median=median)
