"""Setting a retrained model against the last promoted one, on rows that neither trained on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.pipeline.analysis import side_by_side
from evenhand.pipeline.deployed import Deployed
from evenhand.pipeline.population import Population
from evenhand.pipeline.record import Record
from evenhand.pipeline.study import Trained, held_out_decisions
from evenhand.policy.confusion import BASELINE
from evenhand.rules.draws import fingerprints
from evenhand.training.model import CUT_OFF


def find_champion(record: Record) -> Deployed | None:
    """The model of the audit's last check that ended in promotion."""
    job = record.job
    for folder in reversed(job.store.runs(job.audit.name)):
        if folder.tag == "check" and folder.is_whole:
            manifest = folder.manifest
            if manifest.decision == "promote" and "model.skops" in manifest.outputs:
                record.results.champion = folder.run_id
                return Deployed.load(folder)
    return None


def compare(record: Record, trained: Trained, champion: Deployed | None) -> dict[str, Population]:
    """The check's models, each with its decisions on the same people."""
    record.tables["trained_on"] = _identify(
        trained.population.labelled().take(trained.training.split.trained)
    )
    measured = held_out_decisions(record, trained)[BASELINE]
    if champion is None:
        return {"candidate": measured}
    seen = _seen_by(champion, measured)
    if seen.all():
        raise RefusedError(
            "The champion was trained on all of these rows, or on their days. Bring newer rows."
        )
    measured = measured.without(record, seen, "champion_trained_on")
    assert measured.cells
    scores = champion.scores(measured.cells)
    labels = measured.labels.rename(columns={"predicted": "candidate_predicted"})
    measured = replace(measured, labels=labels.assign(predicted=scores > CUT_OFF))
    measured = measured.without(record, np.isnan(scores), "champion_cannot_score")
    split = record.results.split
    record.results.split = split and split.model_copy(update={"measured": len(measured.labels)})
    return side_by_side(measured)


def _identify(people: Population) -> pd.DataFrame:
    """The hash of each person's id, and their day, as far as the audit has them."""
    ids, size = people.ids(), len(people.labels)
    hashes, missing = fingerprints([None] * size if ids is None else ids)
    days = people.labels["day"] if "day" in people.labels else pd.Series([None] * size)
    return pd.DataFrame(
        {"id_hash": pd.arrays.IntegerArray(hashes, missing), "day": days.astype("datetime64[ms]")}
    )


def _seen_by(champion: Deployed, people: Population) -> NDArray[Any]:
    """Who may have trained the champion: by id where both have one, or else by day."""
    then, now = champion.folder.table("trained_on"), _identify(people)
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
