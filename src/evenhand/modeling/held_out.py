"""The rows on which a study's models are judged, and the tables that set them side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from evenhand.analyses.decisions import Decided, Products
from evenhand.analyses.study.columns import typed
from evenhand.audit_file.schema import Audit
from evenhand.modeling.alternatives.choice import Disparities
from evenhand.modeling.alternatives.search import SearchResult
from evenhand.modeling.merit import performance
from evenhand.modeling.sample import Sample, Split, sensitive_groups
from evenhand.modeling.training import Training, scored
from evenhand.policy.summaries import BASELINE
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.rules.arguments import Indices
from evenhand.statistics.pairs import Flags, Floats
from evenhand.store.manifest import SplitSizes

_NO_PARITY = "Fewer than two groups have enough held-out people with the rate that is tested."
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
        everyone, places = population.whole(), split.measured
        account = population.account.for_sample(len(places) / len(everyone))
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
            products + Products(entries={"split": sizes, "judged_by": self.sample.merit}),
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
        }
        changes = pd.concat(tables, names=["method", "group"]).drop(BASELINE)
        return typed(changes.reset_index(), "changes")

    def methods_table(self, predicted: Mapping[str, Flags], compared: Flags) -> pd.DataFrame:
        """Each model's parity between the `compared` groups, and its accuracy."""
        models = ((None, decisions) for decisions in predicted.values())
        figures = self._figures(models, compared, self.audit.policy.tested_metrics)
        return typed(figures.assign(method=list(predicted)), "methods")

    def alternatives_table(self, search: SearchResult, training: Training) -> pd.DataFrame:
        """The same for every candidate that the search tried."""
        tried, terms = search.candidates, search.choice.terms
        models = (scored(self.sample, training, self.places, each.model) for each in tried)
        table = self._figures(models, terms.compared, terms.metrics).assign(
            method=[each.candidate.approach for each in tried],
            setting=[each.candidate.setting for each in tried],
            chosen=[each is search.choice.chosen for each in tried],
            threshold=[each.model and each.model.cutoff.value for each in tried],
        )
        table.loc[table["parity"].isna(), "reason"] = _NO_PARITY
        table.loc[table["lead"].isna(), "reason"] = _ONE_OUTCOME
        return typed(table, "alternatives")

    def _figures(
        self,
        models: Iterable[tuple[Floats | None, Flags]],
        compared: Flags,
        metrics: tuple[str, ...],
    ) -> pd.DataFrame:
        """A group of under `mask_below` people is in no parity, which would give its rate away."""
        compared = compared & self.sample.has_people(self.places, self.audit.mask_below)
        figures, parities = [], []
        for scores, decisions in models:
            figures.append(performance(self.sample, self.places, scores, decisions))
            cells = self.sample.confusion(self.places, decisions)[1:]
            parities.append(Disparities.of(cells[compared], metrics).parity)
        flaws = [None, *(each.flaw(figures[0]) for each in figures[1:])]
        return pd.DataFrame(figures).assign(parity=parities, reason=pd.array(flaws, dtype="str"))
