"""One fairness metric, tested across the groups of one column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from evenhand.errors import RefusedError
from evenhand.fairness_test.arguments import GROUP, Procedure, check_procedure, read_rows
from evenhand.fairness_test.estimates import (
    comparison_tables,
    confusion_matrices,
    overall_test,
    performance_table,
    rate_table,
)
from evenhand.fairness_test.result import FairnessTest
from evenhand.labels import find_label
from evenhand.policy.summaries import group_stats
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.source import Data
from evenhand.rows.contingency import people_by_label
from evenhand.rows.count_table import count_table
from evenhand.rows.moments import moments_table
from evenhand.rows.needs import Needs
from evenhand.rows.normalising import Normalised, with_decisions
from evenhand.rows.outcomes import shared_labels
from evenhand.rows.population import Population
from evenhand.statistics.group_stats import GroupStats
from evenhand.urls import without_credentials

_SEQUENCE_STEPS = 100


def model_fairness(
    data: Data,
    protected: str | Mapping[str, Any],
    target: str | None = None,
    predictions: str | None = None,
    privileged: object = None,
    positive: object = None,
    metric: str = "prp",
    alternative: str = "two.sided",
    conf_level: float = 0.95,
    prior: bool | float = False,
    *,
    count: str | None = None,
    id: str | None = None,
    weight: str | None = None,
    cluster: str | Sequence[str] | None = None,
    design_stratum: str | None = None,
    negative: Sequence[object] = (),
    unknown: Sequence[object] = (),
    options: ReadOptions = DEFAULT_OPTIONS,
) -> FairnessTest:
    """Compare each group's `metric` with the privileged group's.

    The estimates and tests are those of `model_fairness` in R's jfa: Clopper-Pearson and
    Miettinen-Nurminen intervals, Fisher's exact test and Pearson's chi-squared; or, with a `prior`,
    Beta posteriors and Gunel and Dickey's Bayes factors.

    Args:
        data: A path or URL, or a frame of pandas, polars, Arrow or DuckDB.
        protected: The column of groups, or a block of keys such as `indicators` or `birth_date`.
        target: The column of true labels. `pp` and `dp` need none.
        predictions: The column of predicted labels.
        privileged: The group that the others are compared with; by default the first.
        positive: The label, or labels, set against all others; by default 1, true or yes.
        metric: `prp`, `pp`, `ap`, `fnrp`, `fprp`, `tprp`, `npvp`, `sp` or `dp`.
        alternative: `two.sided`, `less` or `greater`, for each group's intervals and test.
        conf_level: The level of the intervals.
        prior: True, or a concentration from 1 up, makes the test Bayesian.
        count: A column that says how many people each row stands for.
        id: A column of ids. Rows with one id are one person.
        weight: A column of sampling weights.
        cluster: A column of units above the person, such as households; or several, as one key.
        design_stratum: A column of a survey's sampling strata. Clusters are taken within them.
        negative: All the other labels, where one of them would look like a mistake.
        unknown: Values that mean "not known".
        options: How to read a file that could mean two things.

    Returns:
        The estimates and tests, which print as a summary and can be plotted.

    >>> import pandas as pd
    >>> hires = pd.DataFrame({"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [20, 80, 40, 60]})
    >>> test = model_fairness(hires, "sex", None, "hired", privileged="M", metric="pp", count="n")
    >>> float(test.parity.loc["F", "estimate"])
    0.5
    """
    procedure = check_procedure(metric, alternative, conf_level, prior)
    shape = {"column": protected} if isinstance(protected, str) else protected
    if not (protected and isinstance(shape, Mapping) and isinstance(predictions, str)):
        raise RefusedError("`protected` and `predictions` must each be the name of one column.")
    if target is None and procedure.metric.needs_labels:
        raise RefusedError(f"`metric` {metric!r} needs `target`. Without it, choose 'pp' or 'dp'.")
    columns: dict[str, object] = {"target": target, "prediction": predictions, "count": count}
    columns |= {"id": id, "weight": weight, "cluster": cluster, "design_stratum": design_stratum}
    keys = {**asdict(options), "columns": columns, "negative": negative, "unknown": unknown}
    del keys["timezone"]
    privileged, name = shape.get("privileged", privileged), shape.get("column", GROUP)
    read = partial(read_rows, data, keys, shape, privileged, positive)
    normalised = read(Needs())
    population = with_decisions(normalised.population)
    (attribute,) = population.attributes
    tested = _tested(normalised.population, procedure)
    moments = moments_table(population) if population.has_design else None
    groups = group_stats(count_table(population), attribute, moments=moments)
    labels = normalised.raw_labels.reindex(columns=[GROUP, "actual", "predicted", "n"])
    others = sorted(people_by_label(labels, "actual", "predicted").keys() - normalised.positive)
    classes = [*normalised.positive, *others]
    rates = rate_table(groups, procedure)
    parity, odds_ratio = comparison_tables(groups, rates, procedure)
    performance = performance_table(groups)
    people = normalised.people_with(*normalised.raw_labels.columns.drop("n"))
    named = {*shared_labels(people), *normalised.positive, find_label(privileged, people)}
    return FairnessTest(
        data=data,
        data_name=_name(data),
        protected=name,
        target=target,
        predictions=predictions,
        privileged=attribute.privileged,
        unprivileged=groups.groups[1:],
        positive=" or ".join(normalised.positive),
        negative=others,
        measure=procedure.metric.code,
        alternative=procedure.alternative,
        conf_level=procedure.conf_level,
        prior=procedure.prior or False,
        n=tested.size,
        people=tested.people(),
        excluded=dict(tested.account.excluded),
        confusion_matrix=confusion_matrices(labels, groups.groups, classes) if target else {},
        performance=performance if target else performance[:0],
        metric=rates,
        parity=parity,
        odds_ratio=odds_ratio,
        confusion=groups,
        running_confusion=partial(_running_confusion, read, predictions, groups),
        rare=[label for label in people if label not in named],
        **overall_test(groups, procedure),
    )


def _name(data: Data) -> str:
    """A path's last part alone, since a URL may hold a password or a token."""
    if isinstance(data, str | PurePath):
        return PurePath(without_credentials(str(data))).name
    return type(data).__name__


def _tested(population: Population, procedure: Procedure) -> Population:
    """The rows in the test. Its account has the others, by the first thing that they lack."""
    needed = {GROUP: "no group", "predicted": "no prediction"}
    if procedure.metric.needs_labels:
        needed["actual"] = "no true label"
    for column, reason in needed.items():
        population = population.without(population.contingency[column].isna(), reason)
    return population


def _running_confusion(
    read: Callable[[Needs], Normalised], column: str, whole: GroupStats
) -> GroupStats:
    """The confusion matrices after each of up to a hundred even steps through the rows."""
    if whole.moments:
        raise RefusedError(
            "The sequential plot takes each row for new evidence, so it cannot allow for `id`, "
            "`weight` or `cluster`. Choose another plot."
        )
    population = with_decisions(read(Needs(covariates=(column,))).population)
    rows = population.whole()
    counts = rows.contingency.take(rows.cell).assign(n=1 if rows.count is None else rows.count)
    steps = np.arange(len(rows)) * min(_SEQUENCE_STEPS, len(rows)) // len(rows)
    each = group_stats(counts, population.attributes[0], steps)
    running = GroupStats(each.groups, each.sums.cumsum(axis=1), each.unknown.cumsum(axis=0))
    if not np.array_equal(running.sums[:, -1], whole.sums):
        raise RefusedError("The data has changed since it was tested. Run the test again.")
    return running
