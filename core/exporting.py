"""`export`: a result in another program's format, written over nothing but an earlier export."""

from pathlib import Path

from ..storage.corpus.result import Result
from ..storage.errors import InputError
from ..storage.nemo.side_file import side_path
from .output_folder import require_local, require_not_input

_NEMO_FILES = "train.bin", "train.idx", "db.bin", "db.idx", "knn.idx"


def export_result(result: Result, to: Path, format: str, faiss_factory: str | None) -> None:
    """Each format's libraries are imported only for it."""
    require_local(to, "--to")
    if to.is_dir() and format != "nemo":
        raise InputError(f"--to {to} is a folder. Name a file, such as {to / f'map.{format}'}.")
    if faiss_factory and format != "faiss":
        raise InputError("--faiss-factory needs --format faiss.")
    settings = result.manifest.settings
    inputs = [*settings.get("inputs", []), settings.get("groups"), settings.get("faiss_index")]
    for path in [to / name for name in _NEMO_FILES] if format == "nemo" else [to]:
        require_not_input(path, "--to", inputs)
        if path.is_file() and path.stat().st_size and not _is_export(path, format):
            raise InputError(
                f"--to would write over {path}, which is no earlier {format} export. "
                "Name another place, or remove it first."
            )
    if format == "faiss":
        from .retrieval.use.faiss_export import export_faiss

        export_faiss(result, to, faiss_factory)
    elif format == "nemo":
        from .nemo.export import export_nemo

        export_nemo(result, to)
    else:
        from ..storage.corpus.parquet_export import export_parquet

        export_parquet(result, to)


def _is_export(path: Path, format: str) -> bool:
    if format == "nemo":
        return side_path(path.with_suffix(".idx")).exists()
    if format == "faiss":
        with path.open("rb") as file:
            start = file.read(8)  # four letters for the kind of index, and its dimension
        return start[:1] == b"I" and start[7:] == b"\0"
    from ..storage.corpus.parquet_export import is_export

    return is_export(path)
