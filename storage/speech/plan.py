"""The folder of a batch plan: `plan.json`, its pieces, and `plan.parquet` for any trainer."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..arrays import spans
from ..atomic import replacing
from ..errors import InputError, damaged
from ..folder.contents import Array, Fact
from ..folder.pieces import Piece
from ..table_digest import TableDigest
from . import PLAN
from .entries import Entries, EntryPiece
from .tars import TarPiece

TABLE = "plan.parquet"
_SCHEMA = pa.schema(
    [
        *((name, pa.int64()) for name in ("epoch", "step", "rank")),
        ("id", pa.string()),
        ("duration", pa.float64()),
    ]
)
_BLOCK_ROWS = 1 << 18
_HELD_EPOCHS = 32  # each takes a file descriptor, and a reader can compute any epoch again


class Epoch(NamedTuple):
    """Batch n is `order[edges[n] : edges[n + 1]]`, for step n // ranks and rank n % ranks."""

    order: np.ndarray  # places among the plan's utterances
    edges: np.ndarray


class HeaderPiece(Piece):
    """Durations that were read from the audio."""

    kind = "headers"
    rows, durations = Array(), Array()
    faults = Fact[dict[str, str]]()  # by row


class TokenPiece(Piece):
    """The lengths of transcripts."""

    kind = "tokens"
    rows, tokens = Array(), Array()
    faults = Fact[dict[str, str]]()


class SelectionPiece(Piece):
    kind = "selections"
    rows, durations = Array(), Array()  # each utterance's place among the entries, and its length
    # Each of these is there only if the plan has a use for it.
    tokens = Array()
    turns = Array()  # from 1, among the utterances that have one id
    mix = Array()  # for each source: its first utterance, its end, and how many an epoch takes

    def optional(self, array: Array) -> np.ndarray | None:
        return array.read(self) if self.holds(array) else None


class EpochPiece(Piece):
    kind = "epochs"
    order, edges = Array(), Array()


@dataclass(frozen=True)
class PlanRecord:
    id: str  # of the utterances and the rules, whatever the number of epochs stored
    created: str
    settings: dict[str, Any]
    steps: int
    entries: str
    selection: str
    epochs: list[str]
    scatters_short: bool  # see `Rules`


class StoredPlan:
    def __init__(self, path: Path, record: PlanRecord, is_held: bool = False) -> None:
        """While it `is_held`, `gc` spares it, though a later run may have replaced it."""
        self.path = path
        self.record = record
        held = [record.entries, record.selection, *record.epochs[:_HELD_EPOCHS]] if is_held else []
        self._leases = [Piece(path, name).lease() for name in held]
        self.entries = Entries(path, record.entries)
        selection = SelectionPiece(path, record.selection)
        self.rows = selection.rows
        self.durations = selection.durations
        self.tokens, self.turns, self.mix = map(
            selection.optional, (SelectionPiece.tokens, SelectionPiece.turns, SelectionPiece.mix)
        )
        self.sources = self.entries.piece.mix

    def id(self, place: int) -> str:
        name = self.entries.id(int(self.rows[place]))
        turn = 1 if self.turns is None else self.turns[place]
        return f"{name}#{turn}" if turn > 1 else name

    def source_numbers(self, places: np.ndarray) -> np.ndarray:
        firsts = np.zeros(1) if self.mix is None else self.mix[:, 0]
        return firsts.searchsorted(places, side="right") - 1

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredPlan, (self.path, self.record, bool(self._leases))

    def stored_epoch(self, number: int) -> Epoch | None:
        if number >= len(self.record.epochs):
            return None
        piece = EpochPiece(self.path, self.record.epochs[number])
        return Epoch(piece.order, piece.edges) if piece.is_intact() else None

    def _schema(self) -> pa.Schema:
        schema = _SCHEMA.append(pa.field("source", pa.string())) if self.sources else _SCHEMA
        return schema.with_metadata({"nearfield.plan": self.record.id})

    def check_table(self) -> None:
        """Raises `DamagedError` unless the table has the very rows that the pieces give."""
        meant, found = TableDigest(), TableDigest()
        for batch in (one for table in self._tables(self._schema()) for one in table.to_batches()):
            meant.add(batch)
        try:
            with (self.path / TABLE).open("rb") as file:
                for batch in pq.ParquetFile(file).iter_batches():
                    found.add(batch)
            if found.hexdigest() != meant.hexdigest():
                raise ValueError("its rows are not those of the plan")
        except (OSError, ValueError, pa.ArrowException) as error:
            raise damaged(self.path / TABLE, error) from error

    def publish(self) -> None:
        schema = self._schema()
        with (
            replacing(self.path / TABLE) as temporary,
            pq.ParquetWriter(temporary, schema, compression="zstd") as writer,
        ):
            for table in self._tables(schema):
                writer.write_table(table)
        PLAN.write(self.path / PLAN.name, asdict(self.record))

    def _tables(self, schema: pa.Schema) -> Iterator[pa.Table]:
        data, offsets = map(pa.py_buffer, self.entries.ids)
        ids = pa.LargeStringArray.from_buffers(len(self.entries), offsets, data)
        for number, name in enumerate(self.record.epochs):
            piece = EpochPiece(self.path, name)
            order, edges = piece.order, piece.edges
            for block in spans(len(order), _BLOCK_ROWS):
                batches = edges.searchsorted(np.arange(block.start, block.stop), side="right") - 1
                steps, ranks = np.divmod(batches, self.record.settings["world_size"])
                places = order[block]
                names = ids.take(self.rows[places]).cast(pa.string())
                if self.turns is not None:
                    later = self.turns[places] > 1
                    numbered = pa.array(map(self.id, places[later].tolist()), pa.string())
                    names = pc.replace_with_mask(names, later, numbered)  # pyright: ignore
                columns = [np.full(len(steps), number), steps, ranks, names, self.durations[places]]
                if self.sources:
                    sources = pa.array([source["name"] for source in self.sources])
                    columns.append(sources.take(self.source_numbers(places)))
                yield pa.table(columns, schema=schema)


def read_record(root: Path) -> PlanRecord:
    if not PLAN.is_in(root):
        raise InputError(
            f"{root} holds no finished batch plan. Build one with `nearfield batches`."
        )
    return PLAN.read(root / PLAN.name, lambda fields: PlanRecord(**fields))


piece_kinds = EntryPiece, TarPiece, HeaderPiece, TokenPiece, SelectionPiece, EpochPiece


def pieces_in_use(root: Path) -> list[str]:
    """By the folder's plan, and by any earlier one that a trainer has open."""
    if not PLAN.is_in(root):
        return []
    record, kinds = read_record(root), (EntryPiece, SelectionPiece, EpochPiece)
    own = {record.entries, record.selection, *record.epochs}
    others = (piece for kind in kinds for piece in kind.stored(root) if piece.name not in own)
    held = [piece for piece in others if piece.is_leased()]
    entries = [EntryPiece(root, record.entries), *(p for p in held if isinstance(p, EntryPiece))]
    return sorted(own.union((piece.name for piece in held), *(piece.tars for piece in entries)))


def open_plan(path: str | os.PathLike[str]) -> StoredPlan:
    root = Path(path).expanduser().resolve()
    return StoredPlan(root, read_record(root), is_held=True)
