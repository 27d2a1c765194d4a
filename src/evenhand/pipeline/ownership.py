"""Keeping two audits that share a name out of each other's history, alerts and champion."""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from evenhand.audit_file.yaml_file import read_yaml
from evenhand.errors import RefusedError
from evenhand.pipeline.loading import AuditFile, locate
from evenhand.store.manifest import sha256
from evenhand.store.store import Store

_FILE = "owner.json"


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
        owner = None
        with suppress(ValidationError):
            owner = _Claim.model_validate_json(store.read_state(name, _FILE) or b"")
        is_other = owner and owner.path != path and owner.settings != claim.settings
        if owner and is_other and owner.still_stands():
            raise RefusedError(
                f"The name {name!r} belongs to {owner.path}, whose runs are in {store.root}. "
                f"Give {path} another `name` or --out, or remove that file if this one replaces it."
            )
        if owner != claim:
            store.write_state(name, claim.model_dump_json(indent=2).encode(), _FILE)
