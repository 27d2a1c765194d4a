"""Feather (Arrow's own files and streams) and ORC, a record batch or a stripe at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from evenhand.errors import RefusedError
from evenhand.readers.files import File
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import Part


def parts(file: File, wanted: Sequence[str] | None, options: ReadOptions) -> list[Part]:
    with _opened(file) as (schema, _):
        return [Part(file.name, tuple(schema.names), partial(_read, file))]


def _read(file: File, places: Sequence[int]) -> Iterator[pa.Table]:
    with _opened(file) as (_, batches):
        yield from (pa.Table.from_batches([batch.select(places)]) for batch in batches)


@contextmanager
def _opened(file: File) -> Iterator[tuple[Any, Iterator[Any]]]:
    with file.for_arrow() as stream:
        start = stream.read(3)
        stream.seek(0)
        if start == b"ORC":
            from pyarrow.orc import ORCFile

            orc = ORCFile(stream)
            yield orc.schema, map(orc.read_stripe, range(orc.nstripes))
        elif start == b"ARR":
            feather = pa.ipc.open_file(stream)
            yield feather.schema, map(feather.get_batch, range(feather.num_record_batches))
        elif start == b"\xff\xff\xff":
            batches = pa.ipc.open_stream(stream)
            yield batches.schema, batches
        else:
            raise RefusedError(f"{file.name} is Feather or ORC inside an archive. Unpack it first.")
