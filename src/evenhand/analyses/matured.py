"""Under `label_delay`, an analysis's tables from its own days and from the matured ones.

The matured days' summaries are stored beside the others, with `MATURED` before their names.
"""

from dataclasses import replace

import pandas as pd

from evenhand.analyses.analysis import Analysis, Context, Output, Tables
from evenhand.policy.confusion import BASELINE, MATURED, matured_tables
from evenhand.policy.tests_table import TESTS, tests_table
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.manifest import RunParameters


def run_over_days(
    analysis: Analysis, everyone: Context, shown: Context | None
) -> tuple[Output, Output]:
    """What is stored and what may be read, each figure from the days that it belongs to."""
    matured, shown_matured = everyone.matured, shown and shown.matured
    if matured is None or analysis.days in ("own", "both"):
        return analysis.run_for_readers(everyone, shown)
    if analysis.days == "matured":
        stored, read = analysis.run_for_readers(matured, shown_matured)
        return replace(stored, tables=_stored_apart(analysis, stored.tables)), read
    bases = _bases(everyone.parameters, matured.counted)
    own, later = (
        analysis.run_for_readers(
            replace(whole, parameters=parameters), seen and replace(seen, parameters=parameters)
        )
        for whole, seen, parameters in zip(
            (everyone, matured), (shown, shown_matured), bases, strict=True
        )
    )
    stored, read = (
        Output(
            _by_metric(analysis, one.tables, other.tables, context.counted),
            one.remarks + other.remarks.apart_from(one.remarks),
        )
        for one, other, context in zip(own, later, (everyone, shown or everyone), strict=True)
    )
    return stored, read


def compute_over_days(analysis: Analysis, summaries: Tables, parameters: RunParameters) -> Tables:
    """The same from stored summaries, for `verify`."""
    matured = matured_tables(summaries)
    if not matured or analysis.days in ("own", "both"):
        return analysis.compute(summaries, parameters)
    if analysis.days == "matured":
        return analysis.compute(matured, parameters)
    own, later = map(analysis.compute, (summaries, matured), _bases(parameters, matured))
    return _by_metric(analysis, own, later, summaries)


def _bases(parameters: RunParameters, matured: Tables) -> tuple[RunParameters, RunParameters]:
    """Each pass tests its own metrics, as a part of the one family."""
    own, later = (parameters.policy.part(needing_labels=side) for side in (False, True))
    if (matured["counts"]["model"] != BASELINE).any():  # A study's models have no other days.
        later = parameters.policy
    return parameters.model_copy(update={"policy": own}), parameters.model_copy(
        update={"policy": later}
    )


def _stored_apart(analysis: Analysis, tables: Tables) -> Tables:
    return {MATURED * (name in analysis.summaries) + name: each for name, each in tables.items()}


def _by_metric(analysis: Analysis, own: Tables, matured: Tables, counted: Tables) -> Tables:
    """Of the matured days, the rows that need labels and those of a study's models."""
    days = _days(counted["counts"]), _days(counted[f"{MATURED}counts"])
    merged = {**_stored_apart(analysis, matured), **own}
    for name in {*analysis.tables, TESTS} & merged.keys():
        if name not in own or name not in matured:
            del merged[name]  # It needs the rows of one of the two.
            continue
        later = matured[name]
        is_taken = later["metric"].isin([m.code for m in ALL_METRICS.values() if m.needs_labels])
        later = later[is_taken | (later.get("model", BASELINE) != BASELINE)]
        parts = own[name].assign(**days[0]), later.assign(**days[1])
        merged[name] = tests_table(parts) if name == TESTS else pd.concat(parts, ignore_index=True)
    return merged


def _days(counts: pd.DataFrame) -> dict[str, object]:
    days = counts["day"].dropna()
    return {"first_day": days.min(), "last_day": days.max()}
