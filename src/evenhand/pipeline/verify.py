"""Checking that a run's folder is as it was written, and that its tests follow from its counts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.analyses import ANALYSES, analyses_of
from evenhand.analyses.analysis import Analysis, Output
from evenhand.analyses.keys import together, under_each_key
from evenhand.errors import RefusedError
from evenhand.pipeline.judging import holes_of, tests_of, verdicts_of
from evenhand.policy.results import TESTS
from evenhand.policy.summaries import CHAMPION, JOINT, Key, Summaries, stored_summaries
from evenhand.policy.tables import Tables
from evenhand.store.manifest import MANIFEST, Manifest, RunParameters, is_sealed, sha256
from evenhand.store.migrations import NewerFormatError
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
    if manifest.run_parameters is None:
        notes.append("The run was refused, so it has no tests to recompute.")
    elif not problems:
        recomputed = _recompute(folder, manifest, manifest.run_parameters)
        return Verification(recomputed.problems, notes + recomputed.notes)
    return Verification(problems, notes)


def _recompute(folder: RunFolder, manifest: Manifest, parameters: RunParameters) -> Verification:
    analyses, rows = analyses_of(parameters), manifest.rows
    stored = {
        name.removesuffix(".parquet") for name in manifest.outputs if name.endswith(".parquet")
    }
    results = stored & {name for analysis in ANALYSES for name in analysis.tables}
    results -= {name for analysis in analyses for name in analysis.summaries}
    tables = {name: folder.table(name) for name in stored - results - {TESTS}}
    summaries = stored_summaries(tables)
    outputs = [_computed(analysis, summaries, parameters) for analysis in analyses]
    fresh = {name: table for own in outputs for name, table in own.items() if name in results}
    tests = tests_of(outputs, summaries, parameters)
    found = verdicts_of(tests, tests, holes_of(summaries, parameters), summaries, parameters)
    sizes = {rows.audited, manifest.split and manifest.split.measured}
    verdicts = [
        {model: judgement.verdict for model, judgement in judgements.items()}
        for judgements in (found["judgements"], manifest.judgements)
    ]
    holds = {
        "The rows in the manifest do not add up.": (
            rows.received == rows.audited + sum(rows.excluded.values())
        ),
        "The counts do not add up to the rows in the manifest.": (
            set(
                tables["counts"]
                .groupby("model")["n"]
                .sum()
                .drop([CHAMPION, JOINT], errors="ignore")
            )
            <= sizes
        ),
        **{
            f"{name}.parquet does not follow from the counts.": _agrees(folder.table(name), table)
            for name, table in fresh.items()
        },
        "The verdict does not follow from the counts.": (
            (found["verdict"], found["decision"], verdicts[0])
            == (manifest.verdict, manifest.decision, verdicts[1])
        ),
    }
    others = ", ".join(sorted(results - fresh.keys()))
    return Verification(
        [problem for problem, is_right in holds.items() if not is_right],
        [f"Only the hash is checked of tables that need the rows or other runs: {others}."]
        if others
        else [],
    )


def _computed(
    analysis: Analysis, summaries: Mapping[Key, Summaries], parameters: RunParameters
) -> Tables:
    def compute(key: Key, own: RunParameters) -> Output:
        return analysis.compute(summaries[key], own)

    return together(
        analysis, under_each_key(analysis, summaries, parameters, compute), summaries, parameters
    )


def _agrees(stored: pd.DataFrame, fresh: pd.DataFrame) -> bool:
    fresh = fresh.reset_index(drop=True)
    if len(stored) != len(fresh) or not set(stored.columns) <= set(fresh.columns):
        return False
    return all(
        np.allclose(column, fresh[name], 1e-6, _rounding(str(name), column), equal_nan=True)
        if column.dtype.kind == "f"
        else column.astype("str").equals(fresh[name].astype("str"))
        for name, column in stored.items()
        if name != _WORDING
    )


def _rounding(name: str, column: pd.Series) -> float:
    """How far from 0 a figure of 0 may come out. A standard error is the root of such a figure."""
    if name.endswith("_se"):
        return 1e-7 * max(1, float(column[np.isfinite(column)].max()))
    return 1e-300 if "p_" in name else 1e-11
