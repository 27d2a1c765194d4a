"""A plan as the text of an audit file and of a contract."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from evenhand.drafting.clues import Scale
from evenhand.drafting.plan import Plan
from evenhand.drafting.profile import Column, Profile

AUDIT_FILE, CONTRACT_FILE = "audit.yaml", "contract.yaml"

_PLAIN = re.compile(
    r"(?!(true|false|null)$)[a-z_/][\w./-]*( [\w./-]+)*|0|[1-9]\d{0,8}", re.I | re.A
)
_MOST_ALLOWED = 30
_ROLE_NOTES = {
    "target": "what really happened",
    "prediction": "the decision",
    "score": "higher means more likely positive",
    "id": "who the row is about",
    "time": "when the decision was made",
    "count": "how many people the row stands for",
}


def audit_text(plan: Plan, profile: Profile, data: str) -> str:
    return "".join(f"{line}\n" for line in _audit_lines(plan, profile, data))


def contract_text(plan: Plan, profile: Profile) -> str:
    return "".join(f"{line}\n" for line in _contract_lines(plan, profile))


def _setting(plan: Plan, path: tuple[str, ...], value: object, note: str = "") -> str:
    """One line of the audit file. A value of None opens a block."""
    guessed = "guessed" if ".".join(path) in plan.guesses else ""
    comment = "; ".join(filter(None, [note, guessed]))
    line = f"{'  ' * (len(path) - 1)}{_yaml(path[-1])}:"
    line += "" if value is None else f" {_yaml(value)}"
    return f"{line:<38}  # {comment}" if comment else line


def _audit_lines(plan: Plan, profile: Profile, data: str) -> Iterator[str]:
    setting = partial(_setting, plan)
    yield "# Drafted by `evenhand init`. Check each guess, then: evenhand run audit.yaml"
    yield setting(("name",), plan.name)
    yield setting(("data",), data, "a file, folder, glob or URL")
    for key, value in asdict(profile.options).items():
        if value is not None and key != "timezone":
            yield setting((key,), value)
    yield setting(("contract",), CONTRACT_FILE, "what the data must be like")
    yield "\ncolumns:"
    for role, note in _ROLE_NOTES.items():
        if role in plan.roles:
            yield setting(("columns", role), plan.roles[role].name, note)
    yield setting(("positive",), plan.positive, "the label of a positive outcome")
    if plan.threshold is not None:
        yield setting(("threshold",), plan.threshold, "a score of at least this is positive")
    yield "\n# Each group is compared with the privileged one."
    yield setting(("protected",), None)
    for name, (_, settings) in plan.protected.items():
        yield setting(("protected", name), None)
        yield from (setting(("protected", name, key), value) for key, value in settings.items())
    if plan.features:
        if scales := [name for name in plan.scales if name in plan.features]:
            yield "\nscales:"
            yield from (setting(("scales", name), _scale(plan.scales[name])) for name in scales)
        yield "\nmodel:"
        yield setting(("model", "features"), plan.features, "a decision tree learns from these")
    yield from _further_lines(plan)


def _further_lines(plan: Plan) -> Iterator[str]:
    yield "\npolicy:"
    yield "  metrics: [pp]                         # selection rates; see `evenhand choose`"
    yield "  band: [0.8, 1.25]                     # the ratios that count as parity"
    yield "\n# To do more, remove the # before a line."
    names = list(plan.protected)
    if len(names) > 1:
        yield f"# intersections: {_yaml([names[:2]])}"
    if "target" in plan.roles and not plan.roles.keys() & {"count", "prediction"}:
        yield f"# mitigation: {_yaml({'sensitive': names[0]})}"
    yield "# impact_table: true"
    yield '# schedule: {cron: "0 2 * * *", timezone: UTC}'


def _scale(scale: Scale) -> dict[str, Any]:
    return {"instrument": scale.instrument, "range": scale.range, "items": scale.items}


def _contract_lines(plan: Plan, profile: Profile) -> Iterator[str]:
    """Only a wrong type stops a run. Whatever honest data may do tomorrow is a warning."""
    columns = {column.name: column for column in plan.roles.values()}
    columns |= {column.name: column for column, _ in plan.protected.values()}
    columns |= {name: profile.column(name) for name in plan.features if name not in plan.scales}
    counted = plan.roles.get("count")
    rows = len(next(iter(columns.values())).cells)
    people = int(counted.cells.numbers(counted.name).values.sum()) if counted else rows
    yield "# Drafted by `evenhand init`, loosely, so that new data of the same kind will pass."
    yield "# A broken rule stops the run, unless its severity is warning. Tighten what you know."
    yield f"rows: {_yaml({'min': 10 ** max(0, len(str(people)) - 2), 'severity': 'warning'})}"
    if "time" in plan.roles:
        yield "# freshness: {within: 2d}"
    yield "\ncolumns:"
    for name, column in columns.items():
        yield f"  {_yaml(name)}:"
        if kind := _required_type(column, plan):
            yield f"    - {_yaml({'type': kind})}"
        yield f"    - {_yaml(_warnings(column, plan) | {'severity': 'warning'})}"


def _required_type(column: Column, plan: Plan) -> str | None:
    if column is plan.roles.get("time"):
        return "date"
    is_label = column is plan.roles.get("id") or _allowed(column, plan)
    return "number" if column.kind == "number" and not is_label else None


def _allowed(column: Column, plan: Plan) -> list[str]:
    """Only groups and outcomes are listed: another column's values may be personal."""
    if column in (plan.roles.get("target"), plan.roles.get("prediction")):
        labels = [plan.positive, *plan.roles.get("target", column).outcomes, *column.outcomes]
        return sorted(set(labels)) if 2 <= len(column.outcomes) <= _MOST_ALLOWED else []
    for attribute, settings in plan.protected.values():
        if attribute is column and "bands" not in settings and len(column.labels) <= _MOST_ALLOWED:
            return sorted(set(column.labels) - set(settings.get("unknown", ())))
    return []


def _warnings(column: Column, plan: Plan) -> dict[str, Any]:
    rules: dict[str, Any] = {}
    if allowed := _allowed(column, plan):
        rules["allowed"] = allowed
    elif column is plan.roles.get("id"):
        rules |= {"unique": True} if column.is_unique else {}
    elif _required_type(column, plan) == "number" and column.span[0] >= 0:
        is_probability = column is plan.roles.get("score") and column.span[1] <= 1
        rules["range"] = [0, 1 if is_probability else None]
    share = _share_missing(column, plan)
    return rules | {"max_missing": min(1, math.ceil(20 * (2 * share + 0.1)) / 20)}


def _share_missing(column: Column, plan: Plan) -> float:
    unknown = [u for c, s in plan.protected.values() if c is column for u in s.get("unknown", ())]
    declared = column.cells.labels(column.name, unknown).isna().mean() if unknown else 0
    return max(column.share_missing, float(declared))


def _yaml(value: object) -> str:
    """A value on one line. Text is quoted unless it can only be read as itself."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_yaml(k)}: {_yaml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value).removesuffix(".0")
    if _PLAIN.fullmatch(value):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in quoted)
