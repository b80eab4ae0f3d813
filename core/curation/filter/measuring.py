"""What the rules measure in a part's texts. It is stored, so another limit reads no text."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ....storage.curation.pieces import CutPiece
from ....storage.folder.contents import Array, File
from ....storage.folder.pieces import drafting
from ....storage.hashing import array_fingerprint, fingerprint
from ...compute.compiled import kernel
from ...compute.helpers import helper
from ...corpus.documents import StoredPart
from .c4 import Cutting, apply_c4, is_wrapped
from .fineweb import measure_fineweb
from .gopher import measure_gopher
from .page import Page, decode, page_for
from .rules import C4, CUTTING, GOPHER, MEASURED, SHAPING, Limits
from .texts import Texts, in_batches
from .words import split_words

VERSION = 1
_C4_FROM, _FINEWEB_FROM = len(GOPHER), len(GOPHER) + len(C4)
_UNWRAP, _COUNT_MARKS, _SHORT_LINE = range(len(CUTTING), len(SHAPING))
_GROUP_ROWS = 1 << 14


class MeasurePiece(CutPiece):
    """Its cuts are also those of documents that then go."""

    table = File("measures.parquet")  # a row for each judged document, and a column for each rule
    rules = Array()  # of the cuts, as places in `CUTTING`

    def blocks(self) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.table) as file:
            yield from file.iter_batches(_GROUP_ROWS)


def measure_part(
    part: StoredPart, judged: np.ndarray, sets: Sequence[str], limits: Limits
) -> MeasurePiece:
    shaping = [limits.get(rule.name) for rule in SHAPING]
    name = fingerprint("measures", VERSION, part.name, array_fingerprint(judged), sets, shaping)
    if (piece := MeasurePiece.named(part.root, name)).is_intact():
        return piece
    columns = {rule.name: n for n, rule in enumerate(MEASURED) if rule.group in sets}
    schema = pa.schema(dict.fromkeys(columns, pa.float32()))
    cuts, held = [np.empty((0, 4), np.int32)], []
    with drafting(part.root) as draft:
        path = draft.path / MeasurePiece.table.name
        with pq.ParquetWriter(path, schema, compression="zstd", write_statistics=False) as file:

            def write() -> None:
                found = np.concatenate(held).T
                file.write_table(pa.table([found[n] for n in columns.values()], schema=schema))
                held.clear()

            for found, own in in_batches(partial(measure, sets, limits), part, judged):
                held.append(found)
                cuts.append(own)
                if sum(map(len, held)) >= _GROUP_ROWS:
                    write()
            if held:
                write()
        rows, starts, stops, rules = np.concatenate(cuts).T.copy()
        draft.save(rows=rows, starts=starts, stops=stops, rules=rules.astype(np.uint8))
        return draft.commit(piece)


def measure(sets: Sequence[str], limits: Limits, texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """A column for each of `MEASURED`, and each cut's row, start, stop and rule."""
    sizes = texts.stops - texts.starts
    found = np.zeros((len(sizes), len(MEASURED)), np.float32)
    # A cut has at least a character and a line break, unless it ends its text.
    cuts = np.empty((int(sizes.sum()) // 2 + len(sizes), 4), np.int32)
    shaping = np.array([limits.get(rule.name, -1) for rule in SHAPING], np.float64)
    cutting, page = Cutting(shaping, cuts, np.zeros(1, np.int64)), page_for(int(sizes.max()))
    asked = (name in sets for name in ("gopher", "c4", "fineweb"))
    rows = np.where(texts.can_be_cut, texts.rows, -1)
    _measure(page, texts.values, texts.starts, texts.stops, rows, *asked, cutting, found)
    return found, cuts[: cutting.count[0]].copy()


@kernel
def _measure(
    page: Page,
    text: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    rows: np.ndarray,
    gopher: bool,
    c4: bool,
    fineweb: bool,
    cutting: Cutting,
    found: np.ndarray,
) -> None:
    """In FineWeb's order, so that its rules see what C4's leave."""
    for number in range(len(starts)):
        start, stop, own = starts[number], stops[number], found[number]
        length = decode(page, text, start, stop)
        if gopher:
            measure_gopher(page, length, cutting.limits[_COUNT_MARKS] > 0, own)
        if c4:
            length, words = _cut_lines(page, text, start, stop, length, cutting, rows[number], own)
        else:
            words = split_words(page, 0, length) if fineweb else 0
        if fineweb:
            short = int(cutting.limits[_SHORT_LINE])
            measure_fineweb(page, length, words, short, own, _FINEWEB_FROM)


@helper
def _cut_lines(
    page: Page,
    text: np.ndarray,
    start: int,
    stop: int,
    length: int,
    cutting: Cutting,
    row: int,
    found: np.ndarray,
) -> tuple[int, int]:
    """C4 would leave only the last line of each paragraph of a hard-wrapped text. So its verdict
    stands, and the cuts are made again, by paragraph."""
    earlier, unwraps = cutting.count[0], cutting.limits[_UNWRAP] > 0 and is_wrapped(page, length)
    left, words, lorem, curly, sentences = apply_c4(page, length, cutting, row, False)
    if unwraps and row >= 0:
        cutting.count[0] = earlier
        left, words, _, _, _ = apply_c4(page, decode(page, text, start, stop), cutting, row, True)
    found[_C4_FROM], found[_C4_FROM + 1] = lorem, curly
    found[_C4_FROM + 2] = sentences if words else 0
    return left, words
