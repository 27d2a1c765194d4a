"""The table of tests of a format-1 run, which stored only its parities."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from evenhand.policy.judgement import Finding, Judgement
from evenhand.policy.tests_table import TEST_COLUMNS, TEST_FIGURES
from evenhand.store.manifest import Manifest

_TYPES = {"str": pa.string(), "Int64": pa.int64(), "float64": pa.float64()}
_SCHEMA = pa.schema({name: _TYPES[kind] for name, kind in TEST_COLUMNS.items()})


def tests_from_format_1(parity: pa.Table, manifest: Manifest) -> pa.Table:
    """A test of a small group, or against one, loses its figures. The small group has no name."""
    rows = {(r["model"], r["attribute"], r["metric"], r["group"]): r for r in parity.to_pylist()}
    tests = []
    for (model, *measure, _), row in rows.items():
        if row["verdict"] is None:
            continue
        against = rows[model, *measure, row["privileged"]]
        standing = _standing(row, manifest.judgements[model])
        test = row | {"against": against["group"], "against_rate": against["rate"]}
        is_small, is_against_small = (
            0 < side["group_size"] < manifest.mask_below for side in (row, against)
        )
        if is_small or is_against_small:
            if standing in ("pass", "not_judged"):
                continue
            test |= dict.fromkeys(TEST_FIGURES) | {"group": None if is_small else row["group"]}
        tests.append(test | {"standing": standing})
    return pa.Table.from_pylist(tests, _SCHEMA)


def _standing(test: dict[str, Any], judgement: Judgement) -> str:
    key = test["attribute"], test["group"], test["metric"]
    listed: dict[str, Sequence[Finding]] = {
        "accepted": judgement.accepted,
        "failure": judgement.failures,
        "not_judged": judgement.not_judged,
    }
    for standing, findings in listed.items():
        if any((one.attribute, one.group, one.metric) == key for one in findings):
            return standing
    return "pass" if test["verdict"] == "pass" else "undecided"
