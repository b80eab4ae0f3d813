"""The one shape in which the records of several files lose nothing, if there is one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..arrow_arrays import dictionaries, has_dictionary
from ..errors import InputError, Unusable
from ..formats.columnar import open_table
from ..formats.fields import plain
from ..formats.shapes import Shape
from ..formats.streams import opened

# Metadata that says how a file was written, or repeats its types. Labels are compared apart.
_INCIDENTAL = (
    b"pandas",
    b"huggingface",
    b"content_defined_chunking",
    b"org.apache.spark",
    b"writer.",
)
_PLAIN_FEATURES = None, "Value", "Sequence", "List", "LargeList"
_WIDENED = (
    (pa.string(), pa.string_view(), pa.large_string()),
    (pa.binary(), pa.binary_view(), pa.large_binary()),
    (pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()),
    (pa.int8(), pa.int16(), pa.int32(), pa.int64()),
    (pa.float16(), pa.float32(), pa.float64()),
)
_ROWS = 1 << 16


def merged_shape(shapes: Sequence[tuple[Path, Shape]]) -> Shape:
    """Raises `InputError` if there is none."""
    first, merged = shapes[0]
    for path, shape in shapes[1:]:
        try:
            merged = _common_shape(merged, shape)
        except Unusable as error:
            raise _cannot_share(first, path, str(error)) from None
    if merged.schema is None:
        return merged
    given = shapes[0][1].schema or merged.schema
    schema = merged.schema
    if schema.types != given.types:  # pandas would turn the columns back into the first file's
        schema = schema.with_metadata(
            {k: v for k, v in _metadata(schema).items() if k != b"pandas"}
        )
    for number, field in enumerate(schema):
        if has_dictionary(field.type):
            categories = _most_categories([path for path, _ in shapes], field)
            schema = schema.set(number, field.with_type(_with_room(field.type, categories)))
    return replace(merged, schema=schema, packing="", changes_dictionaries=True)


def in_shape(batch: pa.RecordBatch, shape: Shape) -> pa.RecordBatch:
    if (schema := shape.schema) is None:
        return batch
    columns = batch if batch.schema.names == schema.names else batch.select(schema.names)
    cast = [one.cast(kind) for one, kind in zip(columns, schema.types, strict=True)]
    return pa.record_batch(cast, schema=schema)


def _cannot_share(first: Path, other: Path, difference: str) -> InputError:
    return InputError(
        f"{first} and {other} differ in {difference}, so their records cannot share a file. "
        "Order them in separate runs, or save them alike."
    )


def _common_shape(ours: Shape, theirs: Shape) -> Shape:
    """Compression and the ends of lines may differ."""
    if (ours.format, ours.tail, ours.is_stream) != (theirs.format, theirs.tail, theirs.is_stream):
        raise Unusable("format")
    if (ours.head.strip(), ours.is_quoted) != (theirs.head.strip(), theirs.is_quoted):
        raise Unusable("their header or quoting")
    if plain(ours.text_field or "") != plain(theirs.text_field or ""):
        raise Unusable(f"the field of their text, {ours.text_field!r} and {theirs.text_field!r}")
    if ours.schema is None or theirs.schema is None:
        return ours
    return replace(ours, schema=_common_schema(ours.schema, theirs.schema))


def _common_schema(ours: pa.Schema, theirs: pa.Schema) -> pa.Schema:
    if sorted(ours.names) != sorted(theirs.names):
        raise Unusable(f"the columns {sorted({*ours.names} ^ {*theirs.names})}")
    own, other = _metadata(ours), _metadata(theirs)
    for key in sorted(own.keys() | other.keys()):
        if own.get(key) != other.get(key) and not key.startswith(_INCIDENTAL):
            raise Unusable(f"the metadata {key.decode(errors='replace')!r}")
    for name in ours.names:
        if _labels(ours, name) != _labels(theirs, name):
            raise Unusable(f"the labels or features of the column {name!r}")
    others = theirs if ours.names == theirs.names else map(theirs.field, ours.names)
    return pa.schema(map(_common_field, ours, others), own)


def _metadata(holder: pa.Schema | pa.Field) -> dict[bytes, bytes]:
    return holder.metadata or {}


def _labels(schema: pa.Schema, name: str) -> list[Any]:
    """What `datasets` needs besides the type to read a column, such as the names of its classes."""

    def within(feature: Any) -> Iterator[Any]:
        kind = feature.get("_type") if isinstance(feature, dict) else None
        if kind not in _PLAIN_FEATURES:
            yield feature
        elif isinstance(feature, dict | list):
            for inner in feature.values() if isinstance(feature, dict) else feature:
                yield from within(inner)

    with suppress(KeyError, TypeError, ValueError):
        return list(within(json.loads(_metadata(schema)[b"huggingface"])["info"]["features"][name]))
    return []


def _common_field(ours: pa.Field, theirs: pa.Field) -> pa.Field:
    own, other = ({**_metadata(one), b"PARQUET:field_id": b""} for one in (ours, theirs))
    if own != other:
        raise Unusable(f"the metadata of the column {ours.name!r}")
    if (kind := _common_type(ours.type, theirs.type)) is None:
        raise Unusable(f"the type of {ours.name!r}, {ours.type} and {theirs.type}")
    return ours.with_type(kind).with_nullable(ours.nullable or theirs.nullable)


def _common_type(ours: pa.DataType, theirs: pa.DataType) -> pa.DataType | None:
    """Arrow's own promotion would make floats of large integers."""
    both = ours, theirs
    if ours == theirs or pa.null() in both:
        return theirs if ours == pa.null() else ours
    for family in _WIDENED:
        if ours in family and theirs in family:
            return family[-1] if family in _WIDENED[:2] else max(both, key=family.index)
    if all(map(pa.types.is_dictionary, both)) and ours.ordered == theirs.ordered:
        values = _common_type(ours.value_type, theirs.value_type)
        return None if values is None else pa.dictionary(pa.int32(), values, ours.ordered)
    if all(map(pa.types.is_struct, both)) and [f.name for f in ours] == [f.name for f in theirs]:
        return pa.struct(map(_common_field, ours, theirs))
    if all(pa.types.is_list(one) or pa.types.is_large_list(one) for one in both):
        as_list = pa.list_ if all(map(pa.types.is_list, both)) else pa.large_list
        return as_list(_common_field(ours.value_field, theirs.value_field))
    return None


def _most_categories(paths: Sequence[Path], field: pa.Field) -> int:
    """That a dictionary of this column needs. Those that have an order must be the same in all."""
    seen: dict[int, pa.Array] = {}
    for path in paths:
        with opened(path) as raw:
            for batch in open_table(raw).batches([field.name], _ROWS):
                for number, own in enumerate(dictionaries(batch[0].cast(_with_room(field.type)))):
                    known = seen.setdefault(number, own)
                    if not known.equals(own):
                        if getattr(field.type, "ordered", False):
                            raise _cannot_share(paths[0], path, f"the categories of {field.name!r}")
                        seen[number] = pa.concat_arrays([known, own]).unique()
    return max(map(len, seen.values()), default=0)


def _with_room(kind: pa.DataType, categories: int = 1 << 30) -> pa.DataType:
    if pa.types.is_dictionary(kind) and categories >= 1 << (kind.index_type.bit_width - 1):
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([one.with_type(_with_room(one.type, categories)) for one in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        as_list = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return as_list(kind.value_field.with_type(_with_room(kind.value_type, categories)))
    return kind
