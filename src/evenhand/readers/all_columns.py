"""Every column of every file, for rows that are to be written out again."""

from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from evenhand.readers.headers import name_key, told_apart
from evenhand.readers.parts import concatenate
from evenhand.readers.places import Places
from evenhand.readers.source import Source


class AllColumns(NamedTuple):
    wanted: pa.Table
    whole: pa.Table
    """A column that some files lack is empty in their rows."""
    places: Places


def read_all_columns(source: Source) -> AllColumns | None:
    """One pass over a source that was opened with `keep_rest`. None if it has no rows."""
    spellings: dict[str, str] = {}
    wanted, batches, places = [], [], Places(source.parts)
    for part in source.parts:
        header = (*part.header, *part.partition)
        keys = list(told_apart(map(name_key, header)))
        for key, name in zip(keys, header, strict=True):
            spellings.setdefault(key, name.strip())
        for batch in replace(part, places={key: n for n, key in enumerate(keys)}).batches():
            places.rows[part.name] += len(batch)
            wanted.append(pa.table({name: batch.column(n) for name, n in part.places.items()}))
            batches.append(dict(zip(keys, batch.columns, strict=True)))
    if not (rows := places.rows.total()):
        return None
    whole = concatenate(
        [
            pa.table({key: batch.get(key, pa.nulls(len(own))) for key in spellings})
            for batch, own in zip(batches, wanted, strict=True)
        ]
    )
    # Separators at the ends of lines make columns that have neither a name nor a cell.
    kept = [key for key, name in spellings.items() if name or whole[key].null_count < rows]
    whole = whole.select(kept).rename_columns(list(told_apart(map(spellings.__getitem__, kept))))
    return AllColumns(concatenate(wanted), whole, places)
