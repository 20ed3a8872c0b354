"""Generates the scenario's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from .model import Scenario


class _YamlSchemaGenerator(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """Let an optional key be empty. Omit its default, which is held in seconds or bits and not as it is written."""
        inner = self.generate_inner(schema["schema"])
        return inner if {"type": "null"} in inner.get("anyOf", ()) else {"anyOf": [inner, {"type": "null"}]}

    def model_fields_schema(self, schema: Any) -> JsonSchemaValue:
        """Let a section be empty if none of its keys is required."""
        section = super().model_fields_schema(schema)
        return section if section.get("required") else section | {"type": ["object", "null"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def scenario_schema() -> dict[str, Any]:
    return {"$schema": _YamlSchemaGenerator.schema_dialect} | Scenario.model_json_schema(
        schema_generator=_YamlSchemaGenerator
    )
