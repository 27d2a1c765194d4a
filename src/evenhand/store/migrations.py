"""What earlier formats of run folders stored, in today's terms. Nothing above this knows them."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evenhand.errors import RefusedError
from evenhand.policy.judgement import Judgement
from evenhand.policy.results import OVERALL, STRATUM, TEST_COLUMNS, TEST_KEYS, TESTS, TestKey
from evenhand.store.manifest import FORMAT_VERSION, Manifest

_TYPES = {"str": pa.string(), "Int64": pa.int64(), "float64": pa.float64(), "boolean": pa.bool_()}
_TESTS = pa.schema({name: _TYPES[kind] for name, kind in TEST_COLUMNS.items()})
_STATED = (*TEST_KEYS, "privileged", "verdict")


class NewerFormatError(RefusedError):
    """A later release wrote this."""


def parse_manifest(content: bytes, where: str) -> Manifest:
    try:
        stored = json.loads(content)
        if (version := stored["format_version"]) <= FORMAT_VERSION:
            return Manifest.model_validate(_upgraded_manifest(stored))
    except (ValueError, KeyError, TypeError):
        raise RefusedError(f"The manifest of {where} is damaged. Restore it.") from None
    raise NewerFormatError(
        f"{where} has format version {version}, and this evenhand reads up to {FORMAT_VERSION}. "
        "Upgrade evenhand."
    )


def _upgraded_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format_version"] == 1:
        stored = _from_format_1(stored)
    return _from_format_2(stored) if stored["format_version"] <= 2 else stored


def upgraded_table(name: str, manifest: Manifest, read: Callable[[str], pa.Table]) -> pa.Table:
    """A run's table. `read` gives any of them as it was stored."""
    version = manifest.format_version
    if name == TESTS and version == 1:
        return _tests_of_format_1(read("parity"), manifest)
    table = read(name)
    if name == TESTS and version == 2:
        return table.append_column("scope", pc.if_else(table["column"].is_null(), OVERALL, STRATUM))
    if name == "day_moments" and version == 2:  # It had a second set, of the reduced rows.
        return table.filter(pc.invert(table["is_shown"])).drop_columns("is_shown")
    return table


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Its runs counted each row as a person, and were judged by the rule of their time."""
    upgraded = stored | {"rows": {**stored["rows"], "people": stored["rows"]["audited"]}}
    if parameters := stored.get("basis"):
        audit, outputs = stored["audit"], stored.get("outputs", {})
        # Other impact tables left out by another share, or had counts of their own.
        is_plain = (
            parameters["impact_leave_out_below"] == 0 and "impact_counts.parquet" not in outputs
        )
        analyses = {
            "parity": {},
            "study": {} if audit["scales"] or audit["model"] or audit["mitigation"] else None,
            "impact": {"impact_table": True} if is_plain else None,
            "strata": {"strata": audit["strata"]} if parameters["stratified"] else None,
            "drift": {} if "drift.parquet" in outputs else None,
        }
        upgraded["basis"] = parameters | {
            "waived": [STRATUM, "moved"],
            "policy": parameters["policy"] | {"compare": "privileged", "fail_when": "shown"},
            "mask_below": stored["mask_below"],
            "analyses": {name: keys for name, keys in analyses.items() if keys is not None},
        }
        with suppress(TypeError, ValueError):  # There is none, or it was left to the environment.
            upgraded["basis"]["cutoff"] = {"value": float(audit["threshold"])}
    return upgraded


def _from_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    """It kept its holes as sentences, and passed unless it found one of a list."""

    for model, judgement in stored.get("judgements", {}).items():
        judgement["holes"] = [
            {"kind": "recorded", "model": model, "detail": text} for text in judgement["gaps"]
        ]
        for test in chain(*(judgement[name] for name in ("failures", "accepted", "expired"))):
            test["scope"] = STRATUM if test.get("column") else OVERALL
    if parameters := stored.get("basis"):
        parameters["holes"] = [*chain(*(own["holes"] for own in stored["judgements"].values()))]
        parameters["waived"] = [*parameters.get("waived", []), "earned"]
    return stored


def _tests_of_format_1(parity: pa.Table, manifest: Manifest) -> pa.Table:
    """A test of a small group, or against one, loses its figures. The small group has no name."""
    rows = {(r["model"], r["attribute"], r["metric"], r["group"]): r for r in parity.to_pylist()}
    tests = []
    for (model, *measure, _), row in rows.items():
        if row["verdict"] is None:
            continue
        against = rows[model, *measure, row["privileged"]]
        disposition = _disposition(row, manifest.judgements[model])
        test = row | {"against": against["group"], "against_rate": against["rate"]}
        is_small, is_against_small = (
            0 < side["group_size"] < manifest.mask_below for side in (row, against)
        )
        if is_small or is_against_small:
            if disposition in ("pass", "not_judged"):
                continue
            test = {name: test.get(name) for name in _STATED}
            test["group"] = None if is_small else row["group"]
        tests.append(test | {"standing": disposition, "scope": OVERALL})
    return pa.Table.from_pylist(tests, _TESTS)


def _disposition(test: dict[str, Any], judgement: Judgement) -> str:
    key = test["attribute"], test["group"], test["metric"]
    listed: dict[str, Sequence[TestKey]] = {
        "accepted": judgement.accepted,
        "failure": judgement.failures,
        "not_judged": judgement.not_judged,
    }
    for disposition, findings in listed.items():
        if any((one.attribute, one.group, one.metric) == key for one in findings):
            return disposition
    return "pass" if test["verdict"] == "pass" else "undecided"
