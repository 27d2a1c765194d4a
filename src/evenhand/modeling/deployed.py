"""A run's scales and model, ready to score new rows or to stand as the champion."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import expand_variables
from evenhand.errors import RefusedError, refuse_rows
from evenhand.modeling.inputs import feature_table
from evenhand.modeling.model import Model, load_model
from evenhand.modeling.sample import ids_of
from evenhand.modeling.scales import score
from evenhand.modeling.scoring_keys import ScoringKey, raw_features, scoring_keys_of
from evenhand.policy.summaries import ALTERNATIVE, BASELINE
from evenhand.readers.source import Data, open_source
from evenhand.rows.batch import Batch
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.rows import Rows
from evenhand.settings import parse_settings
from evenhand.statistics.draws import fingerprints
from evenhand.statistics.pairs import Flags
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import CHAMPION_FILE, Store

# What turns a row into a score and a group. The rest would ask for secrets, to no purpose.
_NEEDED = (
    *("columns", "positive", "negative", "unknown", "threshold", "protected"),
    *("scales", "mitigation", "encoding", "separator", "decimal", "date_format", "header"),
)

MODEL_FILES = {BASELINE: "model.skops", ALTERNATIVE: "alternative.skops"}


@dataclass(frozen=True)
class Classifier:
    """Decides raw rows as an audit's model does, with scikit-learn's methods."""

    audit: Audit = field(repr=False)
    model: Model | None
    """None where the scores come with the rows."""

    def predict(self, data: Data) -> NDArray[np.int8]:
        """1 for each row of a frame or file that gets a positive decision, and else 0."""
        scores = self.predict_proba(data)[:, 1]
        refuse_rows(np.isnan(scores), "A scale that the model needs is skipped", "Leave them out.")
        return self.cutoff.decide(scores).astype(np.int8)

    def predict_proba(self, data: Data) -> NDArray[np.float64]:
        """Each row's score, after its complement. Training for parity leaves it uncalibrated."""
        scores = self.scores(Batch.of(open_source(data, self.columns, self.audit.read_options)))
        return np.column_stack([1 - scores, scores])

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
            key for key in scoring_keys_of(self.audit) if features.intersection(key.scores)
        )

    @property
    def columns(self) -> list[str]:
        """Those of the data that a score is made from."""
        if self.model is None:
            return [self.audit.columns.score or ""]
        raw = [name for name in raw_features(self.audit) if name in self.model.feature_names]
        return [*raw, *(i for key in self.keys for i in key.items)]

    def scores(self, batch: Batch) -> NDArray[np.float64]:
        """Each row's score; NaN where it has none, or skipped a scale that the model needs.

        Args:
            batch: Raw rows that have the `columns`.
        """
        batch = replace(batch, unknown=self.audit.unknown)
        if self.model is None:
            return batch.numbers(self.columns[0]).values
        scales = score(batch, self.keys)
        numbers = {f.name: "quantity" for f in self.model.features if f.categories is None}
        batch = batch.reading(batch.options.knowing(kinds=numbers))
        features = feature_table(batch, scales.scores, self.model.feature_names)
        return np.where(scales.skipped, np.nan, self.model.scores(features, batch.options))


@dataclass(frozen=True)
class Deployed(Classifier):
    folder: RunFolder

    @classmethod
    def load(cls, folder: RunFolder, which: str = BASELINE) -> "Deployed":
        """Open what a run stored, refusing any file that has changed.

        Args:
            folder: A completed run.
            which: The model to load, if the run has it: `BASELINE` or `ALTERNATIVE`.
        """
        stored, file = folder.manifest.audit, MODEL_FILES[which]
        needed: dict[str, Any] = {key: stored[key] for key in _NEEDED if key in stored}
        needed["model"] = stored["model"] and {"features": stored["model"]["features"]}
        given = {**expand_variables(needed)[0], "name": "stored", "data": "new rows"}
        audit = parse_settings(Audit, given, f"The audit of {folder.location}")
        has_model = file in folder.manifest.outputs
        return cls(audit, load_model(folder.read_unchanged(file)) if has_model else None, folder)

    def has_seen(self, now: pd.DataFrame) -> Flags:
        """Who may have trained its model: by id where both have one, or else by day."""
        then = self.folder.table("trained_on")
        by_id = then["id_hash"].notna().any() and now["id_hash"].notna().any()
        if not by_id and now["day"].isna().all():
            raise RefusedError(
                "The rows that the champion trained on must be left out, and nothing says which "
                "they are. Give the audit `columns.time`, or the champion's `columns.id`."
            )
        last_day = then["day"].max()
        if then["day"].isna().any():
            last_day = pd.Timestamp(self.folder.manifest.finished_at.date())
        old = ~(now["day"] > last_day).to_numpy()
        if not by_id:
            return np.asarray(old)
        known = now["id_hash"].isin(then["id_hash"].dropna()).to_numpy(dtype=bool)
        return np.asarray(np.where(now["id_hash"].isna(), old, known))


def find_champion(store: Store, name: str) -> Deployed | None:
    """The model of the audit's last check that ended in promotion.

    Args:
        store: Where the audit's runs are.
        name: The audit's name.
    """
    promoted, champion = [(store.read_state(name, CHAMPION_FILE) or b"").decode()], None
    for folder in reversed(store.runs(name)):
        if folder.tag == "check" and folder.is_published:
            manifest = folder.manifest
            if manifest.decision == "promote" and MODEL_FILES[BASELINE] in manifest.outputs:
                champion = folder
                break
            promoted.append(manifest.champion or "")
    if max(promoted) > (champion.run_id if champion else ""):
        raise RefusedError(
            f"The champion, {store.run(name, max(promoted)).location}, is gone, so a candidate "
            "cannot be set against it. Restore it, or begin anew with another `name` or --out."
        )
    return Deployed.load(champion) if champion else None


def identify(audit: Audit, rows: Rows) -> pd.DataFrame:
    """The hash of each row's id, and its day, as far as the audit has them."""
    ids = ids_of(audit, rows)
    hashes, missing = fingerprints([None] * len(rows) if ids is None else ids)
    days = pd.Series(rows.labels("day")).astype(object).astype("datetime64[ms]")
    return pd.DataFrame({"id_hash": pd.arrays.IntegerArray(hashes, missing), "day": days})
