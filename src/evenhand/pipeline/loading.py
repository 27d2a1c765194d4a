"""Loading an audit file together with its contracts, and the JSON Schemas of both for editors."""

import ast
import inspect
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from evenhand.analyses import ANALYSES
from evenhand.audit_file.contract import Contract
from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import conceal, conceal_destination, expand_variables, map_text
from evenhand.audit_file.yaml_file import extend, read_yaml
from evenhand.errors import RefusedError
from evenhand.monitoring.destinations import require_valid_destinations
from evenhand.pipeline.analyses import audit_model
from evenhand.readers.joins.table import A_FRAME
from evenhand.readers.source import Frame
from evenhand.rows.spec import Spec
from evenhand.settings import Settings, as_list, parse_settings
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


class _WithShorthands(GenerateJsonSchema):
    """Adds the short forms that the loader accepts, and leaves out titles that repeat keys."""

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        listed = super().tuple_schema(schema)
        return {"anyOf": [listed, listed["items"]]} if "items" in listed else listed

    def model_schema(self, schema: Any) -> dict[str, Any]:
        block = super().model_schema(schema)
        for key, description in _field_docstrings(schema["cls"]):
            block["properties"][key]["description"] = description
        if bare := schema["cls"].bare_key:
            return {"anyOf": [block, block["properties"][bare]]}
        return block

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _field_docstrings(model: type[Settings]) -> Iterator[tuple[str, str]]:
    """pydantic would read these as each class is made, which is a tenth of a small run."""
    bases = [*ANALYSES, *model.__mro__[1:]] if model is audit_model() else model.__mro__
    for base in (base for base in reversed(bases) if issubclass(base, Settings)):
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for statements in pairwise(definition.body):
            match statements:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    if field := model.model_fields.get(name):
                        yield field.alias or name, inspect.cleandoc(text)


def json_schema(kind: Literal["audit", "contract"]) -> dict[str, Any]:
    model = audit_model() if kind == "audit" else Contract
    schema = model.model_json_schema(schema_generator=_WithShorthands)
    if kind == "audit":  # The file that it extends may have the keys that it lacks.
        schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["extends"]}]
    return {"$schema": _WithShorthands.schema_dialect, **schema}
