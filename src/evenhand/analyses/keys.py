"""Running an analysis under each key of model and period, and putting its results together."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import pandas as pd

from evenhand.analyses.analysis import Analysis, Output
from evenhand.policy.movement import tests_beside_champion
from evenhand.policy.results import TESTS
from evenhand.policy.summaries import (
    CANDIDATE,
    CHAMPION,
    JOINT,
    MATURED,
    OWN,
    Key,
    Summaries,
    judged_model,
)
from evenhand.policy.tables import stacked
from evenhand.statistics.metrics import ALL_METRICS, SCORE_METRICS
from evenhand.store.manifest import RunParameters


def under_each_key(
    analysis: Analysis,
    summaries: Mapping[Key, Summaries],
    parameters: RunParameters,
    step: Callable[[Key, RunParameters], Output],
) -> dict[Key, Output]:
    """What `step` gives under each key that the analysis is about."""
    periods, judged = {OWN}, judged_model(summaries)
    if any(key.period == MATURED for key in summaries):
        periods = {"matured": {MATURED}, "by metric": {OWN, MATURED}}.get(analysis.days, periods)
    keys = [
        key
        for key in summaries
        if key.period in periods and key.model != JOINT
        if analysis.every_model or key.model == judged
    ]
    if not analysis.takes_probabilities:
        known = [attribute for attribute in parameters.attributes if not attribute.estimated]
        if not known:
            return {}
        parameters = parameters.model_copy(update={"attributes": known})
    if len(periods) == 1:
        return {key: step(key, parameters) for key in keys}
    # Each period tests its own metrics, as a part of one family. A remedy has no other period.
    policy = parameters.policy
    codes = [code for code in policy.all_metrics if code not in SCORE_METRICS]
    later = [code for code in codes if ALL_METRICS[code].needs_labels]
    policies = {OWN: policy.part([c for c in codes if c not in later], codes), MATURED: policy}
    if all(key.model == judged for key in summaries):
        policies[MATURED] = policy.part(later, codes)
    return {k: step(k, parameters.model_copy(update={"policy": policies[k.period]})) for k in keys}


def together(
    analysis: Analysis,
    outputs: Mapping[Key, Output],
    summaries: Mapping[Key, Summaries],
    parameters: RunParameters,
) -> dict[str, pd.DataFrame]:
    """Each of its tables over all keys, its tests among them. The matured days' rows say so."""
    schemas, judged = {**analysis.summaries, **analysis.tables}, judged_model(summaries)
    is_split = len({key.period for key in outputs}) > 1
    parts = defaultdict(list)
    for key, output in outputs.items():
        tests = _tests(key, outputs, summaries, parameters)
        for name, table in {**output.tables, TESTS: tests}.items():
            if key.model == judged or name == TESTS or "model" in (schemas[name].columns or table):
                if is_split and name not in analysis.summaries:
                    table = _of_its_period(table, summaries[key], Key(key.model) in outputs)
                parts[name].append(table if key.period == OWN else table.assign(period=key.period))
    return {
        name: own[0] if len(own) == 1 else pd.concat(own, ignore_index=True)
        for name, own in parts.items()
        # A result that one of two periods lacks needs that period's rows.
        if len(own) > 1 or not is_split or name in analysis.summaries
    }


def _tests(
    key: Key,
    outputs: Mapping[Key, Output],
    summaries: Mapping[Key, Summaries],
    parameters: RunParameters,
) -> pd.DataFrame:
    parts = [outputs[key].tables[TESTS]] if TESTS in outputs[key].tables else []
    champions = outputs.get(Key(CHAMPION), Output()).families
    is_paired = key.model == CANDIDATE and champions and "moved" not in parameters.waived
    for at, family in enumerate(outputs[key].families):
        if is_paired:
            joint = summaries[Key(JOINT)]
            parts.append(tests_beside_champion(family, champions[at], joint, parameters.attributes))
        else:
            parts.append(family.tests())
    return stacked(parts).assign(model=key.model)


def _of_its_period(table: pd.DataFrame, summaries: Summaries, has_own_days: bool) -> pd.DataFrame:
    """Of the matured days, the rows that need labels, and all of a model that has no others."""
    if summaries.key.period == MATURED and has_own_days and len(table):
        table = table[[ALL_METRICS[code].needs_labels for code in table["metric"]]]
    days = summaries.counts["day"].dropna()
    return table.assign(first_day=days.min(), last_day=days.max())
