"""Telling the audit files in a folder from the shared settings and contracts beside them."""

from contextlib import suppress
from pathlib import Path

from evenhand.audit_file.extends import lineage
from evenhand.audit_file.yaml_file import read_yaml
from evenhand.errors import RefusedError

_MARKS_OF_AN_AUDIT = {"name", "data", "protected"}


def audit_paths(location: Path) -> list[Path]:
    """A file itself, or the audit files in and under a folder, the broken ones among them."""
    if not location.is_dir():
        return [location]
    paths = [
        path
        for path in sorted(location.rglob("*"))
        if path.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith(".") for part in path.relative_to(location).parts)
    ]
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


def _is_audit(keys: set[str] | None, is_extended: bool) -> bool:
    """A file that cannot be read, or that misspells one key, is an audit to be reported."""
    if keys is None:
        return True
    return len(keys & _MARKS_OF_AN_AUDIT) >= len(_MARKS_OF_AN_AUDIT) - (not is_extended)
