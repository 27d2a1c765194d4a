"""One fairness metric, tested across the groups of one column."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath

import numpy as np
import pandas as pd

from evenhand.errors import RefusedError
from evenhand.fairness_test.arguments import Method, check_columns, check_method
from evenhand.fairness_test.estimates import comparison_tables, overall_test, rate_table
from evenhand.fairness_test.performance import confusion_matrices, performance_table
from evenhand.fairness_test.result import FairnessTest
from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import ConfusionByGroup, confusion_by_group
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.rows.labelled import Data, LabelCounts, count_labels
from evenhand.urls import without_credentials

_SEQUENCE_STEPS = 100


def model_fairness(
    data: Data,
    protected: str,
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
    options: ReadOptions = DEFAULT_OPTIONS,
) -> FairnessTest:
    """Compare each group's `metric` with the privileged group's.

    `data` is a DataFrame, an Arrow table or a path. `protected`, `target`, `predictions` and
    `count` name its columns; `pp` and `dp` need no target. `privileged` defaults to the first
    group, and `positive` to 1, true or yes. `prior` makes the test Bayesian: True, or a
    concentration from 1 up.

    >>> hires = pd.DataFrame({"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [20, 80, 40, 60]})
    >>> test = model_fairness(hires, "sex", None, "hired", privileged="M", metric="pp", count="n")
    >>> float(test.parity.loc["F", "estimate"])
    0.5
    """
    method = check_method(metric, alternative, conf_level, prior)
    check_columns(
        method.metric, protected=protected, target=target, predictions=predictions, count=count
    )
    predictions = str(predictions)
    read = partial(
        count_labels,
        data,
        protected=protected,
        target=target,
        predictions=predictions,
        count=count,
        options=options,
    )
    labels = read()
    attribute = Attribute(protected, ("group",), labels.privileged(privileged))
    positive = labels.positive(positive)
    rows = labels.table
    used, excluded = _account(rows, method)
    groups = confusion_by_group(_count_table(rows, positive), attribute)
    negative = sorted({*rows["actual"].dropna(), *rows["predicted"].dropna()} - {positive})
    rates = rate_table(groups, method)
    parity, odds_ratio = comparison_tables(groups, rates, method)
    performance = performance_table(groups)
    return FairnessTest(
        data=data,
        data_name=_name(data),
        protected=protected,
        target=target,
        predictions=predictions,
        privileged=attribute.privileged,
        unprivileged=groups.groups[1:],
        positive=positive,
        negative=negative,
        measure=method.metric.code,
        alternative=method.alternative,
        conf_level=method.conf_level,
        prior=method.prior or False,
        n=used,
        excluded=excluded,
        confusion_matrix=(
            confusion_matrices(rows, groups.groups, [positive, *negative]) if target else {}
        ),
        performance=performance if target else performance[:0],
        metric=rates,
        parity=parity,
        odds_ratio=odds_ratio,
        running_confusion=partial(_running_confusion, read, attribute, positive, groups),
        **overall_test(groups, method),
    )


def _name(data: Data) -> str:
    """A path's last part alone, since a URL may hold a password or a token."""
    if isinstance(data, str | PurePath):
        return PurePath(without_credentials(str(data))).name
    return type(data).__name__


def _account(rows: pd.DataFrame, method: Method) -> tuple[int, dict[str, int]]:
    """The people in the test, and the others by the first thing that they lack."""
    needed = {"group": "no group", "predicted": "no prediction"}
    if method.metric.needs_labels:
        needed["actual"] = "no true label"
    excluded = {}
    for column, reason in needed.items():
        lacking = rows[column].isna()
        if lacking.any():
            excluded[reason] = int(rows["n"][lacking].sum())
            rows = rows[~lacking]
    if rows.empty:
        lacks = ", ".join(f"{people:,} have {reason}" for reason, people in excluded.items())
        raise RefusedError(f"Nobody can be tested: {lacks}. Check the columns that you named.")
    return int(rows["n"].sum()), excluded


def _count_table(rows: pd.DataFrame, positive: str) -> pd.DataFrame:
    """A row with no prediction counts for nobody, but keeps its group in view."""
    return rows.assign(
        actual=(rows["actual"] == positive).astype("boolean").mask(rows["actual"].isna()),
        predicted=rows["predicted"] == positive,
        n=rows["n"].where(rows["predicted"].notna(), 0),
    )


def _running_confusion(
    read: Callable[..., LabelCounts], attribute: Attribute, positive: str, whole: ConfusionByGroup
) -> ConfusionByGroup:
    """The tally after each of up to a hundred even steps through the rows."""
    rows = _count_table(read(keep_order=True).table, positive)
    steps = np.arange(len(rows)) * min(_SEQUENCE_STEPS, len(rows)) // len(rows)
    each = confusion_by_group(rows, attribute, steps)
    running = ConfusionByGroup(each.groups, each.cells.cumsum(axis=1), each.unknown.cumsum(axis=0))
    if not np.array_equal(running.cells[:, -1], whole.cells):
        raise RefusedError("The data has changed since it was tested. Run the test again.")
    return running
