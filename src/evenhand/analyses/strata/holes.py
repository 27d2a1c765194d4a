"""Missing data that is harmless overall, but could hide a gap within or across strata."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from evenhand.analyses.strata.tables import (
    STRATUM_AMOUNTS,
    Layers,
    layers_of,
    tests_across_strata,
    tests_by_stratum,
    with_unknown,
)
from evenhand.policy.attributes import UNKNOWN
from evenhand.policy.equivalence import band_of, is_outside
from evenhand.policy.holes import LEAST_UNKNOWN_GROUP, Hole, Restored
from evenhand.policy.judged_groups import JudgedGroups, is_accepted
from evenhand.policy.missing_amounts import Moves
from evenhand.policy.missing_decisions import unknown_as_a_group
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import WEIGHT, Summaries, cell_codes, stats_at
from evenhand.policy.tables import stacked
from evenhand.statistics.contingency import HOLE_ALPHA, chi_squared, is_uneven
from evenhand.statistics.estimates import Means
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.metrics import CELLS, METRICS
from evenhand.statistics.pairs import Codes, Flags, Floats, Pairs, divide
from evenhand.store.manifest import RunParameters

_FEWEST_LEFT = 10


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
    name = next(name for name, column in columns.items() if column == layers.column)
    if layers.pooled.amounts:
        yield from _of_amounts(layers, summaries, name, parameters)
    else:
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
    counts = summaries.in_usual_rows(summaries.weighted)
    groups = with_unknown(counts[attribute.name])
    counts = counts.assign(**{attribute.name: groups}, n=_worth(layers) * counts["n"])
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
    if not len(unknown := summaries.weighted[summaries.weighted[attribute.name].isna()]):
        return
    critical, worth = -ndtri(HOLE_ALPHA / 2 / len(reference)), _worth(layers)
    stratum, strata = pd.factorize(np.append(layers.strata, with_unknown(unknown[name])))
    blank: Floats = np.zeros((len(strata), len(CELLS)))
    np.add.at(blank, (stratum[len(reference) :], cell_codes(unknown)), unknown[WEIGHT])
    blank, totals = (each / summaries.usual_weight for each in (blank, cells.design.totals))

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
        now, (x, n) = parts @ totals.T, parts @ blank[stratum[: len(reference)]].T
        known = Pairs(x, n, *(np.bincount(reference, each)[reference] * 1.0 for each in now))
        rate = divide(known.x0, known.n0)
        low, high = (
            np.fmax(n - each, 0) * differ(known)
            for each in (divide(x, rate), divide(n - x, 1 - rate))
        )
        for worst in now + np.array([[0 * low, low], [high, high]]):
            if ((fail(worst, now) | fail(now, worst)) & ~fail(now, now)).any():
                size, share = round(unknown["n"].sum()), layers.pooled.unknown_share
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
    counts, lost = map(summaries.in_usual_rows, (summaries.weighted, summaries.excluded))
    if not (len(lost) and _uneven(layers, summaries, name, parameters).any()):
        return
    if parameters.ranked_within == layers.column:  # A row that is on no list may be from any.
        blank = lost[lost[name].isna()].drop(columns=name)
        lost = stacked(
            [lost.dropna(subset=name), blank.merge(counts[name].drop_duplicates(), "cross")]
        )

    def failures(cells: pd.DataFrame) -> int:
        own = Summaries(summaries.key, {"counts": cells.assign(n=_worth(layers) * cells["n"])})
        again = next(layers_of(own, {name: layers.column}, [layers.attribute]))
        return _failures(again, own, parameters)

    sides = (stacked([counts, lost.fillna({"predicted": side})]) for side in (False, True))
    if max(map(failures, sides)) > failures(counts):
        yield _left_out(summaries, f"a test by {layers.column}")


def _of_amounts(
    layers: Layers, summaries: Summaries, name: str, parameters: RunParameters
) -> Iterator[Hole]:
    """Each hole moves the cells' means as it does the groups', and must make no more tests fail."""
    policy, lost = parameters.policy, summaries.excluded
    for metric in map(policy.metric, policy.tested_metrics):
        moves = Moves(layers.cells, metric, summaries)
        restored = [*moves.of_doubts(layers.reference)]
        if len(lost) and (is_uneven := _uneven(layers, summaries, name, parameters)).any():
            by = moves.of_lost(lost, _places(layers, lost, name), is_uneven)
            restored.append(Restored(_left_out(summaries), np.where(is_uneven, by, 0)))
            yield from _emptied(layers, summaries, name, policy)
        if not is_accepted(layers.attribute, metric.code, policy, parameters.judged_on):
            restored += _unknown_amounts(layers, moves, policy)
        failures = partial(_failures, summaries=summaries, parameters=parameters)
        for hole, added, _ in (r for r in restored if r.hole.stops_pass or r.added.any()):
            moved = (
                replace(layers, cells=layers.cells.shifted(metric, by))
                for by in np.unique(added, axis=0)
            )
            if hole.stops_pass or max(map(failures, moved)) > failures(layers):
                detail = f"the {metric.rate_name} by {layers.column}"
                yield hole.model_copy(update={"stops_pass": True, "detail": detail})


def _emptied(layers: Layers, summaries: Summaries, name: str, policy: Policy) -> Iterator[Hole]:
    """A group that has all but gone from a stratum has no mean there to be moved."""
    lost = summaries.excluded
    is_bare = np.append(layers.cells.people < _FEWEST_LEFT, True)[_places(layers, lost, name)]
    sizes = lost[is_bare].groupby([name, layers.attribute.name])["n"].sum()
    if (sizes >= policy.min_group_size).any():
        yield _left_out(summaries, f"a test by {layers.column}")


def _unknown_amounts(layers: Layers, moves: Moves, policy: Policy) -> Iterator[Restored]:
    """What they have above or below a stratum's others is its privileged group's, or the rest's.
    Or they are a group that has gone from the stratum."""
    if not (size := layers.pooled.unknown.sum()):
        return
    attribute, places, metric = layers.attribute.name, np.arange(len(layers.group)), moves.metric
    keys = {"column": layers.column, "stratum": layers.strata, "attribute": attribute}
    unknown = stats_at(
        moves.summaries.tables[STRATUM_AMOUNTS], pd.DataFrame(keys).assign(group=UNKNOWN)
    )
    both = Means.joined([moves.means, theirs := unknown.means(metric)])
    own, other = (both.against(places + len(places), side) for side in (places, layers.reference))
    differs = np.minimum(abs(own.z), abs(other.z)) > -ndtri(HOLE_ALPHA / 2 / len(places))
    would_fail = differs & is_outside(other.effect, band_of(policy, True, metric.code))
    weight = unknown.design.totals @ unknown.among(metric.denominator)
    share = divide(weight, weight + moves.total(*metric.denominator))
    by = np.nan_to_num(np.where(differs, (theirs.level - moves.means.level) * share, 0))
    hole = Hole(
        kind="unlike_unknown",
        attribute=attribute,
        size=size,
        share=layers.pooled.unknown_share,
        stops_pass=bool((would_fail & (unknown.people >= policy.min_group_size)).any()),
    )
    yield Restored(hole, np.where([layers.group == 0, layers.group > 0], by, 0))


def _failures(layers: Layers, summaries: Summaries, parameters: RunParameters) -> int:
    """Of the tests within the strata, and across them."""
    policy, within = parameters.policy, tests_by_stratum([layers], summaries, parameters)
    failures = int((within.found.verdict == "fail").sum())
    for tests in tests_across_strata(layers, policy):
        band = band_of(policy, policy.compare == "all", tests["metric"].to_numpy())
        is_gap = tests["p_value"] * len(tests) < policy.halved().family_alpha
        failures += (is_gap & is_outside(tests["effect"], band)).sum()
    return failures


def _uneven(layers: Layers, summaries: Summaries, name: str, parameters: RunParameters) -> Flags:
    """Every cell if the groups lose unlike shares, and else those of the strata where they do."""
    groups = JudgedGroups(summaries, layers.attribute, parameters.policy, parameters.judged_on)
    size, lost = len(layers.group), summaries.excluded
    if any(groups.are_uneven(cells.sum(axis=(2, 3))) for cells in groups.lost.values()):
        return np.ones(size, bool)
    gone = np.bincount(_places(layers, lost, name), lost["n"], size)[:size] * 1.0
    sides = np.array([np.arange(size), layers.reference])
    p_values = chi_squared(gone[sides], (gone + layers.cells.sizes)[sides]).p_value
    return np.isin(layers.reference, layers.reference[p_values < HOLE_ALPHA / size])


def _places(layers: Layers, lost: pd.DataFrame, name: str) -> Codes:
    """Each lost cell's among the layers' cells; one past the last if it has none there."""
    cells = pd.MultiIndex.from_arrays([layers.strata, layers.cells.groups])
    own = pd.MultiIndex.from_arrays([with_unknown(lost[name]), lost[layers.attribute.name]])
    return np.asarray(cells.get_indexer(own) % (len(cells) + 1))


def _left_out(summaries: Summaries, hidden: str = "") -> Hole:
    size = summaries.excluded["n"].sum()
    share = size / (size + summaries.rows)
    return Hole(
        kind="left_out", size=round(size), share=share, detail=hidden, stops_pass=bool(hidden)
    )


def _worth(layers: Layers) -> float:
    """Where rows repeat or are weighted, missing ones are taken to be worth as much as the rest."""
    return float(layers.pooled.fraction(METRICS["pp"])[1].sum() / max(layers.pooled.sizes.sum(), 1))
