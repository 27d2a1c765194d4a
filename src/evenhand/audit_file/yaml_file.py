"""Reading YAML 1.2 files within the stated limits, each over the files that it `extends`."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import ScalarNode

from evenhand.audit_file.secrets import expand_variables
from evenhand.errors import RefusedError
from evenhand.limits import MAX_EXTENDS_DEPTH, MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES
from evenhand.settings import as_list

# A URL, or a path that does not start from a file's folder.
_ABSOLUTE = re.compile(r"[/~]|.*://")

_MARKS_OF_AN_AUDIT = {"name", "data", "protected"}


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


def legible_keys(path: Path) -> dict[str, Any]:
    """Those of a file's keys that can be read, whatever is wrong with the others."""
    with suppress(RefusedError):
        return read_yaml(path)
    found: dict[str, Any] = {}
    with suppress(OSError), path.open("rb") as file:
        for block in re.finditer(rb"(?m)^\w+:.*(\n[- #].*)*", file.read(MAX_YAML_BYTES)):
            with suppress(RefusedError):
                found |= parse_yaml(block[0], path)
    return found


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


def extend(own: dict[str, Any], path: Path) -> dict[str, Any]:
    """The keys of the file at `path` over all that it extends, with paths as seen from it."""
    merged: dict[str, Any] = {}
    for source, written in reversed(lineage(own, path).items()):
        folder = os.path.relpath(source.parent.resolve(), path.parent.resolve())
        merged = _merge(merged, written if folder == "." else _rebase(written, folder))
    return merged | ({"extends": str(own["extends"])} if own.get("extends") else {})


def lineage(own: dict[str, Any], path: Path) -> dict[Path, dict[str, Any]]:
    """What the file itself says, then the file that it extends, and so on."""
    files = {path: own}
    while (named := files[path].get("extends")) is not None:
        if not isinstance(named, str | Path) or "://" in str(named):
            raise RefusedError(f"{path}: `extends` takes the path of one file, as in policy.yaml.")
        base = path.parent / Path(expand_variables(str(named))[0]).expanduser()
        if os.path.realpath(base) in map(os.path.realpath, files):
            circle = " > ".join(file.name for file in [*files, base])
            raise RefusedError(f"`extends` runs in a circle: {circle}. Remove one of them.")
        if len(files) > MAX_EXTENDS_DEPTH:
            raise RefusedError(
                f"{path}: `extends` goes more than {MAX_EXTENDS_DEPTH} files deep. Merge some."
            )
        try:
            files[base] = read_yaml(base)
        except RefusedError as error:
            raise RefusedError(f"{path} extends a file that cannot be used. {error}") from None
        path = base
    return files


def _merge(shared: Any, own: Any) -> Any:
    if not (isinstance(shared, dict) and isinstance(own, dict)):
        return own
    merged = shared | {key: _merge(shared.get(key), value) for key, value in own.items()}
    # An inherited key that is set to null goes back to its default.
    return {key: value for key, value in merged.items() if value is not None or key not in shared}


def _rebase(written: dict[str, Any], folder: str) -> dict[str, Any]:
    """Put `folder` before each relative path."""
    moved = dict(written)
    for key in written.keys() & {"data", "contract"}:
        moved[key] = _under(folder, written[key])
    if "join" in written:
        joins = as_list(written["join"])
        moved["join"] = [_rebase(j, folder) if isinstance(j, dict) else j for j in joins]
    return moved


def _under(folder: str, location: Any) -> Any:
    if isinstance(location, list):
        return [_under(folder, one) for one in location]
    if not isinstance(location, str) or _ABSOLUTE.match(_expanded(location)):
        return location
    return f"{folder}/{location}"


def _expanded(location: str) -> str:
    try:
        return str(expand_variables(location)[0])
    except RefusedError:  # Whoever needs the variable says that it is not set.
        return "/"


def audit_paths(location: Path) -> list[Path]:
    """A file itself, or the audit files in and under a folder, the broken ones among them."""
    if not location.is_dir():
        return [location]
    paths = yaml_files(location)
    keys: dict[Path, set[str]] = {}
    extended = set()
    for path in paths:
        with suppress(RefusedError):
            files = lineage(read_yaml(path), path)
            keys[path] = {key for written in files.values() for key in written}
            extended |= {base.resolve() for base in list(files)[1:]}
    if audits := [p for p in paths if _is_audit(keys.get(p), p.resolve() in extended)]:
        return audits
    raise RefusedError(f"{location} holds no audit file: a .yaml with `name`, `data` and so on.")


def yaml_files(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*.[yY]*"))
        if path.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def _is_audit(keys: set[str] | None, is_extended: bool) -> bool:
    """A file that cannot be read, or that misspells one key, is an audit to be reported."""
    if keys is None:
        return True
    return len(keys & _MARKS_OF_AN_AUDIT) >= len(_MARKS_OF_AN_AUDIT) - (not is_extended)
