"""Reading, validating and settling in one call."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from evenhand.executor import Executor
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.median import median_score
from evenhand.rows.needs import Needs
from evenhand.rows.normalising import Normalised, normalise
from evenhand.rows.opening import Opener
from evenhand.rows.plan import Plan, columns_read, plan_scan
from evenhand.rows.scan import Scan, scan_data
from evenhand.rows.spec import Spec
from evenhand.rows.validation import validate


def take_in(
    data: Any,
    spec: Spec,
    needs: Needs,
    choose_labels: Callable[[Spec, pd.DataFrame], Spec] | None = None,
) -> Normalised:
    """The steps that a run makes one by one, without its contracts.

    `choose_labels` may name the positive label and the privileged groups from the data's counts.
    """
    opener = Opener(spec, columns_read(spec, needs))
    sources, _ = opener.complete({None: opener.open(data, spec.query)})
    plan = plan_scan(sources, spec, needs)
    scan = scan_data(plan)
    if choose_labels and scan.contingency is not None and not sources[None].missing:
        plan = plan.changing(spec=choose_labels(plan.scan_spec.spec, scan.contingency))
    validate(plan, scan).require_success()
    return normalise(plan, scan)


def cut_at_median(plan: Plan, executor: Executor | None) -> Plan:
    """The plan that selects the scores above the median, which takes a pass of its own."""
    needs = Needs(score=True)
    first = plan.changing(needs=needs, guards=(), observer=None)
    return plan.changing(cutoff=Cutoff(_median(first, scan_data(first, executor)), "above"))


def _median(plan: Plan, scan: Scan) -> float:
    if scan.contingency is None or not scan.batches:
        return 0.0  # There is no score, which validation will say.
    return median_score(normalise(plan, scan).population)
