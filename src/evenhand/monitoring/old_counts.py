"""Counts that format 1 stored, made to compare with today's."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenhand.audit_file.schema import Audit
from evenhand.disclosure.reduction import reduce
from evenhand.rows.protected import is_no_answer
from evenhand.store.manifest import Manifest


def without_placeholders(counts: pa.Table, audit: Audit) -> pa.Table:
    """A label such as "Unknown" was a group then."""
    for name, settings in audit.protected.items():
        labels = counts[name]
        blank = [g for g in labels.unique().drop_null().to_pylist() if is_no_answer(g, settings)]
        known = pc.if_else(pc.is_in(labels, pa.array(blank, labels.type)), None, labels)
        counts = counts.set_column(counts.column_names.index(name), name, known)
    return counts


def shown_then(counts: pa.Table, manifest: Manifest) -> pa.Table:
    """What a reader may see of them. Each of its rows was a person."""
    assert manifest.run_parameters
    attributes = manifest.run_parameters.attributes
    columns = [attribute.name for attribute in attributes if len(attribute.columns) == 1]
    cells = counts.group_by(columns, use_threads=False).aggregate([("n", "sum")]).to_pandas()
    kept = reduce(cells.rename(columns={"n_sum": "n"}), attributes, [], manifest.mask_below)
    if kept is None:
        return counts
    rows = counts.select(columns).to_pandas()
    cell = pd.merge(rows, cells.reset_index(), "left", columns)["index"]
    for name in columns:
        labels = pa.array(kept[name].take(cell), counts[name].type)
        counts = counts.set_column(counts.column_names.index(name), name, labels)
    return counts.filter(pa.array(~kept["left_out"].take(cell)))
