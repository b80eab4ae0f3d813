"""What the commands check of local input before a server is started. The flows check it too."""

from pathlib import Path

from ...storage.inputs.finding import find_input_files
from ...storage.inputs.remote import is_remote
from ...storage.inputs.vector_files import open_vectors
from .settings import IndexSettings, NeighborsSettings


def check_corpus(inputs: list[str], root: Path, settings: IndexSettings) -> None:
    if not any(map(is_remote, inputs)):
        find_input_files(inputs, settings.splits, settings.encoding)


def check_vectors(vectors: list[str], root: Path, settings: NeighborsSettings) -> None:
    if not any(map(is_remote, vectors)):
        open_vectors(vectors, settings.vector_column, "--vector-column", settings.groups)
