"""Reading a YAML 1.2 file within the stated limits of size and nesting."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import ScalarNode

from evenhand.errors import RefusedError
from evenhand.limits import MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES


class _Constructor(SafeConstructor):
    """Leaves 007 and dates as they are written, for the key that holds them to interpret."""

    def construct_whole_number(self, node: ScalarNode) -> Any:
        plain = re.fullmatch(r"[-+]?(0|[1-9][\d_]{0,30})", node.value)
        return self.construct_yaml_int(node) if plain else node.value


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_whole_number)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's keys and values."""
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_YAML_BYTES + 1), path)
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def parse_yaml(content: bytes, path: Path) -> dict[str, Any]:
    if len(content) > MAX_YAML_BYTES:
        raise RefusedError(
            f"{path} is larger than the limit of {MAX_YAML_BYTES // 1024} KiB. "
            "Name an audit file or a contract here, not the data."
        )
    try:
        _refuse_deep_nesting(content, path)
        parser = YAML(typ="safe", pure=True)
        parser.Constructor = _Constructor
        document = parser.load(content)
    except YAMLError as error:
        raise RefusedError(f"{path} is not valid YAML{_explain(error)}") from None
    if not isinstance(document, dict):
        raise RefusedError(f"{path} holds no `key: value` lines. `evenhand init` drafts a file.")
    _refuse_runaway_aliases(document, path)
    return document


def _explain(error: YAMLError) -> str:
    # The parser's own message quotes the line, which may hold a secret.
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return ": it is not UTF-8 or UTF-16 text. Save it as UTF-8."
    problem = getattr(error, "problem", "").split(" with value")[0]
    return f", at line {mark.line + 1}: {problem}. Indent with spaces; quote text with : or {{ }}."


def _refuse_deep_nesting(content: bytes, path: Path) -> None:
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(content):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_YAML_DEPTH:
            raise RefusedError(f"{path} nests deeper than {MAX_YAML_DEPTH} levels. Flatten it.")


def _refuse_runaway_aliases(document: object, path: Path) -> None:
    level, values = [document], 0
    for _ in range(MAX_YAML_DEPTH + 1):
        blocks = [block for block in level if isinstance(block, dict | list)]
        values += sum(map(len, blocks))
        if not blocks:
            return
        if values > MAX_YAML_VALUES:
            break
        level = [
            v for block in blocks for v in (block.values() if isinstance(block, dict) else block)
        ]
    raise RefusedError(
        f"{path} expands past {MAX_YAML_VALUES:,} values or {MAX_YAML_DEPTH} levels. "
        "Use fewer aliases."
    )
