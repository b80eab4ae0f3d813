"""A hash of a table's values, which does not depend on its batches, buffers or encodings."""

from collections import defaultdict

import pyarrow as pa

from .arrow_arrays import inner_arrays
from .columns import as_ragged
from .hashing import Checksum, fingerprint

_TEXTS = pa.string(), pa.large_string(), pa.string_view()
_BYTES = pa.binary(), pa.large_binary(), pa.binary_view()


class TableDigest:
    """Unlike Arrow's `equals`, it takes NaN for itself, and needs one table at a time."""

    def __init__(self) -> None:
        self._sums: defaultdict[str, Checksum] = defaultdict(Checksum)

    def add(self, batch: pa.RecordBatch) -> None:
        for number, column in enumerate(batch):
            self._add(str(number), column)

    def hexdigest(self) -> str:
        return fingerprint({place: one.hexdigest() for place, one in self._sums.items()})

    def _add(self, place: str, array: pa.Array) -> None:
        if isinstance(array, pa.DictionaryArray):
            array = array.dictionary_decode()
        if array.type in (*_TEXTS, *_BYTES):
            array = array.cast(pa.large_string() if array.type in _TEXTS else pa.large_binary())
        self._update(f"{place} nulls", array.is_null().cast(pa.uint8()))
        if pa.types.is_map(array.type):
            array = array.view(pa.list_(array.type.field(0)))
        if hasattr(array, "value_lengths"):
            self._update(f"{place} lengths", array.value_lengths().drop_null())
        if inner := inner_arrays(array):
            for number, one in enumerate(inner):
                self._add(f"{place}.{number}", one)
        elif array.type in (pa.large_string(), pa.large_binary()):
            texts = as_ragged(array.drop_null())
            self._update(f"{place} lengths", pa.array(texts.offsets[1:] - texts.offsets[:-1]))
            self._update(place, pa.array(texts.values))
        elif pa.types.is_boolean(array.type):
            self._update(place, array.drop_null().cast(pa.uint8()))
        elif array.type.num_buffers == 2 and not array.type.num_fields:
            self._update(place, array.drop_null())
        else:  # unions, runs and nulls
            for value in array:
                self._sums[place].update(repr(value.as_py()).encode())

    def _update(self, place: str, values: pa.Array) -> None:
        """Of a fixed width, and with no null."""
        if len(values):
            width = values.type.byte_width
            self._sums[place].update(
                values.buffers()[1].slice(values.offset * width, len(values) * width)
            )
