"""How well each feature, alone, tells a group from the others."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from evenhand.modeling.alternatives.candidates import Examples
from evenhand.modeling.training.features import Feature
from evenhand.rules.arguments import UNKNOWN, Indices

_BINS = 20


def proxy_aucs(
    features: Sequence[Feature], learning: Examples, fitting: Examples, group: int
) -> dict[str, float]:
    """Each feature's AUC for the group, learned on some rows and taken on others. Best first."""
    known = fitting.groups.codes != UNKNOWN
    is_member = fitting.groups.codes[known] == group
    if is_member.all() or not is_member.any():
        return {}
    members = learning.groups.codes == group
    found = {}
    for feature in features:
        learned, tested = _values(feature, learning, fitting)
        size = max(learned.max(), tested.max()) + 1
        rows = np.bincount(learned, learning.groups.codes != UNKNOWN, size)
        shares = (np.bincount(learned, members, size) + members.mean()) / (rows + 1)
        found[feature.name] = float(roc_auc_score(is_member, shares[tested[known]]))
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _values(feature: Feature, *parts: Examples) -> list[Indices]:
    """The category or the bin of each row, in each of the parts."""
    inputs = [part.inputs_of((feature,)) for part in parts]
    if feature.categories is not None:
        return [np.where(each.any(axis=1), each.argmax(axis=1) + 1, 0) for each in inputs]
    ranked = np.sort(inputs[0][:, 0])
    edges = np.unique(ranked[:: max(1, ranked.size // _BINS)])
    return [np.searchsorted(edges, each[:, 0], side="right") for each in inputs]
