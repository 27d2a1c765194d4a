"""An outline as an audit file and a contract, in YAML that is pleasant to edit."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from evenhand.drafting.outline import Outline
from evenhand.drafting.profile import Column
from evenhand.readers.options import ReadOptions
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.shortlist import Shortlist

AUDIT_FILE = "audit.yaml"

_NOTES = {
    "data": "a file, folder, glob or URL",
    "contract": "what the data must be like",
    "columns.target": "what really happened",
    "columns.prediction": "the decision",
    "columns.score": "higher means more likely positive",
    "columns.amount": "a decision that is a number",
    "more_is": "for the person: good or bad",
    "policy.max_difference": "the largest acceptable gap, in its own units",
    "columns.id": "who the row is about",
    "columns.time": "when the decision was made",
    "columns.count": "how many people the row stands for",
    "columns.weight": "the row's sampling weight",
    "columns.cluster": "a unit above the person",
    "columns.pair": "rows that are alike but for the group",
    "positive": "the label of a positive outcome",
    "positive_is": "for the person: good or bad",
    "threshold": "a score of at least this is positive",
    "unknown": "no decision; `negative` would count them as refusals",
    "controls": "legitimate factors that may explain a gap",
    "search": "columns in which to look for where a gap concentrates",
    "categorical": "numbers that are codes; `numeric` says the opposite",
    "join": "if outcomes are in a table that lists only the events",
    "model.features": "a decision tree learns from these",
    "policy.metrics": "what is tested; see `evenhand choose`",
    "policy.band": "the ratios that count as parity",
}
_NO_SIDE = "# Is that good or bad for the person? Add `positive_is: good` or `positive_is: bad`.\n"

CONTRACT_FILE = "contract.yaml"

_HEADING = """\
# Drafted by `evenhand init`, loosely, so that new data of the same kind will pass.
# A broken rule stops the run, unless its severity is warning. Tighten what you know.
"""
_MOST_ALLOWED = 30

_COMMENT_COLUMN = 40


def audit_text(outline: Outline, options: ReadOptions, data: str) -> str:
    notes, cut = dict(_NOTES), outline.threshold
    threshold: Any = cut.value if isinstance(cut, Cutoff) else None
    if isinstance(cut, Shortlist):
        threshold, notes["threshold"] = cut.model_dump(exclude_none=True), "with all who tie"
    elif cut and cut.side == "below":
        threshold = {"below": threshold}
        notes |= {"columns.score": "lower means more likely positive", "threshold": ""}
    for place in outline.guesses:
        notes[place] = "; ".join(filter(None, [notes.get(place), "guessed"]))

    def block(levels: int = 2, /, **settings: Any) -> str:
        given = {key: value for key, value in settings.items() if value not in (None, {}, [])}
        return yaml_text(given, notes, levels) if given else ""

    reading = asdict(options) | {"timezone": None}
    columns = {role: column.name for role, column in outline.roles.items()}
    protected = {name: settings for name, (_, settings) in outline.protected.items()}
    scales = {name: s for name, s in outline.scales.items() if name in outline.features}
    positive = outline.positive if outline.positive[1:] else next(iter(outline.positive), None)
    blocks = [
        "# Drafted by `evenhand init`. Check each guess, then: evenhand run audit.yaml\n"
        + block(name=outline.name, data=data, **reading, contract=CONTRACT_FILE),
        block(columns=columns, positive=positive)
        + (block(positive_is=outline.positive_is, more_is=outline.more_is) or _NO_SIDE)
        + block(1, threshold=threshold, stages=outline.stages, unknown=outline.unknown),
        "# Each group is compared with the privileged one.\n" + block(3, protected=protected),
        block(**outline.factors),
        block(scales=scales),
        block(model={"features": outline.features} if outline.features else None),
        block(policy=outline.policy),
        "# To do more, remove the # before a line.\n" + _commented_out(_further(outline), notes),
    ]
    return "\n".join(filter(None, blocks))


def _further(outline: Outline) -> dict[str, Any]:
    further = dict(outline.suggestions)
    names = list(outline.protected)
    if len(names) > 1:
        further["intersections"] = [names[:2]]
    if "target" in outline.roles and not outline.roles.keys() & {"count", "prediction", "amount"}:
        further["mitigation"] = {"sensitive": names[0]}
    if not outline.roles.keys() & {"target", "amount"} and (key := outline.roles.get("id")):
        further["join"] = [{"data": "events.csv", "on": key.name, "otherwise": {"happened": 0}}]
    if outline.more_is:
        further["log_amount"] = True
    elif not any("probabilities" in given for _, given in outline.protected.values()):
        further["impact_table"] = True
    return further | {"schedule": {"cron": "0 2 * * *", "timezone": "UTC"}}


def contract_text(outline: Outline) -> str:
    """Only a wrong type stops a run. Whatever honest data may do tomorrow is a warning."""
    columns = [
        *outline.roles.values(),
        *(
            column
            for column, given in outline.protected.values()
            if not given.keys() & {"indicators", "probabilities"}
        ),
        *(outline.profile.column(name) for name in outline.features if name not in outline.scales),
    ]
    counted = outline.roles.get("count")
    people = int(counted.numbers.sum() if counted else len(columns[0].batch))
    rows = {"min": 10 ** max(0, len(str(people)) - 2), "severity": "warning"}
    rules = {column.name: _rules(column, outline) for column in columns}
    text = _HEADING + yaml_text({"rows": rows})
    if "time" in outline.roles:
        text += _commented_out({"freshness": {"within": "2d"}})
    return f"{text}\n{yaml_text({'columns': rules}, levels=3)}"


def labelled_columns(outline: Outline) -> list[Column]:
    """The columns whose labels are listed: groups and outcomes. Other values may be personal."""
    columns = [outline.roles[role] for role in ("target", "prediction") if role in outline.roles]
    columns = [] if outline.more_is else columns
    columns += [
        column
        for column, given in outline.protected.values()
        if not given.keys() & {"bands", "multiple", "probabilities"}
    ]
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
    elif roles & {"id", "cluster", "pair"}:
        warnings |= {"unique": True} if column.is_unique and "id" in roles else {}
    elif "time" in roles or "birth_date" in attribute:
        required["type"] = "date"
    elif column.kind == "number" and (roles or attribute or column.reading != "code"):
        required["type"] = "number"
        if column.span[0] >= 0:
            warnings["range"] = [0, 1 if "score" in roles and column.span[1] <= 1 else None]
    most_missing = min(1, math.ceil(20 * (2 * column.share_missing(unknown) + 0.1)) / 20)
    warnings |= {"max_missing": most_missing, "severity": "warning"}
    return [required, warnings] if required else [warnings]


def yaml_text(
    settings: Mapping[str, Any], notes: Mapping[str, str] | None = None, levels: int = 1
) -> str:
    """`levels` of nesting get a line for each entry. `notes` are comments, by dotted key."""
    writer, text = YAML(), StringIO()
    writer.width = 2**20
    writer.indent(sequence=4, offset=2)
    writer.dump(_node(settings, notes or {}, levels), text)
    return text.getvalue()


def _commented_out(settings: Mapping[str, Any], notes: Mapping[str, str] | None = None) -> str:
    return "".join(f"# {line}\n" for line in yaml_text(settings, notes).splitlines())


def _node(value: Any, notes: Mapping[str, str], levels: int, place: str = "") -> Any:
    node: CommentedMap | CommentedSeq
    if isinstance(value, Mapping):
        node = CommentedMap()
        for key, inner in value.items():
            node[_scalar(key)] = _node(inner, notes, levels - 1, f"{place}{key}.")
            if note := notes.get(place + key):
                node.yaml_add_eol_comment(note, _scalar(key), _COMMENT_COLUMN)
    elif isinstance(value, list | tuple):
        node = CommentedSeq(_node(inner, {}, levels - 1) for inner in value)
        levels *= any(isinstance(inner, Mapping) for inner in value)
    else:
        return _scalar(value)
    if levels <= 0:
        node.fa.set_flow_style()
    return node


def _scalar(value: Any) -> Any:
    """Whole numbers are bare, also where they are labels, and text with punctuation is quoted."""
    if re.fullmatch(r"(0|-?[1-9][0-9]{0,8})", str(value)) or (
        isinstance(value, float) and value.is_integer()
    ):
        return int(value)
    if isinstance(value, str) and not re.fullmatch(r"[\w./][\w ./-]*", value):
        return DoubleQuotedScalarString(value)
    return value
