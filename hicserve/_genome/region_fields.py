"""Regions as fields of pydantic models."""

from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from hicserve._genome.regions import (
    Locus,
    Target,
    as_locus,
    as_target,
    locus_to_json,
    target_to_json,
)

_LOCUS: dict[str, Any] = {
    "description": "'chr1', 'chr1:1M-3M', [chrom, start, end] or [chrom, start, end, strand].",
    "anyOf": [
        {"type": "string"},
        {
            "type": "array",
            "prefixItems": [
                {"type": "string"},
                {"type": "integer"},
                {"type": "integer"},
                {"enum": ["+", "-"]},
            ],
            "minItems": 3,
            "maxItems": 4,
        },
    ],
}
_PAIR = {"type": "array", "items": _LOCUS, "minItems": 2, "maxItems": 2}

WireLocus = Annotated[
    Locus, PlainValidator(as_locus), PlainSerializer(locus_to_json), WithJsonSchema(_LOCUS)
]
WireTarget = Annotated[
    Target,
    PlainValidator(as_target),
    PlainSerializer(target_to_json),
    WithJsonSchema({"description": "A region, or [rows, columns].", "anyOf": [_LOCUS, _PAIR]}),
]
