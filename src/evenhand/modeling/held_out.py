"""The rows on which a study's models are judged, and the tables that set them side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from evenhand.analyses.decisions import Decided, Products
from evenhand.analyses.study.columns import FIGURES, typed
from evenhand.audit_file.schema import Audit
from evenhand.modeling.alternatives.choice import Disparities, is_near
from evenhand.modeling.alternatives.search import SearchResult
from evenhand.modeling.roc import roc_curve
from evenhand.modeling.sample import Sample, Split, numbered, sensitive_groups
from evenhand.modeling.training import Training
from evenhand.policy.summaries import BASELINE
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.rules.arguments import Indices
from evenhand.statistics.metrics import CELLS
from evenhand.statistics.pairs import Flags, divide
from evenhand.store.manifest import SplitSizes

_NO_PARITY = "Fewer than two groups have enough held-out people with the rate that is tested."
_OTHER_SHARE = "Its scores tie too often, or the rows are too few, to match the share selected."
_ONE_OUTCOME = "The held-out rows have one outcome only."


@dataclass(frozen=True)
class HeldOut:
    """Rows that nothing was trained or fitted on."""

    audit: Audit
    everyone: Rows
    sample: Sample
    split: Split
    places: Indices
    """Where the held-out rows are among everyone's."""
    population: Population
    """The held-out rows, with the account of the whole run."""

    @classmethod
    def of(cls, audit: Audit, population: Population, sample: Sample, split: Split) -> Self:
        """The measured rows, and the same share of those that have no label.

        Often only the selected have a label, and without the others a disparity would vanish.
        """
        everyone = population.whole()
        unlabelled = np.flatnonzero(everyone.y_true < 0)
        drawn = _same_share(sample, split.measured, unlabelled, audit.seed)
        places = np.concatenate([split.measured, drawn])
        account = population.account.excluding("no_label", len(unlabelled) - len(drawn))
        account = account.for_sample(len(places) / len(everyone))
        held = replace(population.holding(everyone.take(places)), account=account)
        return cls(audit, everyone, sample, split, places, held)

    @property
    def rows(self) -> Rows:
        return self.population.whole()

    def without(self, left_out: Flags, reason: str) -> Self:
        population = self.population.without_rows(left_out, reason)
        return replace(self, places=self.places[~left_out], population=population)

    def models(self, predicted: Mapping[str, Flags]) -> dict[str, Population]:
        """The rows once for each model, with its decisions."""
        return {
            name: self.population.holding(self.rows.deciding(decisions), name)
            for name, decisions in predicted.items()
        }

    def decided(self, models: Mapping[str, Population], products: Products) -> Decided:
        split, person = self.split, self.everyone.person
        sizes = SplitSizes(
            trained=len(split.trained), fitted=len(split.fitted), measured=len(self.places)
        )
        audited = np.concatenate([split.trained, split.fitted, self.places])
        return Decided(
            models,
            self.population.account,
            products + Products(entries={"split": sizes}),
            people=len(audited if person is None else pd.unique(person[audited])),
        )

    def changes_table(self, predicted: Mapping[str, Flags]) -> pd.DataFrame:
        """How many rows gain or lose a positive decision by each method. No group is a null."""
        before, everyones = predicted[BASELINE], sensitive_groups(self.audit, self.everyone)
        groups, person = everyones.take(self.places), self.rows.person
        who = pd.Series(self.places if person is None else person)
        sizes = {
            "group_size": pd.Series(everyones).value_counts(dropna=False),
            "people": who.groupby(groups, dropna=False).nunique(),
        }
        tables = {
            method: pd.DataFrame({"n": 1, "gained": after & ~before, "lost": before & ~after})
            .groupby(groups, dropna=False)
            .sum()
            .assign(**sizes)
            for method, after in predicted.items()
            if method != BASELINE
        }
        return typed(pd.concat(tables, names=["method", "group"]).reset_index(), "changes")

    def methods_table(self, predicted: Mapping[str, Flags], compared: Flags) -> pd.DataFrame:
        """Each model's parity between the `compared` groups, and its accuracy."""
        figures = self._figures(predicted.values(), compared)
        return typed(figures.assign(method=list(predicted)), "methods")

    def alternatives_table(self, search: SearchResult, training: Training) -> pd.DataFrame:
        """The same for every candidate that the search tried."""
        examples, known = training.examples.take(self.places), self.rows.y_true >= 0
        tried, decisions = [], []
        for each in search.candidates:
            scores = examples.scores(each.model)
            decisions.append(each.model.cutoff.decide(scores))
            tried.append(
                {
                    "method": each.candidate.approach,
                    "setting": each.candidate.setting,
                    "auc": roc_curve(scores[known], examples.actual[known]).auc(),
                    "chosen": each is search.choice.chosen,
                    "threshold": each.model.cutoff.value,
                    "reason": None,
                }
            )
        table = pd.DataFrame(tried).join(self._figures(decisions, search.choice.terms.compared))
        shares = table["selection_rate"]
        table.loc[~is_near(shares, shares[0]), "reason"] = _OTHER_SHARE
        table.loc[table["parity"].isna(), "reason"] = _NO_PARITY
        table.loc[table["auc"].isna(), "reason"] = _ONE_OUTCOME
        return typed(table, "alternatives")

    def _figures(self, decisions: Iterable[Flags], compared: Flags) -> pd.DataFrame:
        """A group of under `mask_below` people is in no parity, which would give its rate away."""
        compared = compared & self.sample.has_people(self.places, self.audit.mask_below)
        groups, labels = self.sample.groups.take(self.places), self.rows.y_true
        figures = []
        for predicted in decisions:
            counts = groups.tabulate(labels < 0, labels > 0, predicted)
            cells = counts.reshape(len(counts), -1)[1:, : len(CELLS)]
            confusion = counts[:, 0].sum(axis=0)
            figures.append(
                (
                    Disparities.of(cells[compared], self.audit.policy.tested_metrics).parity,
                    divide(predicted.sum(), len(predicted)),
                    divide(confusion.trace(), confusion.sum()),
                    divide(confusion.diagonal(), confusion.sum(axis=1)).mean(),
                )
            )
        return pd.DataFrame(figures, columns=list(FIGURES)).astype(FIGURES)


def _same_share(sample: Sample, measured: Indices, unlabelled: Indices, seed: int) -> Indices:
    """Of the unlabelled rows, those of the units that are measured and a like share of the rest."""
    if not len(unlabelled):
        return unlabelled
    unit, _ = numbered(sample.units)
    strangers = np.setdiff1d(unit[unlabelled], unit[sample.labelled])
    size = round(len(strangers) * len(measured) / len(sample.labelled))
    drawn = np.random.default_rng(seed).choice(strangers, size, replace=False)
    return unlabelled[np.isin(unit[unlabelled], np.concatenate([drawn, unit[measured]]))]
