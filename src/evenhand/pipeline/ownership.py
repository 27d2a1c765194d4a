"""Whose audit a file is: its name, which no other may share, and who hears if it is broken."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import expand_variables
from evenhand.audit_file.yaml_file import extend, legible_keys, read_yaml
from evenhand.errors import RefusedError
from evenhand.pipeline.loading import AuditFile, locate
from evenhand.settings import parse_settings
from evenhand.store.manifest import sha256
from evenhand.store.store import Store

_FILE = "owner.json"
_REQUIRED = {"data": "-", "positive": 1, "protected": {"-": "-"}, "columns": {"prediction": "-"}}


class _Claim(BaseModel):
    path: Path
    written_name: str
    settings: str
    """A copy that reads the same data in the same way, as in a newer checkout, is one audit."""

    def still_stands(self) -> bool:
        try:
            return str(read_yaml(self.path).get("name", self.written_name)) == self.written_name
        except RefusedError:  # A file with a mistake in it has not given up its name.
            return self.path.exists()


def claim_name(store: Store, file: AuditFile) -> None:
    """Refuse an audit file if another, which has used the store, still has the same name."""
    name, path = file.audit.name, file.path.resolve()
    settings = json.dumps([locate(file.stored["data"], path.parent), file.stored], default=str)
    claim = _Claim(
        path=path, written_name=str(file.stored["name"]), settings=sha256(settings.encode())
    )
    with store.lock(name):
        owner = _claim_on(store, name)
        is_other = owner and owner.path != path and owner.settings != claim.settings
        if owner and is_other and owner.still_stands():
            raise RefusedError(
                f"The name {name!r} belongs to {owner.path}, whose runs are in {store.root}. "
                f"Give {path} another `name` or --out, or remove that file if this one replaces it."
            )
        if owner != claim:
            store.write_state(name, claim.model_dump_json(indent=2).encode(), _FILE)


def load_all(
    paths: Iterable[Path], load: Callable[[Path], AuditFile], holders: Collection[Path] = ()
) -> tuple[dict[Path, AuditFile], dict[Path, RefusedError]]:
    """The files that can be used side by side, and why the others cannot.

    Args:
        paths: Audit files. One that is named twice counts once.
        load: How each is read.
        holders: The files that are in use already. A newcomer does not take such a one's name.
    """
    files, refusals, by_name = {}, {}, defaultdict(list)
    for path in {path.resolve(): path for path in paths}.values():
        try:
            files[path] = load(path)
            by_name[files[path].audit.name.casefold()].append(path)
        except RefusedError as error:
            refusals[path] = error
    for rivals in by_name.values():
        held = [path for path in rivals if path in holders]
        for path in rivals:
            if [path] not in (rivals, held):
                other = next(other for other in rivals if other != path)
                name = files.pop(path).audit.name
                refusals[path] = RefusedError(
                    f"{path} has the same `name` as {other}, {name!r}. Give each its own."
                )
    return files, refusals


def load_owners(path: str | Path) -> Audit:
    """Of a file that may be wrong: its `name`, and those keys of alerts that are right."""
    return owners_from(_legible(Path(path)))


def last_known_owners(store: Store, path: Path) -> Audit:
    """The same of any file at all, as far as it and the store can say.

    It goes by its file's name if it never had another, or if its own is another file's.
    """
    written = _legible(path)
    claims = {name: claim for name in store.audit_names() if (claim := _claim_on(store, name))}
    own = [name for name, claim in claims.items() if claim.path == path.resolve()]
    given = str(written.get("name", ""))
    for name in [given] if given in own else [*own, *({given} - claims.keys())]:
        with suppress(RefusedError):
            run = store.newest_recorded(owners_from({"name": name}).name)
            # A manifest keeps those destinations that are variables, and conceals the others.
            return owners_from((run.manifest.audit if run else {}) | written | {"name": name})
    return owners_from(written | {"name": re.sub(r"^\W|[^\w.-]", "_", path.name)[:100]})


def owners_from(written: dict[str, Any]) -> Audit:
    def parse(*keys: str) -> Audit:
        given, _ = expand_variables({key: written[key] for key in keys if key in written})
        return parse_settings(Audit, _REQUIRED | given, "The audit file")

    keys, owners = ["name"], parse("name")
    for key in "notify", "schedule", "report_url":
        with suppress(RefusedError):
            owners = parse(*keys, key)
            keys.append(key)
    return owners


def _legible(path: Path) -> dict[str, Any]:
    written = legible_keys(path)
    with suppress(RefusedError):
        return extend(written, path)
    return written


def _claim_on(store: Store, name: str) -> _Claim | None:
    with suppress(ValidationError):
        return _Claim.model_validate_json(store.read_state(name, _FILE) or b"")
    return None
