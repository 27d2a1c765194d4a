"""Checking that a run's folder is as it was written, and that its tests follow from its counts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.errors import RefusedError
from evenhand.pipeline.analysis import tests_of, verdicts_of
from evenhand.store.manifest import MANIFEST, Manifest, NewerFormatError, is_sealed, sha256
from evenhand.store.run_folder import RUN_ID, RunFolder, file_system

DELETABLE = "scores.parquet"
# Wording may change between releases; numbers and verdicts may not.
_WORDING = "reason"


@dataclass(frozen=True)
class Verification:
    problems: list[str]
    notes: list[str]


def verify_run(location: str) -> Verification:
    folder = RunFolder(*file_system(location))
    if RUN_ID.fullmatch(folder.run_id) and not folder.is_whole and folder.file_names():
        return Verification([f"{MANIFEST} is missing."], [])
    folder = RunFolder.open(location)
    try:
        manifest = folder.manifest
    except NewerFormatError:
        raise
    except RefusedError as damage:
        return Verification([str(damage)], [])
    present = set(folder.file_names()) - {MANIFEST}
    absent = manifest.outputs.keys() - present
    changed = {
        name
        for name in present & manifest.outputs.keys()
        if sha256(folder.read(name)) != manifest.outputs[name]
    }
    problems = [
        *([] if is_sealed(folder.read(MANIFEST)) else [f"{MANIFEST} has changed."]),
        *(f"{name} has changed." for name in sorted(changed)),
        *(f"{name} is missing." for name in sorted(absent - {DELETABLE})),
        *(f"{name} was added." for name in sorted(present - manifest.outputs.keys())),
    ]
    notes = [f"{DELETABLE} was deleted, which is allowed."] if DELETABLE in absent else []
    if manifest.basis is None:
        notes.append("The run was refused, so it has no tests to recompute.")
    elif not problems:
        problems += _recompute(folder, manifest)
    return Verification(problems, notes)


def _recompute(folder: RunFolder, manifest: Manifest) -> Iterator[str]:
    assert manifest.basis
    counts, rows = folder.table("counts"), manifest.rows
    if rows.received != rows.audited + sum(rows.excluded.values()):
        yield "The rows in the manifest do not add up."
    measured = manifest.split.measured if manifest.split else rows.audited
    if (counts.groupby("model")["n"].sum() != measured).any():
        yield "The counts do not add up to the rows in the manifest."
    names = [name for name in ("counts", "impact_counts") if f"{name}.parquet" in manifest.outputs]
    tables = tests_of({name: folder.table(name) for name in names}, manifest.basis)
    for name, table in tables.items():
        if not _agrees(folder.table(name), table):
            yield f"{name}.parquet does not follow from the counts."
    found = verdicts_of(counts, tables["parity"], manifest.basis)
    if (found.verdict, found.decision) != (manifest.verdict, manifest.decision) or any(
        model not in manifest.judgements or manifest.judgements[model].verdict != judgement.verdict
        for model, judgement in found.judgements.items()
    ):
        yield "The verdict does not follow from the counts."


def _agrees(stored: pd.DataFrame, fresh: pd.DataFrame) -> bool:
    if len(stored) != len(fresh) or not set(stored.columns) <= set(fresh.columns):
        return False
    return all(
        np.allclose(column, fresh[name], rtol=1e-6, atol=1e-300, equal_nan=True)
        if column.dtype.kind == "f"
        else column.astype("str").equals(fresh[name].astype("str"))
        for name, column in stored.items()
        if name != _WORDING
    )
