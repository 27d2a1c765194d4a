"""The one way in: plan, scan, validate, and normalise the labels into a population."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.errors import RefusedError
from evenhand.executor import Executor, on_threads
from evenhand.readers.parts import bundled_batches
from evenhand.readers.source import Data
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.median import median_score
from evenhand.rows.needs import Needs
from evenhand.rows.normalising import Normalised, normalise
from evenhand.rows.plan import Plan, Request, plan_scan
from evenhand.rows.scan import Scan, scan_data
from evenhand.rows.spec import Spec
from evenhand.rows.validation import validate


def take_in(
    data: Data,
    spec: Spec,
    needs: Needs,
    choose_labels: Callable[[Spec, Scan], Spec] | None = None,
) -> Normalised:
    """The four steps that a run makes as separate tasks.

    Args:
        data: A frame, or where the data is.
        spec: How its rows are read.
        needs: What is wanted beyond groups, days and outcomes.
        choose_labels: May name the positive label and the privileged groups, given the counts.
    """
    plan = find_last_places(plan_scan(Request(data), spec, needs))
    scan = scan_data(plan)
    if choose_labels and scan.contingency is not None and not any(plan.absences.values()):
        plan = replace(plan, spec=choose_labels(plan.spec, scan))
    validate(plan, scan).require_success()
    return normalise(plan, scan)


def cut_at_median(plan: Plan, executor: Executor | None) -> Plan:
    """The plan that selects the scores above the median, which takes a pass of its own."""
    first = replace(plan, needs=Needs(score=True), guards=[], terms=None)
    scan = scan_data(first, executor)
    # Without batches there is no score, which validation will say.
    median = median_score(normalise(first, scan).population) if scan.batches else 0.0
    return replace(plan, cutoff=Cutoff(median, "above"))


def find_last_places(plan: Plan) -> Plan:
    """The plan with a shortlist's cut-offs, from a pass over every row, whether or not audited."""
    spec, found = plan.spec, {}
    if not (shortlist := spec.shortlist):
        return plan

    def leaders(column: str, read: tuple[pa.Table, object]) -> pd.DataFrame:
        batch = plan.batch(read[0])
        entries = {"list": shortlist.lists(batch), "score": batch.numbers(column).values}
        count = batch.counts(spec.columns.count)
        return shortlist.leaders(pd.DataFrame(entries | {"n": 1 if count is None else count}))

    for column in filter(None, [spec.columns.score, spec.columns.candidate]):
        for day, source in plan.sources.items():
            best = pd.DataFrame({"list": "", "score": np.empty(0), "n": 0})
            for more in on_threads(partial(leaders, column), bundled_batches(source.parts)):
                best = shortlist.leaders(pd.concat([best, more]))
            found[column, day] = best.groupby("list")["score"].min()
    lists = [each for (column, _), each in found.items() if column == spec.columns.score]
    if shortlist.within and lists and pd.concat(lists).index.has_duplicates:
        raise RefusedError(
            f"Several daily files have rows of one {shortlist.within}, and each file is ranked "
            "alone. To rank them together, name their folder in `data`, without {date}."
        )
    return replace(plan, last_places=found)
