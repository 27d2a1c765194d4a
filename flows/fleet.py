"""The audits that one `serve` looks after. One that cannot be used does not stop the others."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from evenhand.audit_file.schema import Audit
from evenhand.audit_file.yaml_file import audit_paths
from evenhand.errors import EvenhandError, RefusedError
from evenhand.monitoring.delivery import require_valid_destinations, send_alerts
from evenhand.pipeline.loading import AuditFile, load_audit, load_owners
from evenhand.pipeline.ownership import claim_name
from evenhand.store.store import Store


@dataclass(frozen=True)
class Fleet:
    audits: Mapping[Path, Audit] = field(repr=False)
    """A refused file is here too if its name can be read, so that it runs once it is mended."""
    refusals: Mapping[Path, RefusedError]
    out: str
    limit: int
    dask: str | None
    debug: bool


def load_fleet(
    locations: Iterable[Path], store: Store
) -> tuple[dict[Path, Audit], dict[Path, RefusedError]]:
    """The `audits` and `refusals` of these files and folders."""
    paths = {path.resolve(): path for location in locations for path in audit_paths(location)}
    audits, refusals = {}, {}
    for path in (path.absolute() for path in paths.values()):
        try:
            audits[path] = load_audit(path).audit
            require_valid_destinations(audits[path])
        except RefusedError as error:
            refusals[path] = error
            with suppress(RefusedError):
                audits[path] = load_owners(path)
    uses = Counter(audit.name.casefold() for audit in audits.values())
    for path in [path for path, audit in audits.items() if uses[audit.name.casefold()] > 1]:
        name = audits.pop(path).name
        refusals[path] = RefusedError(
            f"{path} has the same `name` as another audit, {name!r}. Give each its own."
        )
    for path in sorted(audits):
        try:
            if path in refusals:
                _report_unusable(store, audits[path], refusals[path])
            else:
                claim_name(store, load_audit(path))
        except RefusedError as error:  # It is not served, or it would send the other's alerts.
            refusals[path] = error
            del audits[path]
    return audits, refusals


def load_served(path: str | Path, store: Store) -> AuditFile:
    """Load an audit file that nobody is watching, so that its owners hear if it is refused."""
    try:
        return load_audit(path)
    except RefusedError as error:
        with suppress(EvenhandError):  # The file may not even say whom to tell.
            _report_unusable(store, load_owners(path), error)
        raise


def _report_unusable(store: Store, owners: Audit, error: RefusedError) -> None:
    message = f"The audit cannot run. {error}"
    send_alerts(store, owners, lambda state: state.note_trouble("refusal", message))
