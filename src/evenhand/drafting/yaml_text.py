"""Settings as YAML that is pleasant to edit."""

import re
from collections.abc import Mapping
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

_COMMENT_COLUMN = 40


def yaml_text(
    settings: Mapping[str, Any], notes: Mapping[str, str] | None = None, levels: int = 1
) -> str:
    """`levels` of nesting get a line for each entry. `notes` are comments, by dotted key."""
    writer, text = YAML(), StringIO()
    writer.width = 2**20
    writer.indent(sequence=4, offset=2)
    writer.dump(_node(settings, notes or {}, levels), text)
    return text.getvalue()


def commented_out(settings: Mapping[str, Any], notes: Mapping[str, str] | None = None) -> str:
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
        node = CommentedSeq(_node(inner, notes, levels - 1) for inner in value)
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
