"""An audit's counts per day, read from its run folders."""

import json
from collections.abc import Mapping
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError
from evenhand.labels import label_key
from evenhand.policy.confusion import BASELINE
from evenhand.store.manifest import sha256
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import Store
from evenhand.store.tables import from_parquet

# Looking no further back keeps a night's cost the same after years of runs.
HISTORY_DAYS = 128


def history_key(audit: Audit) -> str:
    """Runs share a history when the settings that define their counts are the same."""
    defining = audit.model_dump(
        mode="json",
        exclude_defaults=True,
        include={
            "columns": {"target", "prediction", "score", "time", "count"},
            "protected": {"__all__": {"column", "unknown", "merge", "bands"}},
            **dict.fromkeys(["negative", "unknown", "threshold", "scales", "model"], True),
            "mitigation": {"sensitive"},
        },
    )
    defining["positive"] = "|".join(sorted(map(label_key, audit.positive)))
    return sha256(json.dumps(defining, sort_keys=True).encode())[:16]


def read_history(
    store: Store, audit: Audit, tonight: pd.DataFrame, last_day: date
) -> tuple[pd.DataFrame, list[str]]:
    """The baseline's counts up to `last_day`, each day's from the latest run that has it.

    Also returns the ids of runs that could not be read.
    """
    first_day, key = last_day - timedelta(days=HISTORY_DAYS - 1), history_key(audit)
    wanted = {first_day + timedelta(days=day) for day in range(HISTORY_DAYS)}
    people = tonight.groupby("day")["n"].sum().to_dict()
    tonight = tonight[tonight["day"].isin(wanted - _stray_days(people, last_day, audit))]
    wanted -= set(tonight["day"])
    earlier, damaged = [], []
    for folder in reversed(store.runs(audit.name)):
        if folder.day is None or not wanted or folder.day < min(wanted):
            continue
        try:
            counts = _counts_on(wanted, folder, key, audit)
        except RefusedError:
            damaged.append(folder.run_id)
            continue
        if counts:
            wanted -= set(counts["day"].unique().to_pylist())
            earlier.append(counts.select(list(tonight.columns)))
    if not earlier:
        return tonight, damaged
    past = pa.concat_tables(earlier).to_pandas()
    return _spelt_alike(pd.concat([tonight, past], ignore_index=True), audit), damaged


def _counts_on(days: set[date], folder: RunFolder, key: str, audit: Audit) -> pa.Table | None:
    if not folder.is_whole:
        return None
    manifest = folder.manifest
    if manifest.history_key != key or not (manifest.first_day and manifest.last_day):
        return None
    if not any(manifest.first_day <= day <= manifest.last_day for day in days):
        return None
    counts = from_parquet(folder.read_unchanged("counts.parquet"))
    if manifest.first_day != manifest.last_day:
        by_day = counts.group_by("day", use_threads=False).aggregate([("n", "sum")]).to_pydict()
        people = dict(zip(by_day["day"], by_day["n_sum"], strict=True))
        days = days - _stray_days(people, folder.day, audit)
    on_days = pc.is_in(counts["day"], pa.array(days, pa.date32()))
    return counts.filter(pc.and_(on_days, pc.equal(counts["model"], BASELINE)))


def _stray_days(people: Mapping[date, int], own_day: date | None, audit: Audit) -> set[date]:
    """A day's file may bring a few late rows of other days, which must not replace those days."""
    if not audit.is_dated or audit.window:
        return set()
    return {day for day, n in people.items() if day != own_day and 2 * n < max(people.values())}


def _spelt_alike(history: pd.DataFrame, audit: Audit) -> pd.DataFrame:
    """Each group in the spelling that comes first, which is tonight's."""
    for name in audit.protected:
        first: dict[str, str] = {}
        spellings = history[name].dropna().unique()
        names = {
            spelling: first.setdefault(label_key(spelling), spelling) for spelling in spellings
        }
        history[name] = history[name].map(names).astype("str")
    return history
