"""Parquet, Feather (Arrow's own files and streams) and ORC."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evenhand.errors import RefusedError
from evenhand.readers.files import File
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import BATCH_ROWS, Part

PART_ROWS = 1_000_000


def parts(file: File, wanted: Sequence[str] | None, options: ReadOptions) -> list[Part]:
    """Parquet in parts of `PART_ROWS` rows or so; the other formats as one part."""
    with file.for_arrow() as stream:
        if stream.read(3) != b"PAR":
            return [Part(file.name, tuple(_batches(stream, file)[0].names), partial(_read, file))]
        parquet = pq.ParquetFile(stream)
        metadata, header = parquet.metadata, tuple(parquet.schema_arrow.names)
    runs: dict[int, list[int]] = {0: []}
    rows = 0
    for group in range(metadata.num_row_groups):
        runs.setdefault(rows // PART_ROWS, []).append(group)
        rows += metadata.row_group(group).num_rows
    read = partial(_read_parquet, file, header)
    return [Part(file.name, header, partial(read, run)) for run in runs.values()]


def _read(file: File, places: Sequence[int]) -> Iterator[pa.Table]:
    with file.for_arrow() as stream:
        yield from map(pa.table, _batches(stream, file, places)[1])


def _batches(stream: Any, file: File, places: Sequence[int] = ()) -> tuple[Any, Iterator[Any]]:
    """The schema, and some columns of Feather's record batches or ORC's stripes."""
    stream.seek(0)
    start = stream.read(3)
    stream.seek(0)
    if start == b"ORC":
        from pyarrow.orc import ORCFile

        orc = ORCFile(stream)
        names = [orc.schema.names[place] for place in places]
        return orc.schema, (_stripe(orc, number, names, file) for number in range(orc.nstripes))
    if start == b"ARR":
        feather = pa.ipc.open_file(stream)
        batches = map(feather.get_batch, range(feather.num_record_batches))
        return feather.schema, (batch.select(places) for batch in batches)
    if start == b"\xff\xff\xff":
        reader = pa.ipc.open_stream(stream)
        return reader.schema, (batch.select(places) for batch in reader)
    raise RefusedError(f"{file.name} is Parquet, Feather or ORC inside an archive. Unpack it.")


def _stripe(orc: Any, number: int, names: list[str], file: File) -> Any:
    """Arrow reads ORC's times as nanoseconds, which end in 2262. pyorc, though slow, goes on."""
    try:
        return orc.read_stripe(number, names).select(names)
    except pa.ArrowInvalid as error:
        if "out of range" not in str(error):
            raise
    try:
        import pyorc
    except ImportError:
        raise RefusedError(
            f"To read the far dates in {file.name}, install evenhand[orc]."
        ) from None
    with file.open() as stream:
        reader = pyorc.Reader(stream, column_names=names, struct_repr=pyorc.StructRepr.DICT)
        fields = map(orc.schema.field, names)
        kinds = [
            f.with_type(pa.timestamp("us", f.type.tz)) if pa.types.is_timestamp(f.type) else f
            for f in fields
        ]
        return pa.Table.from_pylist(list(reader.read_stripe(number)), pa.schema(kinds))


def _read_parquet(
    file: File, header: Sequence[str], groups: list[int], places: Sequence[int]
) -> Iterator[pa.Table]:
    """`pyarrow.dataset` takes over twice as long on small row groups."""
    if not groups:
        return
    names = [header[place] for place in places]
    with file.for_arrow() as stream:
        metadata = pq.read_metadata(stream)
        parquet = pq.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=_repetitive(metadata.row_group(groups[0]), set(names)),
            pre_buffer=not file.is_local,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # As nanoseconds, the year 9999 wraps to 1816.
        )
        instants = {column.path for column in metadata.schema if column.physical_type == "INT96"}
        described = (parquet.schema_arrow.pandas_metadata or {}).get("columns", ())
        categories = {each["name"] for each in described if each["pandas_type"] == "categorical"}
        threads = metadata.num_rows > 100_000
        for batch in parquet.iter_batches(BATCH_ROWS, groups, names, use_threads=threads):
            columns = {name: batch[name] for name in names}
            for name in instants.intersection(names):  # Spark stores them in UTC, and says nothing.
                columns[name] = columns[name].cast(pa.timestamp("us", "UTC"))
            for name in categories.intersection(names):  # Arrow restores only those of text.
                columns[name] = pc.dictionary_encode(columns[name])
            yield pa.table(columns)


def _repetitive(group: Any, names: set[str]) -> list[str]:
    """The text columns that are stored as a small dictionary, and are quickest to read as one."""
    return [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.path_in_schema in names
        and column.physical_type == "BYTE_ARRAY"
        and column.has_dictionary_page
        and column.total_uncompressed_size < 3 * column.num_values + 1_000
    ]
