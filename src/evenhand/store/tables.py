"""Tables as Parquet, with the same column types in every run so that runs read as one dataset."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

# What pandas holds as plain objects, whose type an empty column would not reveal.
_OBJECT_TYPES = {"day": pa.date32(), "began": pa.date32(), "first_rows": pa.list_(pa.int64())}


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    fields = [
        field.with_type(_OBJECT_TYPES.get(field.name, pa.string()))
        if frame[field.name].dtype == object and _is_vague(field.type)
        else field
        for field in pa.Schema.from_pandas(frame, preserve_index=False)
    ]
    return pa.Table.from_pandas(frame, pa.schema(fields), preserve_index=False)


def to_parquet(frame: pd.DataFrame) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(to_arrow(frame), sink)
    return bytes(sink.getvalue())


def _is_vague(kind: pa.DataType) -> bool:
    return bool(pa.types.is_null(kind.value_type if pa.types.is_list(kind) else kind))
