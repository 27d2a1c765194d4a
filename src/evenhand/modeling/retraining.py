"""Setting a retrained model against the last promoted one, on rows that neither trained on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.analyses.decisions import Decided, Products, side_by_side
from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError
from evenhand.modeling.comparisons import with_compared
from evenhand.modeling.deployed import MODEL_FILES, Deployed
from evenhand.modeling.from_rows import ids_of, labelled
from evenhand.modeling.held_out import Deciders, hold_out
from evenhand.modeling.stages import Trained, held_out_decisions, with_tables
from evenhand.modeling.training.model import dump_model
from evenhand.policy.confusion import BASELINE
from evenhand.rows.rows import Rows
from evenhand.statistics.draws import fingerprints
from evenhand.store.store import Store


def find_champion(store: Store, name: str) -> Deployed | None:
    """The model of the audit's last check that ended in promotion."""
    for folder in reversed(store.runs(name)):
        if folder.tag == "check" and folder.is_published:
            manifest = folder.manifest
            if manifest.decision == "promote" and MODEL_FILES[BASELINE] in manifest.outputs:
                return Deployed.load(folder)
    return None


def compare(audit: Audit, trained: Trained, champion: Deployed | None) -> Decided:
    """The check's models, each with its decisions on the same rows."""
    held_out, split = _candidate(audit, trained), trained.training.split
    learned = labelled(trained.population.whole()).take(np.union1d(split.trained, split.fitted))
    products = held_out.products + Products({"trained_on": _identify(audit, learned)})
    measured = replace(held_out.models[BASELINE], account=held_out.account)
    if champion is None:
        return Decided({"candidate": measured.relabelled("candidate")}, measured.account, products)
    seen = _seen_by(champion, _identify(audit, measured.whole()))
    if seen.all():
        raise RefusedError(
            "The champion was trained on all of these rows, or on their days. Bring newer rows."
        )
    measured = measured.without_rows(seen, "champion_trained_on")
    rows = measured.relabelled(candidate_predicted=measured.contingency["predicted"]).whole()
    with measured.naming_rows(rows):
        scores = champion.scores(rows.covariates)
    both = measured.holding(rows.deciding(champion.cutoff.decide(scores)))
    both = both.without_rows(np.isnan(scores), "champion_cannot_score")
    sizes = products.entries["split"].model_copy(update={"measured": both.size})
    entries = {"split": sizes, "champion": champion.folder.run_id}
    return Decided(side_by_side(both), both.account, products + Products(entries=entries))


def _candidate(audit: Audit, trained: Trained) -> Decided:
    """The retrained model's rows, or the chosen alternative's, which is then the stored model."""
    if trained.found is None:
        return held_out_decisions(audit, trained)
    model, split = trained.found.chosen.model, trained.training.split
    deciders = Deciders(model)
    predicted = deciders.decide(audit, labelled(trained.population.whole()).take(split.measured))
    held = hold_out(audit, trained.population, split, predicted, deciders)
    groups, compared = trained.sample.coded_groups, trained.found.choice.terms.compared
    rows = with_compared(audit, trained.scored(audit, held.rows), groups, compared)
    made = trained.products
    reads = [name for name in made.entries["protected_features"] if name in model.feature_names]
    decided = replace(held, rows=rows).decided(
        Products(
            {name: table for name, table in made.tables.items() if name != "tree"},
            {MODEL_FILES[BASELINE]: dump_model(model)},
            {**made.entries, "protected_features": reads},
        )
    )
    return with_tables(audit, decided, {})


def _identify(audit: Audit, rows: Rows) -> pd.DataFrame:
    """The hash of each row's id, and its day, as far as the audit has them."""
    ids = ids_of(audit, rows)
    hashes, missing = fingerprints([None] * len(rows) if ids is None else ids)
    days = pd.Series(rows.labels("day")).astype(object).astype("datetime64[ms]")
    return pd.DataFrame({"id_hash": pd.arrays.IntegerArray(hashes, missing), "day": days})


def _seen_by(champion: Deployed, now: pd.DataFrame) -> NDArray[Any]:
    """Who may have trained the champion: by id where both have one, or else by day."""
    then = champion.folder.table("trained_on")
    by_id = then["id_hash"].notna().any() and now["id_hash"].notna().any()
    if not by_id and now["day"].isna().all():
        raise RefusedError(
            "The rows that the champion trained on must be left out, and nothing says which they "
            "are. Give the audit `columns.time`, or the `columns.id` that the champion had."
        )
    last_day = then["day"].max()
    if then["day"].isna().any():
        last_day = pd.Timestamp(champion.folder.manifest.finished_at.date())
    old = ~(now["day"] > last_day).to_numpy()
    if not by_id:
        return np.asarray(old)
    known = now["id_hash"].isin(then["id_hash"].dropna()).to_numpy(dtype=bool)
    return np.asarray(np.where(now["id_hash"].isna(), old, known))
