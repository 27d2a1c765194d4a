"""The table of a run's tests, from whichever analysis. Verdicts, alerts and pages all read it."""

from collections.abc import Iterable

import pandas as pd

TESTS = "tests"
TEST_KEYS = ["model", "attribute", "group", "against", "metric", "column", "stratum"]
TEST_FIGURES = {
    **dict.fromkeys(["numerator", "denominator"], "Int64"),
    **dict.fromkeys(["rate", "against_rate", "parity", "parity_lb", "parity_ub"], "float64"),
    **dict.fromkeys(["difference", "people_affected", "p_adjusted"], "float64"),
    **dict.fromkeys(["rows_needed", "group_size"], "Int64"),
    "reason": "str",
}
TEST_COLUMNS = {
    **dict.fromkeys(TEST_KEYS, "str"),
    **TEST_FIGURES,
    **dict.fromkeys(["verdict", "evidence"], "str"),
    # `failure`, `accepted`, `undecided`, `not_judged` or `pass`: what it means for the run.
    "standing": "str",
}


def tests_table(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Tests that have some of the columns, as one table that has them all."""
    stacked = pd.concat([pd.DataFrame(), *(part for part in parts if len(part))], ignore_index=True)
    return stacked.reindex(columns=list(TEST_COLUMNS)).astype(TEST_COLUMNS)


def tests_of_parity(parity: pd.DataFrame) -> pd.DataFrame:
    """The rows of a parity table that have a verdict, with the privileged group's rate."""
    keys = list(parity.columns.intersection(["model", "column", "stratum", "attribute", "metric"]))
    privileged = parity[parity["group"] == parity["privileged"]]
    rates = privileged[[*keys, "rate"]].rename(columns={"rate": "against_rate"})
    tests = parity[parity["verdict"].notna()].merge(rates, "left", on=keys)
    difference = tests["rate"] - tests["against_rate"]
    people = tests["group_size"] * tests["denominator"] / tests.get("rows", tests["group_size"])
    tests = tests.assign(difference=difference, people_affected=difference.abs() * people)
    return tests.rename(columns={"privileged": "against"})
