"""The one record of a test, from whichever analysis. Verdicts, pages and alerts all read it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import pandas as pd
import pyarrow as pa

from evenhand.policy.tables import rows_of, stacked
from evenhand.statistics.metrics import ALL_METRICS, PositiveIs

TESTS = "tests"
TEST_KEYS = ["model", "attribute", "group", "against", "metric", "column", "stratum"]
TEST_COLUMNS = {
    **dict.fromkeys(TEST_KEYS, "str"),
    **dict.fromkeys(["numerator", "denominator"], "Int64"),
    **dict.fromkeys(["rate", "against_rate", "parity", "parity_lb", "parity_ub"], "float64"),
    **dict.fromkeys(["difference", "people_affected", "p_adjusted", "champion_parity"], "float64"),
    **dict.fromkeys(["difference_lb", "difference_ub", "strict_lb", "strict_ub"], "float64"),
    **dict.fromkeys(["rows_needed", "group_size", "against_size"], "Int64"),
    **dict.fromkeys(["reason", "privileged", "verdict", "evidence", "moved", "acceptance"], "str"),
    "is_weak": "boolean",
    "standing": "str",  # The stored name of `disposition`.
    "scope": "str",
    "population_affected": "float64",
}
OVERALL, STRATUM, STAGE, PAIRED = "overall", "stratum", "stage", "paired"
ACROSS_STRATA, ADJUSTED, POOLED, BESIDE = "across_strata", "adjusted", "small_groups", "beside"
IN_PARTS = (STRATUM, STAGE)
"""The scopes of which there may be thousands of tests."""
SMALL_GROUPS = "(small groups)"
WORST_FIRST = ("fail", "inconclusive", "undefined", "pass", None)


@dataclass(frozen=True, kw_only=True)
class TestKey:
    """What a test compares. A group or stratum that is too small to name is None."""

    __test__ = False  # It is no test of pytest's.

    attribute: str
    group: str | None
    metric: str
    against: str | None = None
    privileged: str | None = None
    scope: str = OVERALL
    """Whom it is among: everyone; those in one `stratum` of a `column`; those alike in that
    column, or in the controls; the small groups together; or everyone, by a metric `beside` the
    policy's; those who reached the stage that `stratum` names; or matched pairs. Only a test of
    the first or the last kind must pass."""
    column: str | None = None
    stratum: str | None = None

    def __str__(self) -> str:
        rate = ALL_METRICS[self.metric].rate_name
        is_pair = self.against and self.privileged and self.against != self.privileged
        pair = f" against {self.against}" if is_pair else ""
        return f"{rate} of {self.group or 'a small group'}{pair} ({self.attribute}){self.among}"

    @property
    def among(self) -> str:
        """Its scope, as the end of a sentence."""
        return {
            STRATUM: f" where {self.column} is {self.stratum or 'a rare value'}",
            ACROSS_STRATA: f" among those of the same {self.column}",
            STAGE: f" at {f'the stage “{self.stratum}”' if self.stratum else 'one stage'}",
            PAIRED: " in matched pairs",
            ADJUSTED: " with the controls held equal",
        }.get(self.scope, "")

    @property
    def key(self) -> "TestKey":
        return TestKey(**{name: getattr(self, name) for name in TestKey.__annotations__})


@dataclass(frozen=True, kw_only=True)
class TestResult(TestKey):
    """A row of the table of tests. A figure is None where it is undefined or withheld."""

    model: str
    verdict: str
    disposition: str
    """What it means for the run: `failure`, `accepted`, `undecided`, `not_judged` or `pass`."""
    evidence: str | None = None
    """Of a failure: `shown` if its interval lies outside the band, and else `likely`."""
    acceptance: str | None = None
    """Where an entry covers it: `holds`, `expired`, `exceeded` its limit or `worsened`."""
    is_weak: bool | None = None
    """Whether the probabilities hardly identify its group, which then holds up no pass."""
    moved: str | None = None
    """In a check, `fairer` or `further` where it is shown to differ from the champion's."""
    reason: str | None = None
    rate: float | None = None
    against_rate: float | None = None
    parity: float | None = None
    parity_lb: float | None = None
    parity_ub: float | None = None
    strict_lb: float | None = None
    strict_ub: float | None = None
    """Of a likely failure, the parity's interval once the number of tests is allowed for."""
    champion_parity: float | None = None
    p_adjusted: float | None = None
    difference: float | None = None
    difference_lb: float | None = None
    difference_ub: float | None = None
    people_affected: float | None = None
    population_affected: float | None = None
    """With weights, how many people those stand for."""
    rows_needed: int | None = None
    group_size: int | None = None
    against_size: int | None = None

    @property
    def is_withheld(self) -> bool:
        return self.group_size is None and self.against_size is None

    def from_worse_side(self, positive_is: PositiveIs) -> Self:
        """The same test with the side that is worse off as its group, where that is known."""
        if not is_favoured(self, positive_is):
            return self
        return replace(
            self,
            group=self.against,
            against=self.group,
            rate=self.against_rate,
            against_rate=self.rate,
            parity=inverse(self.parity),
            parity_lb=inverse(self.parity_ub),
            parity_ub=inverse(self.parity_lb),
            strict_lb=inverse(self.strict_ub),
            strict_ub=inverse(self.strict_lb),
            champion_parity=inverse(self.champion_parity),
            difference=self.difference and -self.difference,
            difference_lb=self.difference_ub and -self.difference_ub,
            difference_ub=self.difference_lb and -self.difference_lb,
            group_size=self.against_size,
            against_size=self.group_size,
        )


class Compared(Protocol):
    """A test, or a row of a parity table."""

    @property
    def metric(self) -> str: ...
    @property
    def verdict(self) -> str | None: ...
    @property
    def parity(self) -> float | None: ...
    @property
    def parity_lb(self) -> float | None: ...
    @property
    def parity_ub(self) -> float | None: ...


def severity(test: Compared) -> tuple[int, float]:
    """The one order of tests: failures first, and then by the least disparity that is sure."""
    return WORST_FIRST.index(test.verdict), ratio_nearest_one(test)


def ratio_nearest_one(test: Compared) -> float:
    """The interval's bound nearest to 1, with the lower rate on top. Above 1 if it holds 1."""
    if test.parity is None or test.parity_lb is None or test.parity_ub is None:
        return math.inf
    if test.parity < 1:
        return test.parity_ub
    return 1 / test.parity_lb if test.parity_lb > 0 else math.inf


def held_to(band: tuple[float, float], test: Any) -> list[float | None]:
    """The figure that a band is about, and its bounds: the parity, or else the difference."""
    name = "parity" if band[0] > 0 else "difference"
    return [getattr(test, f"{name}{end}", None) for end in ("", "_lb", "_ub")]


def is_favoured(test: Compared, positive_is: PositiveIs) -> bool:
    """Whether the tested group is known to be the better off."""
    benefit = ALL_METRICS[test.metric].benefit(positive_is)
    gap = getattr(test, "difference", None) if test.parity is None else test.parity - 1
    return benefit * (gap or 0) > 0


def inverse(ratio: float | None) -> float | None:
    if ratio is None:
        return None
    return 1 / ratio if ratio else math.inf


def results_of(tests: pd.DataFrame | pa.Table) -> list[TestResult]:
    """The rows of a table of tests, in memory or as it was stored."""
    is_frame = isinstance(tests, pd.DataFrame)
    rows = map(vars, rows_of(tests)) if is_frame else tests.to_pylist()
    names = (
        TestResult.__dataclass_fields__.keys()
        & TEST_COLUMNS
        & {*(tests.columns if is_frame else tests.column_names)}
    )
    return [
        TestResult(disposition=row["standing"], **{name: row[name] for name in names & row.keys()})
        for row in rows
    ]


def telling(tests: pd.DataFrame) -> pd.DataFrame:
    """The tests less those of the many in single strata that did not fail."""
    return tests[~tests["scope"].isin(IN_PARTS) | (tests["verdict"] == "fail")]


def tests_table(parts: Iterable[pd.DataFrame], **more: str) -> pd.DataFrame:
    """Tests that have some of the columns, as one table that has them all, and the `more`."""
    types = TEST_COLUMNS | more
    return stacked(parts).reindex(columns=list(types)).astype(types).fillna({"scope": OVERALL})
