"""The scenario's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from .model import Scenario


class _AsWritten(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """Defaults are held in seconds and bits, which is not how they are written. A key may be left empty."""
        inner = self.generate_inner(schema["schema"])
        return inner if {"type": "null"} in inner.get("anyOf", ()) else {"anyOf": [inner, {"type": "null"}]}

    def model_fields_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().model_fields_schema(schema)
        return found if found.get("required") else found | {"type": ["object", "null"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def scenario_schema() -> dict[str, Any]:
    return {"$schema": _AsWritten.schema_dialect} | Scenario.model_json_schema(schema_generator=_AsWritten)
