"""`export`: a result in another program's format, written over nothing but an earlier export."""

from pathlib import Path

from ...storage.corpus.result import Result
from ...storage.corpus.side_pieces import recorded_inputs
from ...storage.errors import InputError
from ...storage.faiss_files import has_export_mark
from ...storage.nemo.side_file import is_described, read_facts
from ..job.output_folder import require_local, require_not_input

_NEMO_FILES = "train.bin", "train.idx", "db.bin", "db.idx", "knn.idx"


def export_result(result: Result, to: Path, format: str, faiss_factory: str | None) -> int:
    """Returns the number of rows. Each format's libraries are imported only for it."""
    require_local(to, "--to")
    if to.is_dir() and format != "nemo":
        raise InputError(f"--to {to} is a folder. Name a file, such as {to / f'map.{format}'}.")
    if faiss_factory and format != "faiss":
        raise InputError("--faiss-factory needs --format faiss.")
    settings = result.manifest.settings
    named = recorded_inputs(result.path, result.manifest)
    inputs = [*named, *map(settings.get, ("groups", "faiss_index", "database", "database_groups"))]
    for path in [to / name for name in _NEMO_FILES] if format == "nemo" else [to]:
        require_not_input(path, "--to", inputs)
        if path.is_file() and path.stat().st_size and not _is_export(path, format):
            raise InputError(
                f"--to would write over {path}, which is no earlier {format} export. "
                "Name another place, or remove it first."
            )
    if format == "faiss":
        from .use.faiss_export import export_faiss

        export_faiss(result, to, faiss_factory)
    elif format == "nemo":
        from .nemo.export import export_nemo

        export_nemo(result, to)
    else:
        return _export_table(result, to, format)
    return len(result)


def _export_table(result: Result, to: Path, format: str) -> int:
    from ...storage.corpus.chunk_columns import ChunkColumns
    from ...storage.corpus.parquet_export import export_edges, export_parquet

    def columns_of(one: Result) -> ChunkColumns:
        if not one.corpus.has_text or one.corpus.table.is_pooled:
            return ChunkColumns(one, None)
        from .use.character_spans import character_spans

        return ChunkColumns(one, character_spans(one))

    if format == "parquet":
        return export_parquet(result, to, columns_of(result))
    if not result.has_map:
        raise InputError(
            f"{result.path} is an index, with no edges. Build a map with `nearfield knn`."
        )
    own = columns_of(result)
    return export_edges(
        result, to, own, own if result.database is result else columns_of(result.database)
    )


def _is_export(path: Path, format: str) -> bool:
    if format == "nemo":  # no other command writes datasets of these names
        if path.name == "knn.idx":
            return is_described(path) and "run" not in read_facts(path)
        return is_described(path.with_suffix(".idx"), path.with_suffix(".bin"))
    if format == "faiss":
        return has_export_mark(path)
    from ...storage.corpus.parquet_export import is_export

    return is_export(path)
