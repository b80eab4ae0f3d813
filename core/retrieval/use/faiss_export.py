"""A result's vectors as one Faiss index file, whose ids are its chunk ids."""

from pathlib import Path

from ....storage.atomic import replacing
from ....storage.corpus.maps import TrainedFaissPiece
from ....storage.corpus.result import Result
from ....storage.faiss_files import EXPORT_MARK
from ...compute.working_memory import DEFAULT_WORKING_MEMORY
from ...search.faiss.indexes import add_vectors, read_index, set_probes, train_index, write_index


def export_faiss(result: Result, path: Path, factory: str | None) -> None:
    """Without `factory`: the index that `--search faiss` tuned, or else a flat, exact one."""
    vectors = result.chunk_vectors
    own = result.map_piece if result.has_map and not result.manifest.database else None
    if factory is None and own and own.search == "faiss" and own.trained:
        index = read_index(TrainedFaissPiece(result.path, own.trained).index)
        if own.effort and own.effort.probes:
            set_probes(index, own.effort.probes)
    else:
        index = train_index(factory or "Flat", vectors, DEFAULT_WORKING_MEMORY, seed=0)
    add_vectors(index, vectors, slice(0, len(vectors)))
    with replacing(path) as temporary:
        write_index(index, temporary)
        with temporary.open("ab") as file:
            file.write(EXPORT_MARK)
