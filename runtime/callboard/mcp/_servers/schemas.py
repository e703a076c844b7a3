"""Finding the secrets among arguments of which only a JSON Schema is known."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Secret, SecretStr

Schema = Mapping[str, Any]


def with_secrets(arguments: dict[str, Any], root: Schema) -> dict[str, Any]:
    """A copy, with pydantic's secrets where the schema has `writeOnly` or the format `password`."""

    def marked(value: Any, schemas: list[Any]) -> Any:
        seen: set[int] = set()
        parts = [part for schema in schemas for part in _parts(schema, root, seen)]
        if any(part.get("writeOnly") or part.get("format") == "password" for part in parts):
            return SecretStr(value) if isinstance(value, str) else Secret(value)
        if parts and isinstance(value, dict):
            return {key: marked(each, _of_field(parts, key)) for key, each in value.items()}
        if parts and isinstance(value, list):
            return [marked(each, _of_item(parts, index)) for index, each in enumerate(value)]
        return value

    parts = list(_parts(root, root, set()))
    return {name: marked(value, _of_field(parts, name)) for name, value in arguments.items()}


def _parts(schema: Any, root: Schema, seen: set[int]) -> Iterator[Schema]:
    """A schema, and all those that it is made of. In doubt between two, a value is a secret."""
    if not isinstance(schema, Mapping) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    if (reference := schema.get("$ref", "")).startswith("#"):
        target = root
        for key in reference.split("/")[1:]:
            target = target.get(key, {})
        yield from _parts(target, root, seen)
    for keyword in "allOf", "anyOf", "oneOf":
        for each in schema.get(keyword, ()):
            yield from _parts(each, root, seen)


def _of_field(parts: list[Schema], key: str) -> list[Any]:
    return [part.get("properties", {}).get(key, part.get("additionalProperties")) for part in parts]


def _of_item(parts: list[Schema], index: int) -> list[Any]:
    return [(part.get("prefixItems", [])[index:] or [part.get("items")])[0] for part in parts]
