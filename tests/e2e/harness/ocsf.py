"""OCSF's published schemas."""

from functools import cache
from typing import Any

from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

PUBLISHED = ("1.1.0", "1.8.0")


@cache
def validator(version: str, class_uid: int, profiles: tuple[str, ...]) -> Draft202012Validator:
    schemas = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=version))
    name = schemas.lookup_class_name_from_uid(class_uid=class_uid)
    return Draft202012Validator(schemas.get_class_schema(class_name=name, profiles=list(profiles)))


def validate(event: Any) -> None:
    """Against the version, class and profiles that the event names."""
    metadata = event["metadata"]
    validator(metadata["version"], event["class_uid"], tuple(metadata.get("profiles", ()))).validate(event)
