"""Reading an attribute that is given as a probability for each group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.readers.values import encode
from evenhand.rows.batch import Batch
from evenhand.rows.ids import NO_ID, id_hashes
from evenhand.rows.protected import Protected
from evenhand.rows.spill_buffer import Loader, Values
from evenhand.statistics.draws import Fingerprints
from evenhand.statistics.pairs import Flags, Floats

_TOLERANCE = 0.02 + 1e-6
_MOST_IN_SEVERAL = 0.2


def probability_name(attribute: str, group: str) -> str:
    """Among a row's values."""
    return f"p {attribute}: {group}"


def area_name(attribute: str) -> str:
    return f"area of {attribute}"


def probabilities(batch: Batch, settings: Protected) -> tuple[Floats, Floats]:
    """By group and row, as they are written, with 0 for a blank; and each row's sum."""

    def read() -> tuple[Floats, Floats]:
        columns = [batch.numbers(name).values for name in settings.probabilities.values()]
        given = np.array(columns, np.float32)
        if np.isnan(total := given.sum(axis=0)).any():
            total = np.where(np.isnan(given).all(axis=0), np.nan, np.nansum(given, axis=0))
            np.nan_to_num(given, copy=False)
        return given, total

    return batch.once(("probabilities", *settings.probabilities.values()), read)


def _areas(batch: Batch, column: str) -> Fingerprints:
    def hash_each_once() -> Fingerprints:
        distinct, codes = encode(batch.table[column])
        hashes = id_hashes(replace(batch, table=pa.table({column: distinct})), [column])
        return np.append(hashes, np.uint64(NO_ID)).take(codes)

    return batch.once(("areas", column), hash_each_once)


def do_not_add_up(settings: Protected, batch: Batch) -> Flags:
    given, total = probabilities(batch, settings)
    is_off = (abs(total - 1) > _TOLERANCE) & (abs(total / 100 - 1) > _TOLERANCE)
    return np.asarray(is_off | (given.min(axis=0, initial=0) < 0))


def likeliest_groups(batch: Batch, settings: Protected) -> pd.Categorical:
    """The count table has these, to tell unknown and lost rows by. No estimate rests on them.

    A row with no area is a hole too, since it tells nothing of the gaps within areas.
    """
    given, total = probabilities(batch, settings)
    codes, best = np.zeros(len(batch), np.int8), given[0]
    for at, own in enumerate(given[1:], start=1):
        codes += (own > best) * (at - codes)
        best = np.maximum(best, own)
    codes[np.isnan(total)] = -1
    if settings.area:
        codes[_areas(batch, settings.area) == NO_ID] = -1
    return pd.Categorical.from_codes(codes, list(settings.probabilities), validate=False)


def probability_values(
    batch: Batch, name: str, settings: Protected
) -> Iterator[tuple[str, NDArray[Any]]]:
    """A row of blanks has zeros, and so is in no sum."""
    given, total = probabilities(batch, settings)
    shares = given / np.where(total > 0, total, 1)
    yield from zip((probability_name(name, g) for g in settings.probabilities), shares, strict=True)
    if settings.area:
        yield area_name(name), _areas(batch, settings.area)


def require_one_group_each(batches: Sequence[Loader], groups: pd.DataFrame) -> None:
    """A row for each group, weighted by its probability, would hide direct discrimination."""

    def sizes(values: Values, codes: Floats) -> list[int]:
        pairs = pd.DataFrame({"person": values["person"], "group": codes[values["cell"]]})
        found = pairs[pairs["group"] >= 0].drop_duplicates()["person"].value_counts()
        return [int((found > 1).sum()), len(found)]

    for name, labels in groups.items():
        several, people = np.sum(
            [sizes(load(), labels.cat.codes.to_numpy()) for load in batches], axis=0
        )
        if several > _MOST_IN_SEVERAL * people:
            raise RefusedError(
                f"Many people have rows in several groups of {name}, with weights. If those are "
                "the chances of each group, give each person one row, and name the columns of "
                "chances under the attribute's `probabilities`."
            )
