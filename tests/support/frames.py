"""Audits of small tables of counts, in memory."""

import pandas as pd

import evenhand


def selected(groups, column="race", **constant):
    """Rows with a count, from each group's selected and all people."""
    rows = [
        {column: group, "hired": hired, "n": n, **constant}
        for group, (x, total) in groups.items()
        for hired, n in ((1, x), (0, total - x))
    ]
    return pd.DataFrame(rows)


def audit_counts(rows, privileged="White", **settings):
    rows = selected(rows) if isinstance(rows, dict) else rows
    given = {
        "columns": {"prediction": "hired", "count": "n"},
        "positive": 1,
        "protected": {"race": privileged},
    }
    return evenhand.audit(rows, **given | settings)


def failures(result, *columns):
    tests = result.table("tests").query("standing == 'failure'")
    return sorted(tests[list(columns or ["group", "against"])].itertuples(index=False, name=None))


def reasons(result):
    return " ".join(next(iter(result.manifest["judgements"].values()))["reasons"])
