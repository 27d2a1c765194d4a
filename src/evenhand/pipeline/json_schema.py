"""The JSON Schemas that editors check files against."""

from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema

from evenhand.audit_file.contract import Contract
from evenhand.pipeline.analyses import audit_model


class _WithShorthands(GenerateJsonSchema):
    """Adds the short forms that the loader accepts, and leaves out titles that repeat keys."""

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        listed = super().tuple_schema(schema)
        return {"anyOf": [listed, listed["items"]]} if "items" in listed else listed

    def model_schema(self, schema: Any) -> dict[str, Any]:
        block = super().model_schema(schema)
        if schema["cls"].__name__ == "Protected":
            return {"anyOf": [block, {"type": ["string", "number", "boolean"]}]}
        return block

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(kind: Literal["audit", "contract"]) -> dict[str, Any]:
    model = audit_model() if kind == "audit" else Contract
    schema = model.model_json_schema(schema_generator=_WithShorthands)
    if kind == "audit":  # The file that it extends may have the keys that it lacks.
        schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["extends"]}]
    return {"$schema": _WithShorthands.schema_dialect, **schema}
