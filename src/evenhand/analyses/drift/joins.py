"""Each join's matches by day, from the manifests of the audit's runs."""

from collections.abc import Sequence
from datetime import date

import pandas as pd

from evenhand.audit_file.schema import Audit
from evenhand.monitoring.history import History
from evenhand.readers.joins.table import Match


def match_rates(
    tonight: Sequence[Match], last_day: date, history: History, audit: Audit
) -> dict[str, pd.DataFrame]:
    """`day`, `matched` and `rows`, by the join's name."""
    by_day = {day: run.joins for day, run in sorted(history.runs.items())} | {last_day: tonight}
    # A row is in a window for many nights, and must not count as new on each of them.
    nights = audit.window.days if audit.window else 1
    return {
        join.data: pd.DataFrame(
            (
                (day, then.matched / nights, then.rows / nights)
                for day, joins in by_day.items()
                for then in joins
                if then.data == join.data
            ),
            columns=["day", "matched", "rows"],
        )
        for join in tonight
    }
