"""Reading groups, outcomes and each row's numbers out of a batch."""

import numpy as np
import pandas as pd

from evenhand.limits import MAX_STRATA
from evenhand.readers.joins.joined import Day
from evenhand.rows.batch import Batch
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.funnel import LAST_STAGE, WITHDRAWN, progress
from evenhand.rows.groups import read_groups
from evenhand.rows.ids import NO_ID, capitals, id_hashes
from evenhand.rows.plan import Plan
from evenhand.rows.probabilities import probability_values
from evenhand.rows.shortlist import Shortlist
from evenhand.rows.spill_buffer import Values

FILE_DAY = "_file_day"
_OUTCOME_OF = {"amount": "predicted", "truth": "actual", "candidate_amount": "candidate_predicted"}


def label_rows(batch: Batch, plan: Plan, file_day: Day) -> dict[str, pd.Categorical]:
    """Each row's groups, day and outcomes, under the count table's column names."""
    spec, needs, columns = plan.spec, plan.needs, plan.spec.columns
    labels = {name: read_groups(batch, spec, name) for name in spec.protected}
    labels |= {name: batch.groups(c, most=MAX_STRATA) for name, c in needs.count_by.items() if c}
    if columns.time:
        labels["day"] = pd.Categorical(batch.days(columns.time).values)
    for role, column in spec.outcome_columns.items():
        labels[role] = batch.outcomes(column, spec.named_labels)
    for role, column in spec.amount_columns.items():
        codes = -np.isnan(batch.numbers(column).values).view(np.int8)
        labels[_OUTCOME_OF[role]] = pd.Categorical.from_codes(codes, [True], validate=False)
    if spec.stages:
        labels[LAST_STAGE], labels["predicted"], is_withdrawn, _ = progress(batch, spec)
        labels[WITHDRAWN] = pd.Categorical.from_codes(is_withdrawn.view(np.int8), [False, True])
    scored = {
        "predicted": (columns.score, plan.cutoff or spec.shortlist),
        "candidate_predicted": (columns.candidate, spec.candidate_cutoff),
    }
    for role, (name, cut) in scored.items():
        if cut and name and role not in labels:
            scores = batch.numbers(name).values
            if isinstance(cut, Shortlist):
                scores, cut = cut.margins(batch, name, plan.last_places[name, file_day]), Cutoff(0)
            codes = cut.decide(scores).view(np.int8) - np.isnan(scores).view(np.int8)
            labels[role] = pd.Categorical.from_codes(codes, [False, True], validate=False)
    return labels


def row_values(batch: Batch, plan: Plan) -> Values:
    """What the count table cannot hold of each row. If there is nothing, rows are only counted."""
    columns = plan.spec.columns
    values = {role: batch.numbers(name).values for role, name in plan.spec.amount_columns.items()}
    if plan.needs.score and columns.score:
        values["y_score"] = batch.numbers(columns.score).values
        if columns.candidate and plan.spec.candidate_cutoff:
            values["candidate_score"] = batch.numbers(columns.candidate).values
    for name, settings in plan.spec.protected.items():
        values |= probability_values(batch, name, settings) if settings.probabilities else ()
    if columns.weight:
        values["weight"] = batch.numbers(columns.weight).values
    if plan.person:
        values["person"] = id_hashes(batch, plan.person)
    if plan.person and not plan.spec.id_case:
        values["capitals"] = capitals(batch, plan.person)
    if columns.design_stratum:
        values["design_stratum"] = id_hashes(batch, [columns.design_stratum])
    if columns.cluster or (columns.design_stratum and plan.person):
        clusters = id_hashes(
            batch, [*columns.sampled_by, *(() if columns.cluster else plan.person)]
        )
        values["unit"] = np.where(clusters == NO_ID, values.get("person", clusters), clusters)
    if plan.needs.covariates:
        values["row_number"] = batch.row_numbers
    return values | {"count": batch.count} if values and batch.count is not None else values
