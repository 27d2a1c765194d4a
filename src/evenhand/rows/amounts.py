"""A decision that is a number, as the measures from which its metrics follow."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from evenhand.policy.attributes import EVERYONE, UNKNOWN, Attribute
from evenhand.policy.summaries import CANDIDATE, JOINT
from evenhand.policy.tables import stacked
from evenhand.rows.moments import moments_table
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.metrics import BLANKS, LEVEL, LOG_LEVEL, ZERO
from evenhand.statistics.pairs import Floats


def amounts_of(rows: Rows) -> Floats:
    return rows.values["candidate_amount" if rows.model == CANDIDATE else "amount"]


def level_name(attribute: Attribute) -> str:
    """Among a row's values, its amount after the controls of that attribute's regression."""
    return f"{LEVEL} {attribute.name}"


def blanks_name(attribute: Attribute) -> str:
    """Likewise, the part of its amount that blank controls account for."""
    return f"{BLANKS} {attribute.name}"


def amount_measures(rows: Rows, attribute: Attribute, is_log: bool) -> dict[str, Floats]:
    amount = amounts_of(rows)
    measures = {"one": np.ones(len(rows)), "amount": amount}
    if (truth := rows.values.get("truth")) is not None:
        own = {
            "labelled": measures["one"],
            "predicted": amount,
            "truth": truth,
            "error": abs(amount - truth),
        }
        if rows.model == JOINT:
            own["candidate_error"] = abs(rows.values["candidate_amount"] - truth)
        measures |= {name: np.where(np.isnan(truth), 0, each) for name, each in own.items()}
    level = rows.values.get(level_name(attribute))
    if is_log and rows.model != JOINT:
        measures[LOG_LEVEL] = np.log(amount) if level is None else level
    elif level is not None:
        measures[LEVEL] = level
    return measures


def amount_moments(population: Population, by: str | None = None) -> pd.DataFrame:
    """As `moments_table` gives them, with the people of unknown group as one more."""

    def measures(attribute: Attribute, rows: Rows) -> Mapping[str, Floats]:
        own = amount_measures(rows, attribute, population.is_log)
        if by == "day":  # A history's days must all have the same measures.
            return own
        zeros = {ZERO: (amounts_of(rows) == 0) * 1.0} if population.doubts_zeros else {}
        blanks = rows.values.get(blanks_name(attribute))
        return zeros | own | ({} if blanks is None else {BLANKS: blanks})

    def moments(*attributes: Attribute) -> pd.DataFrame:
        return moments_table(population, by, partial(measures, attributes[0]), attributes, UNKNOWN)

    if population.model == JOINT:
        return moments(EVERYONE)
    attributes = [*population.attributes, *population.estimated]  # The holes need the likeliest.
    return (
        moments(*attributes) if population.covariates is None else stacked(map(moments, attributes))
    )
