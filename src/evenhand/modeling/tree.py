"""A decision tree as a table of questions, for the report to draw."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from evenhand.modeling.features import Feature, inputs
from evenhand.modeling.sample import numbered
from evenhand.modeling.training import Training
from evenhand.rules.arguments import Indices
from evenhand.statistics.draws import Fingerprints

_LEAF = -1


def tree_nodes(training: Training, identities: Fingerprints) -> pd.DataFrame | None:
    """One row per node, parents first; None unless the model is a single tree.

    `side` is the answer to the parent's question that leads here, `yes` or `no`. A leaf has no
    `question`. `n` and `share_positive` describe the rows that the tree learned from, and
    `people` counts their distinct `identities`.
    """
    model, learned = training.model, training.learned
    tree = getattr(model.estimator, "tree_", None)
    if tree is None:
        return None
    columns = inputs(model.features)
    parents: list[int | None] = [None] * tree.node_count
    sides: list[str | None] = [None] * tree.node_count
    questions: list[str | None] = [None] * tree.node_count
    for node in np.flatnonzero(tree.children_left != _LEAF).tolist():
        feature, category = columns[tree.feature[node]]
        yes, no = tree.children_left[node], tree.children_right[node]
        if feature.categories is None:
            questions[node] = _number_question(feature, tree, node)
        else:
            questions[node] = f"{feature.name} is {'missing' if category is None else category}"
            yes, no = no, yes
        parents[yes] = parents[no] = node
        sides[yes], sides[no] = "yes", "no"
    leaves = model.estimator.apply(training.examples.matrix[learned])
    return pd.DataFrame(
        {
            "node": np.arange(tree.node_count),
            "parent": pd.array(parents, dtype="Int64"),
            "side": pd.array(sides, dtype="str"),
            "question": pd.array(questions, dtype="str"),
            "n": tree.n_node_samples,
            "share_positive": tree.value[:, 0, 1],
            "people": _people_by_node(leaves, parents, identities[learned]),
        }
    )


def _people_by_node(
    leaves: Indices, parents: list[int | None], identities: Fingerprints
) -> Indices:
    """From the leaves up: in scikit-learn 1.6, `decision_path` sends missing values astray."""
    paths: list[list[int]] = []
    for node, parent in enumerate(parents):
        paths.append([node, *(() if parent is None else paths[parent])])
    ends = np.cumsum([0, *map(len, paths)])
    ancestors = csr_array((np.ones(ends[-1]), np.concatenate(paths), ends))
    person, _ = numbered(identities)
    shape = person.max() + 1, len(parents)
    reached = csr_array((np.ones(person.size), (person, leaves)), shape) @ ancestors
    return np.bincount(reached.nonzero()[1], minlength=reached.shape[1])


def _number_question(feature: Feature, tree: Any, node: int) -> str:
    if np.isinf(tree.threshold[node]):
        return f"{feature.name} is given"
    limit = np.format_float_positional(
        tree.threshold[node], precision=6, fractional=False, trim="-"
    )
    or_missing = " or missing" if feature.has_missing and tree.missing_go_to_left[node] else ""
    return f"{feature.name} ≤ {limit}{or_missing}"
