"""Missing data that is harmless overall, but could hide a gap within or across strata."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from evenhand.analyses.strata.tables import (
    Layers,
    layers_of,
    tests_across_strata,
    tests_by_stratum,
    with_unknown,
)
from evenhand.policy.attributes import UNKNOWN
from evenhand.policy.equivalence import band_of, is_outside
from evenhand.policy.holes import LEAST_UNKNOWN_GROUP, Hole
from evenhand.policy.missing_data import EXCLUDED, is_accepted, unknown_as_a_group
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import Summaries, cell_codes
from evenhand.policy.tables import stacked
from evenhand.statistics.contingency import HOLE_ALPHA, is_uneven
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.metrics import CELLS, METRICS
from evenhand.statistics.pairs import Flags, Floats, Pairs, divide
from evenhand.store.manifest import RunParameters


def holes_in_strata(
    layers: Layers,
    tests: pd.DataFrame,
    summaries: Summaries,
    columns: Mapping[str, str],
    parameters: RunParameters,
) -> Iterator[Hole]:
    """`columns` maps the count table's columns of strata to the data's."""
    if layers.attribute.is_intersection:
        return
    yield from _unknown_stratum(layers, tests, parameters.policy)
    if not layers.pooled.amounts:
        name = next(name for name, column in columns.items() if column == layers.column)
        yield from _unknown_group(layers, summaries, name, parameters)
        yield from _unknown_within_one(layers, summaries, name, parameters)
        yield from _lost_rows(layers, summaries, name, parameters)


def _unknown_stratum(layers: Layers, tests: pd.DataFrame, policy: Policy) -> Iterator[Hole]:
    """Blanking the stratum of a group's refused would move a disparity out of its stratum."""
    pooled, is_blank = layers.pooled, layers.strata == UNKNOWN
    blank = np.bincount(layers.group[is_blank], layers.cells.sizes[is_blank], len(pooled.groups))
    is_large = pooled.people >= policy.min_group_size
    if not is_uneven(blank[is_large], pooled.sizes[is_large]):
        return
    own = tests[(tests["stratum"] == UNKNOWN) & (tests["column"] == layers.column)]
    own = own[(own["attribute"] == layers.attribute.name) & own["verdict"].notna()]
    band = band_of(policy, True, own["metric"].to_numpy())
    effect = np.where(band[0] < 0, own["difference"], own["parity"])
    if not len(effect) or (np.isnan(effect) | is_outside(effect, band)).any():
        size, rows = blank.sum(), pooled.sizes.sum()
        yield Hole(kind="unlike_stratum", attribute=layers.column, size=size, share=size / rows)


def _unknown_group(
    layers: Layers, summaries: Summaries, name: str, parameters: RunParameters
) -> Iterator[Hole]:
    """Blanking a whole group would take its gap out of the test across strata."""
    stats, attribute, policy = layers.pooled, layers.attribute, parameters.policy
    if stats.unknown_share < LEAST_UNKNOWN_GROUP:
        return
    groups = with_unknown(summaries.counts[attribute.name])
    counts = summaries.counts.assign(
        **{attribute.name: groups}, n=_worth(layers) * summaries.counts["n"]
    )
    both = Summaries(
        summaries.key, {"counts": counts[groups.isin([UNKNOWN, attribute.privileged])]}
    )
    tests = stacked(
        tests_across_strata(next(layers_of(both, {name: layers.column}, [attribute])), policy)
    )
    yield from unknown_as_a_group(tests, attribute, stats, policy, parameters.judged_on)


def _unknown_within_one(
    layers: Layers, summaries: Summaries, name: str, parameters: RunParameters
) -> Iterator[Hole]:
    """A few hundred blanks are nothing among all rows, but can be the whole of one stratum's gap.

    A stratum's test need not pass, so they stop a pass only if they could make it fail.
    """
    cells, policy, reference, attribute = (
        layers.cells,
        parameters.policy,
        layers.reference,
        layers.attribute,
    )
    if not len(unknown := summaries.counts[summaries.counts[attribute.name].isna()]):
        return
    critical, worth = -ndtri(HOLE_ALPHA / 2 / len(reference)), _worth(layers)
    stratum, strata = pd.factorize(np.append(layers.strata, with_unknown(unknown[name])))
    blank = np.zeros((len(strata), len(CELLS)))
    np.add.at(blank, (stratum[len(reference) :], cell_codes(unknown)), unknown["n"])

    def differ(pairs: Pairs) -> Flags:
        found = (
            pairs.comparable & (pairs.x + pairs.x0 > 0) & (pairs.x + pairs.x0 < pairs.n + pairs.n0)
        )
        found[found] = np.abs(parity_score(pairs[found], 1)) * np.sqrt(worth) > critical
        return np.asarray(found)

    def fail(own: Floats, other: Floats) -> Flags:
        pairs = Pairs(*own, *other[:, reference])
        return is_outside(pairs.parity, band_of(policy, True)) & differ(pairs) & (layers.group > 0)

    for metric in map(policy.metric, policy.tested_metrics):
        if is_accepted(attribute, metric.code, policy, parameters.judged_on):
            continue
        parts = np.array([cells.among(part) for part in (metric.numerator, metric.denominator)])
        now, (x, n) = parts @ cells.sums.T, parts @ blank[stratum[: len(reference)]].T
        known = Pairs(x, n, *(np.bincount(reference, each)[reference] * 1.0 for each in now))
        rate = divide(known.x0, known.n0)
        low, high = (
            np.fmax(n - each, 0) * differ(known)
            for each in (divide(x, rate), divide(n - x, 1 - rate))
        )
        for worst in now + np.array([[0 * low, low], [high, high]]):
            if ((fail(worst, now) | fail(now, worst)) & ~fail(now, now)).any():
                size, share = unknown["n"].sum(), layers.pooled.unknown_share
                detail = f"the {metric.rate_name} within one {layers.column}"
                yield Hole(
                    kind="unlike_unknown",
                    attribute=attribute.name,
                    size=size,
                    share=share,
                    detail=detail,
                )


def _lost_rows(
    layers: Layers, summaries: Summaries, name: str, parameters: RunParameters
) -> Iterator[Hole]:
    """The same for rows that left, if one group loses more than another."""
    stats, counts, attribute = layers.pooled, summaries.counts, layers.attribute
    if not len(lost := summaries.tables.get(EXCLUDED, counts[:0])):
        return
    gone = lost.groupby(attribute.name)["n"].sum().reindex(stats.groups, fill_value=0).to_numpy()
    if not is_uneven(gone, gone + stats.sizes):
        return
    size, share = round(total := lost["n"].sum()), total / (total + summaries.rows)
    if parameters.ranked_within == layers.column:  # A row that is on no list may be from any.
        blank = lost[lost[name].isna()].drop(columns=name)
        lost = stacked(
            [lost.dropna(subset=name), blank.merge(counts[name].drop_duplicates(), "cross")]
        )

    def failures(cells: pd.DataFrame) -> int:
        own = Summaries(summaries.key, {"counts": cells.assign(n=_worth(layers) * cells["n"])})
        family = tests_by_stratum(
            list(layers_of(own, {name: layers.column}, [attribute])), own, parameters
        )
        return int((family.found.verdict == "fail").sum())

    sides = (stacked([counts, lost.fillna({"predicted": side})]) for side in (False, True))
    if max(map(failures, sides)) > failures(counts):
        yield Hole(
            kind="left_out", size=size, share=share, detail=f"a test within one {layers.column}"
        )


def _worth(layers: Layers) -> float:
    """Where rows repeat or are weighted, missing ones are taken to be worth as much as the rest."""
    return float(layers.pooled.fraction(METRICS["pp"])[1].sum() / max(layers.pooled.sizes.sum(), 1))
