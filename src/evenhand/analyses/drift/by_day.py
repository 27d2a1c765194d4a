"""Each group's confusion matrix on each day, at its effective size where rows are unequal."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from evenhand.labels import label_key
from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import ConfusionByGroup, confusion_by_group
from evenhand.policy.moments import moments_at, units_in
from evenhand.statistics.design_effects import Moments


def confusion_by_day(
    counts: pd.DataFrame, attribute: Attribute, days: Sequence[date], moments: pd.DataFrame | None
) -> ConfusionByGroup:
    groups = confusion_by_group(counts, attribute, pd.Index(days).get_indexer(counts["day"]))
    if moments is None:
        return groups
    shape, units = groups.cells.shape, units_in(moments)
    # A group's spelling may differ from night to night.
    keys = pd.MultiIndex.from_product(
        [[attribute.name], list(map(label_key, groups.groups)), days[: shape[1]]],
        names=["attribute", "group", "day"],
    )
    spelt = moments.assign(group=moments["group"].map(label_key))
    found, people = moments_at(spelt, keys.to_frame(index=False), units)
    people, simple = people.reshape(shape[:2]), Moments.of_counts(groups.cells, units)
    is_simple = (people == 0)[..., None]
    totals = np.where(is_simple, simple.totals, found.totals.reshape(shape))
    products = found.products.reshape(simple.products.shape)
    products = np.where(is_simple[..., None], simple.products, products)
    persons = np.where(people == 0, groups.sizes, people)
    return replace(groups, moments=Moments(totals, products, units), persons=persons)
