"""An outline as the text of a contract.

Only a wrong type stops a run. Whatever honest data may do tomorrow is a warning.
"""

import math
from typing import Any

from evenhand.drafting.outline import Outline
from evenhand.drafting.profile import Column
from evenhand.drafting.yaml_text import commented_out, yaml_text

CONTRACT_FILE = "contract.yaml"

_HEADING = """\
# Drafted by `evenhand init`, loosely, so that new data of the same kind will pass.
# A broken rule stops the run, unless its severity is warning. Tighten what you know.
"""
_MOST_ALLOWED = 30


def contract_text(outline: Outline) -> str:
    columns = [
        *outline.roles.values(),
        *(column for column, _ in outline.protected.values()),
        *(outline.profile.column(name) for name in outline.features if name not in outline.scales),
    ]
    counted = outline.roles.get("count")
    people = int(counted.numbers.sum() if counted else len(columns[0].cells))
    rows = {"min": 10 ** max(0, len(str(people)) - 2), "severity": "warning"}
    rules = {column.name: _rules(column, outline) for column in columns}
    text = _HEADING + yaml_text({"rows": rows})
    if "time" in outline.roles:
        text += commented_out({"freshness": {"within": "2d"}})
    return f"{text}\n{yaml_text({'columns': rules}, levels=3)}"


def labelled_columns(outline: Outline) -> list[Column]:
    """The columns whose labels are listed: groups and outcomes. Other values may be personal."""
    columns = [outline.roles[role] for role in ("target", "prediction") if role in outline.roles]
    columns += [column for column, given in outline.protected.values() if "bands" not in given]
    return [c for c in columns if len(c.labels) <= _MOST_ALLOWED and len(outline.shared(c)) >= 2]


def _rules(column: Column, outline: Outline) -> list[dict[str, Any]]:
    roles = {role for role, played_by in outline.roles.items() if played_by is column}
    attribute = next((given for c, given in outline.protected.values() if c is column), {})
    unknown = attribute.get("unknown", ())
    required: dict[str, Any] = {}
    warnings: dict[str, Any] = {}
    if column in labelled_columns(outline):
        labels = {
            *outline.shared(column),
            *([attribute["privileged"]] if attribute else outline.positive),
        }
        if not attribute:
            target = outline.roles.get("target", column)
            labels = {*labels, *outline.shared(target)} & {*column.outcomes, *target.outcomes}
        warnings["allowed"] = sorted(labels.difference(unknown))
    elif roles & {"id", "cluster"}:
        warnings |= {"unique": True} if column.is_unique and "id" in roles else {}
    elif "time" in roles:
        required["type"] = "date"
    elif column.kind == "number":
        required["type"] = "number"
        if column.span[0] >= 0:
            warnings["range"] = [0, 1 if "score" in roles and column.span[1] <= 1 else None]
    most_missing = min(1, math.ceil(20 * (2 * column.share_missing(unknown) + 0.1)) / 20)
    warnings |= {"max_missing": most_missing, "severity": "warning"}
    return [required, warnings] if required else [warnings]
