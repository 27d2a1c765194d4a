"""Loading an audit file together with its contracts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from evenhand.audit_file.contract import Contract
from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import conceal, conceal_destination, expand_variables, map_text
from evenhand.audit_file.yaml_file import extend, read_yaml
from evenhand.data_contracts.evidence import check_of
from evenhand.data_contracts.expectations import require_known
from evenhand.errors import RefusedError
from evenhand.monitoring.destinations import require_valid_destinations
from evenhand.pipeline.analyses import audit_model
from evenhand.readers.joins.table import A_FRAME
from evenhand.readers.source import Frame
from evenhand.rows.spec import Spec
from evenhand.settings import as_list, parse_settings
from evenhand.urls import without_credentials

S = TypeVar("S", bound=Spec)


@dataclass(frozen=True)
class AuditFile:
    """An audit as loaded. Of its settings, only `stored` may be recorded."""

    path: Path
    audit: Audit = field(repr=False)
    contracts: tuple[Contract, ...]
    stored: dict[str, Any]
    variables: dict[str, str] = field(repr=False)


def load_audit(path: str | Path, *, alerts: bool = True, own_data: bool = True) -> AuditFile:
    """Read and check an audit file, or refuse it with every mistake listed.

    A run that sends no `alerts`, or does not read its `own_data`, needs no secrets for them.
    """
    written = extend(read_yaml(Path(path)), Path(path))
    unused = {"notify": not alerts, "report_url": not alerts, "data": not own_data}
    file = parse_audit(written, Path(path), str(path), {key for key in unused if unused[key]})
    if alerts:
        require_valid_destinations(file.audit.notify, str(path))
    return file


def validate_file(path: Path, alerts: bool = False) -> AuditFile:
    """Check all that can be known of an audit file without its data or its secrets.

    A key with an unset variable is checked as written. To send `alerts`, theirs must be set.
    """
    try:
        written = extend(read_yaml(path), path)
        unset = [key for key, value in written.items() if not _is_set(value)]
        file = parse_audit(written, path, str(path), set(unset) - ({"notify"} if alerts else set()))
        require_valid_destinations(file.audit.notify, str(path))
        if listed := [given for contract in file.contracts for given in contract.expectations]:
            require_known([check_of(given, ()) for given in listed])
    except RefusedError as error:
        raise error if str(path) in str(error) else RefusedError(f"{path}: {error}") from None
    return file


def _is_set(value: object) -> bool:
    try:
        expand_variables(value)
    except RefusedError:
        return False
    return True


def parse_audit(
    given: dict[str, Any], path: Path, where: str, unused: Collection[str] = ()
) -> AuditFile:
    """The same from settings, as if they stood in a file at `path`. Mistakes are under `where`."""
    audit, written, variables = parse_spec(audit_model(), given, where, unused)
    location = path.absolute()
    contracts = tuple(_load_contract(given, location.parent, audit) for given in audit.contract)
    return AuditFile(location, audit, contracts, _storable(audit, written), variables)


def parse_spec(
    kind: type[S], given: dict[str, Any], where: str, unused: Collection[str] = ()
) -> tuple[S, dict[str, Any], dict[str, str]]:
    """The settings; the same as a file would have them; and the variables that they use.

    A join's `data` may be a Path or a frame. Variables under `unused` keys stay as they are.
    """
    written, frames = dict(given), {}
    joins = written["join"] = list(as_list(given.get("join", [])))
    for place, join in enumerate(joins):
        data = join.get("data") if isinstance(join, Mapping) else None
        if isinstance(data, Frame):
            frames[place], joins[place] = data, {**join, "data": A_FRAME}
        elif isinstance(data, Path):
            joins[place] = {**join, "data": str(data)}
    expanded, variables = expand_variables({k: v for k, v in written.items() if k not in unused})
    try:
        spec = parse_settings(kind, written | expanded, where)
    except RefusedError as error:
        raise RefusedError(conceal(str(error), variables)) from None
    tables = tuple(join.reading(frames.get(place)) for place, join in enumerate(spec.join))
    return spec.model_copy(update={"join": tables}), written, variables


def locate(location: str, folder: Path) -> str:
    """A path made absolute against `folder`; a URL as it is."""
    return location if "://" in location else str(folder / Path(location).expanduser())


def _load_contract(given: str | dict[str, Any], folder: Path, audit: Audit) -> Contract:
    written = read_yaml(folder / given) if isinstance(given, str) else given
    where = str(folder / given) if isinstance(given, str) else "The contract"
    contract = parse_settings(Contract, written, where)
    if contract.freshness and not (contract.freshness.column or audit.columns.time):
        raise RefusedError(f"{where}: `freshness` needs a `column`, or the audit's `columns.time`.")
    return contract


def _storable(audit: Audit, written: dict[str, Any]) -> dict[str, Any]:
    """What the user wrote, over the defaults of what they left out."""
    plain = to_jsonable_python(written, fallback=str)
    stored: dict[str, Any] = _overlay(
        audit.model_dump(mode="json"), map_text(plain, without_credentials)
    )
    return stored | {"notify": list(map(conceal_destination, as_list(written.get("notify", []))))}


def _overlay(resolved: Any, written: Any) -> Any:
    if isinstance(resolved, dict) and isinstance(written, dict):
        given = {str(key): value for key, value in written.items()}
        return resolved | {key: _overlay(resolved.get(key), value) for key, value in given.items()}
    return written
