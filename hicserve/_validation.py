"""Pydantic's complaints in our own words. What an option takes is read from its JSON schema."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from pydantic import TypeAdapter, ValidationError

from hicserve._messages import choices, quote
from hicserve.errors import InvalidRequestError, ResolutionError, TransformError

Schema: TypeAlias = dict[str, Any]

_BY_OPTION = {"transform": TransformError, "resolution": ResolutionError}
# A type's name for one value, and for several.
_NOUNS = {
    "integer": ("a whole number", "whole numbers"),
    "number": ("a finite number", "finite numbers"),
    "boolean": ("true or false", "truth values"),
    "string": ("text", "names"),
    "array": ("a list", "lists"),
    "object": ("a mapping", "mappings"),
}
# Pydantic leaves its own name on a bound that follows a validator.
_BOUNDS = {
    "at least": ("minimum", "ge"),
    "above": ("exclusiveMinimum", "gt"),
    "at most": ("maximum", "le"),
    "below": ("exclusiveMaximum", "lt"),
}


class _Place(NamedTuple):
    """How far a complaint's location could be followed through a schema."""

    path: list[str | int]
    schema: Schema
    depth: int  # the parts of the location that this took, with the tags of unions


def explain(
    failure: ValidationError, model: Any, spell: Callable[[str], str] = str
) -> InvalidRequestError:
    """The first fault in a value of type `model`. `spell` gives an option as the user wrote it."""
    whole, complaints = _schema_of(model), failure.errors(include_url=False)
    place = _follow(whole, complaints[0]["loc"])
    # Each form of a union complains. One of our own errors says most, and then the outermost.
    start = complaints[0]["loc"][: place.depth]
    alike = [c for c in complaints if c["loc"][: place.depth] == start]
    if "anyOf" not in place.schema:
        alike = [c for c in alike if c["type"] == "extra_forbidden"][:1] or alike[:1]
    if complaints[0]["type"] == "missing":  # a misspelt option is the likelier cause
        alike = [c for c in complaints if c["type"] == "extra_forbidden"][:1] or alike
    first = min(alike, key=lambda c: (_own_error(c) is None, len(c["loc"])))
    place = _follow(whole, first["loc"])

    name = _written(place.path, spell)
    lead = f"{name}: " if name else ""
    kind = _BY_OPTION.get(str(next(iter(first["loc"]), "")), InvalidRequestError)
    if (cause := _own_error(first)) is not None:
        return (kind if type(cause) is InvalidRequestError else type(cause))(f"{lead}{cause}")
    if first["type"] == "extra_forbidden":
        wanted = str(first["loc"][-1])
        fields = place.schema.get("properties", {})
        known = [field for field, schema in fields.items() if "const" not in schema]
        return kind(f"{lead}There is no option {quote(wanted)}. {choices(known, wanted, 60)}")
    if first["type"] in ("union_tag_invalid", "union_tag_not_found"):
        union, tag = place.schema["discriminator"], first.get("ctx", {}).get("tag")
        key = union["propertyName"]
        fault = f"Its {key!r} is missing" if tag is None else f"There is no {key} {quote(tag)}"
        return kind(f"{lead}{fault}. {choices(union['mapping'], tag or '')}")
    if first["type"] == "json_invalid":
        return kind(f"{lead}This is not JSON: {first['ctx']['error']}.")
    if first["type"] == "missing":
        return kind(f"{name} is missing. Give {_takes(whole, place.schema)}.")
    given = "" if _is_secret(place.schema) else f", not {quote(first['input'])}"
    return kind(f"{name or 'It'} must be {_takes(whole, place.schema)}{given}.")


def refuse_value(name: str, annotation: Any, value: object) -> InvalidRequestError:
    """The error for one value that does not suit its annotation."""
    schema = TypeAdapter(annotation).json_schema()
    if value is None:
        return InvalidRequestError(f"{name} is missing. Give {_takes(schema, schema)}.")
    return InvalidRequestError(f"{name} must be {_takes(schema, schema)}, not {quote(value)}.")


@functools.cache
def _schema_of(model: Any) -> Schema:
    return TypeAdapter(model).json_schema()


def _own_error(complaint: Any) -> InvalidRequestError | None:
    cause = complaint.get("ctx", {}).get("error")
    return cause if isinstance(cause, InvalidRequestError) else None


def _resolved(whole: Schema, schema: Schema) -> Schema:
    """A schema without its reference, and without the null that stands for leaving it out."""
    forms = [form for form in schema.get("anyOf", ()) if form.get("type") != "null"]
    if len(forms) == 1:
        return _resolved(whole, {k: v for k, v in schema.items() if k != "anyOf"} | forms[0])
    if "$ref" in schema:
        return dict(whole["$defs"][schema["$ref"].rpartition("/")[2]])
    return schema


def _follow(whole: Schema, location: Sequence[str | int]) -> _Place:
    path: list[str | int] = []
    schema = _resolved(whole, whole)
    for depth, part in enumerate(location):
        if part in schema.get("discriminator", {}).get("mapping", ()):
            schema = _resolved(whole, {"$ref": schema["discriminator"]["mapping"][part]})
            continue
        if isinstance(part, int):
            inner = next((f["items"] for f in schema.get("anyOf", [schema]) if "items" in f), None)
        else:
            inner = schema.get("properties", {}).get(part, schema.get("additionalProperties"))
        if not isinstance(inner, dict):
            return _Place(path, schema, depth)
        path.append(part)
        schema = _resolved(whole, inner)
    return _Place(path, schema, len(location))


def _written(path: Sequence[str | int], spell: Callable[[str], str]) -> str:
    """Like ``inputs.marks.names[0]``. A part that is no plain name is quoted."""
    text = ""
    for part in path:
        if isinstance(part, int) or not (part.isidentifier() and len(part) <= 60):
            text += f"[{quote(part)}]"
        else:
            text += f".{part}" if text else spell(part)
    return text


def _is_secret(schema: Schema) -> bool:
    return schema.get("format") == "password"


def _takes(whole: Schema, schema: Schema) -> str:
    """What a value may be, in words."""
    schema = _resolved(whole, schema)
    if "anyOf" in schema:
        bounds = {key: schema[key] for keys in _BOUNDS.values() for key in keys if key in schema}
        forms = [form | bounds for form in schema["anyOf"] if form.get("type") != "null"]
        if bounds:  # text is then only a way to write the number
            forms = [form for form in forms if form.get("type") != "string"]
        return ", or ".join(dict.fromkeys(_takes(whole, form) for form in forms))
    if "discriminator" in schema:
        return f"a mapping that names its {schema['discriminator']['propertyName']!r}"
    if "enum" in schema or "const" in schema:
        *others, last = map(repr, schema.get("enum") or [schema["const"]])
        return f"{', '.join(others)} or {last}" if others else last
    kind = schema.get("type", "")
    if kind == "array":
        return f"a list{_contents(whole, schema)}"
    if kind == "object" and schema.get("required"):
        return f"a mapping with {' and '.join(map(repr, schema['required']))}"
    if kind == "string":
        empty = " that is not empty" if schema.get("minLength") else ""
        return "a path" if schema.get("format") == "path" else f"text{empty}"
    return _NOUNS.get(kind, ("a value",))[0] + _range(schema)


def _contents(whole: Schema, schema: Schema) -> str:
    """Like " of 1 to 16 names"."""
    item = _resolved(whole, schema.get("items", {}))
    forms = [item, *item.get("anyOf", ())]
    tags = [form["discriminator"]["propertyName"] for form in forms if "discriminator" in form]
    noun = f"{tags[0]}s" if tags else _NOUNS.get(item.get("type", ""), ("", "values"))[1]
    least, most = schema.get("minItems"), schema.get("maxItems")
    if least and most:
        return f" of {least} {noun}" if least == most else f" of {least} to {most} {noun}"
    return f" of {least} or more {noun}" if least else f" of {noun}"


def _range(schema: Schema) -> str:
    found = {
        words: f"{schema[key]:,}".removesuffix(".0")
        for words, keys in _BOUNDS.items()
        for key in keys
        if key in schema
    }
    if found.keys() == {"at least", "at most"}:
        return f" from {found['at least']} to {found['at most']}"
    bounds = " and ".join(f"{words} {bound}" for words, bound in found.items())
    return f" that is {bounds}" if bounds else ""
