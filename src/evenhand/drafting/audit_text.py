"""An outline as the text of an audit file."""

from dataclasses import asdict
from typing import Any

from evenhand.drafting.contract_text import CONTRACT_FILE
from evenhand.drafting.outline import Outline
from evenhand.drafting.yaml_text import commented_out, yaml_text
from evenhand.readers.options import ReadOptions

AUDIT_FILE = "audit.yaml"

_NOTES = {
    "data": "a file, folder, glob or URL",
    "contract": "what the data must be like",
    "columns.target": "what really happened",
    "columns.prediction": "the decision",
    "columns.score": "higher means more likely positive",
    "columns.id": "who the row is about",
    "columns.time": "when the decision was made",
    "columns.count": "how many people the row stands for",
    "columns.weight": "the row's sampling weight",
    "columns.cluster": "a unit above the person",
    "positive": "the label of a positive outcome",
    "positive_is": "for the person: good or bad",
    "threshold": "a score of at least this is positive",
    "controls": "legitimate factors that may explain a gap",
    "search": "columns in which to look for where a gap concentrates",
    "model.features": "a decision tree learns from these",
    "policy.metrics": "selection rates; see `evenhand choose`",
    "policy.band": "the ratios that count as parity",
}
_NO_SIDE = "# Is that good or bad for the person? Add `positive_is: good` or `positive_is: bad`.\n"


def audit_text(outline: Outline, options: ReadOptions, data: str) -> str:
    notes, threshold = dict(_NOTES), outline.threshold and outline.threshold.at
    is_below = outline.threshold and outline.threshold.is_below
    if is_below:
        notes |= {"columns.score": "lower means more likely positive", "threshold": ""}
    for place in outline.guesses:
        notes[place] = "; ".join(filter(None, [notes.get(place), "guessed"]))

    def block(levels: int = 2, /, **settings: Any) -> str:
        given = {key: value for key, value in settings.items() if value not in (None, {})}
        return yaml_text(given, notes, levels) if given else ""

    reading = asdict(options) | {"timezone": None}
    columns = {role: column.name for role, column in outline.roles.items()}
    protected = {name: settings for name, (_, settings) in outline.protected.items()}
    scales = {name: asdict(s) for name, s in outline.scales.items() if name in outline.features}
    blocks = [
        "# Drafted by `evenhand init`. Check each guess, then: evenhand run audit.yaml\n"
        + block(name=outline.name, data=data, **reading, contract=CONTRACT_FILE),
        block(columns=columns)
        + block(positive=outline.positive if outline.positive[1:] else outline.positive[0])
        + (block(positive_is=outline.positive_is) or _NO_SIDE)
        + block(1, threshold={"below": threshold} if is_below else threshold),
        "# Each group is compared with the privileged one.\n" + block(3, protected=protected),
        block(**outline.factors),
        block(scales=scales),
        block(model={"features": outline.features} if outline.features else None),
        block(policy={"metrics": ["pp"], "band": [0.8, 1.25]}),
        "# To do more, remove the # before a line.\n" + commented_out(_further(outline), notes),
    ]
    return "\n".join(filter(None, blocks))


def _further(outline: Outline) -> dict[str, Any]:
    further = dict(outline.suggestions)
    names = list(outline.protected)
    if len(names) > 1:
        further["intersections"] = [names[:2]]
    if "target" in outline.roles and not outline.roles.keys() & {"count", "prediction"}:
        further["mitigation"] = {"sensitive": names[0]}
    return further | {"impact_table": True, "schedule": {"cron": "0 2 * * *", "timezone": "UTC"}}
