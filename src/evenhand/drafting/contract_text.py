"""An outline as the text of a contract.

Only a wrong type stops a run. Whatever honest data may do tomorrow is a warning.
"""

import math
from typing import Any

from evenhand.drafting.outline import Outline
from evenhand.drafting.profile import Column, Profile
from evenhand.drafting.yaml_text import commented_out, yaml_text

CONTRACT_FILE = "contract.yaml"

_HEADING = """\
# Drafted by `evenhand init`, loosely, so that new data of the same kind will pass.
# A broken rule stops the run, unless its severity is warning. Tighten what you know.
"""
_MOST_ALLOWED = 30


def contract_text(outline: Outline, profile: Profile) -> str:
    columns = [
        *outline.roles.values(),
        *(column for column, _ in outline.protected.values()),
        *(profile.column(name) for name in outline.features if name not in outline.scales),
    ]
    counted = outline.roles.get("count")
    people = int(
        counted.cells.numbers(counted.name).values.sum() if counted else len(columns[0].cells)
    )
    rows = {"min": 10 ** max(0, len(str(people)) - 2), "severity": "warning"}
    rules = {column.name: _rules(column, outline) for column in columns}
    text = _HEADING + yaml_text({"rows": rows})
    if "time" in outline.roles:
        text += commented_out({"freshness": {"within": "2d"}})
    return f"{text}\n{yaml_text({'columns': rules}, levels=3)}"


def _rules(column: Column, outline: Outline) -> list[dict[str, Any]]:
    warnings = _warnings(column, outline) | {"severity": "warning"}
    return [{"type": kind}, warnings] if (kind := _required_type(column, outline)) else [warnings]


def _required_type(column: Column, outline: Outline) -> str | None:
    if column is outline.roles.get("time"):
        return "date"
    is_label = column is outline.roles.get("id") or _allowed(column, outline)
    return "number" if column.kind == "number" and not is_label else None


def _allowed(column: Column, outline: Outline) -> list[str]:
    """Only groups and outcomes are listed: another column's values may be personal."""
    if column in (outline.roles.get("target"), outline.roles.get("prediction")):
        labels = [outline.positive, *outline.roles.get("target", column).outcomes, *column.outcomes]
        return sorted(set(labels)) if 2 <= len(column.outcomes) <= _MOST_ALLOWED else []
    for attribute, settings in outline.protected.values():
        if attribute is column and "bands" not in settings and len(column.labels) <= _MOST_ALLOWED:
            return sorted(set(column.labels) - set(settings.get("unknown", ())))
    return []


def _warnings(column: Column, outline: Outline) -> dict[str, Any]:
    rules: dict[str, Any] = {}
    if allowed := _allowed(column, outline):
        rules["allowed"] = allowed
    elif column is outline.roles.get("id"):
        rules |= {"unique": True} if column.is_unique else {}
    elif _required_type(column, outline) == "number" and column.span[0] >= 0:
        is_probability = column is outline.roles.get("score") and column.span[1] <= 1
        rules["range"] = [0, 1 if is_probability else None]
    share = _share_missing(column, outline)
    return rules | {"max_missing": min(1, math.ceil(20 * (2 * share + 0.1)) / 20)}


def _share_missing(column: Column, outline: Outline) -> float:
    unknown = [
        u for c, s in outline.protected.values() if c is column for u in s.get("unknown", ())
    ]
    declared = column.cells.labels(column.name, unknown).isna().mean() if unknown else 0
    return max(column.share_missing, float(declared))
