"""The rows on which a study's models are judged, and what each model decides for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from evenhand.analyses.decisions import Decided, Products
from evenhand.audit_file.schema import Audit
from evenhand.modeling.from_rows import given_scores, ids_of, sample_of
from evenhand.modeling.mitigation.trial import decide_by_rules
from evenhand.modeling.sample import Split
from evenhand.modeling.training.model import Model
from evenhand.policy.confusion import ALTERNATIVE
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.rules.arguments import Indices, as_groups
from evenhand.rules.rule import Method, Rule
from evenhand.statistics.pairs import Flags
from evenhand.store.manifest import SplitSizes


@dataclass(frozen=True)
class Deciders:
    """What a study delivers. Without a model, the scores and the baseline came with the data."""

    model: Model | None
    rules: Mapping[Method, Rule] = field(default_factory=dict)
    alternative: Model | None = None

    def decide(self, audit: Audit, rows: Rows) -> dict[str, Flags]:
        """The baseline's decisions, then each method's."""
        sample, options = sample_of(audit, rows), audit.read_options
        scores = self.model.scores(sample.features, options) if self.model else given_scores(rows)
        baseline = self.model.cutoff.decide(scores) if self.model else rows.y_pred
        # No rule was fitted to a group in which nobody has a label, so it counts as unknown.
        fitted = {name for rule in self.rules.values() for name in rule.groups}
        known = pd.Series(sample.groups).where(lambda names: names.isin(fitted))
        groups = as_groups(known, len(scores))
        predicted = decide_by_rules(self.rules, scores, baseline, groups, sample.identities)
        if self.alternative:
            predicted[ALTERNATIVE] = self.alternative.predict(sample.features, options)
        return predicted


@dataclass(frozen=True)
class HeldOut:
    """Rows that nothing was trained or fitted on, with each model's decisions."""

    population: Population
    split: Split
    rows: Rows
    predicted: Mapping[str, Flags]
    unlabelled_left_out: int

    def decided(self, products: Products) -> Decided:
        split, population = self.split, self.population
        sizes = SplitSizes(
            trained=len(split.trained), fitted=len(split.fitted), measured=len(self.rows)
        )
        return Decided(
            {
                name: population.holding(self.rows.deciding(decisions), name)
                for name, decisions in self.predicted.items()
            },
            population.account.excluding("no_label", self.unlabelled_left_out),
            products + Products(entries={"split": sizes}),
        )


def hold_out(
    audit: Audit,
    population: Population,
    split: Split,
    predicted: Mapping[str, Flags],
    deciders: Deciders,
) -> HeldOut:
    """The measured rows, whose decisions are `predicted`, and the others that must join them.

    Those are the labelled rows that took no part, and the same share of those that have no label.
    Often only the selected have a label, and without the others a gap in selection would vanish.
    """
    everyone = population.whole()
    known, others = np.flatnonzero(everyone.y_true >= 0), np.flatnonzero(everyone.y_true < 0)
    withheld = np.delete(known, np.concatenate([split.trained, split.fitted, split.measured]))
    unlabelled = _same_share(audit, everyone, known, known[split.measured], others)
    if len(joined := np.concatenate([withheld, unlabelled])):
        theirs = deciders.decide(audit, everyone.take(joined))
        predicted = {name: np.concatenate([own, theirs[name]]) for name, own in predicted.items()}
    rows = everyone.take(np.concatenate([known[split.measured], joined]))
    return HeldOut(population, split, rows, predicted, len(others) - len(unlabelled))


def _same_share(
    audit: Audit, everyone: Rows, known: Indices, measured: Indices, others: Indices
) -> Indices:
    """Of the `others`, the rows of the units that are measured, and a like share of the rest."""
    if not len(others):
        return others
    unit, ids = np.arange(len(everyone)), ids_of(audit, everyone)
    if audit.columns.cluster and everyone.unit is not None:
        unit = pd.factorize(everyone.unit)[0]
    elif ids is not None:
        unit = np.where(ids.codes < 0, -1 - unit, ids.codes)
    strangers = np.setdiff1d(unit[others], unit[known])
    size = round(len(strangers) * len(measured) / len(known))
    drawn = np.random.default_rng(audit.seed).choice(strangers, size, replace=False)
    return others[np.isin(unit[others], np.concatenate([drawn, unit[measured]]))]
