"""A stored run's scales and model, ready to score new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import expand_variables
from evenhand.errors import RefusedError
from evenhand.modeling.from_rows import feature_table
from evenhand.modeling.scales.keys import ScoringKey, raw_features, scoring_keys_of
from evenhand.modeling.scales.scoring import score
from evenhand.modeling.training.model import Model, load_model
from evenhand.policy.confusion import ALTERNATIVE, BASELINE
from evenhand.rows.batch import Batch
from evenhand.rows.cutoff import Cutoff
from evenhand.settings import parse_settings
from evenhand.store.run_folder import RunFolder

# What turns a row into a score and a group. The rest would ask for secrets, to no purpose.
_NEEDED = (
    *("columns", "positive", "negative", "unknown", "threshold", "protected"),
    *("scales", "model", "mitigation", "encoding", "separator", "decimal", "date_format", "header"),
)

MODEL_FILES = {BASELINE: "model.skops", ALTERNATIVE: "alternative.skops"}


@dataclass(frozen=True)
class Deployed:
    folder: RunFolder
    audit: Audit
    model: Model | None

    @classmethod
    def load(cls, folder: RunFolder, which: str = BASELINE) -> "Deployed":
        """With the run's own model, or else its alternative."""
        stored = folder.manifest.audit
        needed: dict[str, Any] = {key: stored[key] for key in _NEEDED if key in stored}
        given = {**expand_variables(needed)[0], "name": "stored", "data": "new rows"}
        audit = parse_settings(Audit, given, f"The audit of {folder.location}")
        model = load_model(folder.read_unchanged(MODEL_FILES[which])) if audit.model else None
        return cls(folder, audit, model)

    @property
    def cutoff(self) -> Cutoff:
        """Where its scores become decisions, before any rule."""
        cutoff = self.model.cutoff if self.model else self.audit.cutoff
        if cutoff is None:
            raise RefusedError("This run has neither a model nor a `threshold` to decide by.")
        return cutoff

    @property
    def keys(self) -> tuple[ScoringKey, ...]:
        """The scales that the model reads."""
        features = set(self.model.feature_names if self.model else ())
        return tuple(
            key for key in scoring_keys_of(self.audit) if features.intersection(key.score_names)
        )

    @property
    def columns(self) -> list[str]:
        if self.model is None:
            return [self.audit.columns.score or ""]
        raw = [name for name in raw_features(self.audit) if name in self.model.feature_names]
        return [*raw, *(i for key in self.keys for i in key.items)]

    def scores(self, cells: Batch) -> NDArray[np.float64]:
        """Each row's score; NaN where it has none, or skipped a scale that the model needs."""
        cells = replace(cells, unknown=self.audit.unknown)
        if self.model is None:
            return cells.numbers(self.columns[0]).values
        scales = score(cells.table, self.keys, cells.options, cells.value_labels)
        features = feature_table(cells, scales.scores, self.model.feature_names)
        return np.where(scales.skipped, np.nan, self.model.scores(features, cells.options))
