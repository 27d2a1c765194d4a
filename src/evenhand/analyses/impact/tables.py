"""Selection rates against the highest one: the tables of Local Law 144 and the four-fifths rule."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
import pandas as pd

from evenhand.policy.attributes import Attribute
from evenhand.policy.comparisons import Comparisons
from evenhand.policy.equivalence import band_of, equivalence_test, is_outside
from evenhand.policy.family import Family
from evenhand.policy.settings import Policy
from evenhand.policy.tables import stacked
from evenhand.statistics.estimates import Rates
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import IMPACT, METRICS, PositiveIs
from evenhand.statistics.pairs import Flags, Floats, Pairs, divide

_UNJUDGED = "It is below four fifths, which no pass may hide. Add pp to the policy's metrics."
IMPACT_COLUMNS = {
    **dict.fromkeys(["attribute", "group"], "str"),
    **dict.fromkeys(["n", "selected"], "int64"),
    **dict.fromkeys(["rate", "impact_ratio"], "float64"),
    "below_four_fifths": "boolean",
    "z": "float64",
    "shortfall": "Int64",
    "reason": "str",
    "group_size": "int64",
}


@dataclass(frozen=True)
class GoodOutcomes:
    """Each group's selected: its positive decisions, or its others where those are bad."""

    attribute: Attribute
    groups: GroupStats
    selected: Floats
    """In rows."""
    x: Floats
    n: Floats
    """With `x`, the effective counts."""

    @classmethod
    def of(cls, groups: GroupStats, attribute: Attribute, positive_is: PositiveIs = None) -> Self:
        (selected, rows), (x, n) = groups.counted(METRICS["pp"]), groups.fraction(METRICS["pp"])
        if positive_is == "bad":
            selected, x = rows - selected, n - x
        return cls(attribute, groups, selected, x, n)

    def rate(self, place: int) -> Fraction:
        """A fraction, since in floating point 0.16 / 0.2 falls below 0.8."""
        return Fraction(self.x[place]) / Fraction(self.n[place])

    def shares(self) -> dict[str, float]:
        """Each group's share of all the rows."""
        groups = self.groups
        shares = divide(groups.sizes, groups.sizes.sum() + groups.unknown.sum())
        return dict(zip(groups.groups, shares.tolist(), strict=True))

    def highest(self, among: Flags) -> int | None:
        """The benchmark. A label such as NA is none."""
        is_fit = among & (self.n > 0) & ~self.attribute.doubts(self.groups.groups)
        places: list[int] = np.flatnonzero(is_fit).tolist()
        return max(places, key=lambda place: (self.rate(place), self.n[place]), default=None)


def impact_table(
    attributes: Sequence[GoodOutcomes],
    leave_out_below: float = 0,
    whole: Sequence[GoodOutcomes] | None = None,
) -> pd.DataFrame:
    """Each group `against` the group with the highest rate of the good outcome.

    `shortfall` is how many more of the group would have to be selected to reach that rate. A group
    with less than the share `leave_out_below` of the `whole` data gets no ratio, and cannot be the
    highest.
    """
    rows = [
        row
        for rates, overall in zip(attributes, whole or attributes, strict=True)
        for row in _rows(rates, overall.shares(), leave_out_below)
    ]
    types = IMPACT_COLUMNS | {"against": "str", "unknown": "int64"}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _rows(
    rates: GoodOutcomes, shares: Mapping[str, float], least: float
) -> Iterator[dict[str, Any]]:
    groups = rates.groups
    kept = np.array([shares.get(group, 0) >= least for group in groups.groups])
    top = rates.highest(kept)
    left_out = {"reason": f"Left out of the ratios: under {100 * least:g}% of all the data."}
    for place in np.flatnonzero(groups.sizes).tolist():
        yield {
            "attribute": rates.attribute.name,
            "group": groups.groups[place],
            "n": groups.sizes[place],
            "selected": rates.selected[place],
            "rate": float(rates.rate(place)),
            "group_size": groups.people[place],
            "unknown": groups.unknown.sum(),
            **(_compare(rates, place, top) if kept[place] else left_out),
        }


def _compare(rates: GoodOutcomes, place: int, top: int | None) -> dict[str, Any]:
    if top is None:
        return {"reason": "The impact ratio is undefined: no group can be the benchmark."}
    if not (top_rate := rates.rate(top)):
        return {"reason": "The impact ratio is undefined: the highest selection rate is 0."}
    rate, both = rates.rate(place), [place, top]
    pooled = rates.x[both].sum() / rates.n[both].sum()
    error = math.sqrt(pooled * (1 - pooled) * (1 / rates.n[both]).sum())
    return {
        "against": rates.groups.groups[top],
        "impact_ratio": float(rate / top_rate),
        "below_four_fifths": 5 * rate < 4 * top_rate,
        "z": 0.0 if rate == top_rate else (rate - top_rate) / error,
        "shortfall": max(math.ceil((top_rate - rate) * int(rates.groups.people[place])), 0),
    }


def four_fifths_tests(
    attributes: Sequence[GoodOutcomes], policy: Policy, positive_is: PositiveIs
) -> pd.DataFrame:
    """Such a row arises where the policy leaves `pp` out, or where `pp` is the rate of a bad
    outcome that most people get. Its p-value is that of `pp`, corrected over as many tests."""
    if policy.compare != "all":
        return pd.DataFrame()
    sizes = [np.count_nonzero(rates.n) for rates in attributes]
    family = sum(size * (size - 1) // 2 for size in sizes) * len(policy.tested_metrics)
    return stacked(_tests(rates, policy, positive_is, int(family)) for rates in attributes)


def _tests(
    rates: GoodOutcomes, policy: Policy, positive_is: PositiveIs, family: int
) -> pd.DataFrame:
    groups, attribute, band = rates.groups, rates.attribute, band_of(policy, True)
    is_large = (groups.people >= policy.min_group_size) & (rates.n > 0)
    if (top := rates.highest(is_large)) is None:
        return pd.DataFrame()
    pairs = Pairs.of(rates.x, rates.n, rates.x[top], rates.n[top])
    is_below = is_large & is_outside(pairs.parity, (np.minimum(band[0], 0.8), np.array(np.inf)))
    if is_judged := "pp" in policy.tested_metrics:
        others = Pairs(pairs.n - pairs.x, pairs.n, pairs.n0 - pairs.x0, pairs.n0)
        is_tested = is_outside((others if positive_is == "bad" else pairs).parity, band)
        is_tested |= "rrp" in policy.tested_metrics
        is_below &= ~is_tested | (attribute.doubts(groups.groups) & (top > 0))
    if not len(own := np.flatnonzero(is_below)):
        return pd.DataFrame()
    estimate = Rates(divide(rates.x, rates.n), np.nan * rates.n, rates.x, rates.n)
    other = np.full_like(own, top)
    counted: dict[str, Any] = {
        "numerator": rates.selected,
        "denominator": groups.sizes,
        "rate": estimate.value,
    }
    rows = Comparisons.of(
        attribute, IMPACT, groups.groups, estimate, group_size=groups.people, **counted
    ).rows
    contrast = estimate.against(own, other)
    found = equivalence_test(
        contrast, contrast.p_value(), policy, groups.sizes.sum(), both_orders=True, tests=family
    )
    tests = Family(rows, estimate, own, other, found, policy, positive_is).table(
        np.arange(len(own))
    )
    if is_judged:
        return tests
    unjudged = tests.drop(columns=["evidence", "p_adjusted", "rows_needed"])
    return unjudged.assign(verdict="inconclusive", reason=_UNJUDGED)
