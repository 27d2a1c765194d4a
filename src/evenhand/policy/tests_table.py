"""The table of a run's tests, from whichever analysis. Verdicts, alerts and pages all read it."""

from collections.abc import Iterable

import pandas as pd

TESTS = "tests"
TEST_KEYS = ["model", "attribute", "group", "against", "metric", "column", "stratum"]
TEST_FIGURES = {
    **dict.fromkeys(["numerator", "denominator"], "Int64"),
    **dict.fromkeys(["rate", "against_rate", "parity", "parity_lb", "parity_ub"], "float64"),
    **dict.fromkeys(["difference", "people_affected", "p_adjusted", "champion_parity"], "float64"),
    **dict.fromkeys(["rows_needed", "group_size", "against_size"], "Int64"),
    "reason": "str",
}
TEST_COLUMNS = {
    **dict.fromkeys(TEST_KEYS, "str"),
    **TEST_FIGURES,
    **dict.fromkeys(["privileged", "verdict", "evidence"], "str"),
    # In a check, `fairer` or `further` where the candidate is shown to differ from the champion.
    "moved": "str",
    # Where an entry covers it: `holds`, `expired`, `exceeded` its limit or `worsened` in a check.
    "acceptance": "str",
    # `failure`, `accepted`, `undecided`, `not_judged` or `pass`: what it means for the run.
    "standing": "str",
}


def tests_table(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Tests that have some of the columns, as one table that has them all."""
    stacked = pd.concat([pd.DataFrame(), *(part for part in parts if len(part))], ignore_index=True)
    return stacked.reindex(columns=list(TEST_COLUMNS)).astype(TEST_COLUMNS)
