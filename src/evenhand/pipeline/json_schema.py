"""The JSON Schemas of an audit file and of a contract, for editors."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema

from evenhand.analyses import ANALYSES
from evenhand.audit_file.contract import Contract
from evenhand.pipeline.analyses import audit_model
from evenhand.settings import Settings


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
