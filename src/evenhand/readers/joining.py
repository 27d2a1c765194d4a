"""Batches as one table."""

from collections.abc import Sequence

import pyarrow as pa

from evenhand.readers.source import _join


def join_tables(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.table({name: _join([t[name] for t in tables]) for name in tables[0].column_names})
