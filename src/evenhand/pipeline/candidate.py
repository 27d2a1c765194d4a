"""A candidate that is given as a fitted estimator or a function, and not as a column."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError, listing
from evenhand.labels import label_text
from evenhand.modeling.deployed import Classifier
from evenhand.pipeline.job import Job
from evenhand.readers.source import open_source
from evenhand.rows.batch import Batch
from evenhand.rows.plan import Request, open_sources

CANDIDATE_COLUMN = "the candidate"


def with_candidate(job: Job, candidate: Any) -> Job:
    """The job, on its data in memory with the candidate's output as one more column."""
    audit = job.audit
    if not (callable(candidate) or hasattr(candidate, "predict")):
        raise RefusedError("`candidate` must be a column's name, a fitted estimator or a function.")
    if audit.is_dated:
        raise RefusedError("A candidate that is no column needs one table. Pass it as `data`.")
    batch = Batch.of(open_source(job.request.data, None, audit.read_options))
    table = batch.table
    # A frame that can be indexed is the caller's own kind; a file or a stream becomes pandas.
    frame = job.frame if hasattr(job.frame, "__len__") else _typed(batch)
    is_ours = isinstance(candidate, Classifier)
    features = candidate.columns if is_ours else getattr(candidate, "feature_names_in_", ())
    if absent := [name for name in features if name not in table.column_names]:
        frame = _typed(batch).join(_joined(job, table, absent))
    if is_ours:  # It has a cut-off of its own.
        is_reversed = bool(audit.cutoff and audit.cutoff.side == "below")
        output = candidate.predict_proba(frame)[:, 0 if is_reversed else 1]
        cut = candidate.cutoff.value
        own = {"candidate_threshold": 1 - cut if is_reversed else float(np.nextafter(cut, 2))}
        if audit.candidate_threshold == job.file.audit.candidate_threshold:
            job, audit = replace(job, stored=job.stored | own), audit.model_copy(update=own)
    elif hasattr(candidate, "predict"):
        output = _predict(candidate, frame, audit)
    else:
        output = candidate(frame)
    if np.shape(output) != (len(table),):
        raise RefusedError(
            f"The candidate must give one value for each of the {len(table):,} rows, "
            f"and gave the shape {np.shape(output)}."
        )
    column = pa.array(np.asarray(output), from_pandas=True)
    frame = table.append_column(CANDIDATE_COLUMN, column)
    return replace(job, frame=frame, audit=audit.model_copy(update={"query": None}))


def _joined(job: Job, table: pa.Table, columns: list[str]) -> pd.DataFrame:
    """Features that the data lacks, from the tables that the audit joins to it."""
    request = Request(table, day=job.day, if_needed=True, shown=job.shown_path)
    source = open_sources(request, job.audit, columns)[0][None]
    if source.missing:
        raise RefusedError(
            " ".join(["The estimator needs more columns.", *source.missing.values()])
        )
    return _typed(Batch.of(source))[columns]


def _predict(estimator: Any, frame: Any, audit: Audit) -> Any:
    if (names := getattr(estimator, "feature_names_in_", None)) is None:
        raise RefusedError(
            "The estimator does not say which columns it was fitted on. Fit it on a frame, or pass "
            "a function such as `lambda frame: model.predict(frame[features])`."
        )
    features = frame.select(list(names)) if isinstance(frame, pa.Table) else frame[list(names)]
    if audit.candidate_cutoff is None:
        return estimator.predict(features)
    classes = [label_text(label) or "" for label in getattr(estimator, "classes_", ())]
    if not classes:  # A regressor's prediction is its score.
        return estimator.predict(features)
    # Under `below`, a high score speaks against the positive label.
    is_reversed = bool(audit.cutoff and audit.cutoff.side == "below")
    positive = np.array([audit.is_positive(label) for label in classes])
    if not (hasattr(estimator, "predict_proba") and positive.any()):
        raise RefusedError(
            f"The audit cuts scores, so the estimator needs predict_proba and a class among "
            f"{listing(audit.positive)}. Or pass a function that gives the scores."
        )
    return estimator.predict_proba(features)[:, positive != is_reversed].sum(axis=1)


def _typed(batch: Batch) -> pd.DataFrame:
    """Text files are read as text, and an estimator wants its numbers as numbers."""
    frame = batch.table.to_pandas()
    for name in frame.select_dtypes(exclude="number"):
        if batch.looks_numeric(name):
            frame[name] = batch.numbers(name).values
    return frame
